"""From a script's options to a job's description."""

import posixpath
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from jsim_provider.batch.queue import Queue
from jsim_provider.batch.resources import GPU
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import InvalidError
from jsim_provider.languages.sbatch.directives import Directives
from jsim_provider.languages.sbatch.moments import moment
from jsim_provider.languages.sbatch.options import QUEUE_OPTIONS
from jsim_provider.languages.sbatch.values import Export

_BLANK = JobSpec(executable=b"")
# Options whose value is a field's as it stands.
_FIELDS = {
    "job-name": "name",
    "partition": "queue",
    "array": "array",
    "dependency": "after",
    "time": "wall_seconds",
    "exclusive": "exclusive",
    "input": "stdin",
    "output": "stdout",
    "open-mode": "append_output",
}
_MOMENTS = {"begin": "start_at", "deadline": "deadline"}


class Choices(NamedTuple):
    """What the submitter asked for beside the script. It wins over the script's lines, as on sbatch's command line.

    Any field that does not have its default counts as chosen, with the two exceptions here.
    """

    fields: Collection[str] = ()  # chosen whatever their values
    implicit_directory: bool = False  # the working directory is only where the submitter happened to be
    explicit_variables: Collection[bytes] | None = None  # the rest of the environment is only the shell's; None is all


def with_directives(spec: JobSpec, directives: Directives, choices: Choices, now: datetime) -> JobSpec:
    """The job with all that the script asks for, except what `for_queue` adds. `now` is in the submitter's zone."""

    def beneath_choices(job: JobSpec, settings: dict[str, Any]) -> JobSpec:
        open_fields = [field for field in settings if field not in choices.fields and _is_default(spec, field)]
        return replace(job, **{field: settings[field] for field in open_fields if settings[field]})

    values = directives.values
    job = beneath_choices(spec, _plain_settings(values) | _moments(directives, now))
    counts = _resources(values) | dict(spec.resources)
    job = replace(job, resources=tuple((name, count) for name, count in counts.items() if count))
    job = beneath_choices(job, {"cpus": _cpus(values, counts.get(GPU, 0))})
    job = beneath_choices(job, {"memory_bytes": _memory(values, job)})
    if "export" in values:
        job = _exported(job, values["export"], choices.explicit_variables)
    has_own_directory = spec.working_directory not in (None, b".") and not choices.implicit_directory
    if "chdir" in values and not has_own_directory:
        job = _moved(job, values["chdir"])
    return job


def without_directives(spec: JobSpec, directives: Directives) -> JobSpec:
    """The job less the limits and other terms that it has from these lines, to give it another script."""
    values = directives.values
    settings = _plain_settings(values)
    settings["cpus"] = _cpus(values, dict(spec.resources).get(GPU, 0))
    settings["memory_bytes"] = _memory(values, spec)
    defaults = {field: getattr(_BLANK, field) for field, value in settings.items() if getattr(spec, field) == value}
    if "nice" in values:
        defaults["priority"] = None
    if "export" in values:
        assigned = values["export"].assignments
        defaults["environment"] = tuple(entry for entry in spec.environment if entry not in assigned)
    asked = _resources(values).items()
    return replace(spec, resources=tuple(each for each in spec.resources if each not in asked), **defaults)


def for_queue(spec: JobSpec, directives: Directives, queue: Queue) -> JobSpec:
    """The job with the priority that it asks for in this queue. Refuses it if it needs another kind of queue."""
    values = directives.values
    is_on_slurm = queue.backend == "slurm"
    for name in (option.name for option in QUEUE_OPTIONS if option.name in values):
        wanted = f"{name}={values[name]}"
        if name == "account" and not is_on_slurm:  # nobody is charged
            continue
        if wanted not in queue.backend_options:
            cause = f"it needs a Slurm queue with the option {wanted[:100]!r}, which queue {queue.name!r} is not"
            raise directives.error(name, cause)
    if "nice" not in values or spec.priority is not None:
        return spec
    steps = values["nice"]
    if queue.priority_high > queue.priority_low:
        steps = -steps
    return replace(spec, priority=queue.clamp(queue.default_priority + steps))


def _is_default(spec: JobSpec, field: str) -> bool:
    return bool(getattr(spec, field) == getattr(_BLANK, field))


def _plain_settings(values: dict[str, Any]) -> dict[str, Any]:
    settings = {field: values[name] for name, field in _FIELDS.items() if name in values}
    settings["hold"] = "hold" in values
    settings["stderr"] = values.get("error", values.get("output"))
    if "signal" in values:
        settings["warning_signal"], settings["warning_seconds"] = values["signal"]
    return settings


def _moments(directives: Directives, now: datetime) -> dict[str, Any]:
    settings = {}
    for name in _MOMENTS.keys() & directives.values.keys():
        try:
            settings[_MOMENTS[name]] = moment(directives.values[name], now)
        except InvalidError as error:
            raise directives.error(name, str(error)) from None
    return settings


def _tasks(values: dict[str, Any]) -> int:
    return int(values.get("ntasks") or values.get("ntasks-per-node") or values.get("tasks-per-node") or 1)


def _resources(values: dict[str, Any]) -> dict[str, int]:
    counts: dict[str, int] = values.get("licenses", {}) | values.get("gres", {})
    for_tasks = values.get("gpus-per-task", 0) * _tasks(values)
    counts[GPU] = max(counts.get(GPU, 0), values.get("gpus", 0), values.get("gpus-per-node", 0), for_tasks)
    return counts


def _cpus(values: dict[str, Any], gpus: int) -> int:
    for_tasks = values.get("cpus-per-task", 1) * _tasks(values)
    return int(max(for_tasks, values.get("cpus-per-gpu", 0) * gpus, values.get("mincpus", 0)))


def _memory(values: dict[str, Any], spec: JobSpec) -> int:
    """To Slurm, 0 is no limit."""
    if "mem" in values:
        return int(values["mem"])
    if "mem-per-cpu" in values:
        return int(values["mem-per-cpu"] * spec.cpus)
    return int(values.get("mem-per-gpu", 0) * dict(spec.resources).get(GPU, 0))


def _variable(entry: bytes) -> bytes:
    return entry.partition(b"=")[0]


def _exported(spec: JobSpec, export: Export, explicit: Collection[bytes] | None) -> JobSpec:
    def is_passed(entry: bytes) -> bool:
        return export.passes_all or _variable(entry) in export.names

    def is_explicit(entry: bytes) -> bool:
        return explicit is None or _variable(entry) in explicit

    of_shell = [entry for entry in spec.environment if is_passed(entry) and not is_explicit(entry)]
    chosen = filter(is_explicit, spec.environment)
    inherited = tuple(filter(is_passed, spec.inherited_environment))
    return replace(spec, environment=(*of_shell, *export.assignments, *chosen), inherited_environment=inherited)


def _moved(spec: JobSpec, directory: bytes) -> JobSpec:
    """A relative directory starts from the one that the job would have had."""
    path = posixpath.normpath(posixpath.join(spec.working_directory or b"", directory))
    environment = tuple(entry for entry in spec.environment if _variable(entry) != b"PWD")
    return replace(spec, working_directory=path, environment=environment)
