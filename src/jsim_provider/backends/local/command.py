"""From a job to the exact process that a runner is to start."""

import os
import resource
import socket
import stat
from pathlib import PurePosixPath
from typing import Any

import msgspec
from msgspec.structs import replace

from jsim_provider.backends.attempt import disk_reserve, inherited_variables, limits_of, output_limit, variables_of
from jsim_provider.backends.local.process_limits import niceness_for, soft_limits_for
from jsim_provider.backends.local.script_copies import ScriptCopies
from jsim_provider.backends.protocol import STREAMS, BackendContext, Order
from jsim_provider.backends.slurm_variables import DEFAULT_TMPDIR, HOST_VARIABLES, variables_off_a_cluster
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.features import has_sandbox
from jsim_provider.batch.option_values import default_of, value_of
from jsim_provider.batch.output_names import HOST_PLACEHOLDER, short_host_name
from jsim_provider.batch.process_settings import umask_of
from jsim_provider.batch.scripts import launcher_of
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import InvalidError
from jsim_provider.host.login_limits import login_limits, login_of
from jsim_provider.host.unix_users import UnixUser
from jsim_provider.options.lookup import RUNNER_OPTIONS
from jsim_provider.runner.interactive.address import socket_path
from jsim_provider.runner.messages import MARKER_VARIABLE, Launch


def search_path(spec: JobSpec, user: UnixUser) -> list[bytes]:
    """The folders in which the job looks for a program."""
    given = (entry[5:] for entry in reversed(spec.environment) if entry.startswith(b"PATH="))
    return next(given, user.login_environment[b"PATH"]).split(b":")


def describe_launch(order: Order, user: UnixUser, context: BackendContext) -> Launch:
    """All that a runner needs to start this attempt and hold it to its limits, except any confinement."""
    job = order.job
    spec = order.spec
    limits = limits_of(order)
    login = login_of(job.owner)
    identity = None
    if not user.is_self:
        identity = (user.uid, user.gid, list(user.groups))
    return {
        "key": (job.id, job.attempt),
        "argv": _argv(order, user, context),
        "environment": _environment(order, user, context),
        "directory": spec.working_directory or user.home,
        "identity": identity,
        "limits": list(login.limits),
        "soft_limits": soft_limits_for(spec.soft_limits, user.is_self),
        "niceness": niceness_for(spec.niceness, user, login),
        "umask": umask_of(spec.umask),
        "job_limits": job_limits(spec, job.owner),
        "redirections": _redirections(spec),
        "appends": spec.append_output,
        "output": [context.folder.relative_output_file(job.id, job.attempt, stream) for stream in STREAMS],
        "wall": _for_runner(limits.wall),
        "cpu": _for_runner(limits.cpu),
        "memory": _for_runner(limits.memory),
        "max_output": _for_runner(output_limit(context.config)),
        "disk_reserve": disk_reserve(context.config),
        "warning": limits.warning,
        "grace": float(context.config.jobs.grace),
        "linger": float(context.config.jobs.linger),
        "options": _runner_options(spec),
        "daemon_socket": _daemon_socket(order, context),
    }


def _for_runner(limit: tuple[float, Cause] | None) -> Any:
    return msgspec.to_builtins(limit)


def _argv(order: Order, user: UnixUser, context: BackendContext) -> list[bytes]:
    spec = order.spec
    if spec.script is None:
        return [spec.executable, *spec.arguments]
    copy = ScriptCopies(context.folder, context.config).path_for(order.job.submission, spec.script, user)
    return [*launcher_of(spec), copy, *spec.arguments]


def _environment(order: Order, user: UnixUser, context: BackendContext) -> dict[bytes, bytes]:
    gpus, others = inherited_variables(order.spec)
    hands_out_gpus = bool(context.config.resources.gpus)
    environment = user.login_environment | others
    if not hands_out_gpus:
        environment |= gpus
    environment |= variables_of(order)
    if order.spec.slurm:
        environment.setdefault(b"TMPDIR", DEFAULT_TMPDIR)
        environment |= variables_off_a_cluster(order, context.config.resources.slots) | _of_host_and_account(
            user, order
        )
    if hands_out_gpus:
        environment[b"CUDA_VISIBLE_DEVICES"] = ",".join(order.job.devices).encode()
    environment[MARKER_VARIABLE] = os.urandom(12).hex().encode()
    return environment


def _runner_options(spec: JobSpec) -> dict[str, Any]:
    options = {}
    for keyword, option in RUNNER_OPTIONS.items():
        value = value_of(spec, option)
        if value is not None and value != default_of(option):
            options[keyword] = value
    return options


