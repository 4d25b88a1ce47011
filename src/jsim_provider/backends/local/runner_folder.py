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

import jsim_provider
from jsim_provider.backends.local.link import Link
from jsim_provider.host.login_limits import lift_hard_limits
from jsim_provider.runner import process_tree
from jsim_provider.runner.messages import RECORD_SIZE, RECORDS_A_RUNNER, read_record

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 1
_SPAWNER = "import sys; sys.path.append(sys.argv[1]); from jsim_provider.runner.spawner import main; main()"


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
            self._spawner = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _SPAWNER, str(Path(jsim_provider.__file__).parents[1])],
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                cwd=self.path.parent,  # so that runners find the output folder after the state folder is moved
                env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                start_new_session=True,
            )
        if os.geteuid() == 0:
            lift_hard_limits(self._spawner.pid)

    def _socket_path(self, name: str) -> str:
        # A socket's path may have only 107 bytes.
        return f"/proc/self/fd/{self._descriptor}/{name}.socket"

    def _connect(self, name: str, link: Link) -> None:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(self._socket_path(name))
        except OSError:
            connection.close()
            raise
        link.attach(connection)

    def create(self) -> Link:
        if self._spawner.poll() is not None:
            self._requests.close()
            self._start_spawner()
        name = secrets.token_hex(8)
        link = Link(str(self.path / name), RECORDS_A_RUNNER, self._on_message)
        try:
            with (
                (self.path / f"{name}.record").open("wb", 0) as record,
                socket.socket(socket.AF_UNIX) as listener,
            ):
                os.posix_fallocate(record.fileno(), 0, RECORDS_A_RUNNER * RECORD_SIZE)
                listener.bind(self._socket_path(name))
                listener.listen()
                self._connect(name, link)
                socket.send_fds(self._requests, [b"+"], [listener.fileno(), record.fileno()])
        except OSError:
            link.discard()
            raise
        return link

    async def reconnect(self) -> list[Link]:
        """Every runner that an earlier server left, alive or not, once its record is current."""
        links = []
        for record in self.path.glob("*.record"):
            link = Link(str(record.with_suffix("")), record.stat().st_size // RECORD_SIZE, self._on_message)
            links.append(link)
            try:
                self._connect(record.stem, link)
            except (ConnectionRefusedError, FileNotFoundError):
                link.connection_lost(None)
        await self._await_greetings(links)
        return links

    async def _await_greetings(self, links: list[Link]) -> None:
        """Until a runner answers, nobody knows which jobs it has started. So a stopped one is made to go on."""
        greetings = asyncio.gather(*(link.settled.wait() for link in links))
        patience = _PATIENCE_SECONDS
        while (await asyncio.wait([greetings], timeout=patience))[1]:
            silent = sum(not link.settled.is_set() for link in links)
            logger.warning("Waiting for %d of the runners in %s to answer", silent, self.path)
            process_tree.send(process_tree.stopped_writers(self._log), signal.SIGCONT)
            patience = min(2 * patience, 60)

    def close(self) -> None:
        self._requests.close()
        self._spawner.send_signal(signal.SIGCONT)  # a stopped one would never leave
        self._spawner.wait()
        os.close(self._descriptor)
