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
from jsim_provider.errors import InvalidError, concerning
from jsim_provider.formats.units import MAX_CPU_MILLISECONDS
from jsim_provider.options.declaration import Kind
from jsim_provider.options.lookup import DETAILS, OPTIONS
from jsim_provider.wire.values import to_text


class Unit(NamedTuple):
    """How a value is sent, and how it is read back if that takes any change."""

    to_cim: Callable[[Any], Any]
    from_cim: Callable[[Any], Any] | None = None


def text_of(value: Text) -> str:
    """A CIM string that keeps the bytes which a process would get."""
    if type(value) is str and value.isascii():
        return value
    return to_text(os.fsencode(value))


def id_of(job: object) -> str:
    """The ID of whatever stands for one job or array. Raises InvalidError."""
    if isinstance(job, Submitted | Job):
        job = job.id
    if not isinstance(job, str | int) or isinstance(job, bool):
        raise InvalidError(f"A job's ID is like '12' or 'A12', not {job!r:.80}")
    return str(job)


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
    if isinstance(words, str):
        return [words]
    return [str(word) for word in words]


def _os_texts(texts: Text | Iterable[Text]) -> list[str]:
    if isinstance(texts, str | bytes | os.PathLike):
        return [text_of(texts)]
    return list(map(text_of, texts))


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
    """The moment, in UTC, that is so many seconds after 1970 began."""
    return datetime.fromtimestamp(seconds, UTC)


_SECONDS = Unit(math.ceil)
_MILLISECONDS = Unit(_cpu_milliseconds, lambda milliseconds: milliseconds / 1000)
_TIME = Unit(datetime.timestamp)
_INTERVAL = Unit(lambda seconds: timedelta(seconds=seconds), timedelta.total_seconds)
_LIST = Unit(listed)
_BY_KIND = {
    Kind.SECONDS: _SECONDS,
    Kind.MILLISECONDS: _MILLISECONDS,
    Kind.TIME: _TIME,
    Kind.OS_TEXT: Unit(text_of),
    Kind.OS_TEXTS: Unit(_os_texts),
    Kind.TEXTS: _LIST,
    Kind.WORDS: _LIST,
    Kind.JOB_IDS: Unit(ids_of),
    Kind.VARIABLES: Unit(_entries),
    Kind.SOFT_LIMITS: Unit(_soft_limits),
}
# By keyword or field. Those of jobs' options come from their table, here and below.
_UNITS = {
    **{keyword: _BY_KIND[option.kind] for keyword, option in OPTIONS.items() if option.kind in _BY_KIND},
    **dict.fromkeys(("cpu_time_used", "max_cpu_time", "default_cpu_time"), _MILLISECONDS),
    **dict.fromkeys(("submitted_at", "started_at", "finished_at", "until", "first_at"), _TIME),
    **dict.fromkeys(("elapsed", "every"), _INTERVAL),
    "max_wall_time": _SECONDS,
    "default_wall_time": _SECONDS,
    "backend_options": _LIST,
    "allowed_users": _LIST,
}

# Fields whose CIM name is not simply theirs in CamelCase.
_NAMES = {
    **{keyword: option.cim_name for keyword, option in OPTIONS.items()},
    "id": "JobID",
    "submitted_at": "TimeSubmitted",
    "started_at": "StartTime",
    "finished_at": "TimeCompleted",
    "elapsed": "ElapsedTime",
    "cpu_time_used": "CPUTimeUsed",
    "array_id": "ArrayID",
    "backend_job_id": "BackendJobID",
    "gpus": "GPUs",
    "gpu_jobs": "GPUJobIDs",
    "gpu_owners": "GPUOwners",
    "total_memory": "Memory",
    "until": "UntilTime",
    "scheduling": "SchedulingInformation",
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
    "user_max_cpus": "UserMaxCPUs",
    "user_max_gpus": "UserMaxGPUs",
    "default_cpu_time": "DefaultCPUTime",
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

# The command line's options that have another name here, apart from those in the table of job options.
_RENAMED = {
    "gpus": "resources",
    "tty": "inout",
    "raw": "inout",
    "overlap": "allow_overlap",
    "option": "backend_options",
}


@cache
def cim_name(field: str, record: type | None = None) -> str:
    """The property or parameter for a keyword, or for a field of this record."""
    return _NAMES_IN.get(record, {}).get(field) or _NAMES.get(field) or field.title().replace("_", "")


def require_known(what: str, names: Iterable[str], known: Collection[str]) -> None:
    """Refuse the first name that is not known, with the likeliest one that is."""
    for name in names:
        if name not in known:
            raise InvalidError(f"There is no {what} {name!r}; {_hint(name, known)}")


def _hint(name: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    keyword = _keyword_of_flag(name)
    if keyword in known:
        return f"did you mean {keyword!r}?"
    for similar in get_close_matches(name, known, 1):
        return f"did you mean {similar!r}?"
    return f"there are {', '.join(sorted(known))}"


def _keyword_of_flag(name: str) -> str | None:
    flag = "--" + name.replace("_", "-")
    for keyword, option in OPTIONS.items():
        if option.flag and flag in option.flag.names.split():
            return keyword
    return _RENAMED.get(name)


def to_cim(options: Mapping[str, Any], options_type: type) -> dict[str, Any]:
    """The options under their CIM names and in CIM's units. `options_type` is the TypedDict that lists them."""
    require_known("option", options, options_type.__annotations__)
    return {cim_name(keyword): _option_to_cim(keyword, value) for keyword, value in options.items()}


def _option_to_cim(keyword: str, value: Any) -> Any:
    if value is None or keyword not in _UNITS:
        return value
    try:
        with concerning(keyword):
            return _UNITS[keyword].to_cim(value)
    except TypeError as error:
        raise InvalidError(f"The option {keyword!r} has the wrong type: {error}", field=keyword) from None


def details_from(outputs: Mapping[str, Any]) -> dict[str, Any]:
    """GetConfinement's outputs by keyword, with None for what the job did not ask for."""
    details: dict[str, Any] = {}
    for keyword in (*DETAILS, "queue_network"):
        value = outputs.get(cim_name(keyword))
        if value is None or value is False or value == []:
            details[keyword] = None
        elif keyword in OPTIONS and OPTIONS[keyword].kind is Kind.TIME:
            details[keyword] = time_of(value)  # a method gives seconds, where a listing gives a datetime
        else:
            (details[keyword],) = _from_cim(keyword, [value])
    return details


def records(record: type[Record], tables: Iterable[Mapping[str, list[Any]]]) -> Iterator[Record]:
    """From columns of properties. A field that was not asked for is None."""
    for table in tables:
        nothing = [None] * len(next(iter(table.values())))
        columns = [_from_cim(field, table.get(cim_name(field, record), nothing)) for field in record._fields]
        yield from map(tuple.__new__, repeat(record), zip(*columns, strict=True))


def _from_cim(field: str, column: list[Any]) -> list[Any]:
    unit = _UNITS.get(field)
    if unit is None or unit.from_cim is None:
        return column
    converted = {value: unit.from_cim(value) for value in set(column) - {None}}
    return list(map(converted.get, column))
