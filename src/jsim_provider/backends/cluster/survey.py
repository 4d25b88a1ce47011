"""Everything that a watched cluster holds at one moment, whoever submitted it."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, groupby
from typing import NamedTuple

from jsim_provider.batch.job import FINISHED, State
from jsim_provider.config import Config

REMEMBERED_SECONDS = 300  # how long a finished job is shown, where the cluster's own listing drops it at once
_BLOCK_SIZE = 256
_versions = count()

Number = tuple[int, ...]  # (12,) for job 12, and (12, 3) for its member 3


class WatchedJob(NamedTuple):
    """One job in one queue, as the cluster showed it, with its state in our terms."""

    cluster: str  # the backend's name
    id: str
    queue: str  # its `name`
    name: str
    owner: str
    state: State
    status: str  # in the cluster's words
    priority: int | None = None  # the greatest starts first
    cpus: int | None = None
    wall_seconds: int | None = None
    submitted_at: float | None = None
    started_at: float | None = None
    finished_at: float | None = None
    nodes: str | None = None  # in the cluster's notation
    several_nodes: tuple[str, ...] = ()  # their names, if that notation stands for more than one
    exit_code: int | None = None
    signal: int | None = None


class WatchedQueue(NamedTuple):
    """One of the cluster's queues. The `Survey` that holds it fills in the counts."""

    cluster: str
    name: str  # which no other cluster's queue has
    description: str
    availability: str  # in Slurm's words: up, down (it only takes jobs), drain (it only starts them) or inact
    wall_seconds: int | None = None
    running: int = 0
    waiting: int = 0
    problem: str | None = None  # why the cluster can't be asked

    @property
    def own_name(self) -> str:
        """As the cluster knows it."""
        return self.name.removeprefix(f"{self.cluster}:")


class Reading(NamedTuple):
    """What one poll found."""

    queues: Iterable[WatchedQueue] = ()
    jobs: Iterable[WatchedJob] = ()
    hides_jobs: bool = False  # from all but their owners and the cluster's administrators
    hides_queues: bool = False


class Surveyor(ABC):
    """Asks one kind of cluster."""

    title: str

    @abstractmethod
    def __init__(self, config: Config) -> None:
        """Raises UnsupportedError if the cluster's commands are missing."""

    @abstractmethod
    async def read(self) -> Reading:
        """Raises JsimError if the cluster can't be asked."""


class Block(NamedTuple):
    """Jobs of one queue, in order. It keeps its version for as long as they stay the same."""

    key: Number  # of its first job
    jobs: dict[Number, WatchedJob]
    version: int


def number_of(job_id: str) -> Number:
    """The key by which a cluster's job IDs are sorted. Any text has one, so a client's need not be checked first."""
    return tuple(map(int, re.findall(r"[0-9]{1,10}", job_id[:32]))) or (0,)


class Survey:
    """A cluster's queues and jobs, indexed for listing. It is never changed once made."""

    def __init__(self, reading: Reading, previous: "Survey | None" = None, polled_at: float | None = None) -> None:
        self.hides_jobs = reading.hides_jobs
        self.hides_queues = reading.hides_queues
        self.polled_at = polled_at  # when the latest successful poll began
        members: defaultdict[str, dict[Number, WatchedJob]] = defaultdict(dict)
        for job in reading.jobs:
            members[job.queue][number_of(job.id)] = job
        self.queues: dict[str, WatchedQueue] = {}
        self.jobs: dict[tuple[str, str], WatchedJob] = {}
        self.blocks: dict[str, list[Block]] = {}
        self.positions: dict[tuple[str, str], int] = {}
        self.running_on: dict[str, list[WatchedJob]] = {}  # by node
        for queue in reading.queues:
            earlier = []
            if previous:
                earlier = previous.blocks.get(queue.name, [])
            self._add(queue, sorted(members[queue.name].items()), earlier)

    def _add(self, queue: WatchedQueue, own: list[tuple[Number, WatchedJob]], earlier: list[Block]) -> None:
        name = queue.name
        self.jobs.update(((name, job.id), job) for _, job in own)
        self.blocks[name] = list(_blocks(own, earlier))
        line = sorted((job for _, job in own if job.state not in FINISHED), key=_place_in_line)
        self.positions.update(((name, job.id), position) for position, job in enumerate(line, 1))
        running = [job for job in line if job.started_at is not None]
        self.queues[name] = queue._replace(running=len(running), waiting=len(line) - len(running))
        for job in running:
            for node in job.several_nodes or [job.nodes or ""]:
                self.running_on.setdefault(node, []).append(job)

    def out_of_reach(self, problem: str) -> "Survey":
        """What is still known while the cluster can't be asked: the same jobs, the unfinished ones as unknown."""
        queues = [queue._replace(problem=problem) for queue in self.queues.values()]
        jobs = []
        for job in self.jobs.values():
            if job.state in FINISHED:
                jobs.append(job)
            else:
                jobs.append(job._replace(state=State.UNKNOWN, status=problem))
        return Survey(Reading(queues, jobs, self.hides_jobs, self.hides_queues), self, self.polled_at)


def _place_in_line(job: WatchedJob) -> tuple[int, float]:
    """Running jobs, then those that may start, then the rest."""
    if job.started_at is not None:
        return 0, job.started_at
    if job.state is State.PENDING:
        return 1, -(job.priority or 0)
    return 2, -(job.priority or 0)


def _block_of(entry: tuple[Number, WatchedJob]) -> Number:
    number, _ = entry
    return *number[:-1], number[-1] // _BLOCK_SIZE


def _blocks(jobs: list[tuple[Number, WatchedJob]], earlier: list[Block]) -> Iterator[Block]:
    """Blocks are cut by ID, so that a job that comes or goes changes one of them."""
    known = {block.key: block for block in earlier}
    for _, group in groupby(jobs, key=_block_of):
        members = dict(group)
        key = next(iter(members))
        if key in known and known[key].jobs == members:
            yield known[key]
        else:
            yield Block(key, members, next(_versions))
