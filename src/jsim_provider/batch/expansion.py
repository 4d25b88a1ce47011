"""From a sweep, or a command and its lines, to its jobs, one at a time."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, product
from math import prod
from typing import Any, NamedTuple

from msgspec.structs import replace

from jsim_provider.batch.lines import filled
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.sweep import Assignment, Level, Loop, Path, Splice, Sweep, SweptValue, Token
from jsim_provider.batch.transfers import Substitution
from jsim_provider.batch.values import PARSERS
from jsim_provider.errors import NotFoundError

Edit = tuple[Splice, str]

# In text of these types any number is as valid as any other.
TEXT_TYPES = frozenset({"string", "name", "argument", "path", "file name", "URI"})
# The valid values of these have no gaps, so the ends of a loop of integers speak for the rest.
_INTERVAL_TYPES = frozenset({"whole number", "count", "amount", "CPU time"})


def job_spec(spec: JobSpec, index: int) -> JobSpec:
    """The spec of the job with this array index. Without a sweep or lines, all jobs have the same one."""
    if spec.lines is not None:
        return with_line(spec, spec.lines.at(index), index)
    if spec.sweep is None or spec.array is None:
        return spec
    offset = spec.array.indexes.offset_of(index)
    if offset is None:
        raise NotFoundError(f"the sweep has no job {index}")
    chosen = list(_chosen(spec.sweep.levels, offset))
    job = replace(spec, sweep=None, substitutions=spec.substitutions + _substitutions(spec.sweep, chosen))
    for place, text in zip(spec.sweep.places, _texts(spec.sweep, chosen), strict=True):
        job = _with_value(job, place.path, PARSERS[place.type](text))
    return job


def with_line(spec: JobSpec, line: bytes, number: int) -> JobSpec:
    """The spec of the job for one line."""
    return replace(
        spec,
        lines=None,
        input_line=line,
        executable=filled(spec.executable, line, number),
        arguments=tuple(filled(argument, line, number) for argument in spec.arguments),
        stdin=spec.stdin and filled(spec.stdin, line, number),
        stdout=spec.stdout and filled(spec.stdout, line, number),
        stderr=spec.stderr and filled(spec.stderr, line, number),
    )


def client_files(spec: JobSpec) -> dict[str, bool]:
    """The client's files that any of the jobs reads, and whether some job has no other source for each."""
    specs: Iterable[JobSpec] = [spec]
    if not any(file.sources for file in spec.transfers):
        return {}
    if spec.array and spec.sweep and any(map(partial(_varies_client_file, spec), spec.sweep.places)):
        specs = (job_spec(spec, index) for index in spec.array.indexes)
    needed: dict[str, bool] = {}
    for file in chain.from_iterable(each.transfers for each in specs):
        for name in file.client_sources:
            needed[name] = needed.get(name, False) or len(file.sources) == 1
    return needed


def _varies_client_file(spec: JobSpec, swept: SweptValue) -> bool:
    match swept.path:
        case ("transfers", int(index), *_):
            return bool(spec.transfers[index].client_sources)
    return False


def first_texts(sweep: Sweep) -> list[str]:
    """The text of each place in the first job."""
    return _texts(sweep, _chosen(sweep.levels, 0))


def branches(levels: tuple[Level, ...]) -> Iterator[tuple[Level, ...]]:
    """Each chain of levels from the outermost to an innermost. Every job belongs to one."""
    for level in levels:
        if not level.nested:
            yield (level,)
        for inner in branches(level.nested):
            yield (level, *inner)


def tokens_of(sweep: Sweep) -> Iterator[Token]:
    """The file tokens of every level, outermost first."""
    waiting = list(sweep.levels)
    for level in waiting:
        waiting.extend(level.nested)
        for assignment in level.assignments:
            yield from assignment.tokens


def representative_texts(sweep: Sweep, place: int) -> Iterator[str]:
    """Texts that `sweep.places[place]` takes, enough of them that if all are valid then every job's is."""
    text = sweep.places[place].text
    for branch in branches(sweep.levels):
        samples = list(_samples(sweep, place, branch))
        sources = []
        for depth, sample in enumerate(samples):
            sources += [(depth, assignment.values, splice) for assignment, splice in sample.splices]
        for steps in product(*(sample.steps for sample in samples)):
            edits = [(splice, values.at(steps[depth])) for depth, values, splice in sources]
            yield _spliced(text, edits)


def longest_text(sweep: Sweep, place: int) -> int:
    """The length of the longest text that `sweep.places[place]` takes; for a loop, of the longer of its ends."""
    lengths = []
    for branch in branches(sweep.levels):
        length = len(sweep.places[place].text)
        for sample in _samples(sweep, place, branch):
            for assignment, splice in sample.splices:
                length += _longest_value(assignment) - (splice.end - splice.start)
        lengths.append(length)
    return max(lengths)


def _longest_value(assignment: Assignment) -> int:
    values = assignment.values
    if isinstance(values, Loop):
        return max(len(values.at(0)), len(values.at(values.count - 1)))
    return max(map(len, values.values))


def representative_count(sweep: Sweep, place: int) -> int:
    """How many texts `representative_texts` gives, worked out without making them."""
    count = 0
    for branch in branches(sweep.levels):
        count += prod(len(sample.steps) for sample in _samples(sweep, place, branch))
    return count


class _Sample(NamedTuple):
    """What one level does to one swept value, and the steps of that level that stand for all."""

    splices: list[tuple[Assignment, Splice]]
    steps: range


def _samples(sweep: Sweep, place: int, branch: tuple[Level, ...]) -> Iterator[_Sample]:
    for level in branch:
        splices = []
        for assignment in level.assignments:
            splices += [(assignment, splice) for splice in assignment.splices if splice.place == place]
        if not splices:
            continue
        stride = 1
        if all(_ends_stand_for_all(sweep.places[place], assignment, splice) for assignment, splice in splices):
            stride = max(level.steps - 1, 1)
        yield _Sample(splices, range(0, level.steps, stride))


def _ends_stand_for_all(place: SweptValue, assignment: Assignment, splice: Splice) -> bool:
    if not isinstance(assignment.values, Loop):
        return False
    whole_text = (splice.start, splice.end) == (0, len(place.text))
    whole_numbers = whole_text and not assignment.values.real
    return place.type in TEXT_TYPES or (place.type in _INTERVAL_TYPES and whole_numbers)


def _chosen(levels: tuple[Level, ...], position: int) -> Iterator[tuple[Assignment, str]]:
    """The value that each assignment gives the job at this position of the sweep."""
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
    for assignment, value in chosen:
        for token in assignment.tokens:
            values[token.file, token.text] = value
    return tuple(Substitution(file, token, value) for (file, token), value in values.items())


def _with_value(whole: Any, path: Path, value: object) -> Any:
    if not path:
        return value
    key = path[0]
    if isinstance(key, int):
        item = _with_value(whole[key], path[1:], value)
        return (*whole[:key], item, *whole[key + 1 :])
    field = _with_value(getattr(whole, key), path[1:], value)
    return replace(whole, **{key: field})
