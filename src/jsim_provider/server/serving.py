"""A server's life: take the state folder, listen, say where, and stop in good order."""

import asyncio
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress

import uvicorn
from msgspec.structs import replace

from jsim_provider.config import Config
from jsim_provider.config.server import ServerConfig
from jsim_provider.engine.engine import Engine, open_engine
from jsim_provider.errors import RefusedError
from jsim_provider.providers.base import Services
from jsim_provider.server.application import Application
from jsim_provider.server.connection import Connection
from jsim_provider.server.listening import Listening, listen
from jsim_provider.server.proxies import Asgi, BehindProxies
from jsim_provider.state_folder import Address, StateFolder
from jsim_provider.unix_users import own_name

_SWEEP_SECONDS = 5
_KEEP_ALIVE_SECONDS = 120
_SHUTDOWN_SECONDS = 3


class _HttpServer(uvicorn.Server):
    def __init__(
        self, application: Asgi, tls: ssl.SSLContext | None, engine: Engine, on_listening: Callable[[], None]
    ) -> None:
        super().__init__(
            uvicorn.Config(
                application,
                interface="asgi3",
                http=Connection,
                ws="none",
                lifespan="off",
                log_config=None,
                log_level="error",
                access_log=False,
                proxy_headers=False,
                ssl_context_factory=(lambda *_: tls) if tls else None,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            )
        )
        self._engine = engine
        self._on_listening = on_listening

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are for whoever embeds the server to handle

    async def main_loop(self) -> None:
        """In place of uvicorn's, which wakes ten times a second."""
        self._on_listening()
        stop = self._engine.maintenance.stop_requested
        while not stop.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _SWEEP_SECONDS)
            for connection in list(self.server_state.connections):
                if isinstance(connection, Connection):
                    connection.drop_if_stalled(time.monotonic())
                    if stop.is_set():
                        connection.drop_if_blocked()
        self._engine.core.folder.withdraw_address()
        self._engine.core.stop_waiting()


@contextmanager
def _listen(config: ServerConfig, folder: StateFolder, earlier_port: int) -> Iterator[Listening]:
    """Where any port will do, the one that jobs have been told of comes first."""
    with ExitStack() as stack:
        try:
            listening = stack.enter_context(listen(replace(config, port=config.port or earlier_port), folder))
        except RefusedError:
            listening = stack.enter_context(listen(config, folder))
        yield listening


async def serve(folder: StateFolder, config: Config, on_ready: Callable[[Engine, Address], None]) -> None:
    """Until `engine.maintenance.stop_requested` is set."""
    async with open_engine(folder, config) as engine, AsyncExitStack() as cleanup:
        credentials = engine.accounts.job_credentials
        with _listen(config.server, folder, credentials.earlier_port()) as listening:
            # Behind a proxy the local URL may have a port that the next server will not have.
            is_proxied = config.server.tls_proxies and config.server.public_url and not listening.tls
            url = listening.public_url if is_proxied else listening.local_url
            credentials.serve_at(url, listening.sockets[0].getsockname()[1], listening.ca_file)
            address = Address(listening.local_url, own_name(), engine.accounts.owner_token, listening.ca_file)
            application: Asgi = Application(Services(engine, listening.public_url, cleanup))
            if config.server.tls_proxies:
                application = BehindProxies(application, config.server.tls_proxies)
            await engine.start()

            def announce() -> None:
                folder.publish_address(address)
                on_ready(engine, address)

            await _HttpServer(application, listening.tls, engine, announce).serve(listening.sockets)
