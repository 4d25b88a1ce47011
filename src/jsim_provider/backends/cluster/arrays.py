"""The folder of one of the cluster's own arrays. Every call blocks.

It holds the files that the members share, and for each index, from 1 up, a link to that member's own folder. It stays
the server's, so that no job can change which attempt an index stands for.
"""

import os
import secrets
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

_PREFIX = "array-"


class Membership(NamedTuple):
    """The place in which an attempt was offered to the cluster."""

    array: Path
    number: int


def new_folder(beside: Path) -> Path:
    """The name for an array, next to a member's folder. Later arrays sort later."""
    return beside.with_name(f"{_PREFIX}{time.time_ns():020}-{secrets.token_hex(3)}")


def create(folder: Path, files: Mapping[str, bytes], members: Sequence[Path]) -> None:
    """Other users can reach the files, which must hold nothing private."""
    folder.mkdir()
    folder.chmod(0o711)
    for name, content in files.items():
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o755)
    for number, member in enumerate(members, 1):
        os.symlink(f"../{member.name}", f"{folder}/{number}")


def memberships(part: Path) -> dict[Path, Membership]:
    """By an attempt's folder, the latest array in this part of the spool that has it."""
    found = {}
    for array in sorted(part.glob(f"{_PREFIX}*")):
        for link in array.iterdir():
            if link.is_symlink():
                found[part / link.readlink().name] = Membership(array, int(link.name))
    return found
