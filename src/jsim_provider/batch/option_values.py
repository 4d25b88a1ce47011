"""Reading and setting a job's options in its JobSpec, by their entries in the table of options."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from jsim_provider.batch.confinement import FaultTolerance
from jsim_provider.batch.spec import JobSpec
from jsim_provider.options.declaration import Option

BLANK = JobSpec(executable=b"")
# For each field whose parts are options: the structure that asks for nothing, which the field holds as None.
_EMPTY_STRUCTURES = {"fault_tolerance": FaultTolerance()}


def value_of(spec: JobSpec, option: Option) -> Any:
    """What the spec holds for the option. None for a part of a structure that it lacks."""
    assert option.field
    field, _, part = option.field.partition(".")
    value = getattr(spec, field)
    if part and value is not None:
        return getattr(value, part)
    return value


def default_of(option: Option) -> Any:
    """What a spec holds when the option is not given."""
    assert option.field
    field, _, part = option.field.partition(".")
    if part:
        return getattr(_EMPTY_STRUCTURES[field], part)
    return getattr(BLANK, field)


def with_values(spec: JobSpec, values: Mapping[str, Any]) -> JobSpec:
    """The spec with new values, each under its option's `field`."""
    changes: dict[str, Any] = {}
    for path, value in values.items():
        field, _, part = path.partition(".")
        if not part:
            changes[field] = value
            continue
        empty = _EMPTY_STRUCTURES[field]
        structure = changes.get(field, getattr(spec, field)) or empty
        changes[field] = replace(structure, **{part: value})
        if changes[field] == empty:
            changes[field] = None
    return replace(spec, **changes)
