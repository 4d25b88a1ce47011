"""A job, the submission that it came in, and how each of its attempts ended."""

from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from jsim_provider.batch.causes import Cause
from jsim_provider.batch.expansion import job_spec
from jsim_provider.batch.names import base_name
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.states import (
    FINISHED,
    PAUSED,
    STARTED,
    WAITING,
    Cancelled,
    Failed,
    Held,
    HeldThere,
    Parked,
    Phase,
    RemoteStatus,
    Started,
    State,
    Stop,
    Suspended,
    Waiting,
)

# All that a backend needs to follow a job is to be had from this module.
__all__ = [
    "FINISHED",
    "PAUSED",
    "STARTED",
    "WAITING",
    "Job",
    "Outcome",
    "RemoteStatus",
    "State",
    "Stop",
    "Submission",
    "array_name",
]


class Submission:
    """What the jobs of one request share. They are numbered from `id` on."""

    __slots__ = ("count", "failed", "id", "origin", "owner", "recurrence", "spec", "submitted_at")

    def __init__(
        self,
        id: int,
        owner: str,
        submitted_at: float,
        spec: JobSpec,
        origin: str = "",
        recurrence: int | None = None,
        failed: bool = False,
    ) -> None:
        self.id = id
        self.owner = owner
        self.submitted_at = submitted_at
        self.spec = spec
        self.origin = origin
        self.recurrence = recurrence
        self.failed = failed  # some job of the array has ended without success
        self.count = 1
        if spec.array:
            self.count = len(spec.array.indexes)

    @property
    def job_ids(self) -> range:
        """Of all its jobs, whether or not they have been made yet, or deleted."""
        return range(self.id, self.id + self.count)


class Outcome(Struct, frozen=True, array_like=True, gc=False):
    """How one attempt ended. Stored by position: add fields at the end, with defaults."""

    started_at: float
    finished_at: float
    exit_code: int | None = None
    signal: int | None = None
    cpu_milliseconds: int = 0
    peak_memory: int | None = None
    wall_seconds: float = 0.0  # without the time spent paused
    cause: Cause | None = None  # why it was ended from outside, or could not start
    host: str | None = None  # None is this one; empty if it never reached any
    leftovers: Cause | None = None  # which processes outlived the program for so long that they were ended
    is_output_cut: bool = False  # it was stopped while the disk had no room for the rest
    host_in_file_names: str | None = None  # another host's own name, which need not be what its scheduler calls it

    def __post_init__(self) -> None:
        # Anything else would be written to the store, and then could not be read.
        if self.cause is not None and not isinstance(self.cause, Cause):
            raise TypeError(f"An outcome's cause is a Cause, not {self.cause!r}")


class Revision(Struct, frozen=True, array_like=True, gc=False):
    """What has been changed about one job since its submission. Stored by position."""

    fields: tuple[str, ...] = ()  # of JobSpec
    values: JobSpec = JobSpec(executable=b"")  # only those fields count
    uncounted_attempts: int = 0  # made before it was last run again, or ended by a window; they use up no retry
    attempts_before_rerun: int = 0

    def applied_to(self, spec: JobSpec) -> JobSpec:
        """The spec with these changes."""
        if not self.fields:
            return spec
        return replace(spec, **{field: getattr(self.values, field) for field in self.fields})


