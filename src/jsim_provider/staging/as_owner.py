"""The server's side of a worker: a process that does one task with a job owner's rights."""

import asyncio
import ctypes
import json
import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import jsim_provider
from jsim_provider import errors
from jsim_provider.batch.network import Rules
from jsim_provider.batch.spec import JobSpec
from jsim_provider.host.files import JobFolders
from jsim_provider.host.findings import once_known
from jsim_provider.host.login_limits import Limits, login_limits
from jsim_provider.host.unix_users import UnixUser

logger = logging.getLogger(__name__)

_MAIN = "import sys; sys.path[:] = sys.argv[1:]; from jsim_provider.staging.worker import main; main()"
_LONGEST_MESSAGE = 1 << 28
_GRACE_SECONDS = 2
# Requests can ask for workers at any rate. Transfers are bounded by the jobs that run.
_MOST_AT_ONCE = 16
_SYS_PIDFD_OPEN = 434
_libc = ctypes.CDLL(None, use_errno=True)


class NoWorkerError(errors.RefusedError):
    """A worker ended before it began its task, which can therefore be asked for again."""

    def __init__(self) -> None:
        super().__init__("jsim can't start the process that handles files; it may be being reinstalled")


class Transfers(NamedTuple):
    """All that a worker needs to move one job's files: the job, where they are, and the site's settings."""

    spec: JobSpec
    folders: JobFolders
    timeout: float
    retries: int
    retry_delay: float
    ca_files: list[str]
    known_hosts: str | None
    network: Rules | None  # all that may be reached, under a queue's policy
    proxy: str | None = None  # the file of the grid proxy that the owner has delegated


def _pidfd_open(pid: int) -> int:
    """A Python that was built for an old kernel, as conda's is, has none in `os`."""
    descriptor: int = _libc.syscall(_SYS_PIDFD_OPEN, pid, 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


@once_known
async def _limits_of(user: UnixUser) -> Limits:
    return login_limits(os.fsdecode(user.login_environment[b"LOGNAME"]))


def _spawn(channel: socket.socket) -> subprocess.Popen[bytes]:
    paths = [str(Path(jsim_provider.__file__).parents[1]), *filter(os.path.isabs, sys.path)]
    environment = {}
    if "LD_LIBRARY_PATH" in os.environ:
        environment["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
    try:
        return subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _MAIN, *paths],
            stdin=channel.fileno(),
            stdout=subprocess.DEVNULL,
            cwd="/",
            env=environment,
            start_new_session=True,
        )
    except OSError as error:  # the interpreter is gone too while its virtual environment is made anew
        logger.warning("No worker could be started: %s", error)
        raise NoWorkerError from error


@asynccontextmanager
async def _worker(user: UnixUser, task: str, arguments: tuple[Any, ...]) -> AsyncIterator[socket.socket]:
    limits = await _limits_of(user)
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            process = _spawn(theirs)
        ours.setblocking(False)
        ended = _pidfd_open(process.pid)
        try:
            await _hand_over(ours, pickle.dumps((user, limits, task, arguments)))
            yield ours
        finally:
            with suppress(OSError):
                ours.shutdown(socket.SHUT_RDWR)
            await asyncio.shield(_reap(process, ended))


async def _hand_over(channel: socket.socket, task: bytes) -> None:
    """Send a worker its task, and wait for its first word. That is left to be read."""
    try:
        await asyncio.get_running_loop().sock_sendall(channel, task)
        await _readable(channel.fileno())
        has_begun = channel.recv(1, socket.MSG_PEEK)
    except ConnectionError:
        raise NoWorkerError from None
    if not has_begun:
        raise NoWorkerError


async def _reap(process: subprocess.Popen[bytes], ended: int) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(_readable(ended), _GRACE_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    await _readable(ended)
    os.close(ended)
    process.wait()


async def _readable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


async def run_task(
    user: UnixUser, task: str, *arguments: Any, progress: Callable[[str], None] = lambda words: None
) -> tuple[Any, list[int]]:
    """The result of a method of `Worker`, and any files that it opened for us. Cancelling ends the process."""
    pending = bytearray()
    descriptors: list[int] = []
    async with _worker(user, task, arguments) as channel:
        while len(pending) < _LONGEST_MESSAGE:
            await _readable(channel.fileno())
            data, received, *_ = socket.recv_fds(channel, 1 << 20, 1)
            if not data:
                break
            for descriptor in received:
                os.set_inheritable(descriptor, False)
            descriptors += received
            pending += data
            if b"\n" not in data:
                continue
            *lines, pending = pending.split(b"\n")
            for kind, content in map(json.loads, filter(None, lines)):
                if kind == "done":
                    return content, descriptors
                if kind != "progress":
                    error_class = getattr(errors, kind, errors.RefusedError)
                    raise error_class(content)
                progress(content)
    raise errors.RefusedError("The process that handles its files ended unexpectedly")


class Errands:
    """Short looks at an owner's files, on behalf of requests."""

    def __init__(self) -> None:
        self._turn = asyncio.Semaphore(_MOST_AT_ONCE)

    async def call(self, user: UnixUser, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run a function with the user's rights. The result comes as JSON would give it."""
        async with self._turn:
            result, _ = await run_task(user, "call", function, *arguments)
        return result

    async def open(self, user: UnixUser, function: Callable[..., BinaryIO], *arguments: Any) -> BinaryIO:
        """The file that the function opens with the user's rights, for the server to read and close."""
        if user.is_self:
            return await asyncio.to_thread(function, *arguments)
        async with self._turn:
            _, descriptors = await run_task(user, "open", function, *arguments)
        return open(descriptors[0], "rb", buffering=0)
