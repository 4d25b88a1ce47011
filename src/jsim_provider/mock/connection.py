"""Puts jsim into a FakedWBEMConnection."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from pywbem_mock import FakedWBEMConnection

from jsim_provider.client import Client
from jsim_provider.config import Config
from jsim_provider.config.cim import CimConfig
from jsim_provider.mock import internals
from jsim_provider.mock.backing import Backing
from jsim_provider.mock.declarations import Declarations, read_declarations
from jsim_provider.mock.implied import BATCH, INTEROP
from jsim_provider.mock.instances import planting
from jsim_provider.mock.namespaces import LiveNamespaces
from jsim_provider.mock.reading import LiveMainProvider
from jsim_provider.mock.writing import LiveDispatcher
from jsim_provider.state_folder import StateFolder

if TYPE_CHECKING:
    from jsim_provider.server.serving import Embedding

# Those of a new server with no MOF but what is installed, by namespace. Reading them takes half a second.
_installed_declarations: dict[str, Declarations] = {}


def attach(
    connection: FakedWBEMConnection,
    state_dir: str | os.PathLike[str] | None = None,
    config: Config | None = None,
) -> Backing:
    """Add our classes, with the live instances of a state folder, to a mock. All that it holds stays.

    `config` is for the embedded engine that runs if the folder has no server. Close the result to stop that.
    """
    backing = Backing(StateFolder(state_dir), config)
    _install(connection, backing, known={})
    return backing


def _install(mock: FakedWBEMConnection, backing: Backing, known: dict[str, Declarations]) -> None:
    live = LiveNamespaces(mock, backing, known)
    dispatcher = LiveDispatcher(live, internals.provider_registry(mock))
    internals.replace_providers(mock, LiveMainProvider(live, dispatcher, mock.disable_pull_operations), dispatcher)
    _adapt(mock)


def _adapt(mock: FakedWBEMConnection) -> None:
    """What a copy does not take over from its original."""
    # Partials, for a deep copy would leave a closure bound to the original.
    mock.copy = partial(_copy, mock.copy)
    mock.add_cimobjects = partial(_plant, mock.add_cimobjects)
    mock.compile_mof_file = partial(_plant, mock.compile_mof_file)
    mock.compile_mof_string = partial(_plant, mock.compile_mof_string)
    internals.mend_entry_points(mock)


def _copy(plain_copy: Callable[[], FakedWBEMConnection]) -> FakedWBEMConnection:
    twin = plain_copy()
    _adapt(twin)
    return twin


def _plant(load: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    with planting():
        return load(*arguments, **options)


@contextmanager
def mock_connection(
    state_dir: str | os.PathLike[str] | None = None, config: Config | None = None, **options: Any
) -> Iterator[FakedWBEMConnection]:
    """A mock with real jobs behind it. `options` go to FakedWBEMConnection.

    Without `state_dir` it has a temporary state folder, whose jobs are killed at the end.
    """
    connection = FakedWBEMConnection(**options)
    if state_dir:
        with closing(attach(connection, state_dir, config)):
            yield connection
        return
    with attach_scratch(connection, config) as backing:
        try:
            yield connection
        finally:
            with Client(backing.address()) as client:
                client.kill_all()


@contextmanager
def attach_scratch(
    mock: FakedWBEMConnection, config: Config | None, embedding: "Embedding | None" = None
) -> Iterator[Backing]:
    """Attach an embedded server that has started on a temporary state folder."""
    with ExitStack() as stack:
        folder = StateFolder(stack.enter_context(tempfile.TemporaryDirectory(prefix="jsim-")))
        backing = stack.enter_context(closing(Backing(folder, config, embedding)))
        server = backing.connection(mock.host)
        known = {}
        if config is None or config.cim == CimConfig():
            known = _installed_declarations
            for namespace in {BATCH, INTEROP} - known.keys():
                known[namespace] = read_declarations(server, namespace)
        _install(mock, backing, known)
        yield backing
