"""One output stream of a job, on its way from a pipe into a file.

A pipe, so that `> /dev/stderr` in a script can't truncate what came before, and a silent job costs no file.
"""

import errno
import os
import select
from collections.abc import Iterable

from jsim_provider.host.disk import require_room, reserve_for_output, spare_bytes

_PUMP_BYTES = 1 << 20


class Capture:
    """Copies what a job writes to `job_end` into a file, and leaves `reserve` bytes of the disk free.

    What can't be written stays in the pipe, so the job waits and nothing is lost.
    """

    def __init__(self, path: str, owner: tuple[int, int] | None, reserve: int) -> None:
        self.reserve = reserve
        self._is_ending = False
        self._path = path
        self._file: int | None = None
        self._owner = owner
        self.size = 0
        self.stalled = False  # the file can't be written, so the job waits rather than lose output
        self.is_behind = False  # as `stalled`, but it stays so until a write has succeeded
        self._make_pipe()

    def _make_pipe(self) -> None:
        self.pipe, self.job_end = os.pipe()
        self.at_end = False
        if self._owner:
            os.fchown(self.job_end, *self._owner)  # lets the job reopen it as /dev/stdout

    def close_job_end(self) -> None:
        """Let go of the runner's copy, so that the pipe ends when the job closes its own. It may be repeated."""
        if self.job_end >= 0:
            os.close(self.job_end)
            self.job_end = -1

    def renew_pipe(self) -> None:
        """For a job that starts over, once its processes have gone."""
        drain([self])
        self.close_job_end()
        os.close(self.pipe)
        self._make_pipe()

    def rewind(self, size: int) -> None:
        """Drop what came after a checkpoint, for the job will write it again."""
        if size and self._file is None:
            self._file = os.open(self._path, os.O_WRONLY)
        if self._file is not None:
            os.ftruncate(self._file, size)
            os.lseek(self._file, size, os.SEEK_SET)
        self.size = size

    def sync(self) -> None:
        """Put what has been copied so far on disk."""
        if self._file is not None:
            os.fsync(self._file)

    def pump(self, events: int) -> None:
        """Act on the events that poll gave for `pipe`. A write that fails sets `stalled`, and raises nothing."""
        if not events & select.POLLIN:
            self.at_end = True
            return
        try:
            self.size += self._write()
            self.is_behind = False
        except OSError:
            self.stalled = True
            self.is_behind = True

    def _write(self) -> int:
        reserve = reserve_for_output(self.reserve, self.size)
        if self._is_ending:  # what a pipe holds is as short as a new stream
            reserve = reserve_for_output(self.reserve, written=0)
        if self._file is None:
            os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
            require_room(os.path.dirname(self._path), 1, reserve)
            self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        room = spare_bytes(self._file, reserve)
        if room <= 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return os.splice(self.pipe, self._file, min(room, _PUMP_BYTES))

    def expect_end(self) -> None:
        """The job's processes have gone, so what they left in the pipe is tried again and may take of the reserve."""
        self._is_ending = True
        self.stalled = False

    def close(self) -> None:
        """Put the file on disk and release every descriptor. What is still in the pipe is dropped."""
        self.close_job_end()
        os.close(self.pipe)
        if self._file is not None:
            self.sync()
            os.close(self._file)


def drain(captures: Iterable[Capture]) -> bool:
    """Take what is in the pipes now; False if it can't be written. A stranger may hold them open for ever."""
    by_pipe = {each.pipe: each for each in captures if not each.at_end}
    poller = select.poll()
    for pipe in by_pipe:
        poller.register(pipe, select.POLLIN)
    ready = poller.poll(0)
    while ready:
        for pipe, events in ready:
            capture = by_pipe[pipe]
            if not capture.stalled:
                capture.pump(events)
            if capture.at_end or capture.stalled:
                poller.unregister(pipe)
        ready = poller.poll(0)
    return not any(each.stalled for each in by_pipe.values())
