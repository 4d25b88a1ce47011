"""Everything that a Slurm cluster holds at one moment, whoever submitted it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, groupby
from typing import NamedTuple

from jsim_provider.backends.cluster.adapter import ClusterState
from jsim_provider.backends.slurm.listing import cluster_state_of, time_of
from jsim_provider.batch.job import FINISHED, State

JOB_FIELDS = (
    "JobArrayID",
    "Partition",
    "Name",
    "UserName",
    "State",
    "Reason",
    "PriorityLong",
    "NumCPUs",
    "TimeLimit",
    "SubmitTime",
    "StartTime",
    "EndTime",
    "NodeList",
    "exit_code",
)
PARTITION_FORMAT = "%R %a %l"
_STATES = {
    ClusterState.HELD: State.HELD,
    ClusterState.SUSPENDED: State.SUSPENDED,
    ClusterState.ELSEWHERE: State.UNKNOWN,
}
_ENDINGS = {"COMPLETED": State.SUCCEEDED, "CANCELLED": State.CANCELLED}
_OBSTACLES = {
    "BeginTime": State.TIMED,
    "Dependency": State.DEPENDENT,
    "DependencyNeverSatisfied": State.DEPENDENT,
    "JobArrayTaskLimit": State.THROTTLED,
}
_BLOCK_SIZE = 256
_versions = count()

Number = tuple[int, ...]  # (12,) for job 12, and (12, 3) for 12_3


class SlurmJob(NamedTuple):
    """One job in one partition, as `squeue` showed it, with its state in our terms."""

    id: str
    partition: str
    name: str
    owner: str
    state: State
    priority: int
    cpus: int
    wall_seconds: int | None
    submitted_at: float | None
    started_at: float | None
    finished_at: float | None
    nodes: str | None
    exit_code: int | None
    signal: int | None
    status: str


class Partition(NamedTuple):
    """One of Slurm's queues. The `Survey` that holds it fills in the counts."""

    name: str
    availability: str  # up, down, drain or inact
    wall_seconds: int | None
    running: int = 0
    waiting: int = 0
    problem: str | None = None  # why Slurm can't be asked


class Block(NamedTuple):
    """Jobs of one partition, in order. It keeps its version for as long as they stay the same."""

    key: Number  # of its first job
    jobs: dict[Number, SlurmJob]
    version: int


def number_of(job_id: str) -> Number:
    """The key by which Slurm's job IDs are sorted. Any text has one, so a client's need not be checked first."""
    return tuple(map(int, re.findall(r"[0-9]{1,10}", job_id[:32]))) or (0,)


def _limit(text: str) -> int | None:
    """In seconds. None for a word such as UNLIMITED."""
    match = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text)
    if match is None:
        return None
    days, hours, minutes, seconds = map(int, match.groups(default="0"))
    return days * 86400 + hours * 3600 + minutes * 60 + seconds


def _result(text: str) -> tuple[int | None, int | None]:
    """The exit code or the signal. Some versions print `code:signal`, and others a wait status."""
    if ":" in text:
        code, signal = map(int, text.split(":", 1))
    else:
        code = (int(text) >> 8) & 0xFF
        signal = int(text) & 0x7F
    if signal:
        return None, signal
    return code, None


def _state_of(word: str, reason: str) -> State:
    state = cluster_state_of(word, reason)
    if state is ClusterState.ENDED:
        return _ENDINGS.get(word, State.FAILED)
    if state is ClusterState.WAITING:
        return _OBSTACLES.get(reason, State.PENDING)
    return _STATES.get(state, State.RUNNING)


