"""A job's state and reason in Slurm's words."""

from jsim_provider.client import Job
from jsim_provider.errors import InvalidError
from jsim_provider.formats.status_codes import Code

# All of Slurm's, so that each can be asked for, though no job of ours is ever in some.
ABBREVIATIONS = {
    "PENDING": "PD",
    "RUNNING": "R",
    "SUSPENDED": "S",
    "COMPLETING": "CG",
    "COMPLETED": "CD",
    "CANCELLED": "CA",
    "FAILED": "F",
    "TIMEOUT": "TO",
    "OUT_OF_MEMORY": "OOM",
    "DEADLINE": "DL",
    "NODE_FAIL": "NF",
    "PREEMPTED": "PR",
    "BOOT_FAIL": "BF",
    "CONFIGURING": "CF",
    "RESIZING": "RS",
    "RESV_DEL_HOLD": "RD",
    "REQUEUED": "RQ",
    "REQUEUE_FED": "RF",
    "REQUEUE_HOLD": "RH",
    "REVOKED": "RV",
    "SIGNALING": "SI",
    "SPECIAL_EXIT": "SE",
    "STAGE_OUT": "SO",
    "STOPPED": "ST",
}
ACTIVE = frozenset({"PENDING", "RUNNING", "SUSPENDED", "COMPLETING"})

WAITING = ("pending", "held", "scheduled", "blocked")  # in jsim's words

_STATES = {
    **dict.fromkeys(WAITING, "PENDING"),
    # Slurm has no state for a job that is out of reach, and some tools take one that they don't know for success.
    **dict.fromkeys(("running", "unknown"), "RUNNING"),
    "suspended": "SUSPENDED",
    "succeeded": "COMPLETED",
    "failed": "FAILED",
    "cancelled": "CANCELLED",
}
_STATES_BY_CODE: dict[str, str] = {
    **dict.fromkeys((Code.STOPPING, Code.STOPPING_LATER), "COMPLETING"),
    **dict.fromkeys((Code.WALL_TIME_LIMIT, Code.CPU_TIME_LIMIT, Code.SUSPENSION_LIMIT), "TIMEOUT"),
    Code.MEMORY_LIMIT: "OUT_OF_MEMORY",
    Code.DEADLINE: "DEADLINE",
    Code.DEPENDENCY_NEVER_MET: "CANCELLED",
    Code.RESULT_UNKNOWN: "NODE_FAIL",
}
_REASONS_BY_CODE: dict[str, str] = {
    **dict.fromkeys((Code.HELD, Code.HELD_IN_BACKEND), "JobHeldUser"),
    **dict.fromkeys((Code.START_TIME, Code.RETRY_DELAY, Code.WINDOW, Code.NO_WINDOW), "BeginTime"),
    **dict.fromkeys((Code.QUEUED, Code.RESERVED, Code.KEPT_FOR_SUSPENDED, Code.REORDERING), "Priority"),
    **dict.fromkeys((Code.QUEUE_DISABLED, Code.BACKEND_UNAVAILABLE), "PartitionDown"),
    **dict.fromkeys((Code.SIGNAL, Code.CRASHED, Code.START_FAILED, Code.STAGE_IN_FAILED), "JobLaunchFailure"),
    Code.DEPENDENCY: "Dependency",
    Code.DEPENDENCY_NEVER_MET: "DependencyNeverSatisfied",
    Code.ARRAY_LIMIT: "JobArrayTaskLimit",
    Code.REQUIREMENTS: "BadConstraints",
    Code.QUEUE_LIMIT: "QOSGrpJobsLimit",
    Code.DRAINING: "ReqNodeNotAvail",
    Code.EXIT_CODE: "NonZeroExitCode",
}
_REASONS_BY_STATE = {
    "PENDING": "Resources",
    "FAILED": "SystemFailure",
    "TIMEOUT": "TimeLimit",
    "OUT_OF_MEMORY": "OutOfMemory",
    "DEADLINE": "DeadLine",
    "NODE_FAIL": "NodeDown",
}


def state_of(job: Job) -> str:
    """Such as PENDING."""
    return _STATES_BY_CODE.get(job.status_code) or _STATES[job.state]


def reason_of(job: Job) -> str:
    """Such as JobHeldUser, or None as a word. `jsim why` says more."""
    return _REASONS_BY_CODE.get(job.status_code) or _REASONS_BY_STATE.get(state_of(job), "None")


def state_named(text: str) -> str:
    """From its name or abbreviation, in either case."""
    for state, abbreviation in ABBREVIATIONS.items():
        if text.upper() in (state, abbreviation):
            return state
    raise InvalidError(f"Invalid job state specified: {text[:80]}")
