"""What the client returns and takes.

Durations are seconds and sizes bytes throughout, whatever unit CIM uses.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, TypedDict, TypeVar

from jsim_provider.errors import InvalidError, JsimError
from jsim_provider.options.table import JobIDs as JobIDs
from jsim_provider.options.table import JobOptions as JobOptions
from jsim_provider.options.table import RunOptions as RunOptions
from jsim_provider.options.table import Text as Text

UNFINISHED = ("pending", "held", "scheduled", "blocked", "running", "suspended", "unknown")
FINISHED = ("succeeded", "failed", "cancelled")

Files = Mapping[str, Text]
Moved = Callable[[int], None]  # is told the size of each piece that is transferred
Record = TypeVar("Record", bound=NamedTuple)


class Job(NamedTuple):
    """A job as it was when it was fetched. What the caller may not see, or did not ask for, is None."""

    id: str
    name: str
    queue: str
    owner: str
    state: str
    status: str
    priority: int
    executable: str
    arguments: list[str] | None
    working_directory: str | None
    exit_code: int | None
    exit_signal: int | None
    submitted_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    elapsed: float | None
    cpu_time_used: float
    peak_memory: int | None
    attempts: int
    array_id: str | None
    array_index: int | None
    wall_time: float | None
    cpu_time: float | None
    memory: int | None
    cpus: int
    start_at: datetime | None
    deadline: datetime | None
    scheduling: str
    execution_host: str | None
    backend_job_id: str | None
    stdout_file: str | None
    stderr_file: str | None
    leftovers: str | None  # the sentence of its status that says which processes had to be ended
    status_code: str  # what `status` says, for programs
    resources: list[str] | None  # such as gpu=2
    input: str | None  # its line, if its array has a job for each
    gpus: list[str] | None  # those that it holds now
    slurm_options: list[str] | None = None  # of a Slurm job of your own: each as NAME=text, by sbatch's long name

    @property
    def is_finished(self) -> bool:
        """Needs one of the fields `state` and `finished_at`."""
        return self.state in FINISHED or self.finished_at is not None


class JobWithoutState(Job):
    """One that was fetched with no field that tells whether it has finished."""

    __slots__ = ()

    @property
    def is_finished(self) -> bool:
        """Raises InvalidError, where False might be wrong."""
        raise InvalidError("`is_finished` needs a job that was fetched with the field 'state'")


class Queue(NamedTuple):
    """A queue's settings, and how many of its jobs run and wait."""

    name: str
    description: str | None
    backend: str
    backend_options: list[str]
    status: str
    running: int
    waiting: int
    enabled: bool
    accepting: bool
    priority_high: int
    priority_low: int
    default_priority: int
    max_jobs: int | None
    max_running: int | None
    max_wall_time: float | None
    max_cpu_time: float | None
    shared_priority: int | None
    user_max_running: int | None
    user_max_cpus: int | None
    user_max_gpus: int | None
    user_max_memory: int | None
    default_wall_time: float | None
    default_cpu_time: float | None
    default_memory: int | None
    allowed_users: list[str]


class RecurringJob(NamedTuple):
    """A command that is submitted by a schedule, with its next times."""

    name: str
    owner: str
    executable: str | None
    arguments: list[str] | None
    queue: str | None
    cron: str | None
    every: float | None
    time_zone: str
    paused: bool
    allow_overlap: bool
    catch_up: bool
    until: datetime | None
    max_runs: int
    runs: int
    next_times: list[datetime]
    last_job: str | None
    last_skip_reason: str | None


class Service(NamedTuple):
    """The server as a whole."""

    description: str
    draining: bool
    started_jobs: int
    slots: int
    free_slots: int
    total_memory: int
    resources: list[str]
    time_zone: str
    drain_reason: str | None = None
    system_name: str = ""  # of its host
    gpus: Sequence[str] = ()
    gpu_jobs: Sequence[str] = ()  # for each of those, the job that holds it; empty if it is free
    gpu_owners: Sequence[str] = ()  # and that job's owner


class Confinement(NamedTuple):
    """What a job asked for in the way of isolation, checkpoints and terminals."""

    network: list[str] | None = None
    namespaces: list[str] | None = None
    container_type: str | None = None
    checkpointer: str | None = None
    checkpoint_period: int | None = None
    delegation: bool | None = None
    queue_network: list[str] | None = None  # its queue's default, if it has no rules of its own
    checkpoint_initiators: list[str] | None = None
    checkpoint_modes: list[str] | None = None
    inout: str | None = None
    x11: bool | None = None
    open_session: bool | None = None


class Capability(NamedTuple):
    """Something that the server's host can or can't do for jobs, and how to get it."""

    name: str
    available: bool
    description: str
    remedy: str | None


class Backend(NamedTuple):
    """An execution system, and the features of jobs that it can apply."""

    name: str
    description: str
    features: list[str]


class Account(NamedTuple):
    """A name that may sign in, and its role."""

    name: str
    role: str


class AuditEntry(NamedTuple):
    """Who did what to which object, and when."""

    time: datetime
    user: str
    action: str
    target: str


class Submitted(NamedTuple):
    """What a submission made. It will do wherever an ID is wanted."""

    id: str  # of the job, or of the whole array
    job_ids: list[str]
    warnings: Sequence[str] = ()
    inout: str | None = None  # raw or tty, if it is there to be attached to
    x11: bool = False


JobID = str | int | Submitted | Job


class Progress(NamedTuple):
    """How far the jobs of a wait have come. `unsuccessful` counts the failed and the cancelled."""

    total: int
    unfinished: int
    unsuccessful: int


class Controlled(NamedTuple):
    """What came of acting on many jobs at once."""

    affected: int  # jobs that were acted on
    total: int  # jobs that were named and not refused
    refusals: list[JsimError]
    revived: int = 0  # by a rerun: jobs that had failed only because they followed those


class RecurringOptions(RunOptions, total=False):
    """The keywords of `create_recurring` and `modify_recurring`: a job's, and the schedule."""

    cron: str | None
    every: float | None
    first_at: datetime | None
    until: datetime | None
    max_runs: int | None
    paused: bool | None
    allow_overlap: bool | None
    catch_up: bool | None


class QueueOptions(TypedDict, total=False):
    """The keywords of `create_queue` and `modify_queue`."""

    description: str | None
    backend: str | None
    backend_options: Sequence[str] | None
    enabled: bool | None
    accepting: bool | None
    priority_high: int | None
    priority_low: int | None
    default_priority: int | None
    max_jobs: int | None
    max_running: int | None
    max_wall_time: float | None
    max_cpu_time: float | None
    shared_priority: int | None
    user_max_running: int | None
    user_max_cpus: int | None
    user_max_gpus: int | None
    user_max_memory: int | None
    default_wall_time: float | None
    default_cpu_time: float | None
    default_memory: int | None
    allowed_users: Sequence[str] | None
