"""A server's life: take the state folder, listen, say where, and stop in good order."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from jsim_provider.cim.schema import Schema
from jsim_provider.config import Config
from jsim_provider.config.cim import CimConfig
from jsim_provider.config.server import ServerConfig
from jsim_provider.engine import Engine, open_engine
from jsim_provider.errors import RefusedError
from jsim_provider.host.clock import HOST_CLOCK, Clock
from jsim_provider.host.unix_users import own_name
from jsim_provider.providers.assembly import configured_schema
from jsim_provider.providers.base import Services
from jsim_provider.server.application import Application
from jsim_provider.server.exchange import Route
from jsim_provider.server.http_server import HttpServer
from jsim_provider.server.listening import Listening, listen
from jsim_provider.server.proxies import BehindProxies
from jsim_provider.server.sharing import shared_with_host
from jsim_provider.state_folder import Address, StateFolder


class Embedding(NamedTuple):
    """What a program that runs a server inside itself may do its own way."""

    clock: Clock = HOST_CLOCK
    load_schema: Callable[[CimConfig], Schema] = configured_schema
    prepare: Callable[[Engine], None] | None = None  # gets the engine before it starts


_ON_ITS_OWN = Embedding()


@contextmanager
def _listen(config: ServerConfig, folder: StateFolder, earlier_port: int) -> Iterator[Listening]:
    """Where any port will do, the one that jobs have been told of comes first."""
    with ExitStack() as stack:
        try:
            listening = stack.enter_context(listen(replace(config, port=config.port or earlier_port), folder))
        except RefusedError:
            listening = stack.enter_context(listen(config, folder))
        yield listening


async def serve(
    folder: StateFolder,
    config: Config,
    on_ready: Callable[[Engine, Address], None],
    *,
    embedding: Embedding = _ON_ITS_OWN,
) -> None:
    """Until `engine.maintenance.stop_requested` is set."""
    async with AsyncExitStack() as cleanup:
        # Compiling the MOF is Python's work and checking the store is SQLite's, so they go side by side.
        with ThreadPoolExecutor(1) as compiler:
            schema = compiler.submit(embedding.load_schema, config.cim)
            engine = await cleanup.enter_async_context(open_engine(folder, config, embedding.clock))
        if embedding.prepare:
            embedding.prepare(engine)
        credentials = engine.accounts.job_credentials
        with _listen(config.server, folder, credentials.earlier_port()) as listening:
            if listening.tls and config.takes_tls_certificates:
                from jsim_provider.server.client_certificates import ask_for_certificates

                ask_for_certificates(listening.tls, config.certificates)
            # Behind a proxy the local URL may have a port that the next server will not have.
            is_proxied = config.server.tls_proxies and config.server.public_url and not listening.tls
            if is_proxied:
                url = listening.public_url
            else:
                url = listening.local_url
            credentials.serve_at(url, listening.sockets[0].getsockname()[1], listening.ca_file)
            address = Address(listening.local_url, own_name(), engine.accounts.owner_token, listening.ca_file)
            application: Route = Application(Services(engine, listening.public_url, cleanup), schema.result()).route
            if config.server.tls_proxies:
                application = BehindProxies(application, config.server.tls_proxies)
            await engine.start()
            http = HttpServer(application, config.server, connections_a_user=config.limits.max_connections)
            try:
                await http.start(listening.sockets, listening.tls)
                async with shared_with_host(config.server, engine.accounts, address):
                    folder.publish_address(address)
                    on_ready(engine, address)
                    await engine.maintenance.stop_requested.wait()
            finally:
                folder.withdraw_address()
                engine.stop_waiting()
                for each in listening.sockets:
                    each.close()
                await http.stop()
