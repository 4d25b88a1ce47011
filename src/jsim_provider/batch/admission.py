"""The checks that a job description must pass whatever its queue."""

import signal

from jsim_provider.batch.calendar import DAY, LATEST_TIME, time_zone
from jsim_provider.batch.spec import Array, JobSpec, Window
from jsim_provider.errors import InvalidError

MAX_ARRAY_JOBS = 1_000_000
MAX_RETRIES = 100
MAX_DEPENDENCIES = 10_000
MAX_WINDOWS = 100
MAX_JOB_NAME_LENGTH = 1024
# What execve(2) takes: MAX_ARG_STRLEN for each string, and a quarter of the usual stack for all.
MAX_STRING_BYTES = 128 * 1024 - 1
MAX_COMMAND_BYTES = 2 * 1024 * 1024
UINT32_MAX = 2**32 - 1


def check_spec(spec: JobSpec) -> None:
    _check_command(spec)
    if spec.name is not None and len(spec.name) > MAX_JOB_NAME_LENGTH:
        raise InvalidError(f"A job's name may have at most {MAX_JOB_NAME_LENGTH} characters")
    _check_range("The number of CPUs", spec.cpus, 1, UINT32_MAX)
    _check_range("The wall time in seconds", spec.wall_seconds, 0, UINT32_MAX)
    _check_range("The CPU time in milliseconds", spec.cpu_milliseconds, 0, UINT32_MAX)
    _check_range("The memory in bytes", spec.memory_bytes, 0, 2**63)
    _check_range("The number of retries", spec.retries, 0, MAX_RETRIES)
    _check_range("The retry delay in seconds", spec.retry_seconds, 0, UINT32_MAX)
    _check_range("The number of dependencies", len(spec.after), 0, MAX_DEPENDENCIES)
    _check_range("The warning signal", spec.warning_signal, 1, signal.NSIG - 1)
    _check_range("The start time", spec.start_at, 0, LATEST_TIME)
    _check_range("The deadline", spec.deadline, 0, LATEST_TIME)
    _check_range("The number of windows", len(spec.windows), 0, MAX_WINDOWS)
    if spec.start_at is not None and spec.deadline is not None and spec.deadline <= spec.start_at:
        raise InvalidError("The deadline must come after the start time")
    for name, count in spec.resources:
        _check_range(f"The count of {name!r}", count, 1, UINT32_MAX)
    if len(dict(spec.resources)) < len(spec.resources):
        raise InvalidError("A resource is asked for twice")
    for window in spec.windows:
        _check_window(window)
    if spec.time_zone is not None:
        time_zone(spec.time_zone)
    if spec.array:
        _check_array(spec.array)


def _check_command(spec: JobSpec) -> None:
    if not spec.executable:
        raise InvalidError("The executable is missing")
    strings = (spec.executable, spec.working_directory or b"", *spec.arguments, *spec.environment)
    joined = b"".join(strings)
    if b"\0" in joined:
        raise InvalidError("A command, its environment and its directory can't hold a NUL byte")
    if max(map(len, strings)) > MAX_STRING_BYTES:
        raise InvalidError(f"An argument or environment entry may have at most {MAX_STRING_BYTES} bytes")
    if len(joined) + 9 * len(strings) > MAX_COMMAND_BYTES:  # each also costs a pointer and a terminator
        raise InvalidError(f"The arguments and environment together may have at most {MAX_COMMAND_BYTES} bytes")
    for entry in spec.environment:
        if entry.find(b"=") < 1:
            raise InvalidError(f"Environment entry {entry[:80].decode(errors='replace')!r} is not NAME=value")
    if spec.working_directory is not None and not spec.working_directory.startswith(b"/"):
        raise InvalidError("The working directory must be an absolute path")


def _check_window(window: Window) -> None:
    if not window.days or not set(window.days) <= set(range(7)):
        raise InvalidError("A window needs days from 0 (Monday) to 6 (Sunday)")
    _check_range("A window's start in seconds after midnight", window.start, 0, DAY - 1)
    _check_range("A window's end in seconds after midnight", window.end, 0, DAY)


def _check_array(array: Array) -> None:
    _check_range("An array's first index", array.first, 0, UINT32_MAX)
    _check_range("An array's last index", array.last, array.first, UINT32_MAX)
    _check_range("An array's step", array.step, 1, UINT32_MAX)
    _check_range("The number of jobs in an array", len(array.indexes), 1, MAX_ARRAY_JOBS)
    _check_range("The number of an array's jobs to run at once", array.max_running, 1, UINT32_MAX)


def _check_range(what: str, value: float | None, lowest: float, highest: float) -> None:
    if value is not None and not lowest <= value <= highest:
        raise InvalidError(f"{what} must be from {lowest:,} to {highest:,}, not {value:,}")
