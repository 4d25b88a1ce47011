"""What is the same for an attempt on every backend: its variables, and its limits with their causes."""

import os
from functools import cache, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from jsim_provider.backends.protocol import Order
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import Outcome, array_name
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config import Config
from jsim_provider.formats.status_codes import Code
from jsim_provider.formats.units import format_duration, format_size
from jsim_provider.formats.variables import GPU_VARIABLES


class Limits(NamedTuple):
    """Each limit comes with the cause to report when it ends the job."""

    wall: tuple[float, Cause] | None  # seconds
    cpu: tuple[float, Cause] | None
    memory: tuple[int, Cause] | None
    warning: tuple[int, float] | None  # a signal, and the wall seconds at which to send it


def limits_of(order: Order) -> Limits:
    """The job's own limits, tightened by its queue's."""
    spec = order.spec
    wall = order.queue.wall_limit(spec)
    cpu = order.queue.cpu_limit(spec)
    memory = spec.memory_bytes
    warning = None
    if wall and spec.warning_signal:
        warning = (spec.warning_signal, warning_time(wall, spec.warning_seconds))
    limits = Limits(wall=None, cpu=None, memory=None, warning=warning)
    if wall:
        limits = limits._replace(wall=(wall, Cause(Code.WALL_TIME_LIMIT, (format_duration(wall),))))
    if cpu:
        limits = limits._replace(cpu=(cpu / 1000, Cause(Code.CPU_TIME_LIMIT, (format_duration(cpu / 1000),))))
    if memory:
        limits = limits._replace(memory=(memory, Cause(Code.MEMORY_LIMIT, (format_size(memory),))))
    return limits


def warning_time(wall: float, notice: float) -> float:
    """The run time at which a job is warned. With too short a limit for the notice, it gets time to set its handler."""
    if notice < wall:
        return wall - notice
    return wall / 2


def output_limit(config: Config) -> tuple[int, Cause]:
    """Bytes, of both streams together."""
    return _output_limit(config.jobs.max_output, config.limits.max_stored_output)


@cache
def _output_limit(of_attempt: int, of_user: int | None) -> tuple[int, Cause]:
    most = of_attempt
    setting = "jobs.max_output"
    if of_user is not None and of_user < of_attempt:
        most = of_user
        setting = "limits.max_stored_output"
    return int(most), Cause(Code.OUTPUT_LIMIT, (format_size(most), setting))


def disk_reserve(config: Config) -> int:
    """The bytes of the state folder's disk that output and uploads must leave free."""
    return int(config.jobs.disk_reserve or 0)


def without_last_output(outcome: Outcome, stop_cause: Cause) -> Outcome:
    """For an attempt that was stopped while the disk had no room for its output. It can't count as a success."""
    return replace(outcome, cause=outcome.cause or stop_cause, is_output_cut=True)


def variables_of(order: Order) -> dict[bytes, bytes]:
    """The job's own environment, and the variables that tell it about itself."""
    job = order.job
    variables = _entries(order.spec.environment) | {
        b"JSIM_JOB_ID": b"%d" % job.id,
        b"JSIM_QUEUE": job.queue.encode(),
        b"JSIM_ATTEMPT": b"%d" % (order.spec.earlier_attempts + job.attempt),
        b"JSIM_CPUS": b"%d" % order.spec.cpus,
    }
    variables.pop(b"JSIM_MARK", None)  # a job that another job submitted must not pass for a part of it
    index = job.array_index
    if index is not None:
        variables[b"JSIM_ARRAY_ID"] = array_name(job.submission.id).encode()
        variables[b"JSIM_ARRAY_INDEX"] = b"%d" % index
        variables[b"SLURM_ARRAY_TASK_ID"] = b"%d" % index  # for a script with #SBATCH --array
    return variables


def inherited_variables(spec: JobSpec) -> tuple[dict[bytes, bytes], dict[bytes, bytes]]:
    """What the job gets only where its backend sets none: the variables that name GPUs, and the others."""
    gpus: dict[bytes, bytes] = {}
    others: dict[bytes, bytes] = {}
    for entry in spec.inherited_environment:
        name, _, value = entry.partition(b"=")
        if os.fsdecode(name) in GPU_VARIABLES:
            gpus[name] = value
        else:
            others[name] = value
    others.pop(b"JSIM_MARK", None)
    return gpus, others


@lru_cache(maxsize=4)  # jobs from one shell share an environment
def _entries(environment: tuple[bytes, ...]) -> dict[bytes, bytes]:
    variables = {}
    for entry in environment:
        name, _, value = entry.partition(b"=")
        variables[name] = value
    return variables