class Job(Struct, frozen=True, array_like=True, gc=False):
    """A snapshot; every change makes a new one. Stored by position: add fields at the end, with defaults.

    `phase` is its state with that state's data. The properties read that data for those who don't mind the state.
    """

    id: int
    submission: Submission
    queue: str
    priority: int
    phase: Phase
    changed_at: float  # when it entered its state
    outcomes: tuple[Outcome, ...] = ()  # one for each attempt that has ended
    revision: Revision | None = None

    @property
    def state(self) -> State:
        """The name of its phase."""
        return self.phase.state

    @property
    def spec(self) -> JobSpec:
        """This job's own: those of a sweep or of lines differ, and so does one that has been given new terms."""
        spec = self.submission.spec
        if spec.sweep is not None or spec.lines is not None:
            spec = _swept(self.submission, self.array_index or 0)
        if self.revision is None:
            return spec
        return self.revision.applied_to(spec)

    @property
    def held(self) -> bool:
        """Whether it is held or suspended by request, and so goes on only when someone says so."""
        if isinstance(self.phase, Parked):
            return self.phase.is_held
        return isinstance(self.phase, (Held, Suspended, HeldThere))

    @property
    def wake_at(self) -> float | None:
        """When the clock alone may next change its state."""
        return self.phase.wake_at

    @property
    def not_before(self) -> float | None:
        """A waiting job's start time, or the end of its retry's delay."""
        if isinstance(self.phase, Waiting):
            return self.phase.not_before
        return None

    @property
    def started_at(self) -> float | None:
        """When the attempt under way was launched."""
        if isinstance(self.phase, Started):
            return self.phase.attempt.started_at
        return None

    @property
    def running_since(self) -> float | None:
        """When the program of the attempt under way began, which may first wait in another system."""
        if isinstance(self.phase, Started):
            return self.phase.attempt.running_since
        return None

    @property
    def suspended_at(self) -> float | None:
        """Since when it has been suspended by request."""
        if isinstance(self.phase, (Suspended, Parked)):
            return self.phase.suspended_at
        return None

    @property
    def devices(self) -> tuple[str, ...]:
        """The GPUs that it holds."""
        if isinstance(self.phase, Started):
            return self.phase.attempt.devices
        return ()

    @property
    def where(self) -> RemoteStatus | None:
        """What another system last said of the attempt under way. None on this host."""
        if isinstance(self.phase, Started):
            return self.phase.attempt.remote
        return None

    @property
    def stop(self) -> Stop | None:
        """The demand that the attempt under way end, if there has been one."""
        if isinstance(self.phase, Started):
            return self.phase.attempt.stop
        return None

    @property
    def cause(self) -> Cause | None:
        """Why it finished without success, where no exit status says so."""
        if isinstance(self.phase, (Failed, Cancelled)):
            return self.phase.cause
        return None

    def run_seconds(self, now: float) -> float | None:
        """How long the latest attempt has run, without its pauses, as its wall time limit counts. None before one."""
        if self.running_since is not None:
            return max(now - self.running_since - self.paused_seconds_at(now), 0)
        if not self.outcomes:
            return None
        latest = self.outcomes[-1]
        # Nothing was measured of an attempt that was lost, or that only staged files.
        return latest.wall_seconds or max(latest.finished_at - latest.started_at, 0)

    def paused_seconds_at(self, now: float) -> float:
        """How long the attempt under way has been paused in all. Being held before it began to run does not count."""
        if not isinstance(self.phase, Started):
            return 0.0
        attempt = self.phase.attempt
        if self.state not in PAUSED or attempt.running_since is None:
            return attempt.paused_seconds
        pause_began = max(self.changed_at, attempt.running_since)
        return attempt.paused_seconds + max(now - pause_began, 0)

    @property
    def owner(self) -> str:
        """The user who submitted it, and as whom it runs."""
        return self.submission.owner

    @property
    def array_index(self) -> int | None:
        """None outside an array."""
        array = self.submission.spec.array
        if array is None:
            return None
        offset = self.id - self.submission.id
        if array.further:
            return array.indexes[offset]
        return array.first + offset * array.step  # much quicker, in a long listing

    @property
    def name(self) -> str:
        """As everyone may know it: in an array, with its index."""
        spec = self.spec
        if spec.array:
            return f"{base_name(spec)}[{self.array_index}]"
        return base_name(spec)

    @property
    def label(self) -> str:
        """Its name, with its input in place of the index if it has one. That is private, as its arguments are."""
        spec = self.spec
        if spec.input_line is None:
            return self.name
        return f"{base_name(spec)}: {spec.input_line.decode(errors='replace')}"

    @property
    def attempt(self) -> int:
        """The number of the latest attempt to have started; 0 if none has."""
        if isinstance(self.phase, Started):
            return len(self.outcomes) + 1
        return len(self.outcomes)

    @property
    def counted_attempts(self) -> int:
        """How many of the attempts that have ended count against its retries: those since it was last run again."""
        if self.revision is None:
            return len(self.outcomes)
        return len(self.outcomes) - self.revision.uncounted_attempts

    @property
    def last_allowed_attempt(self) -> int:
        """The number of the attempt after which there is no retry."""
        uncounted = len(self.outcomes) - self.counted_attempts
        return uncounted + self.spec.retries + 1


@lru_cache(maxsize=256)
def _swept(submission: Submission, index: int) -> JobSpec:
    return job_spec(submission.spec, index)


def array_name(first_job: int) -> str:
    """The ID by which users name a whole array."""
    return f"A{first_job}"
