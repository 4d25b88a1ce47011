"""Jobs handed to an HTCondor pool whose nodes share a file system with this host."""

import math
import re
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.cluster.adapter import Adapter, ClusterState, Control, Sighting, Submission
from jsim_provider.backends.cluster.backend import CLUSTER_FEATURES, ClusterBackend
from jsim_provider.backends.cluster.nodes import Node, number_in
from jsim_provider.backends.cluster.parcel import Parcel
from jsim_provider.backends.cluster.supervisor import supervisor
from jsim_provider.backends.htcondor.ads import Ad, condor_tools, read_ads
from jsim_provider.backends.htcondor.nodes import read_nodes
from jsim_provider.backends.htcondor.requirements import as_classad, conditions
from jsim_provider.backends.protocol import Order
from jsim_provider.backends.script import job_script
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.requirements import Requirements
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config import Config
from jsim_provider.errors import RefusedError
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.unix_users import unix_user

_CLUSTER_STATES = {
    1: ClusterState.WAITING,
    2: ClusterState.RUNNING,
    3: ClusterState.ENDING,
    4: ClusterState.ENDED,
    5: ClusterState.HELD,
    7: ClusterState.SUSPENDED,
}
_RESOURCE_NAMES = {"gpu": "gpus"}
_HELD_ON_REQUEST = 1
_USUAL_MOST_IN_A_SUBMISSION = 20_000
_EXCEEDED = {34: "memory"}  # by HoldReasonCode
_TOOLS = {
    Control.RELEASE: [["condor_release"]],
    Control.SUSPEND: [["condor_suspend"]],
    Control.CONTINUE: [["condor_continue"]],
    Control.CANCEL: [["condor_continue"], ["condor_rm"]],
    Control.KILL: [["condor_vacate_job", "-fast"], ["condor_rm"]],
}
# Backs up the guard. Unlike allowed_execute_duration, it leaves out the time spent suspended.
_OVERDUE = "JobStatus == 2 && time() - JobCurrentStartExecutingDate - CumulativeSuspensionTime > {} + 60"
# HTCondor would start an evicted job again, perhaps between two listings. This leaves it idle, to be found.
_ONLY_ONCE = "NumJobStarts == 0"
# The lines with which condor_submit turns down any job, for now.
_PASSING = re.compile(
    r"^(?:ERROR: )?(Can't find address of (?:local )?schedd|Failed to connect to (?:local )?queue manager"
    r"|Number of submitted jobs would exceed MAX_JOBS_(?:SUBMITTED|PER_OWNER)"
    r"|Failed to (?:create cluster|commit job)(?=(?s:.*)timed out))",
    re.MULTILINE,
)
# HTCondor signals the first process alone, and empties the output files when it restarts an evicted job.
# We have it send ALRM, to tell that from the TERM of a job's own `kill 0`.
# It leaves PIPE ignored, as dash does INT and QUIT after `&`; only a recent GNU env can undo that.
_LAUNCHER = b"""\
#!/bin/sh
%(enter)s
set --
pass_on() { trap '' ALRM TERM; kill -TERM -$$; wait; }
trap pass_on TERM
trap 'true >removed; pass_on' ALRM
env --default-signal true 2>/dev/null && set -- env --default-signal
( trap - INT QUIT; exec "$@" /bin/sh %(supervisor)s >>stdout 2>>stderr ) &
wait $!
"""


class _Job(Ad):
    cluster_id: int
    proc_id: int
    owner: str
    iwd: str
    job_status: int
    jsim_array: bool = False
    remote_host: str = ""
    job_current_start_executing_date: float | None = None
    job_current_start_date: float | None = None
    num_job_starts: int = 0
    hold_reason: str | None = None
    hold_reason_code: int = _HELD_ON_REQUEST


