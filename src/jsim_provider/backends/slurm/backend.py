"""Jobs handed to Slurm."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from itertools import starmap
from pathlib import Path

from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.cluster.adapter import Adapter, ClusterState, Control, Sighting, Submission
from jsim_provider.backends.cluster.backend import CLUSTER_FEATURES, ClusterBackend
from jsim_provider.backends.cluster.supervisor import supervisor
from jsim_provider.backends.protocol import Order
from jsim_provider.backends.script import job_script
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

_FIELDS = ("JobID", "UserName", "WorkDir", "State", "Reason", "BatchHost", "StartTime")
_EXCEEDED = {"TIMEOUT": "wall", "OUT_OF_MEMORY": "memory"}
_NODE_LOSSES = ("NODE_FAIL", "BOOT_FAIL", "PREEMPTED")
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
    outage = re.compile(r"Unable to contact|timed out|Zero Bytes|onnection|temporarily|standby mode|Munge")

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
            "nice": str(min(rank, _MAX_NICE)),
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
    async def listing(self) -> list[Sighting]:
        options = []
        if os.geteuid() != 0:  # only root submits for others
            options.append("--me")
        rows = await squeue(self.tools, _FIELDS, *options)
        return [_sighting(*row) for row in rows]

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
        return [["scontrol", "update", f"JobId={','.join(ids)}", f"Nice={min(rank, _MAX_NICE)}"]]


def _with_real_commands(order: Order) -> Order:
    """The job has the cluster's SLURM_JOB_ID, so its srun and squeue must be the cluster's too."""
    environment = []
    for entry in order.spec.environment:
        if entry.startswith(b"PATH="):
            entry = os.fsencode("PATH=" + without_our_commands(os.fsdecode(entry.removeprefix(b"PATH="))))
        environment.append(entry)
    return order._replace(spec=replace(order.spec, environment=tuple(environment)))


def _word(option: str, text: str) -> str:
    if not text:
        return f"--{option}"
    return f"--{option}={text}"


def _sighting(job_id: str, owner: str, folder: str, state: str, reason: str, host: str, start: str) -> Sighting:
    seen = Sighting(job_id, owner, folder, cluster_state_of(state, reason))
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
