"""Reading what `qhost -xml -q -F` prints."""

import time
from fnmatch import fnmatchcase

from lxml import etree

from jsim_provider.backends.cluster.nodes import Node, amount, number_in
from jsim_provider.backends.gridengine.listing import parse_answer
from jsim_provider.batch.matching import Amount, HostFacts

# The two parts of an architecture such as lx-amd64, in uname's words.
_SYSTEMS = {"lx": "Linux", "sol": "SunOS", "darwin": "Darwin", "fbsd": "FreeBSD", "nbsd": "NetBSD"}
_MACHINES = {"amd64": "x86_64", "x64": "x86_64", "x86": "i686", "arm64": "aarch64"}
_FIXED_FOR_HOST = "hf"  # the dominance of a resource that the site has given the host


def read_nodes(printed: str) -> list[Node]:
    """Every execution host, with the queues that it serves."""
    hosts = parse_answer(printed, "qhost", root="qhost").iter("host")
    return [_node(host) for host in hosts if host.get("name") != "global"]


def is_asked_for(node: Node, request: str) -> bool:
    """Whether `qsub -q` with this list of patterns may choose the node. Any host counts as one of a host group."""
    for pattern in request.split(","):
        queue, _, host = pattern.partition("@")
        names = (node.name, *node.facts.aliases)
        is_host = not host or host.startswith("@") or any(fnmatchcase(name, host) for name in names)
        if is_host and any(fnmatchcase(name, queue) for name in node.queues):
            return True
    return False


def _values(element: etree._Element, tag: str) -> dict[str, str]:
    return {value.get("name", ""): value.text or "" for value in element.findall(tag)}


def _node(host: etree._Element) -> Node:
    facts = _facts(host)
    queues = {queue.get("name", ""): _values(queue, "queuevalue") for queue in host.findall("queue")}
    in_service = [values for values in queues.values() if not values.get("state_string")]
    idle_slots = [int(values["slots"]) - int(values["slots_used"]) for values in in_service]
    problem = None
    if facts.load_average is None:
        problem = "it does not report to the master"
    return Node("gridengine", facts, time.time(), max(idle_slots, default=0), frozenset(queues), problem=problem)


def _facts(host: etree._Element) -> HostFacts:
    name = host.get("name", "")
    values = _values(host, "hostvalue")
    system, _, machine = values.get("arch_string", "").partition("-")
    memory = _amount(values, "mem")
    swap = _amount(values, "swap")
    virtual_memory = None
    if memory and swap:
        virtual_memory = Amount(memory.total + swap.total, memory.free + swap.free)
    fixed = [each for each in host.findall("resourcevalue") if each.get("dominance") == _FIXED_FOR_HOST]
    return HostFacts(
        name=name,
        aliases=(name.partition(".")[0],),
        operating_system=_SYSTEMS.get(system.rstrip("0123456789")),
        architecture=_MACHINES.get(machine, machine) or None,
        cpus=int(number_in(values.get("num_proc")) or 0) or None,
        physical_memory=memory,
        virtual_memory=virtual_memory,
        load_average=number_in(values.get("load_avg")),
        attributes=tuple((each.get("name", ""), _attribute(each.text or "")) for each in fixed),
    )


def _amount(values: dict[str, str], kind: str) -> Amount | None:
    total = number_in(values.get(f"{kind}_total"))
    used = number_in(values.get(f"{kind}_used"))
    if total is None or used is None:
        return amount(total, None)
    return amount(total, total - used)


def _attribute(text: str) -> float | str:
    number = number_in(text)
    if number is None:
        return text
    return number
