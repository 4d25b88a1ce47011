"""The open connections: how many there may be, how long they may stall, and how they end."""

import asyncio
import resource
import socket
import ssl
from collections.abc import Iterable

from jsim_provider.config.server import ServerConfig
from jsim_provider.server.connection import Connection
from jsim_provider.server.exchange import Route
from jsim_provider.server.listening import BACKLOG

_SHUTDOWN_SECONDS = 3
_OTHER_DESCRIPTORS = 64  # for the store, files and programs; the other half of the limit is for jobs


class HttpServer:
    def __init__(self, route: Route, config: ServerConfig) -> None:
        self.route = route
        self.client_timeout: float = config.client_timeout
        self.connections: set[Connection] = set()
        self.is_stopping = False
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2 - _OTHER_DESCRIPTORS
        self._max_connections = min(config.max_connections, max(descriptors, 8))
        self._loop = asyncio.get_running_loop()
        self._listeners: list[asyncio.Server] = []
        self._sweeping: asyncio.TimerHandle | None = None

    async def start(self, sockets: Iterable[socket.socket], tls: ssl.SSLContext | None) -> None:
        seconds = self.client_timeout if tls else None
        for each in sockets:
            self._listeners.append(
                await self._loop.create_server(
                    lambda: Connection(self),
                    sock=each.dup(),
                    backlog=BACKLOG,
                    ssl=tls,
                    ssl_handshake_timeout=seconds,
                    ssl_shutdown_timeout=seconds,
                )
            )

    def admit(self, newcomer: Connection) -> bool:
        """When full, the connection that has been idle longest gives way, so that idle ones lock nobody out."""
        if len(self.connections) >= self._max_connections:
            idle = [each for each in self.connections if not each.answering]
            if not idle:
                return False
            oldest = min(idle, key=lambda each: each.deadline)
            oldest.transport.abort()
            self.connections.remove(oldest)
        self.connections.add(newcomer)
        if self._sweeping is None:
            self._sweep()
        return True

    def _sweep(self) -> None:
        now = self._loop.time()
        for stalled in [each for each in self.connections if each.deadline < now]:
            stalled.transport.abort()
        self._sweeping = self._loop.call_later(self.client_timeout / 10, self._sweep) if self.connections else None

    async def stop(self) -> None:
        """Requests that are being answered get a few seconds to end."""
        self.is_stopping = True
        for listener in self._listeners:
            listener.close()
        for each in list(self.connections):
            if not each.answering:
                each.transport.close()
            elif each.answering.may_stall and each.is_blocked:
                each.transport.abort()
        if tasks := [each.task for each in self.connections]:
            _, late = await asyncio.wait(tasks, timeout=_SHUTDOWN_SECONDS)
            for task in late:
                task.cancel()
            await asyncio.wait(tasks)
        if self._sweeping:
            self._sweeping.cancel()
