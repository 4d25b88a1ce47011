"""What the engine asks of an execution system, and what it hears back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct

from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import Job, Outcome, RemoteStatus
from jsim_provider.batch.matching import HostFacts
from jsim_provider.batch.placement import Busy
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config import Config
from jsim_provider.errors import InvalidError, UnsupportedError
from jsim_provider.state_folder import StateFolder

STREAMS = ("stdout", "stderr")


class Usage(Struct, frozen=True, gc=False):
    """What an attempt has used so far. Memory is in bytes, and None where it has not been measured."""

    cpu_milliseconds: int = 0
    peak_memory: int | None = None


class Order(NamedTuple):
    """One attempt of a job, to be run."""

    job: Job
    spec: JobSpec  # this job's own, with the site's names resolved
    queue: Queue
    sandbox: bytes | None = None  # a folder on this host that holds its staged files


class Listener(Protocol):
    """Call these on the event loop. Each attempt gets exactly one `ended` or `never_started`."""

    def progressed(self, job: Job, where: RemoteStatus) -> None:
        """For a backend other than the local one. Repeating the same news costs nothing."""

    def ended(self, job: Job, outcome: Outcome) -> None:
        """The attempt is over, and its output is in place. Keep its result until `Backend.forget`."""

    def never_started(self, job: Job) -> None:
        """Only when that is certain, for the job will be launched again."""

    def output_written(self, job: Job) -> None:
        """Wakes those who wait for the job's output. See `Backend.watch_output`."""

    def has_room(self) -> None:
        """`reserve` may now give another answer."""


class BackendContext(NamedTuple):
    """What a backend is made with. `name` is the one by which queues choose it."""

    name: str
    listener: Listener
    folder: StateFolder
    config: Config


class Backend(ABC):
    """Runs the jobs of every queue that names it. No call may block the event loop.

    Every instruction is on disk before it arrives here, and all but those that launch or adopt may come twice.
    An attempt's output belongs in `folder.output_file(job.id, job.attempt, stream)` by the time it has ended.
    """

    description: str
    # Of the names that `backends.features.required_features` gives. A job that needs another is refused.
    features: frozenset[str] = frozenset()
    # If so, an array may come by `launch_array` and `adopt`, in place of a `reserve` and a `launch` for each job.
    takes_arrays_whole = False

    def __init__(self, context: BackendContext) -> None:
        self.context = context
        self.listener = context.listener

    def check_queue(self, queue: Queue) -> None:
        """Refuse `queue.backend_options` that make no sense."""
        if queue.backend_options:
            raise InvalidError(f"The backend {self.context.name!r} takes no options")

    def check(self, spec: JobSpec, owner: str, queue: Queue) -> None:
        """Refuse a job that could never start here."""

    def own_variables(self, spec: JobSpec) -> Collection[str]:
        """Those that this backend must set for such a job. A job that sets one itself is refused."""
        return ()

    def obstacle(self, job: Job, queue: Queue) -> str | None:
        """Why no host meets the job's requirements just now. Asked only of jobs that have some."""
        return None

    def host_facts(self, spec: JobSpec, owner: str, queue: Queue) -> list[HostFacts]:
        """What is known of the hosts that a checked job could go to. A server that forwards ranks its sites by it."""
        return []

    def reserve(self, job: Job, queue: Queue) -> str | Busy | None:
        """Make room for a job until `forget`. A host's name is saved as `job.where.host` before the launch."""
        return None

    @abstractmethod
    async def recover(self, started: Sequence[Order]) -> None:
        """Adopt the jobs that the store says have started, and tell the listener their fate, now or later."""

    def recovered(self) -> None:
        """All that `recover` reported is on disk."""

    @abstractmethod
    def launch(self, order: Order) -> None:
        """Begin an attempt, without waiting for it. A JsimError fails the attempt, with its words."""

    def launch_array(self, first: Order, on_answer: Callable[[], None]) -> None:
        """Begin the first attempt of every job of an array, which differs from `first` only in its ID and index.

        It must not raise. The engine leaves the loop free until `on_answer`, but only for a moment.
        """
        raise NotImplementedError

    def adopt(self, order: Order) -> None:
        """Comes for each job of such an array, in order. The listener can't be told of a job before."""
        raise NotImplementedError

    @abstractmethod
    def pause(self, job: Job) -> None:
        """Suspend the program, or hold the job if it still waits in another system. Its wall time stands still."""

    @abstractmethod
    def resume(self, job: Job) -> None:
        """Undo `pause`. For a job that is not paused, do nothing."""

    @abstractmethod
    def stop(self, job: Job) -> None:
        """End it as `job.stop` says, with that cause in its outcome."""

    def reprioritize(self, job: Job, queue: Queue) -> None:
        """For a system that has a queue of its own."""

    def check_wall_change(self, order: Order) -> None:
        """Refuse to give this started job another wall limit. A backend that can overrides this and the next."""
        raise UnsupportedError(
            f"The backend {self.context.name!r} can't change the wall time of a job that it has", field="wall_seconds"
        )

    def set_wall_limit(self, order: Order) -> None:
        """Hold a started job to the wall limit that it has now."""

    @abstractmethod
    def forget(self, job: Job) -> None:
        """The end of this attempt is on disk."""

    def usage(self, job: Job) -> Usage:
        """The latest figures of a started job. Every listing asks, so answer from memory where you can."""
        return Usage()

    def activity(self, job: Job) -> Cause | None:
        """Passing news for a running job's status, such as the progress of a transfer."""
        return None

    async def refresh_output(self, job: Job) -> None:
        """Bring the output files of a started job up to date, for they are about to be read."""

    @abstractmethod
    def watch_output(self, job: Job, stream: str, offset: int) -> None:
        """Call `output_written` once the stream is longer than `offset`."""

    @abstractmethod
    async def close(self) -> None:
        """Let go of the jobs without disturbing them."""
