"""From a script's options to a job's description."""

import os
import posixpath
import socket
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from jsim_provider.batch.notation import parse_array
from jsim_provider.batch.option_values import BLANK
from jsim_provider.batch.process_settings import SoftLimits
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.requirements import Requirements
from jsim_provider.batch.resources import GPU
from jsim_provider.batch.slurm_terms import SlurmTerms
from jsim_provider.batch.spec import Array, JobSpec
from jsim_provider.languages.sbatch import hosts, shape
from jsim_provider.languages.sbatch.dependencies import read_dependency
from jsim_provider.languages.sbatch.directives import Directives
from jsim_provider.languages.sbatch.file_names import with_placeholders
from jsim_provider.languages.sbatch.moments import moment
from jsim_provider.languages.sbatch.options import CLUSTER_OPTIONS
from jsim_provider.languages.sbatch.values import Export, name

# Options whose value is a field's as it stands.
_FIELDS = {"job-name": "name", "time": "wall_seconds", "open-mode": "append_output"}
_SWITCHES = ("hold", "exclusive", "requeue")  # each is the name of its field too
_MOMENTS = {"begin": "start_at", "deadline": "deadline"}


class Choices(NamedTuple):
    """What the submitter asked for beside the script. It wins over the script's lines, as on sbatch's command line.

    Any field that does not have its default counts as chosen, with the two exceptions here.
    """

    fields: Collection[str] = ()  # chosen whatever their values
    implicit_directory: bool = False  # the working directory is only where the submitter happened to be
    explicit_variables: Collection[bytes] | None = None  # the rest of the environment is only the shell's; None is all
    sbatch_options: Sequence[str] | None = None  # the words of sbatch's command line, if that is how it came

    def leave_open(self, spec: JobSpec, field: str) -> bool:
        """Whether the script may set this field."""
        return field not in self.fields and getattr(spec, field) == getattr(BLANK, field)


def submitters_variables(spec: JobSpec) -> dict[str, str]:
    """The environment that the job came with, in which `SBATCH_*` give options."""
    entries = (os.fsdecode(entry).partition("=") for entry in spec.environment)
    return {variable: value for variable, _, value in entries}


def with_directives(spec: JobSpec, directives: Directives, choices: Choices, now: datetime) -> JobSpec:
    """The job with all that the options ask for and that needs no server to settle. `now` is in the submitter's zone.

    That leaves its queue, what `for_queue` adds, its dependencies and its mail.
    """

    def beneath_choices(job: JobSpec, settings: dict[str, Any]) -> JobSpec:
        given = {field: value for field, value in settings.items() if value and choices.leave_open(spec, field)}
        return replace(job, **given)

    values = directives.values
    _check_what_is_settled_later(directives)
    job = beneath_choices(spec, _plain_settings(directives) | _moments(directives, now))
    job = beneath_choices(job, _file_names(values, is_array=job.array is not None))
    job = replace(job, resources=tuple((shape.resources(values) | dict(spec.resources)).items()))
    gpus = dict(job.resources).get(GPU, 0)
    job = beneath_choices(job, {"cpus": shape.cpus(values, gpus)})
    job = beneath_choices(job, {"memory_bytes": shape.memory(values, job.cpus, gpus)})
    job = replace(job, slurm=_terms(spec, directives))
    if "export" in values:
        job = _exported(job, values["export"], choices.explicit_variables)
    if "propagate" in values:
        job = _with_limits(job, directives)
    has_own_directory = spec.working_directory not in (None, b".") and not choices.implicit_directory
    if "chdir" in values and not has_own_directory:
        job = _moved(job, os.fsencode(values["chdir"]))
    return job


def without_directives(spec: JobSpec, directives: Directives) -> JobSpec:
    """The job less the limits and other terms that it has from these options, to give it another script."""
    values = directives.values
    gpus = dict(spec.resources).get(GPU, 0)
    settings = _plain_settings(directives) | _file_names(values, is_array=spec.array is not None)
    settings["cpus"] = shape.cpus(values, gpus)
    settings["memory_bytes"] = shape.memory(values, spec.cpus, gpus)
    defaults = {field: getattr(BLANK, field) for field, value in settings.items() if getattr(spec, field) == value}
    if spec.queue in values.get("partition", ()):
        defaults["queue"] = None
    if "nice" in values:
        defaults["priority"] = None
    if "export" in values:
        assigned = values["export"].assignments
        defaults["environment"] = tuple(entry for entry in spec.environment if entry not in assigned)
    if spec.mail_events and spec.mail_events == values.get("mail-type"):
        defaults |= {"mail_to": (), "mail_events": ()}
    asked = shape.resources(values).items()
    resources = tuple(each for each in spec.resources if each not in asked)
    return replace(spec, resources=resources, slurm=None, requirements=None, **defaults)


def for_queue(spec: JobSpec, directives: Directives, queue: Queue) -> JobSpec:
    """The job with what its options mean in this queue. Refuses it if it needs another kind of queue."""
    if queue.backend == "slurm":
        job = _on_a_cluster(spec, directives)
    else:
        job = _off_a_cluster(spec, directives, queue)
    if "signal" in directives.values and not queue.wall_limit(job):  # it is never due
        job = replace(job, warning_signal=None)
    if "nice" not in directives.values or job.priority is not None:
        return job
    steps = directives.values["nice"]
    if queue.priority_high > queue.priority_low:
        steps = -steps
    return replace(job, priority=queue.clamp(queue.default_priority + steps))


