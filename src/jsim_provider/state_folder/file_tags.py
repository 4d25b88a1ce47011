"""What ties a file in the state folder to its job, besides the job's ID.

Each run of a server draws a random tag for the IDs that it gives out, and saves it with the first of them. So a store
that knows nothing of some files, because it is older than they are, never takes them for those of its own jobs.
"""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple


class Attempt(NamedTuple):
    """One run of a job."""

    job_id: int
    number: int


class FileTags:
    """The tag of each range of job IDs. Jobs from before the first range have none."""

    def __init__(self, ranges: Iterable[tuple[int, str]] = ()) -> None:
        self._first_jobs = [0]
        self._suffixes = [""]
        for first_job, tag in ranges:
            self.add(first_job, tag)

    def add(self, first_job: int, tag: str) -> None:
        """Give this tag to the IDs from `first_job` on. Ranges are added in order."""
        # The suffix first, for other threads read meanwhile.
        self._suffixes.append(f"-{tag}")
        self._first_jobs.append(first_job)

    def stem(self, job_id: int) -> str:
        """How the name of each of the job's files begins."""
        position = bisect_right(self._first_jobs, job_id) - 1
        return f"{job_id}{self._suffixes[position]}"

    def job_of(self, name: str) -> int | None:
        """The ID of the job that a file of this name belongs to, or None if it is of no job of this store."""
        job_id = number_in(name)
        if job_id is None or self.stem(job_id) != name.partition(".")[0]:
            return None
        return job_id

    def attempt_of(self, name: str) -> Attempt | None:
        """The attempt that wrote an output file of this name, or None if it is of no job of this store."""
        job_id = self.job_of(name)
        number = number_in(name.partition(".")[2])
        if job_id is None or number is None:
            return None
        return Attempt(job_id, number)


def number_in(name: str) -> int | None:
    """The job ID in a file's name, whichever store gave it out."""
    digits = name.partition(".")[0].partition("-")[0]
    if digits.isascii() and digits.isdigit() and len(digits) <= 18:
        return int(digits)
    return None
