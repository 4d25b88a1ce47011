"""What each property of a job shows."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from jsim_provider.batch import notation
from jsim_provider.batch.causes import EndingRecord
from jsim_provider.batch.job import Job, Outcome, State, array_name
from jsim_provider.batch.reasons import ending_of
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.states import Cancelled, Finished
from jsim_provider.cim.chains import chain
from jsim_provider.engine import Engine, HostNames, Withheld
from jsim_provider.languages.sbatch.shape import options_in_force
from jsim_provider.options.declaration import Audience
from jsim_provider.options.limits import UINT32_MAX
from jsim_provider.providers.base import BAD_HEALTH, GOOD_HEALTH, ON_THIS_SYSTEM, UNKNOWN_HEALTH, Operating
from jsim_provider.providers.queues import QUEUE_CLASS
from jsim_provider.providers.terms import TERMS, Term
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
_PLAIN_ENDING = EndingRecord()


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
    "HealthState": chain("state", _HEALTH.get, "state"),
    "PrimaryStatus": chain("state", _HEALTH.get, "primary_status"),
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


def _interval(seconds: float) -> timedelta:
    return timedelta(0, seconds)


def _time_completed(job: Job) -> float:
    """When its last process ended, which may be long before a stopped server heard of it."""
    if job.outcomes and job.cause == job.outcomes[-1].cause:  # it ended with its last attempt
        return job.outcomes[-1].finished_at
    return job.changed_at


def _start_time(job: Job) -> float | None:
    running_since = job.running_since
    if running_since:
        return running_since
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


def _scheduling_information(spec: JobSpec) -> str:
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


def _private_spec(job: Job) -> JobSpec | None:
    if isinstance(job.submission, Withheld):
        return None
    return job.spec


def _option_column(term: Term) -> Callable[[Job], Any]:
    if term.option.audience is Audience.EVERYONE:
        return chain("spec", *term.steps)
    return chain(_private_spec, *term.steps)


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
    if job.state is State.SUCCEEDED:
        return None
    return str(ending_of(job))


def _slurm_options(spec: JobSpec) -> list[str] | None:
    if spec.slurm is None:
        return None
    texts = options_in_force(spec).texts
    return [f"{name}={text}" for name, text in texts.items() if name != "export"]  # which can hold passwords


def _ending_record(job: Job) -> str | None:
    record = EndingRecord(job.cause)
    if job.outcomes:
        record = EndingRecord(record.cause, job.outcomes[-1].leftovers, job.outcomes[-1].is_output_cut)
    if record == _PLAIN_ENDING:
        return None
    return msgspec.json.encode(record).decode()


def _if_finished(job: Job) -> Job | None:
    if isinstance(job.phase, Finished):
        return job
    return None


def _last_outcome(job: Job) -> Outcome | None:
    if job.outcomes:
        return job.outcomes[-1]
    return None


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
        "QueueName": chain("queue"),
        "JobID": chain("id", str),
        "InstanceID": lambda job: f"jsim:Job:{job.id}",
        "Name": _name,
        "ElementName": _name,
        "Owner": chain("submission", "owner"),
        "JobOrigination": chain("submission", "origin"),
        "Priority": chain("priority"),
        "State": chain("state", SHOWN.get, "state"),
        "BatchJobStatus": chain("state", SHOWN.get, "batch_job_status"),
        "JobState": _job_state,
        "OperationalStatus": chain("state", SHOWN.get, "operational_status"),
        **HEALTH_COLUMNS,
        "OperatingStatus": _operating_status,
        "JobStatus": jobs.explain,
        "StatusCode": chain(jobs.cause, "code", str),
        "ErrorDescription": chain(_if_finished, _error_description),
        "EndingRecord": chain(_if_finished, _ending_record),
        "SchedulingInformation": chain("spec", _scheduling_information),
        "TimeSubmitted": chain("submission", "submitted_at"),
        "StartTime": _start_time,
        "TimeCompleted": chain(_if_finished, _time_completed),
        "ElapsedTime": chain(lambda job: job.run_seconds(clock.now()), _interval),
        "CPUTimeUsed": chain(jobs.usage, lambda usage: min(usage.cpu_milliseconds, UINT32_MAX)),
        "PeakMemory": chain(jobs.usage, "peak_memory"),
        "ExitCode": chain(_if_finished, _last_outcome, "exit_code"),
        "ExitSignal": chain(_if_finished, _last_outcome, "signal"),
        "Leftovers": chain(_if_finished, _last_outcome, "leftovers", str),
        "ExecutionHost": lambda job: _execution_host(host_names, job),
        "BackendJobID": chain("where", "foreign_id"),
        "StdoutFile": chain(engine.output.named_files, itemgetter(0)),
        "StderrFile": chain(engine.output.named_files, itemgetter(1)),
        "SlurmOptions": chain("spec", _slurm_options),
        "Attempts": chain("attempt"),
        "ArrayID": _array_id,
        "ArrayIndex": chain("array_index"),
        "Input": chain("spec", "input_line", to_text),
        "GPUs": lambda job: job.devices or None,
    }
