"""Jobs handed to a Grid Engine cell whose hosts share a file system with this one."""

import asyncio
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.cluster.adapter import Adapter, Control, Sighting, Submission
from jsim_provider.backends.cluster.backend import CLUSTER_FEATURES, ClusterBackend
from jsim_provider.backends.cluster.names import name_in_cluster
from jsim_provider.backends.cluster.nodes import Node, NodeChoice
from jsim_provider.backends.cluster.parcel import Parcel
from jsim_provider.backends.cluster.supervisor import backstop_seconds, supervisor
from jsim_provider.backends.cluster.tools import ToolError
from jsim_provider.backends.gridengine.listing import engine_tools, qstat, read_listing
from jsim_provider.backends.gridengine.nodes import is_asked_for, read_nodes
from jsim_provider.backends.protocol import Order
from jsim_provider.config import Config
from jsim_provider.formats.status_codes import Code

_FLAGS = {"queue": "-q", "project": "-P", "account": "-A", "resources": "-l"}
_USUAL_PARALLEL_ENVIRONMENT = "smp"
_LOWEST_PRIORITY = -1023
_USUAL_MOST_TASKS = 75_000
_LONGEST_EXPRESSION = 2047
_TOOLS = {
    Control.HOLD: ["qhold"],
    Control.RELEASE: ["qrls"],
    Control.SUSPEND: ["qmod", "-sj"],
    Control.CONTINUE: ["qmod", "-usj"],
    Control.TERMINATE: ["qmod", "-usj"],
    Control.CANCEL: ["qdel"],
    Control.KILL: ["qdel"],
}
# The words with which qsub turns down any job, for now.
_PASSING = re.compile(
    r"^(?:Unable to run job: |error: )(?:job rejected: )?(unable to (?:contact|send message to) qmaster"
    r"|failed receiving gdi request|commlib error|only \d+ jobs are allowed per (?:user|cluster))",
    re.MULTILINE,
)
# Grid Engine would take the job's exit code 99 as a wish to run again, and 100 as an error that it must keep.
# It would also kill the job if this script died of a signal that the job sends to its own process group.
_LAUNCHER = b"""\
#!/bin/sh
%(enter)s
trap : HUP INT QUIT TERM USR1 USR2
/bin/sh %(supervisor)s
exit 0
"""


