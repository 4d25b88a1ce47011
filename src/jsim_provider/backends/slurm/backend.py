"""Jobs handed to Slurm."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import starmap

from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.cluster.adapter import Adapter, ClusterState, Control, Sighting, Submission
from jsim_provider.backends.cluster.backend import CLUSTER_FEATURES, ClusterBackend
from jsim_provider.backends.cluster.nodes import DEFAULT_QUEUE, Node, NodeChoice
from jsim_provider.backends.cluster.parcel import Parcel
from jsim_provider.backends.cluster.supervisor import clock_seconds, supervisor
from jsim_provider.backends.cluster.tools import ToolError
from jsim_provider.backends.protocol import Order
from jsim_provider.backends.script import job_script
from jsim_provider.backends.slurm.errors import RETRY_NOTICES, passing_error
from jsim_provider.backends.slurm.listing import cluster_state_of, slurm_tools, squeue, time_of
from jsim_provider.backends.slurm.nodes import read_array_limit, read_nodes
from jsim_provider.backends.slurm.options import allocation_options, check_against_queue
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.indexes import as_stretches
from jsim_provider.batch.queue import MAX_NAME_LENGTH, Queue
from jsim_provider.batch.slurm_terms import NEEDS_CLUSTER
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config import Config
from jsim_provider.errors import UnsupportedError
from jsim_provider.formats.slurm_commands import without_our_commands
from jsim_provider.formats.status_codes import Code
from jsim_provider.options.declaration import Backends
from jsim_provider.options.lookup import features_offered_by

_FIELDS = ("JobArrayID", "UserName", "WorkDir", "State", "Reason", "BatchHost", "StartTime", "RestartCnt")
_EXCEEDED = {"TIMEOUT": "wall", "OUT_OF_MEMORY": "memory"}
_NODE_LOSSES = ("NODE_FAIL", "BOOT_FAIL", "PREEMPTED")
_NO_ID = "4294967294"  # of a sibling's discarded copy of a job, until it is purged
_MAX_NICE = 2**31 - 4
_HOLDS = {Control.HOLD: "uhold", Control.RELEASE: "release"}
_REMOVAL_NOTICE = "*** JOB $SLURM_JOB_ID ON "  # which goes on "n1 CANCELLED AT", whatever the reason
# Only administrators may use `scontrol suspend`.
_SIGNALS = {Control.SUSPEND: "STOP", Control.CONTINUE: "CONT"}
# The job is to hear of its own array, and not of the piece of it that Slurm has.
_MEMBERS_LAUNCHER = b"""\
#!/bin/sh
%(enter)s
unset SLURM_ARRAY_JOB_ID SLURM_ARRAY_TASK_COUNT SLURM_ARRAY_TASK_MIN SLURM_ARRAY_TASK_MAX SLURM_ARRAY_TASK_STEP
exec /bin/sh %(supervisor)s
"""


class SlurmAdapter(Adapter):
    """sbatch, squeue, scontrol and scancel, with no need for accounting or an administrator's rights."""

    title = "Slurm"
    submit_tool = "sbatch"
    job_variable = "SLURM_JOB_ID"
    options = dict.fromkeys(("partition", "account", "qos", "constraint", "reservation"), r"[!-~]+")

    def __init__(self, config: Config) -> None:
        self.tools = slurm_tools(config)
        self.tools.retry_notices = RETRY_NOTICES
        self._config = config

    @override
    def script(self, order: Order, *, is_shared: bool) -> bytes:
        return job_script(_with_real_commands(order), b".", is_in_slurm=True, is_shared=is_shared)

    @override
    def submission(self, parcel: Parcel) -> Submission:
        order = parcel.order
        values = {
            **allocation_options(order.spec),
            **parcel.options,
            "job-name": parcel.name[:MAX_NAME_LENGTH],
            "chdir": str(parcel.folder),
            "output": parcel.stream("stdout", "%a"),
            "error": parcel.stream("stderr", "%a"),
            "open-mode": "append",
            "nice": _nice(parcel.rank),
            "propagate": "NONE",  # sbatch has the server's limits, and the script sets the submitter's
        }
        seconds = clock_seconds(order)
        if seconds:
            values["time"] = str(math.ceil(seconds / 60))
        if order.spec.exclusive:
            values["exclusive"] = ""
        excluded = parcel.nodes and _excluded(order, parcel.nodes, parcel.nodes.preferred or parcel.nodes.suitable)
        if excluded:
            values["exclude"] = excluded
        command = ["sbatch", "--parsable", "--no-requeue", *starmap(_word, values.items())]
        supervising = supervisor(order, self._config, self.job_variable, removal_notice=_REMOVAL_NOTICE)
        if not parcel.members:
            return Submission(command, supervising, {})
        launcher = parcel.launcher(_MEMBERS_LAUNCHER, "SLURM_ARRAY_TASK_ID")
        return Submission([*command, f"--array=1-{parcel.members}"], launcher, {"supervisor": supervising})

    @override
    async def array_limit(self) -> int:
        return await read_array_limit(self.tools)

    @override
    def member_id(self, array_id: str, number: int) -> str:
        return f"{array_id}_{number}"

    @override
    async def nodes(self) -> list[Node]:
        return await read_nodes(self.tools)

    @override
    def offers(self, node: Node, options: Mapping[str, str]) -> bool:
        return not node.queues.isdisjoint(options.get("partition", DEFAULT_QUEUE).split(","))

    @override
    async def may_prefer(self, parcel: Parcel) -> bool:
        command, script, _ = self.submission(parcel)
        try:
            await self.tools.run([*command, "--test-only"], parcel.order.job.owner, script)
        except ToolError:  # they lack a feature or a resource that it asks for
            return False
        return True

    @override
    def widening(self, order: Order, choice: NodeChoice, ids: Sequence[str]) -> list[list[str]]:
        excluded = _excluded(order, choice, choice.suitable)
        return [["scontrol", "update", f"JobId={','.join(ids)}", f"ExcNodeList={excluded}"]]

    @override
    def passing_error(self, complaint: str) -> str | None:
        return passing_error(complaint)

    @override
    def destination(self, order: Order) -> Hashable:
        if order.spec.slurm is None:
            return None
        return tuple(option for option in order.spec.slurm.options if option[0] in self.options)

    @override
    async def listing(self, owners: Collection[str]) -> list[Sighting]:
        options = ["--array", "--sibling"]  # a row for each member, and from each cluster of a federation
        if os.geteuid() != 0:  # only root submits for others
            options.append("--me")
        rows = await squeue(self.tools, _FIELDS, *options)
        return _one_for_each_job([_sighting(*row) for row in rows if row[0] != _NO_ID])

    @override
    def control(self, control: Control, ids: Sequence[str]) -> list[list[str]]:
        if control in _HOLDS:
            return [["scontrol", _HOLDS[control], ",".join(_in_ranges(ids))]]
        if control in _SIGNALS:
            return _signalling(_SIGNALS[control], ids)
        cancel = ["scancel", *_in_ranges(ids)]
        if control is Control.KILL:
            # Without --batch, Slurm takes KILL for a plain cancellation, which begins with TERM.
            return [["scancel", "--batch", "--full", "--signal=KILL", *ids], cancel]
        return [cancel]

    @override
    def rerank(self, rank: int, ids: Sequence[str]) -> list[list[str]]:
        return [["scontrol", "update", f"JobId={','.join(ids)}", f"Nice={_nice(rank)}"]]


