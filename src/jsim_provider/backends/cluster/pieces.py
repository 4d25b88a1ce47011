"""The folder of a piece: one of the cluster's own arrays, which has all or some jobs of one of ours.

It holds what the members share, their scripts, and a table of the attempt that each member stands for. It stays the
server's, so that no job can change that table. Nothing in it is made for each job, unless their scripts differ.
"""

import os
import re
import secrets
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jsim_provider.backends.script import JOB_ID_VARIABLE
from jsim_provider.host.unix_users import UnixUser

BEGUN_SUFFIX = ".begun"  # of a file beside a member's folder
_PREFIX = "piece-"
# A row for each series: its first member's number, its length, its first job's ID, and the end of its folders' names.
_TABLE = "members"
_ROW = re.compile(r"^(\d+) (\d+) (\d+) (\S+)\n", re.MULTILINE)

# The mark outlasts the attempt's folder, so a second copy in the cluster runs nothing even after that has gone.
# The guard knows a job's processes by the file of its script, so each member needs a copy of its own.
_ENTERING = """\
jsim_number=${number_variable}
jsim_row=$(awk -v n="$jsim_number" '
    n < $1 + $2 {{ printf "%s %.0f.%s", $1, $3 + n - $1, $4; exit }}' {table})
[ -n "$jsim_row" ] || exit 1
jsim_series=${{jsim_row% *}}
jsim_name=${{jsim_row#* }}
cd -P ../{array} || exit 1
(set -C && true >"$jsim_name{begun}") || exit 1
mkdir -p "$jsim_name" && cd -P "./$jsim_name" || exit 1
for jsim_stream in stdout stderr; do
    jsim_file=../{piece}.$jsim_number.$jsim_stream
    [ ! -e "$jsim_file" ] || mv -f "$jsim_file" "$jsim_stream"
done
[ -e script ] || {{
    echo "{id_variable}=${{jsim_name%%.*}}" && cat "../../{piece}/script.$jsim_series"
}} >script || exit 1"""


class Series(NamedTuple):
    """Members that run one script. Their jobs have consecutive IDs, and their attempts were launched together."""

    ids: range
    suffix: str  # follows the job's ID in the name of each attempt's folder
    script: bytes


class Membership(NamedTuple):
    """The place in which an attempt was offered to the cluster."""

    piece: Path
    number: int  # from 1


def new_folder(array_folder: Path) -> Path:
    """The name for a piece, next to its array's folder. Later pieces sort later."""
    return array_folder.with_name(f"{_PREFIX}{time.time_ns():020}-{secrets.token_hex(3)}")


def stream_path(piece: Path, array_folder: Path, number_pattern: str, stream: str) -> str:
    """Where, from the piece's folder, a cluster is to open a member's stream. Its folder does not exist by then."""
    return f"../{array_folder.name}/{piece.name}.{number_pattern}.{stream}"


def entering(piece: Path, array_folder: Path, number_variable: str) -> str:
    """Shell lines with which a member goes from the piece's folder into its own, which it makes, and gets its files."""
    return _ENTERING.format(
        number_variable=number_variable,
        table=_TABLE,
        array=array_folder.name,
        begun=BEGUN_SUFFIX,
        piece=piece.name,
        id_variable=JOB_ID_VARIABLE,
    )


def fill(draft: Path, user: UnixUser, files: Mapping[str, bytes], members: Sequence[Series]) -> None:
    """Make a piece of an empty, private folder. Other users can then reach `files`, which must hold nothing private."""
    rows = []
    number = 1
    for series in members:
        rows.append(f"{number} {len(series.ids)} {series.ids[0]} {series.suffix}\n")
        script = draft / f"script.{number}"
        script.write_bytes(series.script)
        script.chmod(0o400)
        if not user.is_self:
            os.chown(script, user.uid, user.gid)
        number += len(series.ids)
    for name, content in {**files, _TABLE: "".join(rows).encode()}.items():
        (draft / name).write_bytes(content)
        (draft / name).chmod(0o755)
    draft.chmod(0o711)


def memberships(part: Path) -> dict[str, Membership]:
    """By the name of an attempt's folder, the latest piece in this part of the spool that has it. It blocks."""
    found = {}
    for table in sorted(part.glob(f"{_PREFIX}*/{_TABLE}")):
        piece = table.parent
        for number, length, first_id, suffix in _ROW.findall(table.read_text(errors="replace")):
            for offset in range(int(length)):
                found[f"{int(first_id) + offset}.{suffix}"] = Membership(piece, int(number) + offset)
    return found
