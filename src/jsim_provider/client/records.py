"""What the client returns and takes, and the CIM name behind each field.

Durations are seconds and sizes bytes throughout, whatever unit CIM uses.
"""

import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import repeat
from typing import Any, NamedTuple, TypedDict, TypeVar

from jsim_provider.cim.values import to_text
from jsim_provider.errors import InvalidError
from jsim_provider.units import MAX_CPU_MILLISECONDS

Text = str | bytes | os.PathLike[str]
Files = Mapping[str, Text]
Moved = Callable[[int], None]  # is told the size of each piece that is transferred
Record = TypeVar("Record", bound=NamedTuple)


class Job(NamedTuple):
    id: str
    name: str
    queue: str
    owner: str
    state: str
    status: str
    priority: int
    executable: str
    arguments: list[str] | None
    working_directory: str | None
    exit_code: int | None
    exit_signal: int | None
    submitted_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    elapsed: float | None
    cpu_time_used: float
    peak_memory: int | None
    attempts: int
    array_id: str | None
    array_index: int | None
    wall_time: float | None
    cpu_time: float | None
    memory: int | None
    cpus: int
    start_at: datetime | None
    deadline: datetime | None
    scheduling: str
    execution_host: str | None
    backend_job_id: str | None

    @property
    def is_finished(self) -> bool:
        return self.finished_at is not None


class Queue(NamedTuple):
    name: str
    description: str | None
    backend: str
    backend_options: list[str]
    status: str
    running: int
    waiting: int
    enabled: bool
    accepting: bool
    priority_high: int
    priority_low: int
    default_priority: int
    max_jobs: int | None
    max_running: int | None
    max_wall_time: float | None
    max_cpu_time: float | None


class RecurringJob(NamedTuple):
    name: str
    owner: str
    executable: str | None
    arguments: list[str] | None
    queue: str | None
    cron: str | None
    every: float | None
    time_zone: str
    paused: bool
    allow_overlap: bool
    catch_up: bool
    until: datetime | None
    max_runs: int
    runs: int
    next_times: list[datetime]
    last_job: str | None
    last_skip_reason: str | None


class Service(NamedTuple):
    description: str
    draining: bool
    started_jobs: int
    slots: int
    free_slots: int
    total_memory: int
    resources: list[str]
    time_zone: str


class Confinement(NamedTuple):
    network: list[str] | None = None
    namespaces: list[str] | None = None
    container_type: str | None = None
    checkpointer: str | None = None
    checkpoint_period: int | None = None
    delegation: bool | None = None
    queue_network: list[str] | None = None  # its queue's default, if it has no rules of its own
    checkpoint_initiators: list[str] | None = None
    checkpoint_modes: list[str] | None = None
    inout: str | None = None
    x11: bool | None = None
    open_session: bool | None = None


class Capability(NamedTuple):
    name: str
    available: bool
    description: str
    remedy: str | None


class Backend(NamedTuple):
    name: str
    description: str
    features: list[str]


class Account(NamedTuple):
    name: str
    role: str


class AuditEntry(NamedTuple):
    time: datetime
    user: str
    action: str
    target: str


class Submitted(NamedTuple):
    id: str  # of the job, or of the whole array
    job_ids: list[str]
    warnings: Sequence[str] = ()
    inout: str | None = None  # raw or tty, if it is there to be attached to
    x11: bool = False


JobID = str | int | Submitted | Job
JobIDs = JobID | Iterable[JobID]


class Progress(NamedTuple):
    total: int
    unfinished: int
    unsuccessful: int


class RunOptions(TypedDict, total=False):
    """What a job and a recurring job both take."""

    environment: Mapping[str, str] | None
    working_directory: Text | None
    queue: str | None
    priority: int | None
    wall_time: float | None
    cpu_time: float | None
    warning_signal: int | None
    warning_time: float | None
    cpus: int | None
    memory: int | None
    exclusive: bool | None
    resources: Sequence[str] | None
    windows: Sequence[str] | None
    time_zone: str | None
    retries: int | None
    retry_delay: float | None
    array: str | None
    network: Sequence[str] | None
    namespaces: Sequence[str] | None
    container_type: str | None
    checkpointer: str | None
    checkpoint_initiators: Sequence[str] | None
    checkpoint_period: float | None
    checkpoint_modes: Sequence[str] | None


