"""How much each user has uploaded that no job has yet taken."""

import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

BLOCK_BYTES = 4096  # the least that a file counts for


class UploadSizes:
    """Reads a user's folder once, and keeps count from then on. Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reading = threading.Lock()
        self._by_upload: Counter[Path] = Counter()
        self._by_user: dict[Path, int] = {}  # by the folder that holds the user's uploads

    def load(self, upload: Path) -> None:
        """Learn what an earlier server left of this upload's user. Waits for the disk."""
        if upload.parent in self._by_user:
            return
        with self._reading:
            if upload.parent in self._by_user:
                return
            found = {each: folder_bytes(each) for each in upload.parent.iterdir()}
            with self._lock:
                found = {each: size for each, size in found.items() if each.exists()}
                self._by_upload.update(found)
                self._by_user[upload.parent] = sum(found.values())

    def of_user(self, upload: Path) -> int:
        """The bytes of all uploads of this one's user."""
        return self._by_user[upload.parent]

    def add(self, upload: Path, size: int) -> None:
        """Count more bytes, or fewer."""
        with self._lock:
            if upload.parent in self._by_user:
                size = max(size, -self._by_upload[upload])  # it may have been dropped while a file arrived
                self._by_upload[upload] += size
                self._by_user[upload.parent] += size

    def forget(self, upload: Path) -> None:
        """It has been taken or deleted."""
        with self._lock:
            if upload in self._by_upload:
                self._by_user[upload.parent] -= self._by_upload.pop(upload)


def file_bytes(path: Path) -> int:
    """What an uploaded file counts for; 0 if there is none."""
    try:
        return max(path.stat().st_size, BLOCK_BYTES)
    except FileNotFoundError:
        return 0


def folder_bytes(upload: Path) -> int:
    """What a whole upload counts for; 0 if there is none."""
    with suppress(FileNotFoundError):
        return sum(map(file_bytes, upload.iterdir()))
    return 0
