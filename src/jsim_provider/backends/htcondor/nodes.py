"""Reading what the collector says of a pool's machines."""

import time

from jsim_provider.backends.cluster.nodes import Node, amount
from jsim_provider.backends.cluster.tools import Tools
from jsim_provider.backends.htcondor.ads import HTCONDOR, Ad, read_ads
from jsim_provider.batch.matching import HostFacts

_KIBIBYTE = 2**10
_MEBIBYTE = 2**20


class _Slot(Ad):
    machine: str
    state: str = ""
    cpus: float = 0
    memory: float = 0
    total_cpus: float | None = None
    total_memory: float | None = None
    total_disk: float | None = None
    total_load_avg: float | None = None
    utsname_sysname: str | None = None
    utsname_release: str | None = None
    utsname_machine: str | None = None


async def read_nodes(tools: Tools) -> list[Node]:
    """One for each machine, however many slots it has. The collector forgets a machine that is down."""
    machines: dict[str, list[_Slot]] = {}
    for slot in await read_ads(tools, _Slot, "condor_status", "-startd"):
        machines.setdefault(slot.machine, []).append(slot)
    return [_node(slots) for slots in machines.values()]


def _node(slots: list[_Slot]) -> Node:
    first = slots[0]
    unclaimed = [slot for slot in slots if slot.state == "Unclaimed"]
    facts = HostFacts(
        name=first.machine,
        operating_system=first.utsname_sysname,
        operating_system_version=first.utsname_release,
        architecture=first.utsname_machine,
        cpus=int(first.total_cpus or 0) or None,
        physical_memory=amount(first.total_memory, sum(slot.memory for slot in unclaimed), unit=_MEBIBYTE),
        disk=amount(first.total_disk, first.total_disk, unit=_KIBIBYTE),
        load_average=first.total_load_avg,
    )
    idle_cpus = int(sum(slot.cpus for slot in unclaimed))
    return Node(HTCONDOR, facts, time.time(), idle_cpus, queues=frozenset({HTCONDOR}))
