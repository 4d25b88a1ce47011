"""A job as Slurm's commands see it."""

import grp
import os
import pwd
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import NamedTuple

from jsim_provider.client import Job, Queue
from jsim_provider.slurm import notation
from jsim_provider.slurm.job_ids import JobID
from jsim_provider.slurm.states import reason_of, state_of


class Identity(NamedTuple):
    """What this host knows of a user. A user whom it does not know has Slurm's number for nobody."""

    uid: int = 99
    gid: int = 99
    group: str = "nobody"


@cache
def identity_of(user: str) -> Identity:
    """From this host's accounts."""
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        return Identity()
    try:
        return Identity(account.pw_uid, account.pw_gid, grp.getgrgid(account.pw_gid).gr_name)
    except KeyError:
        return Identity(account.pw_uid, account.pw_gid, str(account.pw_gid))


def short_host_name(name: str) -> str:
    """Slurm's nodes have no domain."""
    return name.partition(".")[0]


class SlurmJob:
    """One job; or the jobs of an array that still wait, of which `job` is the last."""

    def __init__(self, job: Job, queue: Queue | None, folded: Sequence[Job] = ()) -> None:
        """A finished job's queue may be gone. Of the `folded` jobs, only the IDs and indexes are used."""
        self.job = job
        self.queue = queue
        self.state = state_of(job)
        self.folded_indexes = [each.array_index or 0 for each in folded]
        self.job_ids = [each.id for each in folded or [job]]

    @property
    def reason(self) -> str:
        """Why it waits, or why it failed."""
        return reason_of(self.job)

    @cached_property
    def options(self) -> dict[str, str]:
        """Those that sbatch was given, by long name. Empty for other users' jobs."""
        return dict(entry.partition("=")[::2] for entry in self.job.slurm_options or ())

    @property
    def array_job_id(self) -> str:
        """Its own ID, outside an array."""
        return (self.job.array_id or self.job.id).removeprefix("A")

    @property
    def raw_id(self) -> str:
        """A plain number. As in Slurm, folded jobs have their array's."""
        if self.folded_indexes:
            return self.array_job_id
        return self.job.id

    @property
    def throttle(self) -> str:
        """How many jobs of its array may run at once, or nothing."""
        return self.options.get("array", "").partition("%")[2]

    @property
    def array_task_id(self) -> str | None:
        """Such as 3, or 1-3,7%2 for folded jobs."""
        if self.job.array_index is None:
            return None
        if not self.folded_indexes:
            return str(self.job.array_index)
        return "%".join(filter(None, [notation.array_indexes(self.folded_indexes), self.throttle]))

    @property
    def id(self) -> str:
        """Such as 12, 12_3 or 12_[1-3]."""
        if self.folded_indexes:
            return f"{self.array_job_id}_[{self.array_task_id}]"
        if self.job.array_id:
            return f"{self.array_job_id}_{self.job.array_index}"
        return self.job.id

    @property
    def name(self) -> str:
        """Without the index that jsim adds in an array."""
        if self.job.array_id:
            return self.job.name.removesuffix(f"[{self.job.array_index}]")
        return self.job.name

    @property
    def has_started(self) -> bool:
        """Not so one that waits for another attempt."""
        return self.state != "PENDING" and self.job.started_at is not None

    @property
    def node(self) -> str:
        """Empty until it has started."""
        if not self.has_started:
            return ""
        return short_host_name(self.job.execution_host or "")

    @property
    def elapsed(self) -> int:
        """In seconds."""
        if not self.has_started:
            return 0
        return int(self.job.elapsed or 0)

    @property
    def time_limit(self) -> int | None:
        """In seconds: its own, or else its queue's."""
        if self.job.wall_time:
            return int(self.job.wall_time)
        if self.queue and self.queue.max_wall_time:
            return int(self.queue.max_wall_time)
        return None

    @property
    def start(self) -> datetime | None:
        """To Slurm, a job that never ran started as it ended."""
        if self.has_started:
            return self.job.started_at
        return self.job.finished_at

    @property
    def expected_start(self) -> datetime | None:
        """Of a waiting job, only a start time that it asked for is known."""
        if self.reason == "BeginTime" and not self.job.attempts:
            return self.job.start_at
        return self.start

    @property
    def expected_end(self) -> datetime | None:
        """When it ended, or when its time limit would end it."""
        if self.job.finished_at or not (self.expected_start and self.time_limit):
            return self.job.finished_at
        return self.expected_start + timedelta(seconds=self.time_limit)

    @property
    def eligible(self) -> datetime | None:
        """None while it is held, or waits for other jobs."""
        if self.reason in ("JobHeldUser", "Dependency"):
            return None
        return max(self.job.submitted_at, self.job.start_at or self.job.submitted_at)

    @property
    def priority(self) -> int:
        """On Slurm's scale: higher goes first, and 0 is held."""
        if self.reason == "JobHeldUser":
            return 0
        if self.queue is None:
            return 1
        return abs(self.queue.priority_low - self.job.priority) + 1

    @property
    def nice(self) -> int:
        """How many steps its priority is below its queue's default."""
        if self.queue is None:
            return 0
        lowest = self.queue.priority_low
        return abs(lowest - self.queue.default_priority) - abs(lowest - self.job.priority)

    @property
    def tasks(self) -> int:
        """How many it asked for."""
        return int(self.options.get("ntasks") or self.options.get("ntasks-per-node") or 1)

    @property
    def cpus_per_task(self) -> int:
        """How many it asked for."""
        return int(self.options.get("cpus-per-task") or 1)

    @property
    def restarts(self) -> int:
        """How often it has gone back to its queue."""
        if self.state == "PENDING":
            return self.job.attempts
        return max(self.job.attempts - 1, 0)

    @property
    def is_batch(self) -> bool:
        """Not so a job that srun submitted, whose command is srun again."""
        return os.path.basename(self.job.executable) != "srun"

    @property
    def may_requeue(self) -> bool:
        """Unless it was submitted with --no-requeue."""
        return "no-requeue" not in self.options

    @property
    def exit_status(self) -> str:
        """The exit code and the signal, as in 0:9. A job that could not be launched has 1:0."""
        if self.state == "FAILED" and not (self.job.exit_code or self.job.exit_signal):
            return "1:0"
        return f"{self.job.exit_code or 0}:{self.job.exit_signal or 0}"

    @property
    def gpus(self) -> int:
        """How many it has or waits for."""
        counts = dict(entry.partition("=")[::2] for entry in self.job.resources or ())
        return int(counts.get("gpu", 0))

    def trackable_resources(self) -> dict[str, str]:
        """What Slurm calls TRES, in the order of squeue and scontrol."""
        resources = {"cpu": str(self.job.cpus)}
        if self.job.memory:
            resources["mem"] = notation.size(self.job.memory)
        resources |= {"node": "1", "billing": str(self.job.cpus)}
        if self.gpus:
            resources["gres/gpu"] = str(self.gpus)
        return resources


def whole_arrays(jobs: Iterable[SlurmJob], ids: Iterable[JobID]) -> list[str]:
    """The jobs' IDs for the server, with one for each array that `ids` names whole."""
    whole = {f"A{each.number}" for each in ids if each.indexes is None and each.step is None}
    targets = []
    for each in jobs:
        if each.job.array_id and each.job.array_id in whole:
            targets.append(each.job.array_id)
        else:
            targets += each.job_ids
    return list(dict.fromkeys(targets))
