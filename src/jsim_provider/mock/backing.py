"""The server whose providers stand behind a mock."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn
from urllib.parse import quote

import pywbem

from jsim_provider.config import Config, folder_config
from jsim_provider.state_folder import Address, FolderInUseError, StateFolder

if TYPE_CHECKING:
    from jsim_provider.mock.embedded import EmbeddedServer
    from jsim_provider.server.serving import Embedding

_START_SECONDS = 60


def _escape_object_header(request: Any) -> Any:
    """pywbem puts a method's keys in a header as they are, which fails outside Latin-1."""
    request.headers["CIMObject"] = quote(request.headers["CIMObject"])
    return request


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a listing. pywbem makes hundreds of objects for each job, and searching them for cycles doubles its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Backing:
    """The state folder's own server, or else an embedded one. It is found anew for each operation."""

    def __init__(self, folder: StateFolder, config: Config | None, embedding: "Embedding | None" = None) -> None:
        self._folder = folder
        self._config = config
        self._embedding = embedding
        self._embedded: EmbeddedServer | None = None
        self._connected: tuple[Address, Any] | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "Backing":
        """A deep copy of a mock has the same server."""
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("A mock with jsim in it can't be pickled: pickle its cimrepository, and attach jsim again")

    def address(self) -> Address:
        """Where the server answers. If the folder has none, this starts one."""
        give_up_at = time.monotonic() + _START_SECONDS
        while True:
            address = self._folder.address()
            if address:
                return address
            try:
                self._embed()
            except FolderInUseError:  # its server is starting or stopping
                if time.monotonic() > give_up_at:
                    raise
                time.sleep(0.05)

    def _embed(self) -> None:
        from jsim_provider.mock.embedded import EmbeddedServer  # the whole server, which many mocks never need

        self._embedded = EmbeddedServer(self._folder, self._config or folder_config(self._folder), self._embedding)

    def connection(self, host: str) -> Any:
        """A WBEMConnection to the server. Paths that it gives name `host`."""
        address = self.address()
        if self._connected is None or self._connected[0] != address:
            self._disconnect()
            connection = pywbem.WBEMConnection(
                address.url,
                (address.user, address.password),
                ca_certs=address.ca_file,
                timeout=None,
                use_pull_operations=True,
            )
            connection.session.trust_env = False  # the password is not for a proxy
            connection.session.headers["Host"] = host
            connection.session.auth = _escape_object_header
            self._connected = address, connection
        return self._connected[1]

    def _disconnect(self) -> None:
        if self._connected:
            self._connected[1].close()
            self._connected = None

    def close(self) -> None:
        """Let go of the server, and stop it if it is an embedded one. Started jobs go on."""
        self._disconnect()
        if self._embedded:
            self._embedded.stop()