class HtcondorAdapter(Adapter):
    """The condor_ commands. Our jobs are those whose ad has JsimJobId."""

    title = "HTCondor"
    submit_tool = "condor_submit"
    job_variable = "_CONDOR_SCRATCH_DIR"
    # A backslash at the end of a line would join it to the next.
    options = dict.fromkeys(("requirements", "rank", "accounting_group", "concurrency_limits"), r"[ -~]*[!-\[\]-~]")
    matches_itself = True

    def __init__(self, config: Config) -> None:
        self.tools = condor_tools(config)
        self._config = config
        self._grace = math.ceil(config.jobs.grace)

    @override
    def script(self, order: Order, *, is_shared: bool) -> bytes:
        login = (b"=".join(entry) for entry in unix_user(order.job.owner).login_environment.items())
        spec = replace(order.spec, environment=(*login, *order.spec.environment))
        return job_script(order._replace(spec=spec), b".", is_shared=is_shared)

    @override
    def submission(self, parcel: Parcel) -> Submission:
        order = parcel.order
        spec = order.spec
        wall = order.queue.wall_limit(spec)
        values = {
            **parcel.options,
            **_matchmaking(spec.requirements or Requirements(), parcel.options),
            **{f"request_{_RESOURCE_NAMES.get(name, name)}": count for name, count in spec.resources},
            "executable": parcel.folder / "launcher",
            "initialdir": parcel.folder,
            "should_transfer_files": "no",
            "transfer_executable": "false",
            "notification": "never",
            "batch_name": re.sub(r"[^\w.-]", "_", parcel.name, flags=re.ASCII),
            "request_cpus": spec.cpus,
            "request_memory": spec.memory_bytes and math.ceil(spec.memory_bytes / 2**20),
            "periodic_hold": wall and _OVERDUE.format(wall + self._grace),
            "priority": -parcel.rank,
            "kill_sig": "SIGALRM",
            "want_graceful_removal": "true",
            "job_max_vacate_time": self._grace,
            "My.JsimJobId": order.job.id,
        }
        if parcel.members:
            values |= {"member": "$(ProcId) + 1", "arguments": "$INT(member)", "My.JsimArray": "true"}
        description = "".join(f"{name} = {value}\n" for name, value in values.items() if value)
        description += f"queue {parcel.members or 1}\n"
        files = {
            "launcher": parcel.launcher(_LAUNCHER, "1"),
            "supervisor": supervisor(order, self._config, self.job_variable),
        }
        return Submission(["condor_submit", "-terse", "-"], description.encode(), files)

    @override
    async def array_limit(self) -> int:
        printed = await self.tools.run(["condor_config_val", "-schedd", "MAX_JOBS_PER_SUBMISSION"])
        return int(number_in(printed.strip()) or _USUAL_MOST_IN_A_SUBMISSION)

    @override
    def member_id(self, array_id: str, number: int) -> str:
        return f"{array_id}.{number - 1}"

    @override
    async def nodes(self) -> list[Node]:
        return await read_nodes(self.tools)

    @override
    def offers(self, node: Node, options: Mapping[str, str]) -> bool:
        return True  # only the negotiator can judge the queue's requirements

    @override
    def passing_error(self, complaint: str) -> str | None:
        line = _PASSING.search(complaint)
        if line is None:
            return None
        return line[1]

    @override
    async def listing(self, owners: Collection[str]) -> list[Sighting]:
        ads = await read_ads(self.tools, _Job, "condor_q", "-allusers", "-constraint", "JsimJobId =!= undefined")
        return [_sighting(ad) for ad in ads]

    @override
    def control(self, control: Control, ids: Sequence[str]) -> list[list[str]]:
        if control is Control.HOLD:  # which would evict a job that has started since the listing
            listed = ",".join(ids)
            is_lone = f'stringListMember(string(ClusterId), "{listed}")'
            is_member = f'stringListMember(strcat(ClusterId, ".", ProcId), "{listed}")'
            return [["condor_hold", "-constraint", f"JobStatus == 1 && ({is_lone} || {is_member})"]]
        return [[*command, *ids] for command in _TOOLS[control]]

    @override
    def rerank(self, rank: int, ids: Sequence[str]) -> list[list[str]]:
        return [["condor_qedit", *ids, f"JobPrio={-rank}"]]


def _matchmaking(wanted: Requirements, options: Mapping[str, str]) -> dict[str, str]:
    """The job's own Rank takes the place of its queue's."""
    clauses = [options.get("requirements", "true"), *conditions(wanted), _ONLY_ONCE]
    commands = {"requirements": " && ".join(f"({clause})" for clause in clauses)}
    if wanted.rank is not None:
        commands["rank"] = as_classad(wanted.rank)
    return commands


def _sighting(ad: _Job) -> Sighting:
    state = _CLUSTER_STATES.get(ad.job_status, ClusterState.RUNNING)
    seen = Sighting(str(ad.cluster_id), ad.owner, ad.iwd, state)
    if ad.jsim_array:
        seen = seen._replace(id=f"{ad.cluster_id}.{ad.proc_id}", folder=f"{ad.iwd}/{ad.proc_id + 1}")
    if state is ClusterState.HELD and ad.hold_reason_code != _HELD_ON_REQUEST:
        cause = Cause(Code.ENDED_BY_BACKEND, ("HTCondor gave up on it",), ad.hold_reason)
        return seen._replace(state=ClusterState.STUCK, cause=cause, exceeded=_EXCEEDED.get(ad.hold_reason_code))
    if state in (ClusterState.WAITING, ClusterState.HELD) and ad.num_job_starts:
        return seen._replace(state=ClusterState.STUCK, cause=Cause(Code.LOST_ITS_NODE, ("HTCondor evicted it",)))
    if state in (ClusterState.RUNNING, ClusterState.SUSPENDED):
        since = ad.job_current_start_executing_date or ad.job_current_start_date
        return seen._replace(host=ad.remote_host.rpartition("@")[2] or None, running_since=since)
    if state is ClusterState.HELD:
        return seen._replace(detail=ad.hold_reason)
    if state is ClusterState.WAITING:
        return seen._replace(detail="no slot has taken it yet")
    return seen


class HtcondorBackend(ClusterBackend):
    """Submits each attempt with condor_submit, as its owner."""

    description = "An HTCondor pool"
    features = CLUSTER_FEATURES
    adapter_class = HtcondorAdapter

    @override
    def check_terms(self, spec: JobSpec, owner: str, queue: Queue) -> None:
        super().check_terms(spec, owner, queue)
        if unix_user(owner).uid == 0:
            raise RefusedError("HTCondor runs no jobs for root")
        if spec.requirements:
            _matchmaking(spec.requirements, {})  # which refuses what it can't say
