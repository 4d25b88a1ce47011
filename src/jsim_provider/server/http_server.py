"""The open connections: how many there may be, how long they may stall, and how they end."""

import asyncio
import resource
import socket
import ssl
import time
from collections.abc import Iterable
from contextlib import suppress

from jsim_provider.config.server import ServerConfig
from jsim_provider.server.connection import Connection, application
from jsim_provider.server.exchange import Route
from jsim_provider.server.listening import BACKLOG
from jsim_provider.server.occupancy import Occupancy
from jsim_provider.server.protocol import Hosting

_SHUTDOWN_SECONDS = 3
_SPARE_HANDSHAKES = 32  # beyond the most connections
_OTHER_DESCRIPTORS = 64  # for the store, files and programs; the other half of the limit is for jobs


class HttpServer:
    """Accepts connections for uvicorn, which hands their requests to one route, and cuts those that stall.

    It stands in for `uvicorn.Server`, which has no bound on TLS handshakes, takes over the signals, and polls.
    """

    def __init__(self, route: Route, config: ServerConfig, *, connections_a_user: int) -> None:
        self.hosting = Hosting(application)
        self.route = route
        self.client_timeout: float = config.client_timeout
        self.connections: set[Connection] = set()
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2 - _OTHER_DESCRIPTORS
        self._max_connections = min(config.max_connections, max(descriptors, 8))
        self.occupancy = Occupancy(in_all=self._max_connections, for_a_user=connections_a_user)
        self._loop = asyncio.get_running_loop()
        self._listeners: list[asyncio.Server] = []
        self._accepting: list[asyncio.Task[None]] = []
        self._handshakes: dict[asyncio.Task[None], None] = {}  # the oldest first
        self._sweeping: asyncio.TimerHandle | None = None

    async def start(self, sockets: Iterable[socket.socket], tls: ssl.SSLContext | None) -> None:
        """Begin to accept on sockets that already listen. They stay the caller's to close."""
        for each in sockets:
            if tls:
                self._accepting.append(self._loop.create_task(self._accept_tls(each.dup(), tls)))
            else:
                self._listeners.append(
                    await self._loop.create_server(lambda: Connection(self), sock=each.dup(), backlog=BACKLOG)
                )

    async def _accept_tls(self, listener: socket.socket, tls: ssl.SSLContext) -> None:
        """The loop's own server would let unfinished handshakes take every descriptor. Here the oldest gives way."""
        with listener:
            listener.setblocking(False)
            while True:
                try:
                    accepted, _ = await self._loop.sock_accept(listener)
                except OSError:  # out of descriptors, or the client has left
                    await asyncio.sleep(0.1)
                    continue
                if len(self._handshakes) >= max(self._max_connections - len(self.connections), _SPARE_HANDSHAKES):
                    oldest = next(iter(self._handshakes))
                    del self._handshakes[oldest]
                    oldest.cancel()
                task = self._loop.create_task(self._shake_hands(accepted, tls))
                self._handshakes[task] = None
                task.add_done_callback(lambda done: self._handshakes.pop(done, None))

    async def _shake_hands(self, accepted: socket.socket, tls: ssl.SSLContext) -> None:
        seconds = self.client_timeout
        with suppress(OSError):
            await self._loop.connect_accepted_socket(
                lambda: Connection(self), accepted, ssl=tls, ssl_handshake_timeout=seconds, ssl_shutdown_timeout=seconds
            )

    def admit(self, newcomer: Connection) -> bool:
        """When full, the one that has stalled longest gives way, so that stalled ones lock nobody out."""
        if len(self.connections) >= self._max_connections:
            idle = [each for each in self.connections if each.may_give_way]
            if not idle:
                return False
            oldest = min(idle, key=lambda each: each.due)
            oldest.cut()
            self.connections.remove(oldest)
        self.connections.add(newcomer)
        if self._sweeping is None:
            self._sweep()
        return True

    def forget(self, connection: Connection) -> None:
        """Free the place of one that has ended."""
        self.connections.discard(connection)

    def _sweep(self) -> None:
        now = time.monotonic()
        for stalled in [each for each in self.connections if each.due < now]:
            stalled.cut()
        self._sweeping = None
        if self.connections:
            self._sweeping = self._loop.call_later(self.client_timeout / 10, self._sweep)

    async def stop(self) -> None:
        """Requests that are being answered get a few seconds to end."""
        for listener in self._listeners:
            listener.close()
        for opening in (*self._accepting, *self._handshakes):
            opening.cancel()
        for each in list(self.connections):
            each.shutdown()
        await self._wait_for_ends(_SHUTDOWN_SECONDS)
        for each in list(self.connections):
            each.cut()
        for task in self.hosting.state.tasks:
            task.cancel()
        await self._wait_for_ends(None)
        if self._sweeping:
            self._sweeping.cancel()

    async def _wait_for_ends(self, seconds: float | None) -> None:
        ends = [*self.hosting.state.tasks, *(each.gone for each in self.connections)]
        if ends:
            await asyncio.wait(ends, timeout=seconds)
