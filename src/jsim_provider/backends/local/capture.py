"""One output stream of a job, on its way from a pipe into a file.

A pipe, so that `> /dev/stderr` in a script can't truncate what came before, and a silent job costs no file.
"""

import os
import select


class Capture:
    def __init__(self, path: str, owner: tuple[int, int] | None) -> None:
        self._path = path
        self._file: int | None = None
        self.size = 0
        self.at_end = False
        self.stalled = False  # the file can't be written, so the job waits rather than lose output
        self.pipe, self.job_end = os.pipe()
        if owner:
            os.fchown(self.job_end, *owner)  # lets the job reopen it as /dev/stdout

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

    def drain(self) -> None:
        """Take what is in the pipe now. A process outside the job may hold it open for ever."""
        poller = select.poll()
        poller.register(self.pipe, select.POLLIN)
        while not (self.at_end or self.stalled):
            ready = poller.poll(0)
            self.pump(ready[0][1] if ready else 0)

    def close(self) -> None:
        os.close(self.pipe)
        if self._file is not None:
            os.fsync(self._file)
            os.close(self._file)
