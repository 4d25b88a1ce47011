"""The client's options and records to and from CIM: names, units and IDs."""

import math
import os
import resource
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import repeat
from typing import Any, NamedTuple

from jsim_provider.client.records import Job, JobIDs, Queue, Record, RecurringJob, Submitted, Text
from jsim_provider.errors import InvalidError
from jsim_provider.formats.units import MAX_CPU_MILLISECONDS
from jsim_provider.wire.values import to_text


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


def _soft_limits(limits: Mapping[str, int]) -> str:
    if not isinstance(limits, Mapping):
        raise InvalidError("The soft limits are a dict such as {'NOFILE': 4096}")
    entries = []
    for name, value in limits.items():
        if value == resource.RLIM_INFINITY:
            entries.append(f"{name}=unlimited")
        else:
            entries.append(f"{name}={value}")
    return " ".join(entries)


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
    "inherited_environment": Unit(_entries),
    "soft_limits": Unit(_soft_limits),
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
