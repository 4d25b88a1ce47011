"""Noticing that a job, back at a checkpoint, has written other output in place of what a reader has had."""

import zlib

CHECKED_BYTES = 4096
_REMEMBERED_BYTES = 1 << 20


def checksum_of(output: bytes | bytearray) -> int:
    """A checksum of the last CHECKED_BYTES, which the server and a reader work out alike."""
    return zlib.crc32(output[-CHECKED_BYTES:])


class Reading:
    """How far a reader has come, and the last of what it had."""

    def __init__(self) -> None:
        self.offset = 0
        self._tail = bytearray()

    @property
    def remembered_from(self) -> int:
        """The offset of the earliest byte that it can still compare."""
        return self.offset - len(self._tail)

    @property
    def is_in_mid_line(self) -> bool:
        """Whether what it has had ends in an unfinished line."""
        return bool(self._tail) and not self._tail.endswith(b"\n")

    def advance(self, data: bytes) -> None:
        """Take in the bytes that follow `offset`."""
        self.offset += len(data)
        self._tail += data
        del self._tail[:-_REMEMBERED_BYTES]

    def differs_from(self, checksum: int | None) -> bool:
        """Whether the server's output before `offset` is other than it had. False where it can't tell."""
        can_tell = checksum is not None and len(self._tail) >= min(self.offset, CHECKED_BYTES)
        return can_tell and checksum != checksum_of(self._tail)

    def go_back(self, stored: bytes) -> None:
        """To the first line that differs. `stored` begins at `remembered_from`."""
        alike = len(stored)
        for index, (had, has) in enumerate(zip(self._tail, stored, strict=False)):
            if had != has:
                alike = index
                break
        kept = self._tail.rfind(b"\n", 0, alike) + 1
        self.offset = self.remembered_from + kept
        del self._tail[kept:]
