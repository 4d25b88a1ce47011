"""The rows of the table `names`, by which jobs are searched and sorted."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from jsim_provider.batch.names import name_runs
from jsim_provider.batch.spec import JobSpec


class NameRow(NamedTuple):
    """Consecutive jobs of one submission that have the same name but for the array index."""

    first: int
    last: int
    submission: int
    folded: str
    first_index: int | None  # the array index of job `first`; None outside an array
    index_step: int | None


def fold(name: str) -> str:
    """The form in which names are stored and compared: without case, and as text that SQLite can hold."""
    return name.casefold().replace("\0", "").encode(errors="replace").decode()


def name_rows(submission_id: int, spec: JobSpec, *, start: int = 0, stop: int | None = None) -> Iterator[NameRow]:
    """The rows that cover every job of a submission, or those from offset `start` up to `stop`."""
    for run in name_runs(spec, start=start, stop=stop):
        first = submission_id + run.offset
        first_index = None
        if spec.array:
            first_index = spec.array.indexes[run.offset]
        yield NameRow(
            first=first,
            last=first + run.length - 1,
            submission=submission_id,
            folded=fold(run.name),
            first_index=first_index,
            index_step=run.index_step,
        )


def name_rows_as_json(submission_id: int, packed_spec: bytes) -> str:
    """`name_rows` as an SQL function, for a migration: SQL can't read a stored spec."""
    spec = msgspec.msgpack.decode(packed_spec, type=JobSpec)
    return msgspec.json.encode(list(name_rows(submission_id, spec))).decode()
