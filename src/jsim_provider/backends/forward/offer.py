"""What a site answers when it is asked whether it would take a job."""

from enum import StrEnum

from msgspec import Struct

from jsim_provider.batch.matching import HostFacts


class Answer(StrEnum):
    """Sent by value."""

    YES = "yes"
    CLOSED = "closed"  # the queue takes or starts no job for now, for a reason that every viewer may know
    NOT_NOW = "not now"  # this job lacks something that may come
    NEVER = "never"
    NONE = "none"  # stands for the answer of a site that can't be reached


class Offer(Struct, frozen=True):
    """It binds nobody: the site judges the job again when it is submitted."""

    answer: Answer
    reason: str = ""  # for any answer but YES
    load: int = 0  # CPUs that are taken, and jobs that wait
    slots: int = 1
    room: int | None = None  # for how many more jobs, if the queue has a limit
    host: HostFacts | None = None  # the one that suits the job best, if the site knows its hosts
    backend: str | None = None
