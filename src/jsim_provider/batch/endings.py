"""What follows the end of an attempt: another one, or a final state."""

from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import Job, Outcome, Stop
from jsim_provider.batch.states import (
    Cancelled,
    Failed,
    FinishedPhase,
    Succeeded,
)
from jsim_provider.formats.status_codes import CANCELLATIONS, Code
from jsim_provider.options.limits import MAX_REQUEUES, MAX_RESTARTED_ATTEMPTS

MAX_RETRY_SECONDS = 3600
# They end an attempt, and are not meant to end the job.
_INTERRUPTIONS = (Code.REQUEUED, Code.WINDOW_CLOSED, Code.MOVED)


def final_phase(job: Job) -> FinishedPhase | None:
    """How the job finishes with its latest outcome. None if it gets another attempt."""
    outcome = job.outcomes[-1]
    if outcome.exit_code == 0 and outcome.cause is None:
        return Succeeded()
    if job.stop and not is_interruption(job.stop):
        return stopped_phase(outcome.cause, job.stop)
    if outcome.cause and outcome.cause.code is Code.DEPARTED:
        return Cancelled(outcome.cause, was_killed=False)
    if _is_to_be_requeued(job) or job.counted_attempts <= job.spec.retries:
        return None
    return Failed(outcome.cause)


def next_attempt_at(job: Job, now: float) -> float | None:
    """For a job that gets another attempt. None is at once."""
    if _is_to_be_requeued(job):
        return None
    return now + retry_delay(job)


def _is_to_be_requeued(job: Job) -> bool:
    """Whether its latest attempt was lost with its host, and it asked to run again then."""
    cause = job.outcomes[-1].cause
    was_lost = cause is not None and cause.code in (Code.RESULT_UNKNOWN, Code.LOST_ITS_NODE)
    return job.spec.requeue and was_lost and job.counted_attempts <= job.spec.retries + MAX_REQUEUES


def retry_delay(job: Job) -> float:
    """It doubles with each attempt that has failed."""
    first_delay = job.spec.retry_seconds
    return min(first_delay * 2.0 ** min(job.counted_attempts - 1, 64), max(first_delay, MAX_RETRY_SECONDS))


def is_requeue(stop: Stop | None) -> bool:
    """Whether the job is to wait again once its attempt has been stopped."""
    return stop is not None and stop.cause.code is Code.REQUEUED


def is_interruption(stop: Stop | None) -> bool:
    """Whether the demand is only for the end of this attempt."""
    return stop is not None and stop.cause.code in _INTERRUPTIONS


def is_to_start_afresh(job: Job) -> bool:
    """Whether its latest attempt was ended by its window. One that had just ended by itself counts as it ended."""
    cause = job.outcomes[-1].cause
    was_cut_short = cause is not None and cause.code is Code.WINDOW_CLOSED
    return was_cut_short and is_interruption(job.stop) and len(job.outcomes) < MAX_RESTARTED_ATTEMPTS


def is_to_go_on_elsewhere(job: Job) -> bool:
    """Whether its latest attempt has moved, and nobody has asked for the end of the job since."""
    return has_moved(job.outcomes[-1]) and (job.stop is None or is_interruption(job.stop))


def has_moved(outcome: Outcome) -> bool:
    """Whether the attempt has left its site with a checkpoint, from which the next is to go on."""
    return outcome.cause is not None and outcome.cause.code is Code.MOVED


def stopped_phase(cause: Cause | None, stop: Stop) -> FinishedPhase:
    """How a job that was told to stop has finished. It may have failed by itself before the demand reached it."""
    if cause and cause.code in _INTERRUPTIONS:  # the backend gives the first demand, which this one has overruled
        cause = stop.cause
    if cause and cause.code in CANCELLATIONS:
        return Cancelled(cause, was_killed=stop.kill)
    return Failed(cause)
