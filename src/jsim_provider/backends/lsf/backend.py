"""Jobs handed to LSF. It uses only what IBM's LSF and its open relatives have in common."""

import math
import re
import shlex
import time
from collections.abc import Collection, Mapping, Sequence

from typing_extensions import override

from jsim_provider.backends.cluster.adapter import Adapter, ClusterState, Control, Sighting, Submission
from jsim_provider.backends.cluster.backend import CLUSTER_FEATURES, ClusterBackend
from jsim_provider.backends.cluster.names import folder_in_name, name_in_cluster
from jsim_provider.backends.cluster.nodes import DEFAULT_QUEUE, Node, NodeChoice
from jsim_provider.backends.cluster.parcel import Parcel
from jsim_provider.backends.cluster.supervisor import backstop_seconds, supervisor
from jsim_provider.backends.cluster.tools import ToolError, Tools
from jsim_provider.backends.lsf.nodes import is_among, read_nodes
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config import Config
from jsim_provider.formats.status_codes import Code

_FLAGS = {"queue": "-q", "project": "-P", "hosts": "-m"}
_MEMORY_UNITS = {"KB": 2**10, "MB": 2**20, "GB": 2**30}
_TOOLS = {
    **dict.fromkeys((Control.HOLD, Control.SUSPEND), ("bstop",)),
    **dict.fromkeys((Control.RELEASE, Control.CONTINUE, Control.TERMINATE), ("bresume",)),
    **dict.fromkeys((Control.CANCEL, Control.KILL), ("bkill", "-s", "KILL")),
}
_CLUSTER_STATES = {
    **dict.fromkeys(("PEND", "WAIT", "PROV"), ClusterState.WAITING),
    "PSUSP": ClusterState.HELD,
    **dict.fromkeys(("USUSP", "SSUSP"), ClusterState.SUSPENDED),
    **dict.fromkeys(("DONE", "EXIT", "ZOMBI"), ClusterState.ENDED),
}
# Of `bjobs -w`, with the user, the queue and the submitting host skipped. A job has a host for each slot, or none.
_ROW = re.compile(
    r"^(?P<id>\d+) +\S+ +(?P<state>[A-Z]+) +\S+ +\S+ +(?:- +|(?:\d+\*)?(?P<host>[^\s:]+)\S* +)?(?P<name>jsim-\S+) ",
    re.MULTILINE,
)
_USUAL_LARGEST_ARRAY = 1000
_NO_JOBS = "No job found"  # bjobs may exit as it does in an outage
# The words with which bsub turns down any job, for now.
_PASSING = re.compile(
    r"Pending job (?:slots )?threshold reached|Queue has been closed|No job Id can be used now"
    r"|LSF is down|(?:daemon|LIM\)) not responding|LIM is down|Cannot locate master LIM|Communication time ?out"
    r"|Connection refused by server|Timeout on connect call to server|Failed in an LSF library call"
)
# LSF starts a job elsewhere if it can't enter a folder, leaves HUP ignored, and may requeue on an exit code. So this
# exits with 0 after a run, and a job in the state EXIT is one that LSF ended or ran again. It outlasts the signals
# that a job may send to its own process group, but for INT, with which LSF begins to end a job.
_LAUNCHER = b"""\
#!/bin/sh
cd "${0%%/*}" || exit 1
%(enter)s
[ ! -e claim ] || exit 1
trap : HUP QUIT TERM USR1 USR2
env --default-signal true 2>/dev/null && set -- env --default-signal
"$@" /bin/sh %(supervisor)s >>stdout 2>>stderr
exit 0
"""


