"""Jobs handed to Slurm."""

import math
import os
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import starmap
from pathlib import Path

from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.cluster.adapter import Adapter, ClusterState, Control, Sighting, Submission
from jsim_provider.backends.cluster.backend import CLUSTER_FEATURES, ClusterBackend
from jsim_provider.backends.cluster.supervisor import supervisor
from jsim_provider.backends.protocol import Order
from jsim_provider.backends.script import job_script
from jsim_provider.backends.slurm.errors import passing_error
from jsim_provider.backends.slurm.listing import cluster_state_of, slurm_tools, squeue, time_of
from jsim_provider.backends.slurm.options import allocation_options, check_against_queue
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.queue import MAX_NAME_LENGTH, Queue
from jsim_provider.batch.slurm_terms import NEEDS_CLUSTER
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config import Config
from jsim_provider.errors import UnsupportedError
from jsim_provider.formats.slurm_commands import without_our_commands
from jsim_provider.formats.status_codes import Code
from jsim_provider.options.declaration import Backends
from jsim_provider.options.lookup import features_offered_by

_FIELDS = ("JobID", "UserName", "WorkDir", "State", "Reason", "BatchHost", "StartTime", "RestartCnt")
_EXCEEDED = {"TIMEOUT": "wall", "OUT_OF_MEMORY": "memory"}
_NODE_LOSSES = ("NODE_FAIL", "BOOT_FAIL", "PREEMPTED")
_NO_ID = "4294967294"  # of a sibling's discarded copy of a job, until it is purged
_MAX_NICE = 2**31 - 4
_HOLDS = {Control.HOLD: "uhold", Control.RELEASE: "release"}
# Only administrators may use `scontrol suspend`.
_SIGNALS = {Control.SUSPEND: "STOP", Control.CONTINUE: "CONT"}


class SlurmAdapter(Adapter):
    """sbatch, squeue, scontrol and scancel, with no need for accounting or an administrator's rights."""

    title = "Slurm"
    submit_tool = "sbatch"
    job_variable = "SLURM_JOB_ID"
    options = dict.fromkeys(("partition", "account", "qos", "constraint", "reservation"), r"[!-~]+")

    def __init__(self, config: Config) -> None:
        self.tools = slurm_tools(config)
        self._config = config

    @override
    def submission(self, order: Order, options: Mapping[str, str], folder: Path, rank: int) -> Submission:
        spec = order.spec
        wall = order.queue.wall_limit(spec)
        values = {
            **allocation_options(spec),
            **options,
            "job-name": order.job.name[:MAX_NAME_LENGTH],
            "chdir": str(folder),
            "output": "stdout",
            "error": "stderr",
            "open-mode": "append",
            "nice": _nice(rank),
            "propagate": "NONE",  # sbatch has the server's limits, and the script sets the submitter's
        }
        if wall:
            values["time"] = str(math.ceil(wall / 60))
        if spec.exclusive:
            values["exclusive"] = ""
        command = ["sbatch", "--parsable", "--no-requeue", *starmap(_word, values.items())]
        script = job_script(_with_real_commands(order), b".", is_in_slurm=True)
        return Submission(command, supervisor(order, self._config, folder, self.job_variable), {"script": script})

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
        options = ["--sibling"]  # in a federation, a row from each cluster that has the job
        if os.geteuid() != 0:  # only root submits for others
            options.append("--me")
        rows = await squeue(self.tools, _FIELDS, *options)
        return _one_for_each_job([_sighting(*row) for row in rows if row[0] != _NO_ID])

    @override
    def control(self, control: Control, ids: Sequence[str]) -> list[list[str]]:
        if control in _HOLDS:
            return [["scontrol", _HOLDS[control], ",".join(ids)]]
        if control in _SIGNALS:
            return [["scancel", "--full", f"--signal={_SIGNALS[control]}", *ids]]
        cancel = ["scancel", *ids]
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
    def check(self, spec: JobSpec, owner: str, queue: Queue) -> None:
        super().check(spec, owner, queue)
        check_against_queue(spec, self._options(queue), queue.name)
        if spec.host_count > 1 and queue.cpu_limit(spec):
            raise UnsupportedError("On Slurm, a CPU time limit can't be held over multiple hosts")
