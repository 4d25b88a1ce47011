"""What the engine asks of an execution system, and what it hears back."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from jsim_provider.batch.job import Job, Outcome
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec

STREAMS = ("stdout", "stderr")


class Usage(NamedTuple):
    cpu_milliseconds: int = 0
    peak_memory: int | None = None


class Listener(Protocol):
    def ended(self, job: Job, outcome: Outcome) -> None: ...

    def never_started(self, job: Job) -> None:
        """Only when that is certain, for the job will be launched again."""

    def output_written(self, job: Job) -> None: ...


class Backend(Protocol):
    """Every instruction is on disk before it arrives here. All but `launch` may come twice."""

    async def recover(self, started: Sequence[Job]) -> None:
        """Adopt the jobs that the store says have started, or tell the listener their fate."""

    def recovered(self) -> None:
        """All that `recover` reported is on disk."""

    def check(self, spec: JobSpec, owner: str) -> None:
        """Refuse a job that could not start here."""

    def launch(self, job: Job, queue: Queue) -> None: ...

    def pause(self, job: Job) -> None: ...

    def resume(self, job: Job) -> None: ...

    def stop(self, job: Job) -> None:
        """End it as `job.stop` says, with that cause in its outcome."""

    def forget(self, job: Job) -> None:
        """The end of this attempt is on disk."""

    def usage(self, job: Job) -> Usage: ...

    def watch_output(self, job: Job, stream: str, offset: int) -> None:
        """Call `output_written` once the stream's file is longer than `offset`."""

    def close(self) -> None:
        """Let go of the jobs without disturbing them."""