class LsfAdapter(Adapter):
    """bsub, bjobs and their kin, with no need for an administrator's rights."""

    title = "LSF"
    submit_tool = "bsub"
    submitted_id = re.compile(r"^Job <(\d+)>", re.MULTILINE)
    job_variable = "LSB_JOBID"
    options = dict.fromkeys((*_FLAGS, "select"), r"(?!-)[ -~]+") | {"memory_unit": "|".join(_MEMORY_UNITS)}
    cancels_with_term = False  # a plain bkill begins with INT

    def __init__(self, config: Config) -> None:
        self.tools = Tools(config.clusters.lsf, "LSF_ENVDIR", passed_on="LSF_(SERVERDIR|BINDIR|LIBDIR)")
        self.tools.variables["LSB_NTRIES"] = "1"  # or they would try for ever
        self._config = config

    @override
    def submission(self, parcel: Parcel) -> Submission:
        order = parcel.order
        options = dict(parcel.options)
        if parcel.nodes:
            options["hosts"] = _host_list(parcel.nodes)
        name = name_in_cluster(parcel.name, parcel.folder)
        if parcel.members:
            name += f"[1-{parcel.members}]"
        command = ["bsub", "-J", name, "-o", "/dev/null"]  # or LSF sends mail
        command += ["-n", str(order.spec.cpus), "-R", _requirements(order.spec, options)]
        for option, flag in _FLAGS.items():
            if option in options:
                command += [flag, options[option]]
        backstop = backstop_seconds(order, self._config)
        if backstop:
            command += ["-W", str(math.ceil(backstop / 60))]
        command.append(shlex.join(["/bin/sh", str(parcel.folder / "launcher")]))
        files = {
            "launcher": parcel.launcher(_LAUNCHER, "LSB_JOBINDEX"),
            "supervisor": supervisor(order, self._config, self.job_variable, guards_memory=True),
        }
        return Submission(command, b"", files)

    @override
    async def array_limit(self) -> int:
        setting = re.search(r"MAX_JOB_ARRAY_SIZE = (\d+)", await self.tools.run(["bparams", "-l"]))
        if setting is None:
            return _USUAL_LARGEST_ARRAY
        return int(setting[1])

    @override
    def member_id(self, array_id: str, number: int) -> str:
        return f"{array_id}[{number}]"

    @override
    async def nodes(self) -> list[Node]:
        return await read_nodes(self.tools)

    @override
    def offers(self, node: Node, options: Mapping[str, str]) -> bool:
        is_in_queue = not node.queues.isdisjoint(options.get("queue", DEFAULT_QUEUE).split(" "))
        return is_in_queue and is_among(node, options.get("hosts", "all"))

    @override
    def passing_error(self, complaint: str) -> str | None:
        words = _PASSING.search(complaint)
        if words is None:
            return None
        return words[0]

    @override
    async def listing(self, owners: Collection[str]) -> list[Sighting]:
        # One listing of all users would let the name of one's job pass for a row of another's.
        return [seen for owner in owners for seen in await self._jobs_of(owner)]

    async def _jobs_of(self, owner: str) -> list[Sighting]:
        try:
            printed = await self.tools.run(["bjobs", "-a", "-w"], owner)
        except ToolError as error:
            if _NO_JOBS not in error.complaint.splitlines():
                raise
            return []
        return [seen for seen in (_sighting(row, owner) for row in _ROW.finditer(printed)) if seen]

    @override
    def control(self, control: Control, ids: Sequence[str]) -> list[list[str]]:
        return [[*_TOOLS[control], *ids]]

    @override
    def rerank(self, rank: int, ids: Sequence[str]) -> list[list[str]]:
        return []  # LSF refuses a job with a priority, unless the site has turned those on


def _host_list(choice: NodeChoice) -> str:
    others = [name for name in choice.suitable if name not in choice.preferred]
    return " ".join([*(f"{name}+1" for name in choice.preferred), *others])


def _requirements(spec: JobSpec, options: Mapping[str, str]) -> str:
    sections = []
    if "select" in options:
        sections.append(f"select[{options['select']}]")
    sections.append("span[hosts=1]")
    amounts = dict(spec.resources)
    if spec.memory_bytes:
        amounts["mem"] = math.ceil(spec.memory_bytes / _MEMORY_UNITS[options.get("memory_unit", "MB")])
    if amounts:
        sections.append(f"rusage[{':'.join(f'{name}={amount}' for name, amount in amounts.items())}]")
    return " ".join(sections)


def _sighting(row: re.Match[str], owner: str) -> Sighting | None:
    name, _, number = row["name"].removesuffix("]").partition("[")
    folder = folder_in_name(name)
    if folder is None:
        return None
    seen = Sighting(row["id"], owner, folder, _CLUSTER_STATES.get(row["state"], ClusterState.RUNNING))
    if number:
        seen = seen._replace(id=f"{seen.id}[{number}]", folder=f"{folder}/{number}")
    if seen.state is ClusterState.WAITING:
        return seen._replace(detail="no slot has taken it yet")
    if seen.state is ClusterState.HELD:
        return seen._replace(detail="it is held there")
    if row["state"] in ("EXIT", "ZOMBI"):
        return seen._replace(host=row["host"], cause=Cause(Code.ENDED_BY_BACKEND, (f"LSF ended it as {row['state']}",)))
    return seen._replace(host=row["host"], running_since=time.time())  # LSF's own times are to the minute


class LsfBackend(ClusterBackend):
    """Submits each attempt with bsub, as its owner."""

    description = "An LSF cluster"
    features = CLUSTER_FEATURES
    adapter_class = LsfAdapter