def _of_host_and_account(user: UnixUser, order: Order) -> dict[bytes, bytes]:
    return dict.fromkeys(HOST_VARIABLES, _host()) | {
        b"SLURM_JOB_USER": os.fsencode(order.job.owner),
        b"SLURM_JOB_UID": b"%d" % user.uid,
        b"SLURM_JOB_GID": b"%d" % user.gid,
    }


def _host() -> bytes:
    return short_host_name(socket.gethostname())


def _redirections(spec: JobSpec) -> dict[int, bytes]:
    paths = enumerate((spec.stdin, spec.stdout, spec.stderr))
    return {number: path.replace(HOST_PLACEHOLDER, _host()) for number, path in paths if path}


def _daemon_socket(order: Order, context: BackendContext) -> str | None:
    spec = order.spec
    if not (spec.inout or spec.open_session or spec.x11):
        return None
    return socket_path(context.folder.runners, order.job.id, order.job.attempt)


def _hard_limit(owner: str, kind: int) -> int:
    for login_kind, _, hard in login_limits(owner):
        if login_kind == kind:
            return hard
    _, hard = resource.getrlimit(kind)
    return hard


def job_limits(spec: JobSpec, owner: str) -> list[tuple[int, int]]:
    """A job can lower its owner's limits, and never raise them."""
    limits = []
    for limit in spec.rlimits:
        if limit.name == "THREADS":  # its cgroup holds it to that
            continue
        kind = getattr(resource, f"RLIMIT_{limit.name}")
        ceiling = _hard_limit(owner, kind)
        if ceiling != resource.RLIM_INFINITY and limit.value > ceiling:
            raise InvalidError(
                f"The limit {limit.name} is {limit.value:,}, above its owner's hard limit of {ceiling:,}"
            )
        limits.append((kind, limit.value))
    return limits


def check_command(spec: JobSpec, user: UnixUser) -> None:
    """Refuse a command that is sure not to start. A job that waits for others may need what they make."""
    if spec.script is not None:
        spec = replace(spec, executable=launcher_of(spec)[0])
    if spec.after or _may_be_staged(spec):
        return
    directory = spec.working_directory or user.home
    if has_sandbox(spec):
        directory = b"/"
    if _may_look(directory + b"/.", user) and not os.path.isdir(directory):
        raise InvalidError(
            f"The working directory {os.fsdecode(directory)!r} does not exist", field="working_directory"
        )
    _check_executable(spec, user, directory)


def _check_executable(spec: JobSpec, user: UnixUser, directory: bytes) -> None:
    name = os.fsdecode(spec.executable)
    is_searched = b"/" not in spec.executable
    if has_sandbox(spec) and not is_searched and not spec.executable.startswith(b"/"):
        raise InvalidError(f"The executable {name!r} is not among the files that are staged in", field="executable")
    folders = [b""]
    if is_searched:
        folders = search_path(spec, user)
    candidates = [os.path.join(directory, folder, spec.executable) for folder in folders]
    for path in candidates:
        if not _may_look(path, user) or (os.access(path, os.X_OK) and os.path.isfile(path)):
            return
    problem = "was not found"
    if any(map(os.path.exists, candidates)):
        problem = "is not an executable file"
    if is_searched:
        problem += " in PATH"
    raise InvalidError(f"The executable {name!r} {problem}", field="executable")


def _may_be_staged(spec: JobSpec) -> bool:
    """Whether stage-in could bring the executable, or make the working directory."""
    inputs = [file for file in spec.transfers if file.is_input]
    if not has_sandbox(spec) or any(file.file_system for file in inputs):
        return bool(inputs)
    own_path = any(entry.startswith(b"PATH=") and b"." in entry for entry in spec.environment)
    return bool(inputs) and not spec.executable.startswith(b"/") and (b"/" in spec.executable or own_path)


def _may_look(path: bytes, user: UnixUser) -> bool:
    """Whether an answer about this path tells the user nothing that they could not find out alone."""
    if user.is_self:
        return True
    for folder in reversed(PurePosixPath(os.fsdecode(path)).parents):
        resolved = PurePosixPath(os.path.realpath(folder))
        if any(_is_closed_to(user, each) for each in (resolved, *resolved.parents)):
            return False
    return not os.path.islink(path.removesuffix(b"/."))


def _is_closed_to(user: UnixUser, folder: PurePosixPath) -> bool:
    try:
        status = os.stat(folder)
    except OSError:
        return False
    if status.st_uid == user.uid:
        return not status.st_mode & stat.S_IXUSR
    return not status.st_mode & stat.S_IXOTH
