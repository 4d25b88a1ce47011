"""A job's description under its CIM names: as SubmitJob's parameters, and as properties."""

from collections.abc import Callable
from typing import Any, NamedTuple, get_args

from msgspec.structs import replace

from jsim_provider.batch import notation
from jsim_provider.batch.checkpoints import chosen_checkpointer, chosen_period
from jsim_provider.batch.confinement import CheckpointMode, FaultTolerance, Initiator, Namespace
from jsim_provider.batch.network import format_rules, parse_rules
from jsim_provider.batch.process_settings import format_soft_limits, parse_soft_limits
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.transfers import StagedFile
from jsim_provider.cim.provider import Values
from jsim_provider.errors import InvalidError
from jsim_provider.languages.sbatch.job import Choices
from jsim_provider.wire.values import readable, timestamp, to_bytes, to_text

Convert = Callable[[Any], Any]


def _same(value: Any) -> Any:
    return value


def _each(convert: Convert) -> Convert:
    return lambda values: tuple(map(convert, values))


def _absolute(path: str) -> bytes | None:
    if path and not path.startswith("/"):
        raise InvalidError("The working directory must be an absolute path")
    return to_bytes(path) or None


def _one_of(what: str, words: tuple[str, ...]) -> Convert:
    def convert(word: str) -> str:
        if word.lower() not in words:
            raise InvalidError(f"{what} must be one of {', '.join(words)}, not {word[:80]!r}")
        return word.lower()

    return convert


class Term(NamedTuple):
    field: str
    from_cim: Convert = _same
    to_cim: Convert = _same
    part: str | None = None  # of the field, which is then the fault tolerance

    def read(self, spec: JobSpec | None) -> Any:
        value = spec and getattr(spec, self.field)
        if value and self.part:
            value = getattr(value, self.part)
        return None if value is None else self.to_cim(value)


def _tolerance(part: str, from_cim: Convert) -> Term:
    return Term("fault_tolerance", from_cim, part=part)


TERMS = {
    "Executable": Term("executable", to_bytes, to_text),
    "Arguments": Term("arguments", _each(to_bytes), _each(to_text)),
    "Environment": Term("environment", _each(to_bytes)),
    "InheritedEnvironment": Term("inherited_environment", _each(to_bytes)),
    "Umask": Term("umask"),
    "Niceness": Term("niceness"),
    "SoftLimits": Term("soft_limits", parse_soft_limits, format_soft_limits),
    "WorkingDirectory": Term("working_directory", _absolute, to_text),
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
    "Network": Term("network", parse_rules, format_rules),
    "Namespaces": _tolerance("namespaces", _each(_one_of("A namespace", get_args(Namespace)))),
    "ContainerType": _tolerance("container", lambda name: readable(name).lower().replace("cgroups", "cgroup")),
    "Checkpointer": _tolerance("checkpointer", chosen_checkpointer),
    "CheckpointInitiators": _tolerance("initiators", _each(_one_of("An initiator", get_args(Initiator)))),
    "CheckpointPeriod": _tolerance("period_seconds", chosen_period),
    "CheckpointModes": _tolerance("modes", _each(_one_of("A checkpoint mode", get_args(CheckpointMode)))),
    "Delegation": Term("delegation"),
    "OpenSession": Term("open_session"),
    "InOut": Term("inout", _one_of("InOut", ("raw", "tty"))),
    "X11": Term("x11"),
}
_BLANK = JobSpec(executable=b"")
_INTOLERANT = FaultTolerance()


def spec_from(values: Values, base: JobSpec | None = None) -> JobSpec:
    """Other names in `values` are passed over. NULL gives a term its default."""
    base, fields, parts = base or _BLANK, dict[str, Any](), dict[str, Any]()
    for name, value in values.items():
        if (term := TERMS.get(name)) and term.part:
            parts[term.part] = getattr(_INTOLERANT, term.part) if value is None else term.from_cim(value)
        elif term:
            fields[term.field] = getattr(_BLANK, term.field) if value is None else term.from_cim(value)
    if parts:
        tolerance = replace(base.fault_tolerance or _INTOLERANT, **parts)
        fields["fault_tolerance"] = None if tolerance == _INTOLERANT else tolerance
    return replace(base, **fields)


def amended(document: JobSpec, values: Values) -> JobSpec:
    """A document's job, with the terms that were given beside it. They win."""
    spec = spec_from(values, document)
    given = {TERMS[name].field for name in values.keys() & TERMS.keys()} - {"environment"}
    if "Environment" in values:
        spec = replace(spec, environment=document.environment + spec.environment)
    if document.sweep and (swept := given & {"array", *(place.path[0] for place in document.sweep.places)}):
        names = [name for name, term in TERMS.items() if term.field in swept]
        raise InvalidError(f"{names[0]} can't be given, because the document's sweep sets it")
    return replace(spec, anchors=tuple(anchor for anchor in spec.anchors if anchor.field not in given))


def with_inputs(spec: JobSpec, values: Values) -> JobSpec:
    """Each of `Inputs` is an uploaded file to stage in under its own name."""
    if not values.get("Inputs"):
        return spec
    if unfit := [name for name in values["Inputs"] if readable(name) != name]:
        raise InvalidError(f"The name of the input {unfit[0][:200]!r} is not UTF-8")
    staged = {file.name for file in spec.transfers if file.is_input}
    added = (StagedFile(name, sources=("",)) for name in dict.fromkeys(values["Inputs"]) if name not in staged)
    return replace(spec, transfers=(*spec.transfers, *added))


def choices_from(values: Values) -> Choices:
    """What the client asked for beside a script, which wins over the script's #SBATCH lines."""
    fields = {TERMS[name].field for name in values.keys() & TERMS.keys()}
    explicit = values.get("ExplicitVariables")
    if explicit is not None:
        explicit = set(map(to_bytes, explicit))
    return Choices(fields, bool(values.get("ImplicitDirectory")), explicit)
