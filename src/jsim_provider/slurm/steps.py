"""A job's steps as squeue and sacct list them: its script, and what each srun started."""

import signal
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from jsim_provider.client import Step
from jsim_provider.slurm.cluster import Cluster
from jsim_provider.slurm.job_ids import JobID
from jsim_provider.slurm.jobs import SlurmJob

BATCH = "batch"
_STATES_OF_A_STOPPED_SCRIPT = {"TIMEOUT": "CANCELLED", "DEADLINE": "CANCELLED", "COMPLETING": "RUNNING"}


class SlurmStep(NamedTuple):
    """A step of the latest attempt."""

    of: SlurmJob
    label: str  # its number, or batch
    name: str
    state: str
    tasks: int
    cpus: int
    started_at: datetime | None
    finished_at: datetime | None
    elapsed: int
    exit_code: int = 0
    exit_signal: int = 0
    cpu_time_used: float = 0
    peak_memory: int | None = None

    @property
    def id(self) -> str:
        """Such as 12_3.0."""
        return f"{self.of.id}.{self.label}"


def steps_of(cluster: Cluster, jobs: Sequence[SlurmJob]) -> dict[str, list[SlurmStep]]:
    """By the job's own ID, with the script first. Of another user's job, only the script is known."""
    started = [each for each in jobs if each.has_started]
    recorded = defaultdict(list)
    for step in cluster.client.steps(each.job.id for each in started):
        recorded[step.job_id].append(step)
    steps: dict[str, list[SlurmStep]] = defaultdict(list)
    for each in started:
        launched = [_launched(each, step) for step in recorded[each.job.id]]
        if each.is_batch or not launched:
            steps[each.job.id].append(_script(each, launched))
        steps[each.job.id] += launched
    return steps


def wanted_steps(cluster: Cluster, ids: Sequence[JobID]) -> dict[str, set[str | None]]:
    """By the job's own ID, the labels of the steps that are named. None stands for all."""
    labels = defaultdict(set)
    for named, jobs in cluster.named(ids).items():
        for each in jobs:
            labels[each.job.id].add(named.step)
    return labels


def _script(of: SlurmJob, launched: list[SlurmStep]) -> SlurmStep:
    job = of.job
    state = _STATES_OF_A_STOPPED_SCRIPT.get(of.state, of.state)
    if state == "FAILED" and job.exit_signal:
        state = "CANCELLED"
    return SlurmStep(
        of,
        label=BATCH,
        name=BATCH,
        state=state,
        tasks=1,
        cpus=job.cpus,
        started_at=job.started_at,
        finished_at=job.finished_at,
        elapsed=of.elapsed,
        exit_code=job.exit_code or 0,
        exit_signal=job.exit_signal or 0,
        cpu_time_used=max(job.cpu_time_used - sum(step.cpu_time_used for step in launched), 0),
        peak_memory=job.peak_memory,
    )


def _launched(of: SlurmJob, step: Step) -> SlurmStep:
    if step.finished_at is None and of.job.is_finished:  # its srun was killed before it could report
        step = step._replace(finished_at=of.job.finished_at, exit_signal=signal.SIGKILL.value)
    return SlurmStep(
        of,
        label=str(step.number),
        name=step.name,
        state=_state(of, step),
        tasks=step.tasks,
        cpus=step.cpus,
        started_at=step.started_at,
        finished_at=step.finished_at,
        elapsed=max(int(((step.finished_at or datetime.now(UTC)) - step.started_at).total_seconds()), 0),
        exit_code=step.exit_code,
        exit_signal=step.exit_signal,
        cpu_time_used=step.cpu_time_used,
        peak_memory=step.peak_memory or None,
    )


def _state(of: SlurmJob, step: Step) -> str:
    if step.finished_at is None and of.state == "SUSPENDED":
        return "SUSPENDED"
    if step.finished_at is None:
        return "RUNNING"
    if step.exit_signal:
        return "CANCELLED"
    if step.exit_code:
        return "FAILED"
    return "COMPLETED"
