"""Our Field element, which holds as JSON any field of the spec that JSDL cannot say exactly.

What comes in this way is held to the same rules as the terms that it stands in for.
"""

import json
import math
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import Any

import msgspec

from jsim_provider.batch.admission import MAX_ARRAY_JOBS
from jsim_provider.batch.expansion import branches, job_spec
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.sweep import Level, Path, Sweep, job_count
from jsim_provider.batch.values import PARSERS
from jsim_provider.languages.jsdl.section import Section, attribute
from jsim_provider.languages.jsdl.sweep import MOST_PARAMETERS, check_sweep
from jsim_provider.languages.jsdl.terms import JSDL_TERMS
from jsim_provider.languages.reading import Element, invalid, namespace_of, parsed, unrecognised

JSIM = "urn:jsim:jsdl:1"
_DEEPEST = 200
# The type of each value of the spec, by its path with * for an index.
_TYPES = {term.field: term.type for term in chain.from_iterable(JSDL_TERMS.values()) if term.field}
_TYPES |= {"cpus": "count", "requirements.host_count": "count"}


def field_text(value: object) -> str:
    """The text of the Field element that holds this value exactly."""
    return json.dumps(msgspec.to_builtins(value))  # it escapes all that XML cannot hold


def with_fields(spec: JobSpec, description: Section) -> JobSpec:
    """The spec with the value of each Field in place of what the standard terms gave. Raises DocumentError."""
    elements: dict[str, Element] = {}
    for leaf in description.all("Field"):
        if namespace_of(leaf.element) != JSIM:
            description.reading.warn(leaf.element, f"Field is not in the namespace {JSIM}, and is ignored")
            continue
        name = attribute(leaf.element, "name", "name", required=True)
        if name in elements:
            raise invalid(leaf.element, "is given twice", name)
        elements[name] = leaf.element
        spec = msgspec.structs.replace(spec, **{name: _decoded(name, leaf.value, leaf.element)})
    if elements:
        _check_together(spec, next(iter(elements.values())))
    return spec


@cache
def _field_types() -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(JobSpec)}


def _decoded(name: str, text: str, element: Element) -> Any:
    if name not in _field_types():
        raise unrecognised(element, "is not a field of a job", name)
    try:
        value = msgspec.convert(json.loads(text), _field_types()[name])
        msgspec.msgpack.encode(value)  # it must be possible to store it
    except (ValueError, OverflowError, RecursionError, msgspec.ValidationError) as error:
        raise invalid(element, f"has a wrong value: {error}", name) from None
    for path, part in _parts(value, (name,)):
        if len(path) > _DEEPEST:
            raise invalid(element, "is nested too deeply", name)
        if isinstance(part, float) and not math.isfinite(part):
            raise invalid(element, "must hold finite numbers", name)
        type = _TYPES.get(_pattern(path))
        if path[-2:] == ("file", "name"):
            type = "file name"
        if type and isinstance(part, str | int | float):
            parsed(PARSERS[type], str(part), element, term=name)
    return value


def _parts(value: object, path: Path) -> Iterator[tuple[Path, object]]:
    yield path, value
    if isinstance(value, msgspec.Struct):
        for name in value.__struct_fields__:
            yield from _parts(getattr(value, name), (*path, name))
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _parts(item, (*path, index))


def _pattern(path: Path) -> str:
    """The path as the table of terms writes it, with * for each index."""
    words = []
    for key in path:
        if isinstance(key, int):
            words.append("*")
        else:
            words.append(key)
    return ".".join(words)


def _check_together(spec: JobSpec, element: Element) -> None:
    array = spec.array
    count = 0
    if array and all(step > 0 for _, _, step in array.stretches):
        count = sum(max((last - first) // step + 1, 0) for first, last, step in array.stretches)
    if array and not 1 <= count <= MAX_ARRAY_JOBS:
        raise invalid(element, f"must have 1 to {MAX_ARRAY_JOBS:,} jobs and a step of 1 or more", "array")
    for anchor in spec.anchors:
        anchored = getattr(spec, anchor.field)
        if isinstance(anchored, tuple) and not 0 <= anchor.index < len(anchored):
            raise invalid(element, f"point past the end of {anchor.field}", "anchors")
    if spec.sweep:
        if not array or not _is_sound(spec.sweep) or job_count(spec.sweep.levels) != count:
            raise invalid(element, "does not fit the job and its array", "sweep")
        check_sweep(spec.sweep, element)
        try:
            job_spec(spec, array.first)
        except (AttributeError, IndexError, TypeError):
            raise invalid(element, "changes a value that the job does not have", "sweep") from None


def _is_sound(sweep: Sweep) -> bool:
    """Whether Sweep elements could have made it."""
    if len(sweep.places) > 2 * MOST_PARAMETERS:
        return False
    if any(_TYPES.get(_pattern(swept.path)) != swept.type for swept in sweep.places):
        return False
    levels = chain.from_iterable(branches(sweep.levels))
    return all(_is_sound_level(level, len(sweep.places)) for level in levels)


def _is_sound_level(level: Level, place_count: int) -> bool:
    if not level.assignments or level.steps <= 0:
        return False
    for assignment in level.assignments:
        if assignment.values.count != level.steps:
            return False
        if not all(0 <= splice.place < place_count for splice in assignment.splices):
            return False
    return True
