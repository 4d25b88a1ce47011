"""One wait for jobs, which may be asked for its progress any number of times."""

import math
import time
from collections.abc import Callable
from typing import Any

from jsim_provider.client.records import Progress

_POLL_SECONDS = 60  # the server answers at once when there is news

Invoke = Callable[..., dict[str, Any]]  # a method of the service, which may be carried out twice


def deadline_after(timeout: float | None) -> float:
    """The monotonic time at which so many seconds have passed. None is for ever."""
    if timeout is None:
        return math.inf
    return time.monotonic() + timeout


class Wait:
    """For the jobs and arrays in `ids`; or, if that is None, for the caller's jobs that have not been reported.

    Those are the ones that it finds at first: later jobs are left to a later wait.
    """

    def __init__(self, invoke: Invoke, ids: list[str] | None) -> None:
        self._invoke = invoke
        self._ids = ids
        self._ranges: list[str] | None = None
        self.unsuccessful_ids: list[str] = []  # up to 20 of those that `progress` counted

    def progress(self, timeout: float | None = None) -> Progress:
        """Once all have finished, or the seconds have passed."""
        until = deadline_after(timeout)
        while True:
            seconds = min(max(until - time.monotonic(), 0), _POLL_SECONDS)
            outputs = self._poll(round(seconds * 1000))
            self.unsuccessful_ids = outputs.get("UnsuccessfulIDs") or []
            progress = Progress(outputs["Total"], outputs["Unfinished"], outputs["Unsuccessful"])
            if not progress.unfinished or time.monotonic() >= until:
                return progress

    def _poll(self, milliseconds: int) -> dict[str, Any]:
        if self._ids is not None:
            return self._invoke("WaitForJobs", JobIDs=self._ids, Timeout=milliseconds)
        if self._ranges is None:
            self._ranges = self._invoke("ListUnreported")["Ranges"]
        return self._invoke("WaitForJobs", Ranges=self._ranges, Timeout=milliseconds)

    def mark_reported(self) -> None:
        """The user now knows how these jobs ended, so a wait for unreported jobs leaves them out."""
        self._invoke("MarkReported", JobIDs=self._ids, Ranges=self._ranges)
