"""One row for the jobs of an array."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

from jsim_provider.cli.printing import counted_states
from jsim_provider.client import Job
from jsim_provider.wire.values import readable

FIELDS_NEEDED = ("id", "name", "state", "array_id", "array_index", "input")
# The array is in the first of these states that any of its jobs is in.
_STATES = (
    *("running", "unknown", "pending", "scheduled", "blocked", "suspended", "held"),
    *("failed", "cancelled", "succeeded"),
)
# Any other field is shown only if it is the same in all.
_COMBINED: dict[str, Callable[[list[Any]], Any]] = {
    "elapsed": max,
    "cpu_time_used": sum,
    "peak_memory": max,
    "attempts": max,
    "started_at": min,
    "finished_at": max,
    "gpus": lambda lists: [gpu for gpus in lists for gpu in gpus],
}


def with_arrays_folded(jobs: Iterable[Job]) -> Iterator[Job]:
    """From jobs in order of ID. A job that is the only one of its array among them keeps its own row."""
    for array_id, group in groupby(jobs, lambda job: job.array_id):
        if array_id is None:
            yield from group
            continue
        members = list(group)
        if len(members) == 1:
            yield members[0]
        else:
            yield _row_for(array_id, members)


def _row_for(array_id: str, members: list[Job]) -> Job:
    columns = zip(Job._fields, zip(*members, strict=True), strict=True)
    row = Job._make(_combined(field, values) for field, values in columns)
    counts = Counter(job.state for job in members)
    row = row._replace(
        id=array_id,
        name=f"{_base_name(members[0])} ({len(members):,} jobs)",
        state=min(counts, key=_STATES.index),
        status=counted_states(counts),
    )
    if not all(job.finished_at for job in members):
        return row._replace(finished_at=None)
    return row


def _combined(field: str, values: tuple[Any, ...]) -> Any:
    if field in _COMBINED:
        known = [value for value in values if value is not None]
        if known:
            return _COMBINED[field](known)
    elif values.count(values[0]) == len(values):
        return values[0]
    return None


def _base_name(job: Job) -> str:
    if job.input is None:
        return job.name.removesuffix(f"[{job.array_index}]")
    return job.name.removesuffix(f": {readable(job.input)}")
