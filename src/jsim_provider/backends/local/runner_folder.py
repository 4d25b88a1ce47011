"""Making runners, and finding again those that an earlier server left."""

import asyncio
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jsim_provider
from jsim_provider.backends.local.runner_connection import RunnerConnection
from jsim_provider.host.login_limits import lift_hard_limits
from jsim_provider.runner import process_tree
from jsim_provider.runner.messages import RECORD_SIZE, RECORDS_A_RUNNER, read_record

logger = logging.getLogger(__name__)

_FIRST_GREETING_TIMEOUT_SECONDS = 1
_LONGEST_GREETING_TIMEOUT_SECONDS = 60


def start_runner_process(module: str, **options: Any) -> subprocess.Popen[bytes]:
    """Run a module of `jsim_provider.runner` in a session of its own, with nothing else of the server's."""
    program = f"import sys; sys.path.append(sys.argv[1]); from jsim_provider.runner.{module} import main; main()"
    command = [sys.executable, "-I", "-S", "-c", program, str(Path(jsim_provider.__file__).parents[1])]
    environment = {}
    if "LD_LIBRARY_PATH" in os.environ:
        environment["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
    process = subprocess.Popen(command, env=environment, start_new_session=True, **options)
    if os.geteuid() == 0:
        lift_hard_limits(process.pid)
    return process


def recorded_attempts(path: Path) -> dict[tuple[int, int], bool]:
    """Each job and attempt that a runner in this folder has a record of, and whether it has ended."""
    attempts = {}
    for file in path.glob("*.record"):
        for slot in range(file.stat().st_size // RECORD_SIZE):
            record = read_record(str(file), slot)
            if record:
                attempts[record["key"]] = "outcome" in record
    return attempts


class RunnerFolder:
    """Each runner has a socket and a file of records here."""

    def __init__(self, path: Path, on_message: Callable[..., None]) -> None:
        path.mkdir(mode=0o700, exist_ok=True)
        self.path = path
        self._log = path.resolve() / "log"
        self._on_message = on_message
        self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        self._start_spawner()

    def _start_spawner(self) -> None:
        self._requests, theirs = socket.socketpair()
        with theirs, self._log.open("ab") as log:
            # From this directory runners find the output folder after the state folder is moved.
            directory = self.path.parent
            self._spawner = start_runner_process(
                "spawner", stdin=theirs.fileno(), stdout=log, stderr=log, cwd=directory
            )

    def _socket_path(self, name: str) -> str:
        # A socket's path may have only 107 bytes.
        return f"/proc/self/fd/{self._descriptor}/{name}.socket"

    def _connect(self, name: str, runner: RunnerConnection) -> None:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(self._socket_path(name))
        except OSError:
            connection.close()
            raise
        runner.attach(connection)

    def create(self) -> RunnerConnection:
        """Start a runner, which can be sent a job at once. Raises OSError, and then leaves no files."""
        if self._spawner.poll() is not None:
            self._requests.close()
            self._start_spawner()
        name = secrets.token_hex(8)
        runner = RunnerConnection(str(self.path / name), RECORDS_A_RUNNER, self._on_message)
        try:
            with (
                (self.path / f"{name}.record").open("wb", 0) as record,
                socket.socket(socket.AF_UNIX) as listener,
            ):
                os.posix_fallocate(record.fileno(), 0, RECORDS_A_RUNNER * RECORD_SIZE)
                listener.bind(self._socket_path(name))
                listener.listen()
                self._connect(name, runner)
                socket.send_fds(self._requests, [b"+"], [listener.fileno(), record.fileno()])
        except OSError:
            runner.discard()
            raise
        return runner

    async def reconnect(self) -> list[RunnerConnection]:
        """Every runner that an earlier server left, alive or not, once its record is current."""
        runners = []
        for record in self.path.glob("*.record"):
            runner = RunnerConnection(
                str(record.with_suffix("")), record.stat().st_size // RECORD_SIZE, self._on_message
            )
            runners.append(runner)
            try:
                self._connect(record.stem, runner)
            except (ConnectionRefusedError, FileNotFoundError):
                runner.connection_lost(None)
        await self._await_greetings(runners)
        return runners

    async def _await_greetings(self, runners: list[RunnerConnection]) -> None:
        """Until a runner answers, nobody knows which jobs it has started. So a stopped one is made to go on."""
        greetings = asyncio.gather(*(runner.settled.wait() for runner in runners))
        timeout = _FIRST_GREETING_TIMEOUT_SECONDS
        while True:
            await asyncio.wait([greetings], timeout=timeout)
            if greetings.done():
                return
            silent = [runner for runner in runners if not runner.settled.is_set()]
            logger.warning("Waiting for %d of the runners in %s to answer", len(silent), self.path)
            process_tree.send(process_tree.stopped_writers(self._log), signal.SIGCONT)
            timeout = min(2 * timeout, _LONGEST_GREETING_TIMEOUT_SECONDS)

    def close(self) -> None:
        """End the spawner. The runners that it made go on."""
        self._requests.close()
        self._spawner.send_signal(signal.SIGCONT)  # a stopped one would never leave
        self._spawner.wait()
        os.close(self._descriptor)
