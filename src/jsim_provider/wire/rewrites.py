"""Noticing that a job, back at a checkpoint, has written other output in place of what a reader has had."""

import zlib

CHECKED_BYTES = 4096
_REMEMBERED_BYTES = 1 << 20


def checksum_of(output: bytes | bytearray) -> int:
    return zlib.crc32(output[-CHECKED_BYTES:])


class Reading:
    """How far a reader has come, and the last of what it had."""

    def __init__(self) -> None:
        self.offset = 0
        self._tail = bytearray()

    @property
    def remembered_from(self) -> int:
        return self.offset - len(self._tail)

    @property
    def is_in_mid_line(self) -> bool:
        return bool(self._tail) and not self._tail.endswith(b"\n")

    def advance(self, data: bytes) -> None:
        self.offset += len(data)
        self._tail += data
        del self._tail[:-_REMEMBERED_BYTES]

    def differs_from(self, checksum: int | None) -> bool:
        can_tell = checksum is not None and len(self._tail) >= min(self.offset, CHECKED_BYTES)
        return can_tell and checksum != checksum_of(self._tail)

    def go_back(self, stored: bytes) -> None:
        """To the first line that differs. `stored` begins at `remembered_from`."""
        pairs = enumerate(zip(self._tail, stored, strict=False))
        alike = next((index for index, (had, has) in pairs if had != has), len(stored))
        kept = self._tail.rfind(b"\n", 0, alike) + 1
        self.offset = self.remembered_from + kept
        del self._tail[kept:]
