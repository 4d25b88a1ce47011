"""The nodes of the clusters that queues use, or that are watched."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from operator import attrgetter
from typing import Any, cast

from jsim_provider.backends.cluster.backend import ClusterBackend
from jsim_provider.backends.cluster.nodes import Node
from jsim_provider.batch.queue import Queue
from jsim_provider.cim.provider import Request
from jsim_provider.config.clusters import CLUSTERS
from jsim_provider.engine import Caller, Engine
from jsim_provider.errors import UnsupportedError
from jsim_provider.providers.base import HEALTHY, EngineProvider

NODE_CLASS = "JSIM_ClusterNode"
_IN_SERVICE = {**HEALTHY, "EnabledState": 2}
_OUT_OF_SERVICE = {"OperationalStatus": [10], "Status": "Stopped", "EnabledState": 6}  # enabled but offline


def cluster_backend(engine: Engine, name: str) -> ClusterBackend | None:
    """None if it can't be loaded, or if something else stands in for it, as in a simulation."""
    with suppress(UnsupportedError):  # its JSIM_Backend says why
        backend = engine.backends.require(name)
        if hasattr(backend, "sends_to"):
            return cast(ClusterBackend, backend)
    return None


def cluster_nodes(engine: Engine, caller: Caller) -> Iterator[Node]:
    """Those that the caller may know of."""
    used = {view.settings.backend for view in engine.queues.all()} | set(engine.config.clusters.watched)
    for name in CLUSTERS:
        backend = name in used and cluster_backend(engine, name)
        if backend:
            yield from (node for node in backend.nodes if caller.is_administrator or not node.is_private)


def node_serves(engine: Engine, node: Node, queue: Queue) -> bool:
    """Whether the queue's jobs may run on the node."""
    if queue.backend != node.cluster:
        return False
    backend = cluster_backend(engine, node.cluster)
    return backend is not None and backend.sends_to(node, queue)


def node_key(node: Node) -> str:
    """Two clusters may each have a node of one name."""
    return f"{node.cluster}:{node.name}"


def _status(node: Node) -> Mapping[str, Any]:
    if node.problem:
        return _OUT_OF_SERVICE
    return _IN_SERVICE


NODE_STATUS = {
    "OperationalStatus": lambda node: _status(node)["OperationalStatus"],
    "Status": lambda node: _status(node)["Status"],
    "StatusDescriptions": lambda node: [node.problem or "In service"],
    "EnabledState": lambda node: _status(node)["EnabledState"],
}


class ClusterNodeProvider(EngineProvider[Node]):
    """JSIM_ClusterNode: the computers on which a cluster runs jobs."""

    def rows(self, request: Request) -> Iterable[Node]:
        """As each cluster last described them; reading them does not ask it."""
        return cluster_nodes(self.engine, request.caller)

    def columns(self) -> Mapping[str, Any]:
        """Its `Name` begins with the backend's."""
        return {
            "CreationClassName": NODE_CLASS,
            "Name": node_key,
            "NameFormat": "Other",
            "ElementName": attrgetter("name"),
            "Backend": attrgetter("cluster"),
            "CPUs": attrgetter("facts.cpus"),
            "IdleCPUs": lambda node: max(node.idle_cpus, 0),
            **NODE_STATUS,
        }