class JobOptions(RunOptions, total=False):
    name: str | None
    hold: bool | None
    start_at: datetime | None
    deadline: datetime | None
    after: JobIDs | None
    request_id: str | None
    delegation: bool | None
    open_session: bool | None
    inout: str | None
    x11: bool | None
    will_attach: bool | None


class RecurringOptions(RunOptions, total=False):
    cron: str | None
    every: float | None
    first_at: datetime | None
    until: datetime | None
    max_runs: int | None
    paused: bool | None
    allow_overlap: bool | None
    catch_up: bool | None


class QueueOptions(TypedDict, total=False):
    description: str | None
    backend: str | None
    backend_options: Sequence[str] | None
    enabled: bool | None
    accepting: bool | None
    priority_high: int | None
    priority_low: int | None
    default_priority: int | None
    max_jobs: int | None
    max_running: int | None
    max_wall_time: float | None
    max_cpu_time: float | None


class Unit(NamedTuple):
    to_cim: Callable[[Any], Any]
    from_cim: Callable[[Any], Any] | None = None


def text_of(value: Text) -> str:
    return to_text(os.fsencode(value))


def id_of(job: object) -> str:
    given = job.id if isinstance(job, Submitted | Job) else job
    if not isinstance(given, str | int) or isinstance(given, bool):
        raise InvalidError(f"A job's ID is like '12' or 'A12', not {given!r:.80}")
    return str(given)


def ids_of(*given: JobIDs) -> list[str]:
    """A string, bytes and a record can be iterated too, which would name other jobs."""
    ids: list[str] = []
    for each in given:
        if isinstance(each, str | int | bytes | bytearray | Submitted | Job) or not isinstance(each, Iterable):
            ids.append(id_of(each))
        else:
            ids += map(id_of, each)
    return ids


def listed(words: Iterable[str]) -> list[str]:
    """A bare string is one word, not its letters."""
    return [words] if isinstance(words, str) else [str(word) for word in words]


def _cpu_milliseconds(seconds: float) -> int:
    if seconds * 1000 > MAX_CPU_MILLISECONDS:
        raise InvalidError("A CPU time limit can be at most 49 days and 17 hours")
    return math.ceil(seconds * 1000)


def _entries(variables: Mapping[str, str]) -> list[str]:
    if not isinstance(variables, Mapping):
        raise InvalidError("The environment is a dict of names and values")
    for name in variables:
        if "=" in name:
            raise InvalidError(f"A variable's name can't hold '=', as {name!r} does")
    return [f"{text_of(name)}={text_of(value)}" for name, value in variables.items()]


