"""Our Field element, which holds as JSON any field of the spec that JSDL cannot say exactly.

What comes in this way is held to the same rules as the terms that it stands in for.
"""

import json
import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from jsim_provider.batch.admission import MAX_ARRAY_JOBS
from jsim_provider.batch.expansion import branches, job_spec
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.sweep import Path, Sweep, job_count
from jsim_provider.batch.values import PARSERS
from jsim_provider.languages.jsdl.section import Section, attribute
from jsim_provider.languages.jsdl.sweep import MOST_PARAMETERS, check_sweep
from jsim_provider.languages.jsdl.terms import JSDL_TERMS
from jsim_provider.languages.reading import Element, invalid, namespace_of, parsed, unrecognised

JSIM = "urn:jsim:jsdl:1"
_DEEPEST = 200
_TYPES = {term.field: term.type for terms in JSDL_TERMS.values() for term in terms if term.field} | {
    "cpus": "count",
    "requirements.host_count": "count",
}


def field_text(value: object) -> str:
    return json.dumps(msgspec.to_builtins(value))  # it escapes all that XML cannot hold


def with_fields(spec: JobSpec, description: Section) -> JobSpec:
    elements: dict[str, Element] = {}
    for leaf in description.all("Field"):
        if namespace_of(leaf.element) != JSIM:
            description.reading.warn(leaf.element, f"Field is not in the namespace {JSIM}, and is ignored")
            continue
        name = attribute(leaf.element, "name", "name", required=True)
        if elements.setdefault(name, leaf.element) is not leaf.element:
            raise invalid(leaf.element, "is given twice", name)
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
        type = "file name" if path[-2:] == ("file", "name") else _TYPES.get(_pattern(path))
        if type and isinstance(part, str | int | float):
            parsed(PARSERS[type], str(part), element, name)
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
    return ".".join("*" if isinstance(step, int) else step for step in path)


def _check_together(spec: JobSpec, element: Element) -> None:
    array = spec.array
    count = (array.last - array.first) // array.step + 1 if array and array.step > 0 else 0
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
    levels = [level for branch in branches(sweep.levels) for level in branch]
    assignments = [each for level in levels for each in level.assignments]
    return (
        len(sweep.places) <= 2 * MOST_PARAMETERS
        and all(_TYPES.get(_pattern(place.path)) == place.type for place in sweep.places)
        and all(level.assignments and level.steps > 0 for level in levels)
        and all(each.values.count == level.steps for level in levels for each in level.assignments)
        and all(0 <= splice.place < len(sweep.places) for each in assignments for splice in each.splices)
    )
