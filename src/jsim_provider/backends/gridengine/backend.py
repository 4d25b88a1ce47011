"""Jobs handed to a Grid Engine cell whose hosts share a file system with this one."""

import asyncio
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.cluster.adapter import Adapter, Control, Sighting, Submission
from jsim_provider.backends.cluster.backend import CLUSTER_FEATURES, ClusterBackend
from jsim_provider.backends.cluster.names import name_in_cluster
from jsim_provider.backends.cluster.supervisor import backstop_seconds, supervisor
from jsim_provider.backends.cluster.tools import ToolError, Tools
from jsim_provider.backends.gridengine.listing import read_listing
from jsim_provider.backends.protocol import Order
from jsim_provider.backends.script import job_script
from jsim_provider.config import Config
from jsim_provider.formats.status_codes import Code

_FLAGS = {"queue": "-q", "project": "-P", "account": "-A", "resources": "-l"}
_USUAL_PARALLEL_ENVIRONMENT = "smp"
_LOWEST_PRIORITY = -1023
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
_LAUNCHER = b"#!/bin/sh\n/bin/sh ./supervisor\nexit 0\n"


class GridEngineAdapter(Adapter):
    """qsub, qstat and their kin, with no need for accounting or an operator's rights."""

    title = "Grid Engine"
    submit_tool = "qsub"
    job_variable = "SGE_JOB_SPOOL_DIR"
    options = dict.fromkeys((*_FLAGS, "pe"), r"(?!-)[!-~]+")
    cancels_with_term = False

    def __init__(self, config: Config) -> None:
        self.tools = Tools(config.clusters.gridengine, "SGE_ROOT", passed_on="SGE_(CELL|ARCH|QMASTER_PORT|EXECD_PORT)")
        self._config = config

    @override
    def submission(self, order: Order, options: Mapping[str, str], folder: Path, rank: int) -> Submission:
        command = ["qsub", "-terse", "-N", name_in_cluster(order.job.name, folder), "-wd", str(folder)]
        command += ["-o", "stdout", "-e", "stderr", "-j", "n", "-m", "n", "-r", "n", *_priority(rank), *_share(rank)]
        for name, flag in _FLAGS.items():
            if name in options:
                command += [flag, options[name]]
        for request in self._requests(order):
            command += ["-l", request]
        if order.spec.cpus > 1:
            command += ["-pe", options.get("pe", _USUAL_PARALLEL_ENVIRONMENT), str(order.spec.cpus)]
        command += ["-b", "y", "-shell", "n", "/bin/sh", "./launcher"]  # so that no login script runs
        supervising = supervisor(order, self._config, folder, self.job_variable, guards_memory=True)
        files = {"launcher": _LAUNCHER, "supervisor": supervising, "script": job_script(order, b".")}
        return Submission(command, b"", files)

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
        users = ",".join(owners)
        printed = await self.tools.run(["qstat", "-xml", "-s", "prs", "-u", users], variables={"TZ": "UTC"})
        return [await self._with_error_reason(seen) for seen in await asyncio.to_thread(read_listing, printed)]

    async def _with_error_reason(self, seen: Sighting) -> Sighting:
        if seen.cause is None or seen.cause.code is not Code.ENDED_BY_BACKEND:
            return seen
        with suppress(ToolError):
            reason = re.search(
                r"^error reason +\d*: *(.*)", await self.tools.run(["qstat", "-j", seen.id]), re.MULTILINE
            )
            if reason:
                return seen._replace(cause=replace(seen.cause, private=reason[1]))
        return seen

    @override
    def control(self, control: Control, ids: Sequence[str]) -> list[list[str]]:
        return [[*_TOOLS[control], ",".join(ids)]]

    @override
    def rerank(self, rank: int, ids: Sequence[str]) -> list[list[str]]:
        # The first is refused if it would raise the priority.
        return [["qalter", *_priority(rank), ",".join(ids)], ["qalter", *_share(rank), ",".join(ids)]]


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
