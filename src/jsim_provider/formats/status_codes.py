"""The codes that say why a job stands where it does. Programs read these; people read the words in `batch.causes`."""

from enum import StrEnum


class Code(StrEnum):
    """Stored and shown by value, so a value never changes."""

    # Why it waits
    QUEUED = "queued"
    HELD = "held"
    DEPENDENCY = "dependency"
    START_TIME = "start_time"
    RETRY_DELAY = "retry_delay"
    WINDOW = "window"
    NO_WINDOW = "no_window"
    ARRAY_LIMIT = "array_limit"
    REQUIREMENTS = "requirements"
    STORAGE = "storage"
    RESOURCES = "resources"
    RESERVED = "reserved"
    KEPT_FOR_SUSPENDED = "kept_for_suspended"
    QUEUE_LIMIT = "queue_limit"
    USER_LIMIT = "user_limit"
    OPEN_FILES_LIMIT = "open_files_limit"
    QUEUE_DISABLED = "queue_disabled"
    REORDERING = "reordering"
    DRAINING = "draining"
    BACKEND_BUSY = "backend_busy"
    BACKEND_UNAVAILABLE = "backend_unavailable"

    # What it does once it has started
    HANDING_OVER = "handing_over"
    QUEUED_IN_BACKEND = "queued_in_backend"
    HELD_IN_BACKEND = "held_in_backend"
    UNREACHABLE = "unreachable"
    STAGING = "staging"
    RUNNING = "running"
    OUTPUT_WAITS = "output_waits"
    SUSPENDED = "suspended"
    OUTSIDE_WINDOW = "outside_window"
    RESUMING = "resuming"
    STOPPING = "stopping"
    STOPPING_LATER = "stopping_later"

    # How it ended
    COMPLETED = "completed"
    EXIT_CODE = "exit_code"
    SIGNAL = "signal"
    CANCELLED = "cancelled"
    KILLED = "killed"
    DELETED = "deleted"
    REQUEUED = "requeued"  # ends an attempt, and never the job
    WINDOW_CLOSED = "window_closed"
    WITHDRAWN = "withdrawn"
    DEPARTED = "departed"
    MOVED = "moved"  # ends an attempt, and never the job
    NOT_SAVED = "not_saved"
    WALL_TIME_LIMIT = "wall_time_limit"
    CPU_TIME_LIMIT = "cpu_time_limit"
    MEMORY_LIMIT = "memory_limit"
    OUTPUT_LIMIT = "output_limit"
    STORAGE_LIMIT = "storage_limit"
    SUSPENSION_LIMIT = "suspension_limit"
    DEADLINE = "deadline"
    DEPENDENCY_NEVER_MET = "dependency_never_met"
    REFUSED = "refused"
    START_FAILED = "start_failed"
    STAGE_IN_FAILED = "stage_in_failed"
    STAGE_OUT_FAILED = "stage_out_failed"
    DELIVERED_LATER = "delivered_later"
    FILES_NOT_RETURNED = "files_not_returned"
    CRASHED = "crashed"
    RESTORE_FAILED = "restore_failed"
    ENDED_BY_BACKEND = "ended_by_backend"
    LOST_ITS_NODE = "lost_its_node"
    CANCELLED_IN_BACKEND = "cancelled_in_backend"
    ABANDONED = "abandoned"
    RESULT_UNKNOWN = "result_unknown"

    # Remarks, which are never a job's own code
    LEFTOVERS = "leftovers"
    RUN_SKIPPED = "run_skipped"


# A job that one of these stops is cancelled. Any other cause makes it fail.
CANCELLATIONS = frozenset({Code.CANCELLED, Code.KILLED, Code.DELETED, Code.WITHDRAWN, Code.NOT_SAVED})
