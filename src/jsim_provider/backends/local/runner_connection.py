"""The server's end of the connection to one runner, and that runner's records."""

import asyncio
import os
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

from typing_extensions import override

from jsim_provider.batch.job import Job
from jsim_provider.runner.messages import JOB_VERBS, RECORD_SIZE, Record, pack, read_record, unpack


class RunnerConnection(asyncio.Protocol):
    """Talks to one runner, and reads its records, which outlast it.

    `on_message` gets this object, the verb and the arguments of each message, and the verb "gone" if the runner is
    lost.
    """

    def __init__(self, stem: str, slots: int, on_message: Callable[..., None]) -> None:
        self._stem = stem
        self._on_message = on_message
        self._transport: asyncio.Transport | None = None
        self._inbox = bytearray()
        self._outbox: list[bytes] = []
        self._attaching: asyncio.Task[Any] | None = None
        self.verbs: Sequence[str] = JOB_VERBS  # those that it knows, once it has said
        self.settled = asyncio.Event()  # it has greeted us, or is gone
        self.alive = True
        self.is_adopted = False
        self.pid: int | None = None
        self.job: Job | None = None  # the one that it supervises
        self.slots = slots
        self.free_slots = list(range(slots))  # the records that nobody needs any more

    @property
    def is_needed(self) -> bool:
        """Whether one of its records is of a job whose result is not yet in the store."""
        return len(self.free_slots) < self.slots

    def attach(self, connection: socket.socket) -> None:
        """Take over a socket that is connected to the runner."""
        loop = asyncio.get_running_loop()
        self._attaching = loop.create_task(loop.create_unix_connection(lambda: self, sock=connection))

    @override
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.writelines(self._outbox)
        self._outbox.clear()
        if not self.alive:
            transport.close()

    @override
    def data_received(self, data: bytes) -> None:
        self._inbox += data
        for verb, *arguments in unpack(self._inbox):
            if verb == "hello":
                self.pid, *self.verbs = arguments
                self.settled.set()
            else:
                self._on_message(self, verb, *arguments)

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        was_alive = self.alive
        self.alive = False
        self.settled.set()
        if was_alive:
            self._on_message(self, "gone")

    def send(self, *message: Any) -> None:
        """Never waits. Messages keep their order, and are dropped if the runner has gone."""
        if self._transport is None:
            self._outbox.append(pack(*message))
        elif not self._transport.is_closing():
            self._transport.write(pack(*message))

    def record(self, slot: int) -> Record | None:
        """What the runner last wrote in this slot, or None if no job has used it."""
        return read_record(f"{self._stem}.record", slot)

    def add_records(self, slots: int) -> None:
        """Until it has so many. Raises OSError."""
        if slots <= self.slots:
            return
        with open(f"{self._stem}.record", "r+b", buffering=0) as file:
            os.posix_fallocate(file.fileno(), 0, slots * RECORD_SIZE)
        self.free_slots[:0] = range(self.slots, slots)
        self.slots = slots

    def close(self) -> None:
        """The runner leaves once it has no job."""
        self.alive = False
        if self._transport:
            self._transport.close()

    def discard(self) -> None:
        """Hang up, and delete the runner's socket and records."""
        self.close()
        for suffix in (".record", ".socket"):
            Path(self._stem + suffix).unlink(missing_ok=True)