class GridEngineAdapter(Adapter):
    """qsub, qstat and their kin, with no need for accounting or an operator's rights."""

    title = "Grid Engine"
    submit_tool = "qsub"
    job_variable = "SGE_JOB_SPOOL_DIR"
    options = dict.fromkeys((*_FLAGS, "pe"), r"(?!-)[!-~]+")
    cancels_with_term = False
    ranks_members_apart = False

    def __init__(self, config: Config) -> None:
        self.tools = engine_tools(config)
        self._config = config

    @override
    def submission(self, parcel: Parcel) -> Submission:
        order = parcel.order
        options = parcel.options
        command = ["qsub", "-terse", "-N", name_in_cluster(parcel.name, parcel.folder), "-wd", str(parcel.folder)]
        command += ["-o", parcel.stream("stdout", "$TASK_ID"), "-e", parcel.stream("stderr", "$TASK_ID")]
        command += ["-j", "n", "-m", "n", "-r", "n", *_priority(parcel.rank), *_share(parcel.rank)]
        if parcel.members:
            command += ["-t", f"1-{parcel.members}"]
        for name, flag in _FLAGS.items():
            if name in options:
                command += [flag, options[name]]
        for request in self._requests(order):
            command += ["-l", request]
        if order.spec.cpus > 1:
            command += ["-pe", options.get("pe", _USUAL_PARALLEL_ENVIRONMENT), str(order.spec.cpus)]
        if parcel.nodes:
            command += _host_requests(parcel.nodes)
        command += ["-b", "y", "-shell", "n", "/bin/sh", "./launcher"]  # so that no login script runs
        files = {
            "launcher": parcel.launcher(_LAUNCHER, "SGE_TASK_ID"),
            "supervisor": supervisor(order, self._config, self.job_variable, guards_memory=True),
        }
        return Submission(command, b"", files)

    @override
    async def array_limit(self) -> int:
        setting = re.search(r"^max_aj_tasks +([1-9]\d*)", await self.tools.run(["qconf", "-sconf"]), re.MULTILINE)
        if setting is None:  # 0 is no limit
            return _USUAL_MOST_TASKS
        return int(setting[1])

    @override
    def member_id(self, array_id: str, number: int) -> str:
        return f"{array_id}.{number}"

    @override
    async def nodes(self) -> list[Node]:
        return await asyncio.to_thread(read_nodes, await self.tools.run(["qhost", "-xml", "-q", "-F"]))

    @override
    def offers(self, node: Node, options: Mapping[str, str]) -> bool:
        return is_asked_for(node, options.get("queue", "*"))

    def _requests(self, order: Order) -> Iterator[str]:
        spec = order.spec
        backstop = backstop_seconds(order, self._config)
        if backstop:
            yield f"h_rt={backstop}"
        if spec.memory_bytes:  # for each slot; h_vmem would limit address space, not memory
            yield f"mem_free={math.ceil(spec.memory_bytes / spec.cpus / 2**20)}M"
        for name, count in spec.resources:
            yield f"{name}={count}"

    @override
    def passing_error(self, complaint: str) -> str | None:
        line = _PASSING.search(complaint)
        if line is None:
            return None
        return line[1]

    @override
    async def listing(self, owners: Collection[str]) -> list[Sighting]:
        printed = await qstat(self.tools, "-u", ",".join(owners))
        return [await self._with_error_reason(seen) for seen in await asyncio.to_thread(read_listing, printed)]

    async def _with_error_reason(self, seen: Sighting) -> Sighting:
        if seen.cause is None or seen.cause.code is not Code.ENDED_BY_BACKEND:
            return seen
        with suppress(ToolError):
            job, _, task = seen.id.partition(".")
            details = await self.tools.run(["qstat", "-j", job])
            reason = re.search(rf"^error reason +{task or 1}: *(.*)", details, re.MULTILINE)
            if reason:
                return seen._replace(cause=replace(seen.cause, private=reason[1]))
        return seen

    @override
    def control(self, control: Control, ids: Sequence[str]) -> list[list[str]]:
        return [[*_TOOLS[control], ",".join(ids)]]

    @override
    def rerank(self, rank: int, ids: Sequence[str]) -> list[list[str]]:
        jobs = ",".join(dict.fromkeys(each.partition(".")[0] for each in ids))
        # The first is refused if it would raise the priority.
        return [["qalter", *_priority(rank), jobs], ["qalter", *_share(rank), jobs]]


def _host_requests(choice: NodeChoice) -> list[str]:
    requests = []
    if choice.other_than(choice.suitable):
        requests += ["-l", _any_of(choice.suitable)]
    if choice.preferred:
        requests += ["-soft", "-l", _any_of(choice.preferred), "-hard"]
    return requests


def _any_of(hosts: Sequence[str]) -> str:
    """As many of the first as one expression can hold."""
    expression = "|".join(hosts)
    if len(expression) > _LONGEST_EXPRESSION:
        expression = expression[: _LONGEST_EXPRESSION + 1].rpartition("|")[0]
    return f"hostname={expression}"


def _priority(rank: int) -> list[str]:
    """Users may only put a job behind others."""
    return ["-p", str(max(min(-rank, 0), _LOWEST_PRIORITY))]


def _share(rank: int) -> list[str]:
    """This puts a job ahead of its owner's others."""
    return ["-js", str(max(-rank, 0))]


class GridEngineBackend(ClusterBackend):
    """Submits each attempt with qsub, as its owner."""

    description = "A Grid Engine cell"
    features = CLUSTER_FEATURES
    adapter_class = GridEngineAdapter
