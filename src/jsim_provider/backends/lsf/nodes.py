"""Reading what LSF's commands say of its hosts."""

import re
import time
from collections.abc import Iterable
from contextlib import suppress

from jsim_provider.backends.cluster.nodes import DEFAULT_QUEUE, Node, amount, number_in
from jsim_provider.backends.cluster.tools import ToolError, Tools
from jsim_provider.batch.matching import HostFacts

# LSF's usual types of host, in uname's words. Any other is the site's own name.
_TYPES = {
    "X86_64": ("Linux", "x86_64"),
    "LINUX_ARM64": ("Linux", "aarch64"),
    "LINUXPPC64LE": ("Linux", "ppc64le"),
    "LINUX": ("Linux", None),
}
_TAKING_JOBS = ("ok", "closed_Full", "closed_Busy", "closed_Excl")
_EVERY_HOST = "all"

Row = dict[str, str]


async def read_nodes(tools: Tools) -> list[Node]:
    """Every batch host, with its queues and groups."""
    states = _table(await tools.run(["bhosts", "-w"]))
    kinds = _table(await tools.run(["lshosts", "-w"]))
    loads = _table(await tools.run(["lsload", "-w"]))
    queues = _queue_hosts(await tools.run(["bqueues", "-l"]))
    groups: dict[str, Row] = {}
    with suppress(ToolError):  # which is how it says that there are none
        groups = _table(await tools.run(["bmgroup", "-w", "-r"]))
    now = time.time()
    nodes = []
    for name, state in states.items():
        own_groups = {group for group, row in groups.items() if _includes(row["HOSTS"].split(), {name})}
        own_queues = {queue for queue, words in queues.items() if _includes(words, {name, *own_groups})}
        facts = _facts(name, kinds.get(name, {}), loads.get(name, {}))
        slots = number_in(state["MAX"]) or facts.cpus or 0
        node = Node("lsf", facts, now, int(slots) - int(state["NJOBS"]), frozenset(own_queues), frozenset(own_groups))
        if state["STATUS"] not in _TAKING_JOBS:
            node = node._replace(problem=state["STATUS"])
        nodes.append(node)
    return nodes


def is_among(node: Node, hosts: str) -> bool:
    """Whether `bsub -m` with this list may choose the node."""
    return _includes(hosts.split(), {node.name, *node.groups})


def _includes(words: Iterable[str], names: set[str]) -> bool:
    """Each word is a host or a group, perhaps with a preference, or with ~ before it to leave it out."""
    plain = {word.partition("+")[0].rstrip("/!") for word in words}
    if any(f"~{name}" in plain for name in names):
        return False
    return not plain.isdisjoint({_EVERY_HOST, "others", *names})


def _table(printed: str) -> dict[str, Row]:
    """By the first column. The last may have spaces in it, and a row may stop short."""
    heading, *lines = printed.splitlines() or [""]
    titles = heading.split()
    rows = [line.split(None, len(titles) - 1) for line in lines if line.strip()]
    return {cells[0]: dict(zip(titles, cells, strict=False)) for cells in rows}


def _queue_hosts(printed: str) -> dict[str, list[str]]:
    queues = {}
    for section in re.split(r"^QUEUE: +", printed, flags=re.MULTILINE)[1:]:
        hosts = re.search(r"^HOSTS: +(.*)", section, re.MULTILINE)
        words = [_EVERY_HOST]
        if hosts:
            words = hosts[1].split()
        queues[section.split()[0]] = words
        if re.search(r"This is (the|one of the) default queue", section):
            queues[DEFAULT_QUEUE] = queues.get(DEFAULT_QUEUE, []) + words
    return queues


def _facts(name: str, kind: Row, load: Row) -> HostFacts:
    system, machine = _TYPES.get(kind.get("type", "").upper(), (None, None))
    busy = number_in(load.get("ut", "").rstrip("%"))
    idle = None
    if busy is not None:
        idle = 100 - busy
    resources = [(resource, True) for resource in kind.get("RESOURCES", "").strip("() ").split()]
    return HostFacts(
        name=name,
        aliases=(name.partition(".")[0],),
        operating_system=system,
        architecture=machine,
        cpus=int(number_in(kind.get("ncpus")) or 0) or None,
        physical_memory=amount(number_in(kind.get("maxmem")), number_in(load.get("mem"))),
        idle_percentage=idle,
        load_average=number_in(load.get("r1m")),
        attributes=(*resources, *((title, kind[title]) for title in ("type", "model") if title in kind)),
    )