def time_of(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


_SECONDS = Unit(math.ceil)
_MILLISECONDS = Unit(_cpu_milliseconds, lambda milliseconds: milliseconds / 1000)
_TIME = Unit(datetime.timestamp)
_INTERVAL = Unit(lambda seconds: timedelta(seconds=seconds), timedelta.total_seconds)
_LIST = Unit(listed)
_UNITS = {
    **dict.fromkeys(("wall_time", "warning_time", "retry_delay", "max_wall_time", "checkpoint_period"), _SECONDS),
    **dict.fromkeys(("cpu_time", "cpu_time_used", "max_cpu_time"), _MILLISECONDS),
    **dict.fromkeys(("submitted_at", "started_at", "finished_at", "start_at", "deadline", "until", "first_at"), _TIME),
    **dict.fromkeys(("elapsed", "every"), _INTERVAL),
    **dict.fromkeys(("resources", "windows", "backend_options"), _LIST),
    **dict.fromkeys(("network", "namespaces", "checkpoint_initiators", "checkpoint_modes"), _LIST),
    "after": Unit(ids_of),
    "working_directory": Unit(text_of),
    "environment": Unit(_entries),
}

# Fields whose CIM name is not simply theirs in CamelCase.
_NAMES = {
    "id": "JobID",
    "queue": "QueueName",
    "submitted_at": "TimeSubmitted",
    "started_at": "StartTime",
    "finished_at": "TimeCompleted",
    "elapsed": "ElapsedTime",
    "cpu_time_used": "CPUTimeUsed",
    "array_id": "ArrayID",
    "backend_job_id": "BackendJobID",
    "wall_time": "MaxWallTime",
    "cpu_time": "MaxCPUTime",
    "memory": "MaxMemory",
    "total_memory": "Memory",
    "cpus": "CPUs",
    "inout": "InOut",
    "start_at": "ScheduledStartTime",
    "deadline": "UntilTime",
    "until": "UntilTime",
    "scheduling": "SchedulingInformation",
    "request_id": "RequestID",
    "running": "RunningJobs",
    "waiting": "WaitingJobs",
    "enabled": "QueueEnabled",
    "accepting": "QueueAccepting",
    "priority_high": "JobPriorityHigh",
    "priority_low": "JobPriorityLow",
    "default_priority": "DefaultJobPriority",
    "max_jobs": "MaxTotalJobs",
    "max_running": "MaxRunningJobs",
    "max_wall_time": "MaxJobWallTime",
    "max_cpu_time": "MaxJobCPUTime",
    "cron": "CronExpression",
    "every": "Interval",
    "first_at": "FirstRunTime",
    "max_runs": "JobRunTimes",
    "runs": "RunCount",
    "next_times": "NextRunTimes",
    "last_job": "LastJobID",
}
_NAMES_IN: dict[type | None, dict[str, str]] = {
    Job: {"status": "JobStatus"},
    Queue: {"status": "QueueStatusInfo"},
    RecurringJob: {"name": "ElementName"},
}

# The command line's options that have another name here.
_RENAMED = {
    "env": "environment",
    "cwd": "working_directory",
    "at": "start_at",
    "gpus": "resources",
    "container": "container_type",
    "checkpoint_every": "checkpoint_period",
    "checkpoint_by": "checkpoint_initiators",
    "delegate": "delegation",
    "tty": "inout",
    "raw": "inout",
    "overlap": "allow_overlap",
    "option": "backend_options",
}


@cache
def cim_name(field: str, record: type | None = None) -> str:
    return _NAMES_IN.get(record, {}).get(field) or _NAMES.get(field) or field.title().replace("_", "")


def require_known(what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            from difflib import get_close_matches

            meant = [_RENAMED[name]] if _RENAMED.get(name) in known else get_close_matches(name, known, 1)
            hint = f"did you mean {meant[0]!r}?" if meant else f"there are {', '.join(sorted(known))}"
            raise InvalidError(f"There is no {what} {name!r}; {hint}")


def to_cim(options: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """`kind` is the TypedDict of the options."""
    require_known("option", options, kind.__annotations__)
    return {cim_name(field): _option_to_cim(field, value) for field, value in options.items()}


def _option_to_cim(field: str, value: Any) -> Any:
    try:
        return _UNITS[field].to_cim(value) if field in _UNITS and value is not None else value
    except TypeError as error:
        raise InvalidError(f"The option {field!r} has the wrong type: {error}") from None


def records(record: type[Record], tables: Iterable[Mapping[str, list[Any]]]) -> Iterator[Record]:
    """From columns of properties. A field that was not asked for is None."""
    for table in tables:
        nothing = [None] * len(next(iter(table.values())))
        columns = [_from_cim(field, table.get(cim_name(field, record))) or nothing for field in record._fields]
        yield from map(tuple.__new__, repeat(record), zip(*columns, strict=True))


def _from_cim(field: str, column: list[Any] | None) -> list[Any] | None:
    if column and field in _UNITS and (convert := _UNITS[field].from_cim):
        return [None if value is None else convert(value) for value in column]
    return column
