"""The folder in JSIM_CHECKPOINT_DIR, through which a program asks for checkpoints and hands over its state.

The folder is ours and only its three files are the owner's, so no link can be put in their place.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path


class Exchange:
    """The runner's side of that folder: the file `state` and two named pipes. No call waits for the program."""

    def __init__(self, owner: tuple[int, int] | None, earlier: str | None) -> None:
        """A restored program knows the folder of an `earlier` runner."""
        self.path = earlier or tempfile.mkdtemp(prefix="jsim-checkpoint-")
        with suppress(FileExistsError):
            os.mkdir(self.path)
        if os.lstat(self.path).st_uid != os.geteuid():
            raise OSError(0, f"{self.path} belongs to someone else")
        os.chmod(self.path, 0o711)
        self.state = Path(self.path, "state")
        self.state.touch(0o600)
        for name in ("request", "reply"):
            with suppress(FileExistsError):
                os.mkfifo(Path(self.path, name), 0o600)
        if owner:
            for file in Path(self.path).iterdir():
                os.chown(file, *owner)
        self.requests = os.open(Path(self.path, "request"), os.O_RDWR | os.O_NONBLOCK)
        self._replies = os.open(Path(self.path, "reply"), os.O_RDWR | os.O_NONBLOCK)

    def take_request(self) -> bool:
        """Whether the program has asked for a checkpoint since the last call."""
        return _empty(self.requests)

    def answer(self, word: str) -> None:
        """Send the program a line, in place of any that it has not read."""
        _empty(self._replies)
        with suppress(BlockingIOError):
            os.write(self._replies, f"{word}\n".encode())

    def clear(self) -> None:
        """Drop unread requests and replies, so that a restarted program meets none of its predecessor's."""
        _empty(self.requests)
        _empty(self._replies)

    def remove(self) -> None:
        """Close the pipes, and delete the folder with the program's state."""
        os.close(self.requests)
        os.close(self._replies)
        shutil.rmtree(self.path, ignore_errors=True)


def _empty(pipe: int) -> bool:
    try:
        return bool(os.read(pipe, 1 << 20))
    except BlockingIOError:
        return False
