"""What each property of a job shows."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from jsim_provider.batch import notation
from jsim_provider.batch.causes import EndingRecord
from jsim_provider.batch.job import FINISHED, Job, State, array_name
from jsim_provider.batch.reasons import ending_of
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.states import Cancelled
from jsim_provider.engine import Engine, HostNames, Withheld
from jsim_provider.host.clock import Clock
from jsim_provider.languages.sbatch.shape import options_in_force
from jsim_provider.options.declaration import Audience
from jsim_provider.options.limits import UINT32_MAX
from jsim_provider.providers.base import BAD_HEALTH, GOOD_HEALTH, ON_THIS_SYSTEM, UNKNOWN_HEALTH, Operating
from jsim_provider.providers.queues import QUEUE_CLASS
from jsim_provider.providers.terms import TERMS, Term, unchanged
from jsim_provider.wire.values import to_text


class Shown(NamedTuple):
    """A state as the properties State, BatchJobStatus, JobState and OperationalStatus have it."""

    state: str
    batch_job_status: int
    job_state: int
    operational_status: tuple[int, ...]


_DORMANT, _STOPPED = (15,), (10,)
SHOWN = {
    State.PENDING: Shown("pending", 3, 2, _DORMANT),
    State.HELD: Shown("held", 4, 5, _DORMANT),
    State.TIMED: Shown("scheduled", 4, 2, _DORMANT),
    State.DEPENDENT: Shown("blocked", 4, 2, _DORMANT),
    State.THROTTLED: Shown("blocked", 4, 2, _DORMANT),
    State.UNFIT: Shown("blocked", 4, 2, _DORMANT),
    State.RUNNING: Shown("running", 7, 4, (2,)),
    State.SUSPENDED: Shown("suspended", 4, 5, _STOPPED),
    State.PARKED: Shown("suspended", 4, 5, _STOPPED),
    State.HANDED_OVER: Shown("pending", 3, 3, _DORMANT),
    State.HELD_THERE: Shown("held", 4, 5, _DORMANT),
    State.UNKNOWN: Shown("unknown", 2, 4, (13,)),
    State.SUCCEEDED: Shown("succeeded", 5, 7, (17, 2)),
    State.FAILED: Shown("failed", 6, 10, (17, 6)),
    State.CANCELLED: Shown("cancelled", 6, 8, (17, 14)),
}
_SHUTTING_DOWN, _KILLED = 6, 9
_MAX_DEPENDENCIES_SHOWN = 20
_UNSUCCESSFUL = FINISHED - {State.SUCCEEDED}


_HEALTH = dict.fromkeys(State, GOOD_HEALTH) | {State.UNKNOWN: UNKNOWN_HEALTH, State.FAILED: BAD_HEALTH}
OPERATING = dict.fromkeys(State, Operating.DORMANT) | {
    State.RUNNING: Operating.IN_SERVICE,
    State.SUSPENDED: Operating.STOPPED,
    State.PARKED: Operating.STOPPED,
    State.UNKNOWN: Operating.UNKNOWN,
    State.SUCCEEDED: Operating.COMPLETED,
    State.FAILED: Operating.COMPLETED,
    State.CANCELLED: Operating.ABORTED,
}
# For anything that has a job's `state`.
HEALTH_COLUMNS = {
    "HealthState": lambda job: _HEALTH[job.state].state,
    "PrimaryStatus": lambda job: _HEALTH[job.state].primary_status,
}


def _operating_status(job: Job) -> int:
    if job.stop:
        return Operating.STOPPING
    return OPERATING[job.state]


def _job_state(job: Job) -> int:
    if job.stop:
        return _SHUTTING_DOWN
    if isinstance(job.phase, Cancelled) and job.phase.was_killed:
        return _KILLED
    return SHOWN[job.state].job_state


def _elapsed(clock: Clock, job: Job) -> timedelta | None:
    seconds = job.run_seconds(clock.now())
    if seconds is None:
        return None
    return timedelta(seconds=seconds)


def _time_completed(job: Job) -> float | None:
    """When its last process ended, which may be long before a stopped server heard of it."""
    if job.state not in FINISHED:
        return None
    if job.outcomes and job.cause == job.outcomes[-1].cause:  # it ended with its last attempt
        return job.outcomes[-1].finished_at
    return job.changed_at


def _start_time(job: Job) -> float | None:
    if job.running_since:
        return job.running_since
    if job.outcomes:
        return job.outcomes[-1].started_at
    return None


def _array_id(job: Job) -> str | None:
    if job.submission.spec.array:
        return array_name(job.submission.id)
    return None


def _cpus_in_words(spec: JobSpec) -> str:
    if spec.exclusive:
        return "the whole host"
    if spec.cpus == 1:
        return "1 CPU"
    return f"{spec.cpus} CPUs"


def _scheduling_information(job: Job) -> str:
    spec = job.spec
    parts = [_cpus_in_words(spec)]
    if spec.resources:
        parts += map(notation.format_resource, spec.resources)
    if spec.after:
        awaited = ", ".join(map(notation.format_dependency, spec.after[:_MAX_DEPENDENCIES_SHOWN]))
        if len(spec.after) > _MAX_DEPENDENCIES_SHOWN:
            awaited += " and more"
        parts.append(f"after {awaited}")
    if spec.windows:
        parts.append(f"only {' or '.join(map(notation.format_window, spec.windows))} {spec.time_zone or 'server time'}")
    if spec.array:
        parts.append(f"array {notation.format_array(spec.array)}")
    if spec.retries:
        parts.append(f"up to {spec.retries + 1} attempts")
    return "; ".join(parts)


def _name(job: Job) -> str:
    spec = job.spec
    if spec.executable or spec.name:
        return job.label
    if spec.application:
        return spec.application.name + job.label
    return "job" + job.label


def _input(job: Job) -> str | None:
    line = job.spec.input_line
    if line is None:
        return None
    return to_text(line)


def _option_column(term: Term) -> Callable[[Job], Any]:
    def read_public(job: Job) -> Any:
        return term.read(job.spec)

    def read_private(job: Job) -> Any:
        if isinstance(job.submission, Withheld):
            return None
        return term.read(job.spec)

    if term.option.audience is not Audience.EVERYONE:
        return read_private
    if term.conversion.to_cim is unchanged and "." not in term.field:
        return attrgetter(f"spec.{term.field}")  # much quicker, in a long listing
    return read_public


def _execution_host(host_names: HostNames, job: Job) -> str | None:
    if job.where:
        return job.where.host
    if job.started_at is not None:
        return host_names.at(job.started_at)
    if not job.outcomes:
        return None
    outcome = job.outcomes[-1]
    if outcome.host is None:
        return host_names.at(outcome.started_at)
    return outcome.host or None


def _error_description(job: Job) -> str | None:
    if job.state in _UNSUCCESSFUL:
        return str(ending_of(job))
    return None


def _slurm_options(job: Job) -> list[str] | None:
    if job.spec.slurm is None:
        return None
    texts = options_in_force(job.spec).texts
    return [f"{name}={text}" for name, text in texts.items() if name != "export"]  # which can hold passwords


def _leftovers(job: Job) -> str | None:
    if job.state in FINISHED and job.outcomes and job.outcomes[-1].leftovers:
        return str(job.outcomes[-1].leftovers)
    return None


def _ending_record(job: Job) -> str | None:
    if job.state not in FINISHED:
        return None
    record = EndingRecord(job.cause)
    if job.outcomes:
        record = EndingRecord(job.cause, job.outcomes[-1].leftovers, job.outcomes[-1].is_output_cut)
    if record == EndingRecord():
        return None
    return msgspec.json.encode(record).decode()


def _of_result(field: str) -> Callable[[Job], Any]:
    def read(job: Job) -> Any:
        if job.outcomes and job.state in FINISHED:
            return getattr(job.outcomes[-1], field)
        return None

    return read


# The properties that say why a job waits.
REASONS = frozenset({"JobStatus", "StatusCode"})
# Those that are the same for jobs that have one submission and one spec.
SUBMITTED = frozenset(
    {*TERMS, "Owner", "JobOrigination", "SchedulingInformation", "TimeSubmitted", "ArrayID", "SlurmOptions"}
    - {"QueueName", "Priority", "Name", "StdoutFile", "StderrFile"}
)


def job_columns(engine: Engine) -> Mapping[str, Any]:
    """Each property of JSIM_BatchJob: a constant, or a function of the job as the caller may see it.

    Listings keep these values on disk (see `prerendered`). So unless the job has started, and but for REASONS, a
    function may read nothing that can change while the job does not.
    """
    jobs, clock, host_names = engine.jobs, engine.clock, engine.host_names
    return {
        **ON_THIS_SYSTEM,
        # Below, the queue, the priority and the name give way to what the job has now.
        **{name: _option_column(term) for name, term in TERMS.items() if term.option.is_job_property},
        "QueueCreationClassName": QUEUE_CLASS,
        "QueueName": attrgetter("queue"),
        "JobID": lambda job: f"{job.id}",
        "InstanceID": lambda job: f"jsim:Job:{job.id}",
        "Name": _name,
        "ElementName": _name,
        "Owner": attrgetter("submission.owner"),
        "JobOrigination": attrgetter("submission.origin"),
        "Priority": attrgetter("priority"),
        "State": lambda job: SHOWN[job.state].state,
        "BatchJobStatus": lambda job: SHOWN[job.state].batch_job_status,
        "JobState": _job_state,
        "OperationalStatus": lambda job: SHOWN[job.state].operational_status,
        **HEALTH_COLUMNS,
        "OperatingStatus": _operating_status,
        "JobStatus": jobs.explain,
        "StatusCode": lambda job: jobs.cause(job).code.value,
        "ErrorDescription": _error_description,
        "EndingRecord": _ending_record,
        "SchedulingInformation": _scheduling_information,
        "TimeSubmitted": attrgetter("submission.submitted_at"),
        "StartTime": _start_time,
        "TimeCompleted": _time_completed,
        "ElapsedTime": partial(_elapsed, clock),
        "CPUTimeUsed": lambda job: min(jobs.usage(job).cpu_milliseconds, UINT32_MAX),
        "PeakMemory": lambda job: jobs.usage(job).peak_memory,
        "ExitCode": _of_result("exit_code"),
        "ExitSignal": _of_result("signal"),
        "ExecutionHost": partial(_execution_host, host_names),
        "BackendJobID": lambda job: job.where and job.where.foreign_id,
        "StdoutFile": lambda job: engine.output.named_files(job)[0],
        "StderrFile": lambda job: engine.output.named_files(job)[1],
        "SlurmOptions": _slurm_options,
        "Leftovers": _leftovers,
        "Attempts": attrgetter("attempt"),
        "ArrayID": _array_id,
        "ArrayIndex": attrgetter("array_index"),
        "Input": _input,
        "GPUs": lambda job: job.devices or None,
    }
