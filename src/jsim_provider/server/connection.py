"""One client's connection: how long it may stall, and how each of its requests reaches a route."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable
from typing import Protocol

from starlette.types import Receive, Scope, Send

from jsim_provider.errors import JsimError
from jsim_provider.server.exchange import ClientGoneError, Exchange, HttpError, Route
from jsim_provider.server.occupancy import Occupancy
from jsim_provider.server.protocol import Hosting, HttpProtocol
from jsim_provider.server.refusals import http_status

logger = logging.getLogger(__name__)


class ConnectionOwner(Protocol):
    """What a connection needs of the server that accepted it."""

    hosting: Hosting
    route: Route
    client_timeout: float
    occupancy: Occupancy

    def admit(self, newcomer: "Connection") -> bool:
        """Count it among the open connections, unless there is no room."""

    def forget(self, connection: "Connection") -> None:
        """It has ended."""


def application(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
    """The ASGI application that uvicorn calls."""
    connection: Connection = scope["state"]["connection"]
    return connection.answer(scope, receive, send)


class Connection(HttpProtocol):
    """Knows what its client is next due to do, and by when. Times are on the monotonic clock."""

    def __init__(self, owner: ConnectionOwner) -> None:
        super().__init__(owner.hosting, {"connection": self})
        self._owner = owner
        self.timeout = owner.client_timeout
        self.occupancy = owner.occupancy
        self.gone: asyncio.Future[None] = self.loop.create_future()
        self._answering: Exchange | None = None
        self._request_due = time.monotonic() + self.timeout  # the whole head of the next one
        self._reading_due = math.inf  # while the client does not read as fast as we write

    @property
    def due(self) -> float:
        """When the client will have stalled for too long, unless it sends or reads more."""
        if self._answering is None:
            return min(self._request_due, self._reading_due)
        if self._answering.may_stall:
            return math.inf
        return min(self._answering.body_due, self._reading_due)

    @property
    def may_give_way(self) -> bool:
        """It is idle, or its client has not logged in, or does not read a finished answer."""
        return self._answering is None or self._answering.user is None

    def shutdown(self) -> None:
        """Close once the present requests are answered. A client that may stall is not waited for."""
        if self._answering and self._answering.may_stall and self._reading_due < math.inf:
            self.cut()
        else:
            super().shutdown()

    # From the transport

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Take a place among the server's connections, or refuse the client."""
        super().connection_made(transport)
        if not (self.client and self._owner.admit(self)):
            self.refuse(503, "The server has as many connections as it may (server.max_connections)")

    def connection_lost(self, exc: Exception | None) -> None:
        """Free its places at once, though a route may go on."""
        super().connection_lost(exc)
        self.gone.set_result(None)
        self._owner.forget(self)
        if self._answering:
            self.occupancy.give_back(self._answering)

    def pause_writing(self) -> None:
        """The client has fallen behind."""
        super().pause_writing()
        self._reading_due = time.monotonic() + self.timeout

    def resume_writing(self) -> None:
        """The client has caught up."""
        super().resume_writing()
        self._reading_due = math.inf
        self._request_due = time.monotonic() + self.timeout

    # Answering

    async def answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Route one request. Unless its response is brought to an end, the connection is cut."""
        exchange = Exchange(self, scope, receive, send)
        self._answering = exchange
        try:
            try:
                await self._owner.route(exchange)
            except ClientGoneError:
                raise
            except Exception as error:
                await _answer_failure(exchange, error)
        except (ClientGoneError, asyncio.CancelledError):  # uvicorn would log either as a failure
            pass
        finally:
            self.occupancy.give_back(exchange)
            if not exchange.ended:
                self.cut()

    def on_response_complete(self) -> None:
        """The client's time for its next request begins."""
        self._answering = None
        self._request_due = time.monotonic() + self.timeout
        super().on_response_complete()


async def _answer_failure(exchange: Exchange, error: Exception) -> None:
    if isinstance(error, JsimError):
        error = HttpError(http_status(error), str(error))
    elif not isinstance(error, HttpError):
        logger.error("A request for %r failed", exchange.path[:200], exc_info=error)
        error = HttpError(500, "The request failed; the server's log has more")
    if not exchange.started:
        await exchange.respond_text(error.status, str(error), error.headers)