def read_jobs(rows: Iterable[list[str]]) -> Iterator[SlurmJob]:
    """From rows of `JOB_FIELDS`. A job that waits in several partitions is in each."""
    for job_id, partitions, name, owner, word, reason, priority, cpus, limit, *times, nodes, result in rows:
        state = _state_of(word, reason)
        submitted, started, finished = map(time_of, times)
        # Slurm gives estimates for the times that have not come.
        if not nodes:
            started = None
        if state not in FINISHED:
            finished = None
        exit_code = None
        signal = None
        if nodes and state in FINISHED:
            exit_code, signal = _result(result)
        status = word
        if reason != "None":
            status = f"{word}: {reason}"
        for partition in partitions.split(","):
            yield SlurmJob(
                id=job_id,
                partition=partition,
                name=name,
                owner=owner,
                state=state,
                priority=int(priority),
                cpus=int(cpus),
                wall_seconds=_limit(limit),
                submitted_at=submitted,
                started_at=started,
                finished_at=finished,
                nodes=nodes or None,
                exit_code=exit_code,
                signal=signal,
                status=status,
            )


def read_partitions(table: str) -> list[Partition]:
    """From what `sinfo` prints in `PARTITION_FORMAT`."""
    return [Partition(name, word, _limit(limit)) for name, word, limit in map(str.split, table.splitlines())]


def read_private_data(configuration: str) -> frozenset[str]:
    """From `scontrol show config`. If it does not say, all is private."""
    found = re.search(r"^PrivateData\s*=\s*(\S+)", configuration, re.MULTILINE)
    if found is None:
        return frozenset({"jobs", "partitions"})
    return frozenset(found[1].lower().split(","))


class Survey:
    """A cluster's partitions and jobs, indexed for listing. It is never changed once made."""

    def __init__(
        self,
        partitions: Iterable[Partition],
        jobs: Iterable[SlurmJob],
        private: frozenset[str],
        previous: "Survey | None",
    ) -> None:
        self.private = private  # the words of Slurm's PrivateData
        members: defaultdict[str, dict[Number, SlurmJob]] = defaultdict(dict)
        for job in jobs:
            members[job.partition][number_of(job.id)] = job
        self.partitions: dict[str, Partition] = {}
        self.jobs: dict[tuple[str, str], SlurmJob] = {}
        self.blocks: dict[str, list[Block]] = {}
        self.positions: dict[tuple[str, str], int] = {}
        for partition in partitions:
            name = partition.name
            own = sorted(members[name].items())
            self.jobs.update(((name, job.id), job) for _, job in own)
            earlier = []
            if previous:
                earlier = previous.blocks.get(name, [])
            self.blocks[name] = list(_blocks(own, earlier))
            line = sorted((job for _, job in own if job.state not in FINISHED), key=_place_in_line)
            self.positions.update(((name, job.id), position) for position, job in enumerate(line, 1))
            running = len([job for job in line if job.started_at is not None])
            self.partitions[name] = partition._replace(running=running, waiting=len(line) - running)

    def out_of_reach(self, problem: str) -> "Survey":
        """What is still known while Slurm can't be asked: the same jobs, the unfinished ones in an unknown state."""
        partitions = [partition._replace(problem=problem) for partition in self.partitions.values()]
        jobs = []
        for job in self.jobs.values():
            if job.state in FINISHED:
                jobs.append(job)
            else:
                jobs.append(job._replace(state=State.UNKNOWN, status=problem))
        return Survey(partitions, jobs, private=self.private, previous=self)


def _place_in_line(job: SlurmJob) -> tuple[int, float]:
    """Slurm starts the highest priority first, and gives a held job the lowest."""
    if job.started_at is not None:
        return 0, job.started_at
    if job.state is State.PENDING:
        return 1, -job.priority
    return 2, -job.priority


def _block_of(entry: tuple[Number, SlurmJob]) -> Number:
    number, _ = entry
    return *number[:-1], number[-1] // _BLOCK_SIZE


def _blocks(jobs: list[tuple[Number, SlurmJob]], earlier: list[Block]) -> Iterator[Block]:
    """Blocks are cut by ID, so that a job that comes or goes changes one of them."""
    known = {block.key: block for block in earlier}
    for _, group in groupby(jobs, key=_block_of):
        members = dict(group)
        key = next(iter(members))
        if key in known and known[key].jobs == members:
            yield known[key]
        else:
            yield Block(key, members, next(_versions))
