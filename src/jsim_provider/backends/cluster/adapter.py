"""What is particular to one kind of cluster: its commands, and how to read their answers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from jsim_provider.backends.cluster.tools import Tools
from jsim_provider.backends.protocol import Order
from jsim_provider.batch.causes import Cause
from jsim_provider.config import Config


class ClusterState(Enum):
    """Where a job stands in the cluster, as far as that decides what we do next."""

    WAITING = auto()
    HELD = auto()
    RUNNING = auto()
    SUSPENDED = auto()
    STUCK = auto()  # the system has given up on it, and keeps it until it is cancelled
    ELSEWHERE = auto()  # another cluster has it, and has not said how it stands
    ENDING = auto()
    ENDED = auto()


class Control(Enum):
    """What to ask of the cluster. The first two are for a job that waits there, the next two for a running one."""

    HOLD = auto()
    RELEASE = auto()
    SUSPEND = auto()
    CONTINUE = auto()
    TERMINATE = auto()  # the guard is told to end it, and the cluster only has to let a suspended job run
    CANCEL = auto()
    KILL = auto()


class Sighting(NamedTuple):
    """One job in the system's listing."""

    id: str
    owner: str
    folder: str  # where it starts, which tells whose attempt it is
    state: ClusterState
    host: str | None = None
    running_since: float | None = None
    cause: Cause | None = None  # why the system ended it, if it did
    exceeded: str | None = None  # the field of `Limits` for which the system ended it
    detail: str | None = None  # why it waits; every viewer sees it


class Submission(NamedTuple):
    """All that it takes to submit one attempt."""

    command: Sequence[str]
    stdin: bytes
    files: Mapping[str, bytes]  # for the attempt's folder


class Adapter(ABC):
    """Says which commands to run and reads what they print. It keeps no state of any job."""

    title: str
    tools: Tools
    submit_tool: str
    submitted_id = re.compile(r"^(\d+)", re.MULTILINE)  # in what that prints
    job_variable: str  # has another value in each job, by which the guard tells their processes apart
    options: Mapping[str, str]  # of a queue, each with the pattern of its values
    cancels_with_term = True  # if its cancellation is a KILL, a running job first gets TERMINATE

    @abstractmethod
    def __init__(self, config: Config) -> None: ...

    @abstractmethod
    def submission(self, order: Order, options: Mapping[str, str], folder: Path, rank: int) -> Submission:
        """The job starts in `folder`, and appends to the files stdout and stderr there.

        The rank is 0 for the queue's default priority, and higher for a less urgent job.
        """

    @abstractmethod
    def passing_error(self, complaint: str) -> str | None:
        """What keeps the submit tool from taking jobs for now, in words for any viewer. None for a lasting refusal."""

    def destination(self, order: Order) -> Hashable:
        """What a job chooses, beyond its queue, that the cluster may close or limit by itself."""
        return None

    @abstractmethod
    async def listing(self, owners: Collection[str]) -> list[Sighting]:
        """At least every job of ours that the system remembers of these owners, of whom there is one or more."""

    @abstractmethod
    def control(self, control: Control, ids: Sequence[str]) -> list[list[str]]:
        """Commands to run in turn."""

    @abstractmethod
    def rerank(self, rank: int, ids: Sequence[str]) -> list[list[str]]:
        """Commands that give waiting jobs another rank, to run in turn. There may be none."""
