"""The names of the jobs that one submission makes."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from jsim_provider.batch.expansion import job_spec
from jsim_provider.batch.spec import JobSpec


class NameRun(NamedTuple):
    """Consecutive jobs of a submission whose names differ only in the array index, which rises evenly."""

    offset: int  # of the first of them, from the submission's first job
    length: int
    name: str
    index_step: int | None = None  # None outside an array


def base_name(spec: JobSpec) -> str:
    """A job's name without its array index: the one that it was given, or else its program's."""
    return spec.name or spec.executable.rpartition(b"/")[2].decode(errors="replace")


def name_runs(spec: JobSpec, *, start: int = 0, stop: int | None = None) -> Iterator[NameRun]:
    """Covers each job once, in order: all of them, or those of an array from offset `start` up to `stop`.

    There is one run unless the indexes are a list, or a sweep varies the name.
    """
    if spec.array is None:
        yield NameRun(0, 1, base_name(spec))
        return
    if stop is None:
        stop = len(spec.array.indexes)
    for offset, indexes in spec.array.indexes.between(start, stop):
        if sweep_varies_name(spec):
            yield from _swept_runs(spec, offset, indexes)
        else:
            yield NameRun(offset, len(indexes), base_name(spec), indexes.step)


def _swept_runs(spec: JobSpec, offset: int, indexes: range) -> Iterator[NameRun]:
    names = (base_name(job_spec(spec, index)) for index in indexes)
    for name, members in groupby(names):
        length = sum(1 for _ in members)
        yield NameRun(offset, length, name, indexes.step)
        offset += length


def sweep_varies_name(spec: JobSpec) -> bool:
    """Whether its jobs may differ in more of their names than the array index."""
    if spec.sweep is None:
        return False
    swept_fields = {place.path[0] for place in spec.sweep.places}
    return "name" in swept_fields or ("executable" in swept_fields and not spec.name)
