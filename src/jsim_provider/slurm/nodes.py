"""Queues as partitions, and the server's host as a node."""

from typing import NamedTuple

from jsim_provider.client import Queue
from jsim_provider.slurm.cluster import Cluster

DEFAULT_PARTITION = "default"
NODE_STATES = {
    "idle": "idle",
    "mixed": "mix",
    "allocated": "alloc",
    "draining": "drng",
    "drained": "drain",
    "n/a": "n/a",
}


class Node(NamedTuple):
    """Each slot is a CPU."""

    name: str = ""
    state: str = "n/a"
    cpus: int = 0
    busy_cpus: int = 0
    megabytes: int = 0
    generic_resources: str | None = None
    reason: str | None = None  # why it takes no jobs
    how_many: int = 0


NO_NODE = Node()


def own_node(cluster: Cluster) -> Node:
    """The server's host."""
    service = cluster.service
    busy_cpus = service.slots - service.free_slots
    reason = None
    if service.draining:
        reason = service.drain_reason or "jsim drain"
    return Node(
        name=cluster.node,
        state=_state(service.slots, busy_cpus, service.draining),
        cpus=service.slots,
        busy_cpus=busy_cpus,
        megabytes=service.total_memory >> 20,
        generic_resources=",".join(each.replace("=", ":") for each in service.resources) or None,
        reason=reason,
        how_many=1,
    )


def _state(cpus: int, busy_cpus: int, is_draining: bool) -> str:
    if is_draining and busy_cpus:
        return "draining"
    if is_draining:
        return "drained"
    if not busy_cpus:
        return "idle"
    if busy_cpus < cpus:
        return "mixed"
    return "allocated"


def node_of(cluster: Cluster, queue: Queue) -> Node:
    """A queue that hands its jobs to another system has no node of ours."""
    if queue.backend == "local":
        return own_node(cluster)
    return NO_NODE


def availability(queue: Queue) -> str:
    """Slurm's word for whether a partition accepts jobs and starts them."""
    if queue.enabled and queue.accepting:
        return "up"
    if queue.accepting:
        return "down"
    if queue.enabled:
        return "drain"
    return "inactive"
