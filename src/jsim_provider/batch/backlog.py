"""How many unfinished jobs each user has, and how much memory a server needs to start again with them."""

import math
from collections import Counter
from dataclasses import dataclass

import msgspec

from jsim_provider.batch.job import Submission
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import RefusedError
from jsim_provider.formats.units import format_size

# At the peak, which is while a new server reads the store.
_JOB_BYTES = 800
_SUBMISSION_BYTES = 1500
_STRING_BYTES = 50  # what Python adds to each
_RECORD_BYTES = 400
_SWEEP_FACTOR = 10  # its values are many short strings
# One user may take at most so many times what then remains, so something always remains for the next.
_OWN_TO_FREE = 3


@dataclass(slots=True)
class _Entry:
    unfinished: int
    description_bytes: int


def _description_bytes(spec: JobSpec) -> int:
    encoded = len(msgspec.msgpack.encode(spec))
    if spec.sweep:
        encoded *= _SWEEP_FACTOR
    strings = len(spec.arguments) + len(spec.environment)
    records = len(spec.transfers) + len(spec.after)
    return _SUBMISSION_BYTES + encoded + strings * _STRING_BYTES + records * _RECORD_BYTES


class Backlog:
    """Only new jobs are ever refused: what is stored is taken back whatever the bounds now are."""

    def __init__(self) -> None:
        self.max_jobs_a_user: float = math.inf
        self.max_bytes: float = math.inf
        self._entries: dict[int, _Entry] = {}  # by submission
        self._jobs: Counter[str] = Counter()  # by owner, as the next is
        self._bytes: Counter[str] = Counter()

    def admit(self, submission: Submission) -> None:
        """Count a new submission's jobs, or refuse them all."""
        description_bytes = _description_bytes(submission.spec)
        self._require_room(submission.owner, submission.count, description_bytes)
        self._enter(submission, submission.count, description_bytes)

    def require_room(self, submission: Submission, count: int) -> None:
        """Refuse so many jobs of a submission that are to wait again, as if they were new."""
        description_bytes = 0
        if submission.id not in self._entries:
            description_bytes = _description_bytes(submission.spec)
        self._require_room(submission.owner, count, description_bytes)

    def _require_room(self, owner: str, count: int, description_bytes: int) -> None:
        if self._jobs[owner] + count > self.max_jobs_a_user:
            raise RefusedError(
                f"{owner} has {self._jobs[owner]:,} unfinished jobs and may have {self.max_jobs_a_user:,} "
                f"(limits.max_waiting_jobs), so there is no room for {count:,} more"
            )
        needed = description_bytes + count * _JOB_BYTES
        own = self._bytes[owner] + needed
        free = self.max_bytes - self._bytes.total() - needed
        if own > _OWN_TO_FREE * free:
            raise RefusedError(
                f"The unfinished jobs of {owner} would take {format_size(own)} of the server's memory, which is "
                f"too much of the {format_size(int(self.max_bytes))} for all users' jobs (limits.backlog_memory)"
            )

    def restore(self, submission: Submission, count: int) -> None:
        """Count so many stored jobs of a submission."""
        if submission.id in self._entries:
            self._entries[submission.id].unfinished += count
            self._charge(submission.owner, count, count * _JOB_BYTES)
        else:
            self._enter(submission, count, _description_bytes(submission.spec))

    def remove(self, submission: Submission, count: int = 1) -> None:
        """So many of its jobs have finished."""
        entry = self._entries[submission.id]
        entry.unfinished -= count
        freed = count * _JOB_BYTES
        if not entry.unfinished:
            freed += entry.description_bytes
            del self._entries[submission.id]
        self._charge(submission.owner, -count, -freed)

    def _enter(self, submission: Submission, count: int, description_bytes: int) -> None:
        self._entries[submission.id] = _Entry(count, description_bytes)
        self._charge(submission.owner, count, description_bytes + count * _JOB_BYTES)

    def _charge(self, owner: str, jobs: int, size: int) -> None:
        self._jobs[owner] += jobs
        self._bytes[owner] += size
