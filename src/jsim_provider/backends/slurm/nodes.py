"""Reading what Slurm says of its nodes and of its own settings."""

import re
import time
from collections.abc import Iterator

from jsim_provider.backends.cluster.nodes import DEFAULT_QUEUE, Node, amount, number_in
from jsim_provider.backends.cluster.tools import Tools
from jsim_provider.batch.matching import HostFacts

_MEBIBYTE = 2**20
_FIELD = re.compile(r"(?:^| )(\w+)=(\S*)")
_KERNEL = re.compile(r" OS=(\S+) (\d\S*)")
_TAKES_NO_JOBS = re.compile(r"DOWN|DRAIN|FAIL|NOT_RESPONDING|FUTURE|UNKNOWN|INVAL|MAINT")
_NOTHING = ("(null)", "N/A", "None")


async def read_nodes(tools: Tools) -> list[Node]:
    """Every node, with the partitions that it is in."""
    printed = await tools.run(
        ["scontrol", "--all", "--oneliner", "show", "nodes"], variables={"SLURM_TIME_FORMAT": "%s"}
    )
    partitions = (await tools.run(["sinfo", "--noheader", "--all", "--format=%P"])).split()
    default = next((name.removesuffix("*") for name in partitions if name.endswith("*")), None)
    is_private = "nodes" in await read_private_data(tools)
    return [node._replace(is_private=is_private) for node in _nodes(printed, default)]


def _nodes(printed: str, default_partition: str | None) -> Iterator[Node]:
    now = time.time()
    for line in printed.splitlines():
        if not line.startswith("NodeName="):
            continue
        # The first of each name counts, for a line ends with an administrator's free text.
        fields = {name: text for name, text in reversed(_FIELD.findall(line)) if text not in _NOTHING}
        partitions = set(_listed(fields.get("Partitions")))
        if default_partition in partitions:
            partitions.add(DEFAULT_QUEUE)
        problem = None
        if _TAKES_NO_JOBS.search(fields.get("State", "")):
            problem = fields["State"]
        facts = _facts(fields, _KERNEL.search(line), now)
        idle_cpus = (facts.cpus or 0) - int(number_in(fields.get("CPUAlloc")) or 0)
        yield Node("slurm", facts, now, idle_cpus, frozenset(partitions), problem=problem)


def _listed(text: str | None) -> list[str]:
    return [word for word in (text or "").split(",") if word]


def _facts(fields: dict[str, str], kernel: re.Match[str] | None, now: float) -> HostFacts:
    booted_at = number_in(fields.get("BootTime"))
    disk = number_in(fields.get("TmpDisk")) or None  # 0 unless the site states it
    return HostFacts(
        name=fields["NodeName"],
        aliases=tuple(fields[name] for name in ("NodeHostName", "NodeAddr") if name in fields),
        operating_system=kernel and kernel[1],
        operating_system_version=kernel and kernel[2],
        architecture=fields.get("Arch"),
        cpus=int(number_in(fields.get("CPUTot")) or 0) or None,
        physical_memory=amount(number_in(fields.get("RealMemory")), number_in(fields.get("FreeMem")), unit=_MEBIBYTE),
        disk=amount(disk, None, unit=_MEBIBYTE),
        uptime_seconds=booted_at and now - booted_at,
        load_average=number_in(fields.get("CPULoad")),
        attributes=tuple((feature, True) for feature in _listed(fields.get("ActiveFeatures"))),
    )


async def _settings(tools: Tools) -> dict[str, str]:
    printed = await tools.run(["scontrol", "show", "config"])
    return dict(re.findall(r"^(\w+) *= *(\S+)", printed, re.MULTILINE))


async def read_private_data(tools: Tools) -> frozenset[str]:
    """The words of PrivateData. If Slurm does not say, all is private."""
    settings = await _settings(tools)
    return frozenset(settings.get("PrivateData", "jobs,partitions,nodes").lower().split(","))


async def read_array_limit(tools: Tools) -> int:
    """The most members of an array whose indexes begin at 1. They must stay below MaxArraySize."""
    settings = await _settings(tools)
    most = max(int(settings.get("MaxArraySize", 0)) - 1, 0)
    tasks = re.search(r"max_array_tasks=(\d+)", settings.get("SchedulerParameters", ""))
    if tasks:
        return min(most, int(tasks[1]))
    return most
