"""A queue's settings, and what they allow."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.formats.units import format_duration

DEFAULT_QUEUE = "default"
FORWARD = "forward"  # the backend of a queue that hands its jobs to other servers
MAX_NAME_LENGTH = 256


class Queue(Struct, frozen=True, kw_only=True):
    """A limit of None or 0 is no limit."""

    name: str
    label: str | None = None
    description: str | None = None
    backend: str = "local"
    backend_options: tuple[str, ...] = ()  # NAME=value; each backend has its own
    enabled: bool = True
    accepting: bool = True
    accepting_from_service: bool = True
    priority_high: int = 1
    priority_low: int = 100
    default_priority: int = 50
    max_total_jobs: int | None = None
    max_running_jobs: int | None = None
    max_wall_seconds: int | None = None
    max_cpu_milliseconds: int | None = None
    # The most urgent priority that puts a job ahead of other users'. None is the default priority.
    shared_priority: int | None = None
    # For the started jobs of each user
    user_max_running: int | None = None
    user_max_cpus: int | None = None
    user_max_gpus: int | None = None
    user_max_memory: int | None = None
    # For a job that states none
    default_wall_seconds: int | None = None
    default_cpu_milliseconds: int | None = None
    default_memory_bytes: int | None = None
    allowed_users: tuple[str, ...] = ()  # names, and groups as @name; everyone if there are none

    def changed(self, settings: dict[str, Any]) -> "Queue":
        """This queue with other settings, checked. A new range of priorities must hold the default priority."""
        queue = replace(self, **settings)
        check_name("A queue's name", queue.name)
        if "default_priority" in settings:
            queue.check_priority(queue.default_priority, field="default_priority")
        elif queue.priority_high == queue.priority_low:
            queue = replace(queue, default_priority=queue.priority_high)  # there is nothing to choose
        elif queue.clamp(queue.default_priority) != queue.default_priority:
            raise InvalidError(
                f"The default priority of queue {queue.name!r} is {queue.default_priority}, which is outside the range "
                f"{queue.priority_high} (highest) to {queue.priority_low} (lowest); give a new default with the range",
                field="default_priority",
            )
        if queue.shared_priority is not None:
            queue.check_priority(queue.shared_priority, field="shared_priority")
        queue._check_defaults()
        return queue

    def _check_defaults(self) -> None:
        for field, what, default, limit in (
            ("default_wall_seconds", "wall time", self.default_wall_seconds, self.max_wall_seconds),
            ("default_cpu_milliseconds", "CPU time", self.default_cpu_milliseconds, self.max_cpu_milliseconds),
            ("default_memory_bytes", "memory", self.default_memory_bytes, self.user_max_memory),
        ):
            if default and limit and default > limit:
                raise InvalidError(f"The default {what} of queue {self.name!r} would be above its limit", field=field)

    @classmethod
    def new(cls, name: str, settings: dict[str, Any]) -> "Queue":
        """A checked queue. Given no default priority, it has the usual one, or the middle of a range without that."""
        queue = replace(cls(name=name), **settings)
        if queue.clamp(queue.default_priority) != queue.default_priority:
            queue = replace(queue, default_priority=(queue.priority_high + queue.priority_low) // 2)
        return queue.changed(settings)

    @property
    def is_open(self) -> bool:
        """Whether both of the gates that a new job passes are open."""
        return self.accepting and self.accepting_from_service

    @property
    def is_local(self) -> bool:
        """Only local queues share this host's resources."""
        return self.backend == "local"

    def judges_hosts_for(self, spec: JobSpec) -> bool:
        """Whether the backend may find no place for this job, while it has one for others. Sites differ in all ways."""
        return bool(spec.requirements) or self.backend == FORWARD

    def adds_sites_to(self, old: "Queue") -> bool:
        """Whether this is that forwarding queue with more sites, which leaves its started jobs as they are."""
        if (self.name, self.backend) != (old.name, FORWARD) or old.backend != FORWARD:
            return False
        kept = self.backend_options[: len(old.backend_options)]
        added = self.backend_options[len(old.backend_options) :]
        return kept == old.backend_options and bool(added) and added[0].startswith("server=")

    @property
    def priority_scale(self) -> tuple[int, int]:
        """The most urgent priority and the least. Either may be the larger number."""
        return self.priority_high, self.priority_low

    def rank(self, priority: int) -> int:
        """0 for the most urgent priority, whichever way the scale runs."""
        return abs(priority - self.priority_high)

    @property
    def highest_shared_rank(self) -> int:
        """A priority that ranks higher orders only its owner's own jobs."""
        if self.shared_priority is None:
            return self.rank(self.default_priority)
        return self.rank(self.shared_priority)

    @property
    def user_limits(self) -> tuple[int | None, ...]:
        """In the order of the fields of `user_limits.Holding`."""
        return self.user_max_running, self.user_max_cpus, self.user_max_gpus, self.user_max_memory

    @property
    def has_user_limits(self) -> bool:
        """Whether it limits what one user's started jobs may take."""
        return any(self.user_limits)

    def with_defaults(self, spec: JobSpec) -> JobSpec:
        """The job with the queue's default for each limit that it does not state. A limit of 0 is stated."""
        for field, default in (
            ("wall_seconds", self.default_wall_seconds),
            ("cpu_milliseconds", self.default_cpu_milliseconds),
            ("memory_bytes", self.default_memory_bytes),
        ):
            if default and getattr(spec, field) is None:
                spec = replace(spec, **{field: default})
        return spec

    def clamp(self, priority: int) -> int:
        """The nearest priority that is on the scale."""
        return min(max(priority, min(self.priority_scale)), max(self.priority_scale))

    def priority_after_move(self, priority: int, source: "Queue") -> int:
        """A job that comes from another queue keeps its priority only if that has the same scale."""
        if source.priority_scale == self.priority_scale:
            return priority
        return self.default_priority

    def check_priority(self, priority: int, *, field: str = "priority") -> None:
        """Refuse a priority that is off the scale."""
        if self.clamp(priority) == priority:
            return
        if self.priority_scale == (0, 0):
            raise InvalidError(f"Queue {self.name!r} has no priorities", field=field)
        raise InvalidError(
            f"Priority {priority} is outside the range of queue {self.name!r}: "
            f"{self.priority_high} (highest) to {self.priority_low} (lowest)",
            field=field,
        )

    def is_full(self, unfinished: int) -> bool:
        """Whether so many unfinished jobs leave no room for another."""
        return bool(self.max_total_jobs and unfinished >= self.max_total_jobs)

    def check_entry(self, spec: JobSpec, arriving: int, unfinished: int) -> None:
        """Refuse jobs that this queue may not take now."""
        if not self.accepting:
            raise RefusedError(f"Queue {self.name!r} is not accepting jobs (QueueAccepting is false)", field="queue")
        if not self.accepting_from_service:
            raise RefusedError(
                f"Queue {self.name!r} is not accepting jobs from this service (QueueAcceptingFromService is false)",
                field="queue",
            )
        if self.is_full(unfinished + arriving - 1):
            raise RefusedError(
                f"Queue {self.name!r} is full: it holds {unfinished} of at most {self.max_total_jobs} "
                f"unfinished jobs (MaxTotalJobs), and has no room for {arriving} more",
                field="queue",
            )
        self.check_limits(spec)

    def check_limits(self, spec: JobSpec) -> None:
        """Refuse a job that asks for more time than the queue allows."""
        for field, what, asked, allowed, scale in (
            ("wall_seconds", "wall time", spec.wall_seconds, self.max_wall_seconds, 1),
            ("cpu_milliseconds", "CPU time", spec.cpu_milliseconds, self.max_cpu_milliseconds, 1000),
        ):
            if asked and allowed and asked > allowed:
                raise RefusedError(
                    f"The job asks for {format_duration(asked / scale)} of {what}, "
                    f"and queue {self.name!r} allows {format_duration(allowed / scale)}",
                    field=field,
                )

    def wall_limit(self, spec: JobSpec) -> int | None:
        """In seconds: the tighter of the job's and the queue's, if either has one."""
        return _tighter(spec.wall_seconds, self.max_wall_seconds)

    def planned_seconds(self, spec: JobSpec) -> int | None:
        """How long the scheduler counts on the job to run: its wall limit, or else its own estimate, if any."""
        return self.wall_limit(spec) or spec.expected_seconds or None

    def cpu_limit(self, spec: JobSpec) -> int | None:
        """In milliseconds: the tighter of the job's and the queue's, if either has one."""
        return _tighter(spec.cpu_milliseconds, self.max_cpu_milliseconds)


def entry_gates(is_open: bool) -> dict[str, bool]:
    """The settings that open a queue to new jobs, or close it. Either gate closes it, so opening takes both."""
    if is_open:
        return {"accepting": True, "accepting_from_service": True}
    return {"accepting": False}


def _tighter(first: int | None, second: int | None) -> int | None:
    """Of two limits, where None and 0 are no limit."""
    if first and second:
        return min(first, second)
    return first or second or None


def check_name(what: str, name: str) -> None:
    """Refuse a name that is blank, too long or not printable. `what` begins the message."""
    if not name.strip() or len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise InvalidError(
            f"{what} must be 1 to {MAX_NAME_LENGTH} printable characters, not {name[:300]!r}", field="name"
        )
