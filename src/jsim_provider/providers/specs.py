"""A job's description under its CIM names: as SubmitJob's parameters, and as properties."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from jsim_provider.batch import notation
from jsim_provider.batch.spec import JobSpec
from jsim_provider.cim.provider import Values
from jsim_provider.cim.values import readable, timestamp, to_bytes, to_text

Convert = Callable[[Any], Any]


def _same(value: Any) -> Any:
    return value


def _each(convert: Convert) -> Convert:
    return lambda values: tuple(map(convert, values))


class Term(NamedTuple):
    field: str
    from_cim: Convert = _same
    to_cim: Convert = _same

    def read(self, spec: JobSpec | None) -> Any:
        value = spec and getattr(spec, self.field)
        return None if value is None else self.to_cim(value)


TERMS = {
    "Executable": Term("executable", to_bytes, to_text),
    "Arguments": Term("arguments", _each(to_bytes), _each(to_text)),
    "Environment": Term("environment", _each(to_bytes)),
    "WorkingDirectory": Term("working_directory", lambda path: to_bytes(path) or None, to_text),
    "QueueName": Term("queue", lambda name: readable(name) or None),
    "Name": Term("name", readable),
    "Priority": Term("priority"),
    "Hold": Term("hold"),
    "MaxWallTime": Term("wall_seconds"),
    "MaxCPUTime": Term("cpu_milliseconds"),
    "WarningSignal": Term("warning_signal"),
    "WarningTime": Term("warning_seconds"),
    "CPUs": Term("cpus"),
    "MaxMemory": Term("memory_bytes"),
    "Exclusive": Term("exclusive"),
    "Resources": Term("resources", _each(notation.parse_resource), _each(notation.format_resource)),
    "ScheduledStartTime": Term("start_at", lambda value: timestamp("ScheduledStartTime", value)),
    "UntilTime": Term("deadline", lambda value: timestamp("UntilTime", value)),
    "Windows": Term("windows", _each(notation.parse_window), _each(notation.format_window)),
    "TimeZone": Term("time_zone"),
    "After": Term("after", _each(notation.parse_dependency), _each(notation.format_dependency)),
    "Retries": Term("retries"),
    "RetryDelay": Term("retry_seconds", float, round),
    "Array": Term("array", notation.parse_array, notation.format_array),
}
_BLANK = JobSpec(executable=b"")


def spec_from(values: Values, base: JobSpec | None = None) -> JobSpec:
    """Other names in `values` are passed over. NULL gives a term its default."""
    fields = {
        term.field: getattr(_BLANK, term.field) if value is None else term.from_cim(value)
        for name, value in values.items()
        if (term := TERMS.get(name))
    }
    return replace(base or _BLANK, **fields)
