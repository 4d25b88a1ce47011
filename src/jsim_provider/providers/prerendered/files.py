"""A file for each block's rendering. None is synced, so each is checked as it is read."""

import hashlib
import os
import sys
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

import jsim_provider
from jsim_provider.host.disk import spare_bytes
from jsim_provider.providers.prerendered.rendering import Rendering

_ROOM_LEFT_FOR_OTHERS = 256 << 20  # beyond the disk's reserve
_CHECKSUM_BYTES = 4
_STAMP_BYTES = 16
_decoder = msgspec.msgpack.Decoder(Rendering)


class RenderingFiles:
    """Failing to read or write one is no error: its jobs are then encoded as they are listed."""

    def __init__(self, folder: Path, disk_reserve: int, circumstances: object) -> None:
        """Files that another program wrote, or this one where `circumstances` had another repr, count as missing."""
        self._folder = folder
        self._disk_reserve = disk_reserve
        maker = repr((circumstances, sys.version, _source_files()))
        self._stamp = hashlib.blake2b(maker.encode(), digest_size=_STAMP_BYTES).digest()

    def numbers(self) -> set[int]:
        """Of the blocks that have a file, good or not."""
        try:
            return {int(name) for name in os.listdir(self._folder) if name.isdecimal()}
        except OSError:
            return set()

    def read(self, number: int) -> Rendering | None:
        """The block's rendering, if there is a whole one with our stamp."""
        try:
            with open(f"{self._folder}/{number}", "rb", buffering=0) as file:
                content = memoryview(file.read())
        except OSError:
            return None
        body = content[_STAMP_BYTES + _CHECKSUM_BYTES :]
        if content[: _STAMP_BYTES + _CHECKSUM_BYTES] != self._header(body):
            return None
        return _decoder.decode(body)

    def write(self, number: int, rendering: Rendering | None) -> None:
        """Replace the block's file, or with None remove it. Nothing is written to a disk that is nearly full."""
        path = self._folder / str(number)
        with suppress(OSError):
            # Truncating it, or renaming another over it, would make ext4 write to the disk at once.
            path.unlink(missing_ok=True)
            if rendering and spare_bytes(self._folder.parent, self._disk_reserve) > _ROOM_LEFT_FOR_OTHERS:
                body = msgspec.msgpack.encode(rendering)
                self._folder.mkdir(mode=0o700, exist_ok=True)
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                    file.write(self._header(body) + body)

    def _header(self, body: bytes | memoryview) -> bytes:
        return self._stamp + zlib.crc32(body).to_bytes(_CHECKSUM_BYTES)


def _source_files() -> list[tuple[str, int, int]]:
    """They tell one installation from another, where a version number would miss a patch."""
    found = []
    for folder, subfolders, names in os.walk(jsim_provider.__path__[0]):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        for name in names:
            if name.endswith(".py"):
                status = os.stat(f"{folder}/{name}")
                found.append((name, status.st_size, status.st_mtime_ns))
    return sorted(found)
