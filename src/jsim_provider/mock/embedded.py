"""A server inside the calling process, for a state folder that has none."""

import asyncio
import atexit
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial

import uvloop
from msgspec.structs import replace

from jsim_provider.cim.schema import Schema
from jsim_provider.config import Config
from jsim_provider.config.cim import CimConfig
from jsim_provider.config.server import ServerConfig
from jsim_provider.engine import Engine
from jsim_provider.providers.assembly import configured_schema
from jsim_provider.server.serving import Embedding, serve
from jsim_provider.state_folder import Address, StateFolder


@cache
def _installed_schema() -> Schema:
    return configured_schema(CimConfig())


def _load_schema(config: CimConfig) -> Schema:
    """What is installed is compiled once for all of a program's servers. A user's MOF may change between them."""
    if config == CimConfig():
        return _installed_schema()
    return configured_schema(config)


class EmbeddedServer:
    """It listens on a free loopback port, so `jsim` and other mocks can share it while it lasts."""

    def __init__(self, folder: StateFolder, config: Config, embedding: Embedding | None = None) -> None:
        self._embedding = (embedding or Embedding())._replace(load_schema=_load_schema)
        self._ready: Future[Address] = Future()
        config = replace(config, server=ServerConfig(port=0))
        self._thread = threading.Thread(target=self._run, args=(folder, config), name="jsim", daemon=True)
        self._thread.start()
        self.address = self._ready.result()
        atexit.register(self.stop)

    def _run(self, folder: StateFolder, config: Config) -> None:
        try:
            uvloop.run(serve(folder, config, self._on_ready, embedding=self._embedding))
        except Exception as error:
            if self._ready.done():
                raise
            self._ready.set_exception(error)

    def _on_ready(self, engine: Engine, address: Address) -> None:
        loop = asyncio.get_running_loop()
        self._request_stop = partial(loop.call_soon_threadsafe, engine.maintenance.stop_requested.set)
        self._ready.set_result(address)

    def stop(self) -> None:
        """Return once it has saved everything and let go of the folder."""
        atexit.unregister(self.stop)
        with suppress(RuntimeError):  # a client has already stopped it
            self._request_stop()
        self._thread.join()
