"""All that is done in a job's process before its program starts, and saying why one did not."""

import errno
import os
import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from jsim_provider.runner import inheritance
from jsim_provider.runner.messages import Launch

IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)  # for its own sake; a job gets them back


@contextmanager
def step(name: str) -> Iterator[None]:
    """Name a failure on standard error, for Popen reports only that the preparation failed."""
    try:
        yield
    except Exception as error:
        os.write(2, f"{name}: {getattr(error, 'strerror', error)}".encode())
        raise


def spawn_plainly(argv: list[bytes], launch: Launch, *, stdout: int, stderr: int) -> int:
    """Start a program that needs nothing done between fork and exec, and give its process ID.

    posix_spawnp has no argument for the folder, the umask or the search path, so the runner takes them on meanwhile.
    It closes only what is marked close-on-exec. A runner's own standard input is the null device.
    """
    streams = [(os.POSIX_SPAWN_DUP2, stdout, 1), (os.POSIX_SPAWN_DUP2, stderr, 2)]
    own_folder = os.open(".", os.O_PATH)
    own_umask = os.umask(launch["umask"])
    try:
        os.putenv(b"PATH", launch["environment"][b"PATH"])
        os.chdir(launch["directory"])
        return os.posix_spawnp(
            argv[0], argv, launch["environment"], file_actions=streams, setsid=True, setsigdef=IGNORED_BY_PYTHON
        )
    finally:
        os.unsetenv(b"PATH")
        os.umask(own_umask)
        os.fchdir(own_folder)
        os.close(own_folder)


def prepare_process(launch: Launch, *, continues_files: bool) -> None:
    """Limits while privileged, then the owner's identity, then all the rest with the owner's rights."""
    with step("resource limits"):
        for kind, soft, hard in launch["limits"]:
            resource.setrlimit(kind, (soft, hard))
        inheritance.set_niceness(launch["niceness"])
    if launch["identity"]:
        with step("the owner's identity"):
            user, group, groups = launch["identity"]
            os.setgroups(groups)
            os.setgid(group)
            os.setuid(user)
    with step(f"working directory {launch['directory'].decode(errors='replace')}"):
        os.chdir(launch["directory"])
    _redirect_streams(launch, continues=continues_files or launch["appends"])
    with step("resource limits"):
        inheritance.set_soft_limits(launch["soft_limits"])
        for kind, value in launch["job_limits"]:
            resource.setrlimit(kind, (value, value))


def _redirect_streams(launch: Launch, *, continues: bool) -> None:
    opened = {}
    shares = not launch.get("checkpoints")  # a restart cuts back only the files that are the job's alone
    for number, path in launch["redirections"].items():
        with step(path.decode(errors="replace")):
            opened[number] = _open_stream(path, number, continues=continues, shares=shares)
    if 1 in opened and 2 in opened and os.path.sameopenfile(opened[1], opened[2]):
        opened[2] = opened[1]
    for number, descriptor in opened.items():
        os.dup2(descriptor, number)


def _open_stream(path: bytes, number: int, *, continues: bool, shares: bool) -> int:
    """Without waiting for the other end of a pipe, which would hold up the runner.

    A file that it `shares` is written at its end, so that nothing that another writer adds is overwritten.
    """
    flags = os.O_RDONLY
    if number:
        flags = os.O_WRONLY | os.O_CREAT
        if not continues:
            flags |= os.O_TRUNC
        if shares:
            flags |= os.O_APPEND
    descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    os.set_blocking(descriptor, True)
    if number and continues and os.path.isfile(path):
        os.lseek(descriptor, 0, os.SEEK_END)
    return descriptor


def why_it_did_not_start(launch: Launch, error: OSError) -> str:
    """Words for the job's owner, which name the file or folder that is to blame."""
    directory = launch["directory"]
    if error.filename == directory:
        return f"working directory {directory.decode(errors='replace')}: {error.strerror}"
    program = launch["argv"][0]
    problem = f"{program.decode(errors='replace')}: {error.strerror}"
    if error.errno == errno.ENOENT and b"/" in program and os.path.isfile(os.path.join(directory, program)):
        problem += ". The file is there, so its interpreter is missing, or its #! line ends in CRLF"
    return problem