def _with_real_commands(order: Order) -> Order:
    """The job has the cluster's SLURM_JOB_ID, so its srun and squeue must be the cluster's too."""
    environment = []
    for entry in order.spec.environment:
        if entry.startswith(b"PATH="):
            entry = os.fsencode("PATH=" + without_our_commands(os.fsdecode(entry.removeprefix(b"PATH="))))
        environment.append(entry)
    return order._replace(spec=replace(order.spec, environment=tuple(environment)))


def _excluded(order: Order, choice: NodeChoice, allowed: Sequence[str]) -> str:
    """Slurm can be told to use all of some nodes, or none of them, but not any of them."""
    own = allocation_options(order.spec).get("exclude")
    return ",".join(filter(None, [own, *choice.other_than(allowed)]))


def _signalling(name: str, ids: Sequence[str]) -> list[list[str]]:
    """A member whose array has waiting jobs gets the signal, yet scancel is told to try again, for a minute.

    So each member has a command of its own, which says when it begins that, and is then ended.
    """
    command = ["scancel", "--full", f"--signal={name}"]
    commands = [[*command, "--verbose", job_id] for job_id in ids if "_" in job_id]
    others = [job_id for job_id in ids if "_" not in job_id]
    if others:
        commands.append([*command, *others])
    return commands


