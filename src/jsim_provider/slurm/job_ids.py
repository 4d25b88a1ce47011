"""Slurm's ways of naming jobs: 12, 12_3, 12_[1-5,7], and any of these with a step, as in 12.0 or 12.batch."""

import re
from typing import NamedTuple

from jsim_provider.client import Job
from jsim_provider.errors import InvalidError

_INDEXES = r"[0-9]{1,10}(?:-[0-9]{1,10}(?::[1-9][0-9]{0,9})?)?"
_JOB_ID = re.compile(
    rf"(?P<number>[0-9]{{1,14}})"
    rf"(?:_(?:\*|(?P<index>[0-9]{{1,10}})|\[(?P<indexes>{_INDEXES}(?:,{_INDEXES})*)(?:%[0-9]+)?\]))?"
    rf"(?:\.(?P<step>[0-9]{{1,9}}|batch|extern))?"
)


class JobID(NamedTuple):
    """The number of an array's first job stands for the whole array."""

    text: str
    number: str
    indexes: tuple[range, ...] | None = None  # None is all
    step: str | None = None

    def includes(self, job: Job) -> bool:
        """Whether a job that its number leads to is among those that it names."""
        if self.indexes is None:
            return True
        return job.array_id == f"A{self.number}" and any(job.array_index in each for each in self.indexes)


def job_id(text: str) -> JobID:
    """Raises InvalidError."""
    match = _JOB_ID.fullmatch(text)
    if not match:
        raise InvalidError(f"Invalid job id: {text[:80]}")
    listed = match["index"] or match["indexes"]
    indexes = None
    if listed:
        indexes = tuple(map(_range, listed.split(",")))
    return JobID(text, str(int(match["number"])), indexes, match["step"])


def job_ids(text: str) -> list[JobID]:
    """Those of a list with commas."""
    return [job_id(each) for each in re.findall(r"(?:\[[^\]]*\]?|[^,\[\s])+", text)]


def _range(text: str) -> range:
    ends, _, step = text.partition(":")
    first, _, last = ends.partition("-")
    return range(int(first), int(last or first) + 1, int(step or 1))
