"""One output stream of a job, on its way from a pipe into a file.

A pipe, so that `> /dev/stderr` in a script can't truncate what came before, and a silent job costs no file.
"""

import os
import select
from collections.abc import Iterable


class Capture:
    def __init__(self, path: str, owner: tuple[int, int] | None) -> None:
        self._path = path
        self._file: int | None = None
        self._owner = owner
        self.size = 0
        self.stalled = False  # the file can't be written, so the job waits rather than lose output
        self._make_pipe()

    def _make_pipe(self) -> None:
        self.pipe, self.job_end = os.pipe()
        self.at_end = False
        if self._owner:
            os.fchown(self.job_end, *self._owner)  # lets the job reopen it as /dev/stdout

    def close_job_end(self) -> None:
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
        if self._file is not None:
            os.fsync(self._file)

    def pump(self, events: int) -> None:
        if not events & select.POLLIN:
            self.at_end = True
            return
        try:
            if self._file is None:
                os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
                self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            self.size += os.splice(self.pipe, self._file, 1 << 20)
        except OSError:
            self.stalled = True

    def close(self) -> None:
        self.close_job_end()
        os.close(self.pipe)
        if self._file is not None:
            self.sync()
            os.close(self._file)


def drain(captures: Iterable[Capture]) -> bool:
    """Take what is in the pipes now; False if it can't be written. A stranger may hold them open for ever."""
    poller, by_pipe = select.poll(), {each.pipe: each for each in captures if not each.at_end}
    for pipe in by_pipe:
        poller.register(pipe, select.POLLIN)
    while ready := poller.poll(0):
        for pipe, events in ready:
            if not (capture := by_pipe[pipe]).stalled:
                capture.pump(events)
            if capture.at_end or capture.stalled:
                poller.unregister(pipe)
    return not any(each.stalled for each in by_pipe.values())
