"""From a job to the exact process that a runner is to start."""

import os
import secrets
import stat
from pathlib import PurePosixPath

from jsim_provider.backends.local.messages import MARKER_VARIABLE, Launch
from jsim_provider.backends.protocol import STREAMS
from jsim_provider.batch.features import needed_features
from jsim_provider.batch.job import Job, array_name
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import InvalidError, UnsupportedError
from jsim_provider.state_folder import StateFolder
from jsim_provider.units import format_duration, format_size
from jsim_provider.unix_users import UnixUser


def _environment(spec: JobSpec, user: UnixUser) -> dict[bytes, bytes]:
    environment = dict(user.login_environment)
    environment.update(entry.partition(b"=")[::2] for entry in spec.environment)
    return environment


def describe_launch(
    job: Job, queue: Queue, user: UnixUser, folder: StateFolder, grace: float, hands_out_gpus: bool
) -> Launch:
    spec = job.spec
    about_job: dict[str, object] = {
        "JSIM_JOB_ID": job.id,
        "JSIM_QUEUE": job.queue,
        "JSIM_ATTEMPT": job.attempt,
        "JSIM_CPUS": spec.cpus,
    }
    if spec.array:
        about_job.update(JSIM_ARRAY_ID=array_name(job.submission.id), JSIM_ARRAY_INDEX=job.array_index)
    if hands_out_gpus:
        about_job["CUDA_VISIBLE_DEVICES"] = ",".join(job.devices)
    environment = _environment(spec, user)
    environment.update((name.encode(), str(value).encode()) for name, value in about_job.items())
    environment[MARKER_VARIABLE] = secrets.token_hex(12).encode()
    wall, cpu, memory = queue.wall_limit(spec), queue.cpu_limit(spec), spec.memory_bytes
    warning = None
    if wall and spec.warning_signal:
        # With too short a limit for the notice, the job still gets time to set its handler.
        warning = (
            spec.warning_signal,
            wall - spec.warning_seconds if spec.warning_seconds < wall else wall / 2,
        )
    return Launch(
        key=(job.id, job.attempt),
        argv=[spec.executable, *spec.arguments],
        environment=environment,
        directory=spec.working_directory or user.home,
        identity=None if user.is_self else (user.uid, user.gid, list(user.groups)),
        limits=list(user.limits),
        output=[folder.output_file(job.id, job.attempt, stream) for stream in STREAMS],
        wall=(wall, f"Exceeded its wall time limit of {format_duration(wall)}") if wall else None,
        cpu=(cpu / 1000, f"Exceeded its CPU time limit of {format_duration(cpu / 1000)}") if cpu else None,
        memory=(memory, f"Exceeded its memory limit of {format_size(memory)}") if memory else None,
        warning=warning,
        grace=grace,
    )


def check_command(spec: JobSpec, user: UnixUser) -> None:
    """Refuse a command that is sure not to start. A job that waits for others may need what they make."""
    if missing := needed_features(spec):
        raise UnsupportedError(f"The local backend can't provide {', '.join(missing)}")
    if spec.after:
        return
    directory = spec.working_directory or user.home
    if _may_look(directory + b"/.", user) and not os.path.isdir(directory):
        raise InvalidError(f"The working directory {os.fsdecode(directory)!r} does not exist")
    searched = b"/" not in spec.executable
    folders = _environment(spec, user)[b"PATH"].split(b":") if searched else [b""]
    candidates = [os.path.join(directory, folder, spec.executable) for folder in folders]
    for path in candidates:
        if not _may_look(path, user) or (os.access(path, os.X_OK) and os.path.isfile(path)):
            return
    problem = "is not an executable file" if any(map(os.path.exists, candidates)) else "was not found"
    raise InvalidError(f"The executable {os.fsdecode(spec.executable)!r} {problem}{' in PATH' * searched}")


def _may_look(path: bytes, user: UnixUser) -> bool:
    """Whether an answer about this path tells the user nothing that they could not find out alone."""
    if user.is_self:
        return True
    for folder in reversed(PurePosixPath(os.fsdecode(path)).joinpath("x").parents[1:]):
        for step in (resolved := PurePosixPath(os.path.realpath(folder)), *resolved.parents):
            try:
                status = os.stat(step)
            except OSError:
                continue
            if not status.st_mode & (stat.S_IXUSR if status.st_uid == user.uid else stat.S_IXOTH):
                return False
    return not os.path.islink(path.removesuffix(b"/."))
