"""Puts jsim's namespaces into a FakedWBEMConnection.

The mock's two entry points for operations are rerouted, which is the only private part of pywbem used.
An object store would be the public way, but the mock reads every instance in it for each operation,
and it has no queries.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import pywbem
from pywbem_mock import FakedWBEMConnection

from jsim_provider.client import Client
from jsim_provider.config import Config, folder_config
from jsim_provider.state_folder import Address, FolderInUseError, StateFolder

if TYPE_CHECKING:
    from jsim_provider.mock.embedded import EmbeddedServer

_OUR_NAMESPACES = ("root/cimv2", "interop")
_START_SECONDS = 60


def _escape_object_header(request: Any) -> Any:
    """pywbem puts a method's keys in a header as they are, which fails outside Latin-1."""
    request.headers["CIMObject"] = quote(request.headers["CIMObject"])
    return request


class Backing:
    """The server behind a mock: the state folder's own, or else an embedded one. Found anew for each operation."""

    def __init__(self, folder: StateFolder, config: Config | None) -> None:
        self._folder = folder
        self._config = config
        self._embedded: EmbeddedServer | None = None
        self._connected: tuple[Address, Any] | None = None

    def address(self) -> Address:
        give_up_at = time.monotonic() + _START_SECONDS
        while not (address := self._folder.address()):
            from jsim_provider.mock.embedded import EmbeddedServer

            try:
                self._embedded = EmbeddedServer(self._folder, self._config or folder_config(self._folder))
            except FolderInUseError:  # its server is starting or stopping
                if time.monotonic() > give_up_at:
                    raise
                time.sleep(0.05)
        return address

    def connection(self, host: str) -> Any:
        address = self.address()
        if self._connected is None or self._connected[0] != address:
            self._disconnect()
            credentials = (address.user, address.password)
            connection = pywbem.WBEMConnection(address.url, credentials, ca_certs=address.ca_file, timeout=None)
            connection.session.trust_env = False  # the password is not for a proxy
            connection.session.headers["Host"] = host  # so that paths name the mock
            connection.session.auth = _escape_object_header
            self._connected = address, connection
        return self._connected[1]

    def _disconnect(self) -> None:
        if self._connected:
            self._connected[1].close()
            self._connected = None

    def close(self) -> None:
        self._disconnect()
        if self._embedded:
            self._embedded.stop()


def attach(
    connection: FakedWBEMConnection,
    state_dir: str | os.PathLike[str] | None = None,
    config: Config | None = None,
) -> Backing:
    """Namespaces that were added to the mock stay its own. `config` is for an embedded engine."""
    backing = Backing(StateFolder(state_dir), config)
    _reroute(connection, backing)
    return backing


def _reroute(mock: FakedWBEMConnection, backing: Backing) -> None:
    own_intrinsic, own_extrinsic, own_copy = mock._imethodcall, mock._methodcall, mock.copy

    def is_mocks_own(namespace: str) -> bool:
        return namespace.strip("/").lower() not in _OUR_NAMESPACES and namespace in mock.namespaces

    def intrinsic(name: str, namespace: str, **parameters: Any) -> Any:
        call: Callable[..., Any] = (
            own_intrinsic if is_mocks_own(namespace) else backing.connection(mock.host)._imethodcall
        )
        return call(name, namespace, **parameters)

    def extrinsic(name: str, target: Any, *arguments: Any, **parameters: Any) -> Any:
        namespace = getattr(target, "namespace", None) or mock.default_namespace
        if is_mocks_own(namespace):
            return own_extrinsic(name, target, *arguments, **parameters)
        server = backing.connection(mock.host)
        server.default_namespace = namespace
        return server._methodcall(name, target, *arguments, **parameters)

    def copy() -> FakedWBEMConnection:
        twin = own_copy()
        _reroute(twin, backing)
        return twin

    mock._imethodcall, mock._methodcall, mock.copy = intrinsic, extrinsic, copy


@contextmanager
def mock_connection(
    state_dir: str | os.PathLike[str] | None = None, config: Config | None = None, **options: Any
) -> Iterator[FakedWBEMConnection]:
    """A mock with real jobs behind it. `options` go to FakedWBEMConnection.

    Without `state_dir` it has a temporary state folder, whose jobs are killed at the end.
    """
    with ExitStack() as stack:
        connection = FakedWBEMConnection(**options)
        backing = attach(
            connection, state_dir or stack.enter_context(tempfile.TemporaryDirectory(prefix="jsim-")), config
        )
        stack.callback(backing.close)
        if state_dir is None:
            stack.callback(lambda: _kill_jobs(backing.address()))
        yield connection


def _kill_jobs(address: Address) -> None:
    with Client(address) as client:
        client.kill_all()
