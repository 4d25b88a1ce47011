"""From a sweep to its jobs, one at a time."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product
from math import prod
from typing import Any

from msgspec.structs import replace

from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.sweep import Assignment, Level, Loop, Path, Place, Splice, Sweep, Token
from jsim_provider.batch.transfers import Substitution
from jsim_provider.batch.values import PARSERS
from jsim_provider.errors import NotFoundError

Edit = tuple[Splice, str]

# In text of these types any number is as valid as any other.
TEXT_TYPES = frozenset({"string", "name", "argument", "path", "file name", "URI"})
# The valid values of these have no gaps, so the ends of a loop of integers speak for the rest.
_INTERVAL_TYPES = frozenset({"whole number", "count", "amount", "CPU time"})


def job_spec(spec: JobSpec, index: int) -> JobSpec:
    """The spec of the job with this array index. Without a sweep, all jobs have the same one."""
    if spec.sweep is None or spec.array is None:
        return spec
    if index not in spec.array.indexes:
        raise NotFoundError(f"the sweep has no job {index}")
    chosen = list(_chosen(spec.sweep.levels, spec.array.indexes.index(index)))
    job = replace(spec, sweep=None, substitutions=spec.substitutions + _substitutions(spec.sweep, chosen))
    for place, text in zip(spec.sweep.places, _texts(spec.sweep, chosen), strict=True):
        job = _with_value(job, place.path, PARSERS[place.type](text))
    return job


def client_files(spec: JobSpec) -> dict[str, bool]:
    """The client's files that any of the jobs reads, and whether some job has no other source for each."""
    specs: Iterable[JobSpec] = [spec]
    if not any(file.sources for file in spec.transfers):
        return {}
    if spec.array and spec.sweep and any(map(partial(_varies_client_file, spec), spec.sweep.places)):
        specs = (job_spec(spec, index) for index in spec.array.indexes)
    needed: dict[str, bool] = {}
    for file in (file for each in specs for file in each.transfers):
        for name in file.client_sources:
            needed[name] = needed.get(name, False) or len(file.sources) == 1
    return needed


def _varies_client_file(spec: JobSpec, place: Place) -> bool:
    field, index = (*place.path, None)[:2]
    return field == "transfers" and isinstance(index, int) and bool(spec.transfers[index].client_sources)


def first_texts(sweep: Sweep) -> list[str]:
    """The text of each place in the first job."""
    return _texts(sweep, _chosen(sweep.levels, 0))


def branches(levels: tuple[Level, ...]) -> Iterator[tuple[Level, ...]]:
    """Each chain of levels from the outermost to an innermost. Every job belongs to one."""
    for level in levels:
        for inner in branches(level.nested) if level.nested else [()]:
            yield (level, *inner)


def tokens_of(sweep: Sweep) -> Iterator[Token]:
    waiting = list(sweep.levels)
    for level in waiting:
        waiting.extend(level.nested)
        for assignment in level.assignments:
            yield from assignment.tokens


def telling_texts(sweep: Sweep, place: int) -> Iterator[str]:
    """Texts that the place takes, enough of them that if all are valid then every job's is."""
    text = sweep.places[place].text
    for branch in branches(sweep.levels):
        steps = list(_telling_steps(sweep, place, branch))
        edits = [(level, each, part) for level, (splices, _) in enumerate(steps) for each, part in splices]
        for positions in product(*(positions for _, positions in steps)):
            yield _spliced(text, [(part, each.values.at(positions[level])) for level, each, part in edits])


def longest_text(sweep: Sweep, place: int) -> int:
    """The length of the longest text that the place takes; for a loop, of the longer of its ends."""

    def growth(assignment: Assignment, splice: Splice) -> int:
        values = assignment.values
        texts = (values.at(0), values.at(values.count - 1)) if isinstance(values, Loop) else values.values
        return max(map(len, texts)) - (splice.end - splice.start)

    return len(sweep.places[place].text) + max(
        sum(growth(*each) for splices, _ in _telling_steps(sweep, place, branch) for each in splices)
        for branch in branches(sweep.levels)
    )


def telling_count(sweep: Sweep, place: int) -> int:
    return sum(
        prod(len(positions) for _, positions in _telling_steps(sweep, place, branch))
        for branch in branches(sweep.levels)
    )


def _telling_steps(
    sweep: Sweep, place: int, branch: tuple[Level, ...]
) -> Iterator[tuple[list[tuple[Assignment, Splice]], range]]:
    for level in branch:
        splices = [(each, part) for each in level.assignments for part in each.splices if part.place == place]
        if splices:
            ends_tell = all(_ends_tell(sweep.places[place], each, part) for each, part in splices)
            yield splices, range(0, level.steps, max(level.steps - 1, 1) if ends_tell else 1)


def _ends_tell(place: Place, assignment: Assignment, splice: Splice) -> bool:
    if not isinstance(assignment.values, Loop):
        return False
    whole_text = (splice.start, splice.end) == (0, len(place.text))
    whole_numbers = whole_text and not assignment.values.real
    return place.type in TEXT_TYPES or (place.type in _INTERVAL_TYPES and whole_numbers)


def _chosen(levels: tuple[Level, ...], position: int) -> Iterator[tuple[Assignment, str]]:
    for level in levels:
        jobs_per_step = level.jobs_per_step
        step, rest = divmod(position, jobs_per_step)
        if step < level.steps:
            yield from ((assignment, assignment.values.at(step)) for assignment in level.assignments)
            yield from _chosen(level.nested, rest)
            return
        position -= level.steps * jobs_per_step


def _texts(sweep: Sweep, chosen: Iterable[tuple[Assignment, str]]) -> list[str]:
    edits: list[list[Edit]] = [[] for _ in sweep.places]
    for assignment, value in chosen:
        for splice in assignment.splices:
            edits[splice.place].append((splice, value))
    return [_spliced(place.text, its) for place, its in zip(sweep.places, edits, strict=True)]


def _spliced(text: str, edits: list[Edit]) -> str:
    if len(edits) > 1:  # from the right, so that the offsets still hold
        edits.sort(key=lambda edit: -edit[0].start)
    for splice, value in edits:
        text = text[: splice.start] + value + text[splice.end :]
    return text


def _substitutions(sweep: Sweep, chosen: list[tuple[Assignment, str]]) -> tuple[Substitution, ...]:
    values = {(each.file, each.text): each.default for each in tokens_of(sweep) if each.default is not None}
    values |= {(token.file, token.text): value for each, value in chosen for token in each.tokens}
    return tuple(Substitution(file, token, value) for (file, token), value in values.items())


def _with_value(whole: Any, path: Path, value: object) -> Any:
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(step, int):
        return (*whole[:step], _with_value(whole[step], rest, value), *whole[step + 1 :])
    return replace(whole, **{step: _with_value(getattr(whole, step), rest, value)})