def _in_ranges(ids: Sequence[str]) -> list[str]:
    """With neighbours in an array as one, such as 12_[1-500]. Slurm's tools make a request for each word."""
    words = []
    members: defaultdict[str, list[int]] = defaultdict(list)
    for job_id in ids:
        array, _, number = job_id.partition("_")
        if number.isdigit():
            members[array].append(int(number))
        else:
            words.append(job_id)
    for array, numbers in members.items():
        words += [f"{array}_[{stretch[0]}-{stretch[-1]}]" for stretch in as_stretches(sorted(numbers))]
    return words


def _nice(rank: int) -> str:
    """Only Slurm's operators may go below 0."""
    return str(min(max(rank, 0), _MAX_NICE))


def _word(option: str, text: str) -> str:
    if not text:
        return f"--{option}"
    return f"--{option}={text}"


def _one_for_each_job(sightings: Sequence[Sighting]) -> list[Sighting]:
    """Of a federated job's rows, that of the cluster which has got furthest with it."""

    def progress(seen: Sighting) -> tuple[bool, bool]:
        return seen.state is not ClusterState.ELSEWHERE, seen.host is not None

    return list({(seen.id, seen.folder): seen for seen in sorted(sightings, key=progress)}.values())


def _sighting(
    job_id: str, owner: str, folder: str, state: str, reason: str, host: str, start: str, restarts: str
) -> Sighting:
    _, is_member, number = job_id.partition("_")
    if is_member:
        folder += f"/{number}"
    seen = Sighting(job_id, owner, folder, cluster_state_of(state, reason))
    if seen.state is ClusterState.ELSEWHERE:
        return seen._replace(detail="another cluster of the federation has it")
    if restarts != "0":  # someone has lifted --no-requeue, but an attempt runs only once
        seen = seen._replace(cause=Cause(Code.LOST_ITS_NODE, ("Slurm requeued it",)))
        if seen.state in (ClusterState.ENDING, ClusterState.ENDED):
            return seen
        return seen._replace(state=ClusterState.STUCK)
    if seen.state in (ClusterState.WAITING, ClusterState.HELD):
        if reason == "None":
            return seen
        return seen._replace(detail=reason)
    if host not in ("n/a", "(null)"):
        seen = seen._replace(host=host)
    if seen.state is ClusterState.ENDED:
        seen = seen._replace(cause=_cause_of_end(state, reason))
    return seen._replace(running_since=time_of(start), exceeded=_EXCEEDED.get(state))


def _cause_of_end(state: str, reason: str) -> Cause | None:
    """None for a job that ended by itself."""
    if state == "COMPLETED" or reason == "NonZeroExitCode":
        return None
    words = f"Slurm ended it as {state}"
    if reason != "None":
        words += f" ({reason})"
    if state in _NODE_LOSSES:
        return Cause(Code.LOST_ITS_NODE, (words,))
    return Cause(Code.ENDED_BY_BACKEND, (words,))


class SlurmBackend(ClusterBackend):
    """Submits each attempt with sbatch, as its owner."""

    description = "A Slurm cluster"
    features = CLUSTER_FEATURES | features_offered_by(Backends.SLURM) | {"multiple hosts", NEEDS_CLUSTER}
    adapter_class = SlurmAdapter

    @override
    def check_terms(self, spec: JobSpec, owner: str, queue: Queue) -> None:
        super().check_terms(spec, owner, queue)
        check_against_queue(spec, self._adapter.options_of(queue), queue.name)
        if spec.host_count > 1 and queue.cpu_limit(spec):
            raise UnsupportedError("On Slurm, a CPU time limit can't be held over multiple hosts")
