"""Jobs handed to an HTCondor pool whose nodes share a file system with this host."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.cluster.adapter import Adapter, ClusterState, Control, Sighting, Submission
from jsim_provider.backends.cluster.backend import CLUSTER_FEATURES, ClusterBackend
from jsim_provider.backends.cluster.supervisor import supervisor
from jsim_provider.backends.cluster.tools import ToolError, Tools
from jsim_provider.backends.protocol import Order
from jsim_provider.backends.script import job_script
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.queue import Queue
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
# HTCondor sends TERM to the first process alone, and empties the output files when it restarts an evicted job.
# It leaves PIPE ignored, as dash does INT and QUIT after `&`; only a recent GNU env can undo that.
_LAUNCHER = b"""\
#!/bin/sh
trap 'trap "" TERM; kill -TERM -$$; wait' TERM
env --default-signal true 2>/dev/null && set -- env --default-signal
( trap - INT QUIT; exec "$@" /bin/sh ./supervisor >>stdout 2>>stderr ) &
wait $!
"""


class _Ad(msgspec.Struct, rename="pascal"):
    cluster_id: int
    owner: str
    iwd: str
    job_status: int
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

    def __init__(self, config: Config) -> None:
        self.tools = Tools(
            config.clusters.htcondor, "CONDOR_CONFIG", passed_on=r"_(CONDOR|condor)_(?!INHERIT|PRIVATE_).*"
        )
        self._config = config
        self._grace = math.ceil(config.jobs.grace)

    @override
    def submission(self, order: Order, options: Mapping[str, str], folder: Path, rank: int) -> Submission:
        spec = order.spec
        wall = order.queue.wall_limit(spec)
        values = {
            **options,
            **{f"request_{_RESOURCE_NAMES.get(name, name)}": count for name, count in spec.resources},
            "requirements": f"({options.get('requirements', 'true')}) && {_ONLY_ONCE}",
            "executable": folder / "launcher",
            "initialdir": folder,
            "should_transfer_files": "no",
            "transfer_executable": "false",
            "notification": "never",
            "batch_name": re.sub(r"[^\w.-]", "_", order.job.name, flags=re.ASCII),
            "request_cpus": spec.cpus,
            "request_memory": spec.memory_bytes and math.ceil(spec.memory_bytes / 2**20),
            "periodic_hold": wall and _OVERDUE.format(wall + self._grace),
            "priority": -rank,
            "want_graceful_removal": "true",
            "job_max_vacate_time": self._grace,
            "My.JsimJobId": order.job.id,
        }
        description = "".join(f"{name} = {value}\n" for name, value in values.items() if value) + "queue\n"
        login = (b"=".join(entry) for entry in unix_user(order.job.owner).login_environment.items())
        script = job_script(order._replace(spec=replace(spec, environment=(*login, *spec.environment))), b".")
        supervising = supervisor(order, self._config, folder, self.job_variable)
        files = {"launcher": _LAUNCHER, "supervisor": supervising, "script": script}
        return Submission(["condor_submit", "-terse", "-"], description.encode(), files)

    @override
    def passing_error(self, complaint: str) -> str | None:
        line = _PASSING.search(complaint)
        if line is None:
            return None
        return line[1]

    @override
    async def listing(self, owners: Collection[str]) -> list[Sighting]:
        wanted = ["-constraint", "JsimJobId =!= undefined", "-attributes", ",".join(_Ad.__struct_encode_fields__)]
        printed = await self.tools.run(["condor_q", "-allusers", "-json", *wanted])
        try:
            ads = msgspec.json.decode(printed.strip() or "[]", type=list[msgspec.Raw])
        except msgspec.DecodeError as error:
            raise ToolError(f"The answer of condor_q can't be read: {error}") from error
        return [seen for seen in map(_sighting, ads) if seen]

    @override
    def control(self, control: Control, ids: Sequence[str]) -> list[list[str]]:
        if control is Control.HOLD:  # which would evict a job that has started since the listing
            return [["condor_hold", "-constraint", f"JobStatus == 1 && member(ClusterId, {{{','.join(ids)}}})"]]
        return [[*command, *ids] for command in _TOOLS[control]]

    @override
    def rerank(self, rank: int, ids: Sequence[str]) -> list[list[str]]:
        return [["condor_qedit", *ids, f"JobPrio={-rank}"]]


def _sighting(text: msgspec.Raw) -> Sighting | None:
    try:
        ad = msgspec.json.decode(text, type=_Ad)
    except msgspec.ValidationError:  # an owner can edit an ad, which must not hide the others
        return None
    state = _CLUSTER_STATES.get(ad.job_status, ClusterState.RUNNING)
    seen = Sighting(str(ad.cluster_id), ad.owner, ad.iwd, state)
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
    def check(self, spec: JobSpec, owner: str, queue: Queue) -> None:
        super().check(spec, owner, queue)
        if unix_user(owner).uid == 0:
            raise RefusedError("HTCondor runs no jobs for root")
