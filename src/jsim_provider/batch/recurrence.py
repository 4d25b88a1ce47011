"""A job that is submitted again and again, and the rules for each occurrence."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from jsim_provider.batch.calendar import time_zone
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.schedule import Schedule
from jsim_provider.batch.spec import JobSpec

# An occurrence noticed later than this was missed, even if the server was up (a sleeping laptop).
MISSED_AFTER_SECONDS = 60


class Recurrence(Struct, frozen=True, kw_only=True):
    """A recurring job: its settings, and then how far it has come."""

    id: int
    name: str
    owner: str
    spec: JobSpec | None = None  # nothing is due without one
    template: int | None = None  # the job that the spec was copied from
    schedule: Schedule
    time_zone: str
    paused: bool = False
    allow_overlap: bool = False
    catch_up: bool = True
    until: float | None = None
    max_runs: int | None = None

    runs: int = 0
    next_due: float | None = None
    last_due: float = 0.0  # keeps a clock that is set back from repeating an occurrence
    last_submission: int | None = None
    note: Cause | None = None  # why the latest occurrence made no job

    def times_after(self, moment: float) -> Iterator[float]:
        """When it falls due after that moment, until its end or its last run."""
        zone, runs = time_zone(self.time_zone), self.runs
        due: float | None = max(moment, self.last_due)
        while due is not None and not (self.max_runs and runs >= self.max_runs):
            due = self.schedule.after(due, zone)
            if due is None or (self.until is not None and due > self.until):
                return
            runs += 1
            yield due

    def rescheduled(self, now: float) -> "Recurrence":
        """With `next_due` worked out afresh."""
        if self.paused or self.spec is None:
            return replace(self, next_due=None)
        return replace(self, next_due=next(self.times_after(now), None))

    def why_skipped(self, now: float, up_since: float, last_run_unfinished: bool) -> str | None:
        """Why the occurrence that is due makes no job. However many were missed, only one is due."""
        assert self.next_due is not None
        missed = self.next_due < max(up_since, now - MISSED_AFTER_SECONDS)
        if missed and (not self.catch_up or (self.until is not None and now > self.until)):
            return "it was missed while the server was down"
        if last_run_unfinished and not self.allow_overlap:
            return "the previous run had not finished"
        return None

    def after_occurrence(self, now: float, submission: int | None, note: Cause | None) -> "Recurrence":
        """Moved on from the occurrence that was due, which made this submission or was skipped."""
        passed = replace(self, last_due=self.next_due, note=note)
        if submission is not None:
            passed = replace(passed, runs=self.runs + 1, last_submission=submission)
        return passed.rescheduled(now)
