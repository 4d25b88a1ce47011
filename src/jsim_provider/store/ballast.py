"""Disk space that the store holds in advance, and gives up when anything else has filled its disk."""

import os
from contextlib import suppress
from pathlib import Path

from jsim_provider.host.disk import disk_size, spare_bytes

_PIECES = 16  # given up one by one, for what filled the disk may take whatever is freed
_LEAST_BYTES = 2 << 20
_LARGEST_SHARE_OF_DISK = 16
# What a start writes: SQLite's log and its index, the server's address, and a few notes.
_FILES_TO_START = 6
_BYTES_A_FILE_TO_START = 32 << 10


class Ballast:
    """Files of zeros. Each that is deleted frees both blocks and an inode. Every call waits for the disk."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pieces = [folder / str(number) for number in range(_PIECES)]
        self._piece_bytes = 0  # of each piece; 0 while some may be missing

    def fit(self, store_bytes: int) -> None:
        """Hold enough to cancel and delete the jobs of a store of this size, if the disk can spare that."""
        # In powers of two, so that a growing store seldom changes it.
        exponent = max(_LEAST_BYTES, store_bytes).bit_length() - 1
        wanted = 2**exponent
        if wanted // _PIECES == self._piece_bytes:
            return
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            affordable = min(wanted, disk_size(self._folder) // _LARGEST_SHARE_OF_DISK)
            held = sum(piece.stat().st_size for piece in self._pieces if piece.exists())
            if held < affordable and spare_bytes(self._folder, reserve=affordable) < affordable - held:
                return
            for piece in self._pieces:
                _allocate(piece, affordable // _PIECES)
            self._piece_bytes = wanted // _PIECES

    def give_up_piece(self) -> bool:
        """Free a sixteenth of the space. False if none was left."""
        self._piece_bytes = 0
        for piece in self._pieces:
            with suppress(OSError):
                piece.unlink()
                return True
        return False

    def make_room_to_start(self) -> bool:
        """Give up as much as a server needs to start. False if even all of it was not enough."""
        while not self._has_room_to_start():
            if not self.give_up_piece():
                return False
        return True

    def _has_room_to_start(self) -> bool:
        """By trying, since the free space that a file system reports leaves out the account's quota."""
        trials = [self._folder / f"trial-{number}" for number in range(_FILES_TO_START)]
        try:
            self._folder.mkdir(exist_ok=True)
            for trial in trials:
                _allocate(trial, _BYTES_A_FILE_TO_START)
        except OSError:
            return False
        finally:
            for trial in trials:
                with suppress(OSError):
                    trial.unlink()
        return True


def _allocate(path: Path, size: int) -> None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        os.posix_fallocate(descriptor, 0, size)
        os.ftruncate(descriptor, size)
    finally:
        os.close(descriptor)