def _on_a_cluster(spec: JobSpec, directives: Directives) -> JobSpec:
    assert spec.slurm
    values = directives.values
    if values.get("clusters"):
        raise directives.error("clusters", "a Slurm queue has one cluster; leave this out, and name the queue")
    has_cluster_option = any(option.name in values for option in CLUSTER_OPTIONS)
    if has_cluster_option or hosts.chooses_hosts(directives):
        spec = replace(spec, slurm=replace(spec.slurm, needs_cluster=True))
    if shape.nodes(values) == 1:
        return spec
    return replace(spec, requirements=replace(spec.requirements or Requirements(), host_count=shape.nodes(values)))


def _off_a_cluster(spec: JobSpec, directives: Directives, queue: Queue) -> JobSpec:
    values = directives.values
    not_slurm = f"a queue on a Slurm cluster, and {queue.name!r} is not one"
    for option in CLUSTER_OPTIONS:
        if option.name in values:
            raise directives.error(option.name, f"it needs {not_slurm}")
    if shape.nodes(values) > 1:
        blamed = next(each for each in ("nodes", "nodelist", "ntasks-per-node") if each in values)
        raise directives.error(blamed, f"a job on {shape.nodes(values)} nodes needs {not_slurm}")
    asked = list(hosts.requirements_by_option(directives))
    if not asked:
        return spec
    if spec.requirements:
        raise directives.error(asked[0][0], "the job's document has requirements of its own")
    return replace(spec, requirements=hosts.together(part for _, part in asked))


def _check_what_is_settled_later(directives: Directives) -> None:
    if "dependency" in directives.values:
        with directives.reading("dependency"):
            read_dependency(directives.values["dependency"])


def _plain_settings(directives: Directives) -> dict[str, Any]:
    values = directives.values
    settings = {field: values[option] for option, field in _FIELDS.items() if option in values}
    settings |= {option: option in values for option in _SWITCHES}
    if "array" in values:
        with directives.reading("array"):
            settings["array"] = _array(values["array"])
    if "signal" in values and values["signal"].is_for_script:
        settings["warning_signal"] = values["signal"].number
        settings["warning_seconds"] = values["signal"].notice
    return settings


def _array(text: str) -> Array:
    """Slurm also takes brackets round the indexes, and 0 at once for no limit."""
    return parse_array(text.removesuffix("%0").replace("[", "", 1).replace("]", "", 1))


def _file_names(values: shape.Values, *, is_array: bool) -> dict[str, Any]:
    patterns = {
        "stdin": values.get("input"),
        "stdout": values.get("output"),
        "stderr": values.get("error", values.get("output")),
    }
    return {field: with_placeholders(pattern, is_array=is_array) for field, pattern in patterns.items() if pattern}


def _moments(directives: Directives, now: datetime) -> dict[str, Any]:
    settings = {}
    for option in _MOMENTS.keys() & directives.values.keys():
        with directives.reading(option):
            settings[_MOMENTS[option]] = moment(directives.values[option], now)
    return settings


def _terms(spec: JobSpec, directives: Directives) -> SlurmTerms:
    options = tuple((option, name(text)) for option, text in directives.texts.items() if option != "wrap")
    directory = None
    if spec.working_directory and spec.working_directory.startswith(b"/"):
        directory = spec.working_directory
    inherited = dict(entry.partition(b"=")[::2] for entry in spec.inherited_environment)
    host = inherited.get(b"SLURM_SUBMIT_HOST") or os.fsencode(socket.gethostname())
    return SlurmTerms(options, submit_directory=directory, submit_host=host)


def _variable(entry: bytes) -> bytes:
    return entry.partition(b"=")[0]


def _exported(spec: JobSpec, export: Export, explicit: Collection[bytes] | None) -> JobSpec:
    def is_passed(entry: bytes) -> bool:
        return export.passes_all or _variable(entry) in export.names or entry.startswith(b"SLURM_")

    def is_explicit(entry: bytes) -> bool:
        return explicit is None or _variable(entry) in explicit

    of_shell = [entry for entry in spec.environment if is_passed(entry) and not is_explicit(entry)]
    chosen = filter(is_explicit, spec.environment)
    inherited = tuple(filter(is_passed, spec.inherited_environment))
    return replace(spec, environment=(*of_shell, *export.assignments, *chosen), inherited_environment=inherited)


def _with_limits(spec: JobSpec, directives: Directives) -> JobSpec:
    """With only those of the submitter's limits that `--propagate` names."""
    named = {each.upper() for each in directives.values["propagate"]}
    for unknown in named - {"ALL", "NONE", *SoftLimits.__struct_fields__}:
        raise directives.error("propagate", f"{unknown[:80]!r} is not a limit, such as STACK")
    if not named or "ALL" in named or spec.soft_limits is None:
        return spec
    kept = {limit: value for limit, value in spec.soft_limits.given().items() if limit in named}
    return replace(spec, soft_limits=SoftLimits(**kept))


def _moved(spec: JobSpec, directory: bytes) -> JobSpec:
    """A relative directory starts from the one that the job would have had."""
    path = posixpath.normpath(posixpath.join(spec.working_directory or b"", directory))
    environment = tuple(entry for entry in spec.environment if _variable(entry) != b"PWD")
    return replace(spec, working_directory=path, environment=environment)
