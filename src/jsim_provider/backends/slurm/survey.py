"""Everything that a Slurm cluster holds at one moment, whoever submitted it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, groupby
from typing import NamedTuple

from jsim_provider.backends.cluster.adapter import Phase
from jsim_provider.backends.slurm.listing import phase_of, time_of
from jsim_provider.batch.job import FINISHED, State

JOB_FIELDS = (
    *("JobArrayID", "Partition", "Name", "UserName", "State", "Reason", "PriorityLong", "NumCPUs", "TimeLimit"),
    *("SubmitTime", "StartTime", "EndTime", "NodeList", "exit_code"),
)
PARTITION_FORMAT = "%R %a %l"
_STATES = {Phase.HELD: State.HELD, Phase.SUSPENDED: State.SUSPENDED}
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
    return tuple(map(int, re.findall(r"[0-9]{1,10}", job_id[:32]))) or (0,)


def _limit(text: str) -> int | None:
    match = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text)
    return match and sum(int(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True))


def _result(text: str) -> tuple[int | None, int | None]:
    """Some versions print `code:signal`, and others a wait status."""
    first, colon, second = text.partition(":")
    code, signal = (int(first), int(second)) if colon else (int(first) >> 8 & 255, int(first) & 127)
    return (None, signal) if signal else (code, None)


def read_jobs(rows: Iterable[list[str]]) -> Iterator[SlurmJob]:
    """A job that waits in several partitions is in each."""
    for job_id, partitions, name, owner, word, reason, priority, cpus, limit, *times, nodes, result in rows:
        phase = phase_of(word, reason)
        if phase is Phase.ENDED:
            state = _ENDINGS.get(word, State.FAILED)
        elif phase is Phase.WAITING:
            state = _OBSTACLES.get(reason, State.PENDING)
        else:
            state = _STATES.get(phase, State.RUNNING)
        submitted, started, finished = map(time_of, times)
        ran, is_over = bool(nodes), state in FINISHED
        for partition in partitions.split(","):
            yield SlurmJob(
                *(job_id, partition, name, owner, state, int(priority), int(cpus), _limit(limit), submitted),
                started if ran else None,  # until then these two are estimates
                finished if is_over else None,
                nodes or None,
                *(_result(result) if ran and is_over else (None, None)),
                word if reason == "None" else f"{word}: {reason}",
            )


def read_partitions(table: str) -> list[Partition]:
    return [Partition(name, word, _limit(limit)) for name, word, limit in map(str.split, table.splitlines())]


def read_private_data(configuration: str) -> frozenset[str]:
    """From `scontrol show config`. If it does not say, all is private."""
    found = re.search(r"^PrivateData\s*=\s*(\S+)", configuration, re.MULTILINE)
    return frozenset((found[1].lower() if found else "jobs,partitions").split(","))


class Survey:
    """Never changed once made."""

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
            name, own = partition.name, sorted(members[partition.name].items())
            self.jobs.update(((name, job.id), job) for _, job in own)
            self.blocks[name] = list(_blocks(own, previous.blocks.get(name, []) if previous else []))
            line = sorted((job for _, job in own if job.state not in FINISHED), key=_place_in_line)
            self.positions.update(((name, job.id), position) for position, job in enumerate(line, 1))
            running = sum(job.started_at is not None for job in line)
            self.partitions[name] = partition._replace(running=running, waiting=len(line) - running)

    def out_of_reach(self, problem: str) -> "Survey":
        return Survey(
            (partition._replace(problem=problem) for partition in self.partitions.values()),
            (
                job if job.state in FINISHED else job._replace(state=State.UNKNOWN, status=problem)
                for job in self.jobs.values()
            ),
            self.private,
            self,
        )


def _place_in_line(job: SlurmJob) -> tuple[int, float]:
    """Slurm starts the highest priority first, and gives a held job the lowest."""
    if job.started_at is not None:
        return 0, job.started_at
    return 1 + (job.state is not State.PENDING), -job.priority


def _blocks(jobs: list[tuple[Number, SlurmJob]], earlier: list[Block]) -> Iterator[Block]:
    """Blocks are cut by ID, so that a job that comes or goes changes one of them."""
    known = {block.key: block for block in earlier}
    for _, group in groupby(jobs, key=lambda entry: (*entry[0][:-1], entry[0][-1] // _BLOCK_SIZE)):
        members = dict(group)
        key = next(iter(members))
        yield known[key] if key in known and known[key].jobs == members else Block(key, members, next(_versions))
