"""A job's files as one ZIP archive, which is made as it is sent."""

import asyncio
import io
import os
import time
import zipfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, BinaryIO

from jsim_provider.errors import JsimError
from jsim_provider.server.exchange import file_pieces

_EARLIEST = (1980, 1, 1, 0, 0, 0)  # ZIP has no other times
_LATEST = (2107, 12, 31, 0, 0, 0)
_KIND_AND_RIGHTS = 0o170777


class _Outlet(io.RawIOBase):
    """Gathers what zipfile writes. As it can't seek, each file's size and checksum follow its bytes."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, piece: Any) -> int:
        self._pieces.append(bytes(piece))
        return len(piece)

    def take(self) -> bytes:
        taken = b"".join(self._pieces)
        self._pieces.clear()
        return taken


def _entry(name: str, status: os.stat_result) -> zipfile.ZipInfo:
    readable_name = os.fsencode(name).decode(errors="backslashreplace")
    changed = min(max(time.localtime(status.st_mtime)[:6], _EARLIEST), _LATEST)
    entry = zipfile.ZipInfo(readable_name, changed)
    entry.file_size = status.st_size
    entry.external_attr = (status.st_mode & _KIND_AND_RIGHTS) << 16
    return entry


async def zipped(
    top: str, names: Iterable[str], open_file: Callable[[str], Awaitable[BinaryIO]]
) -> AsyncIterator[bytes]:
    """The files, uncompressed, in the folder `top`. A file beside that folder names any that could not be opened."""
    outlet = _Outlet()
    problems = []
    with zipfile.ZipFile(outlet, "w") as archive:
        for name in names:
            try:
                file = await open_file(name)
            except JsimError as error:
                problems.append(f"{error}\n")
                continue
            entry = _entry(f"{top}/{name}", os.fstat(file.fileno()))
            with file, archive.open(entry, "w") as member:
                async for piece in file_pieces(file, range(entry.file_size)):
                    await asyncio.to_thread(member.write, piece)
                    yield outlet.take()
        if problems:
            archive.writestr(f"{top}-left-out.txt", "".join(problems).encode(errors="backslashreplace"))
    yield outlet.take()
