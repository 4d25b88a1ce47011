"""What is particular to one kind of cluster: its commands, and how to read their answers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from jsim_provider.backends.cluster.nodes import Node, NodeChoice
from jsim_provider.backends.cluster.parcel import Parcel
from jsim_provider.backends.cluster.tools import Tools
from jsim_provider.backends.protocol import Order
from jsim_provider.backends.script import job_script
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.queue import Queue
from jsim_provider.config import Config
from jsim_provider.errors import InvalidError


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
    folder: str  # where it starts, and then its index if it is a member of an array; it tells whose attempt it is
    state: ClusterState
    host: str | None = None
    running_since: float | None = None
    cause: Cause | None = None  # why the system ended it, if it did
    exceeded: str | None = None  # the field of `Limits` for which the system ended it
    detail: str | None = None  # why it waits; every viewer sees it


class Submission(NamedTuple):
    """All that it takes to submit one parcel."""

    command: Sequence[str]
    stdin: bytes
    files: Mapping[str, bytes]  # for the parcel's folder


class Adapter(ABC):
    """Says which commands to run and reads what they print. It keeps no state of any job."""

    title: str
    tools: Tools
    submit_tool: str
    submitted_id = re.compile(r"^(\d+)", re.MULTILINE)  # in what that prints
    job_variable: str  # has another value in each job, by which the guard tells their processes apart
    options: Mapping[str, str]  # of a queue, each with the pattern of its values
    cancels_with_term = True  # if its cancellation is a KILL, a running job first gets TERMINATE
    ranks_members_apart = True  # if not, `rerank` changes the whole array of each member
    matches_itself = False  # whether `submission` gives the cluster a job's requirements, so that we choose no nodes

    @abstractmethod
    def __init__(self, config: Config) -> None: ...

    def options_of(self, queue: Queue) -> dict[str, str]:
        """By name. Raises InvalidError for one that makes no sense."""
        given = {}
        for option in queue.backend_options:
            name, _, value = option.partition("=")
            if name not in self.options:
                raise InvalidError(f"{self.title} queues take the options {', '.join(self.options)}, not {name[:80]!r}")
            if not re.fullmatch(self.options[name], value):
                raise InvalidError(f"{value[:80]!r} is no value for the option {name}")
            given[name] = value
        return given

    def script(self, order: Order, *, is_shared: bool) -> bytes:
        """The file `script` in the attempt's folder, which the supervisor runs. See `job_script`."""
        return job_script(order, b".", is_shared=is_shared)

    @abstractmethod
    def submission(self, parcel: Parcel) -> Submission:
        """Each job runs the supervisor in its attempt's folder, and appends to the files stdout and stderr there."""

    @abstractmethod
    async def array_limit(self) -> int:
        """The most members that the site lets an array have. 0 if it allows no arrays."""

    @abstractmethod
    def member_id(self, array_id: str, number: int) -> str:
        """As the listing shows it."""

    @abstractmethod
    async def nodes(self) -> list[Node]:
        """All of the cluster's."""

    @abstractmethod
    def offers(self, node: Node, options: Mapping[str, str]) -> bool:
        """Whether a queue with these options may send jobs to the node."""

    async def may_prefer(self, parcel: Parcel) -> bool:
        """Whether the preferred nodes could run it. That matters where `submission` holds it to them."""
        return True

    def widening(self, order: Order, choice: NodeChoice, ids: Sequence[str]) -> list[list[str]]:
        """Commands that open all suitable nodes to waiting jobs, where `submission` held them to the preferred ones."""
        return []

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
