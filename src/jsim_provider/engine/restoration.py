"""Accounting for the jobs of a store that was restored, before any backend hears of them."""

from jsim_provider.backends.local.runner_folder import recorded_attempts
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import STARTED, Job, Outcome, State, Stop
from jsim_provider.batch.system import BatchSystem
from jsim_provider.formats.status_codes import Code
from jsim_provider.state_folder import StateFolder
from jsim_provider.store.lineage import Restoration

_UNKNOWN = Cause(Code.RESULT_UNKNOWN, ("the store was restored from a time before it ended",))


def account_for_jobs(system: BatchSystem, folder: StateFolder, restoration: Restoration, now: float) -> None:
    """Leave as started only the jobs that a backend can find again, and as waiting none that is known to have run."""
    for job_id, attempt in sorted(_attempts_in(folder)):
        job = system.jobs.get(job_id)
        if job is None or job.state in STARTED or attempt <= job.attempt:
            continue
        if job.state is State.PENDING:
            system.presume_started(job_id, now)
        else:
            system.stop(job_id, Stop(_UNKNOWN), now)
    for job in [job for job in system.jobs.values() if job.state in STARTED]:
        if restoration.is_copy or not _can_be_found(job, system):
            system.ended(job.id, Outcome(job.started_at or now, now, cause=_UNKNOWN), now)


def _attempts_in(folder: StateFolder) -> set[tuple[int, int]]:
    """The jobs and attempts that have left a trace in the folder."""
    attempts = set(recorded_attempts(folder.runners))
    for path in folder.output.glob("*/*"):
        attempt = folder.file_tags.attempt_of(path.name)
        if attempt:
            attempts.add(attempt)
    return attempts


def _can_be_found(job: Job, system: BatchSystem) -> bool:
    """Another system's backend would send a job again if it had no word that the job had arrived."""
    if system.queue(job.queue).is_local:
        return True
    return job.where is not None and (job.where.foreign_id is not None or job.where.running_since is not None)
