"""Everything that a Slurm cluster holds at one moment, whoever submitted it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from typing_extensions import override

from jsim_provider.backends.cluster.adapter import ClusterState
from jsim_provider.backends.cluster.survey import Reading, Surveyor, WatchedJob, WatchedQueue
from jsim_provider.backends.slurm.listing import cluster_state_of, slurm_tools, squeue, time_of
from jsim_provider.backends.slurm.nodes import read_private_data
from jsim_provider.batch.job import FINISHED, State
from jsim_provider.config import Config
from jsim_provider.errors import InvalidError
from jsim_provider.languages.sbatch.values import host_names

_CLUSTER = "slurm"
_JOB_FIELDS = (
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


class SlurmSurveyor(Surveyor):
    """Its partitions are the queues. Slurm itself remembers finished jobs for a while."""

    title = "Slurm"

    def __init__(self, config: Config) -> None:
        self._tools = slurm_tools(config)
        self._tools.find("squeue")

    @override
    async def read(self) -> Reading:
        rows = await squeue(self._tools, _JOB_FIELDS, "--array")
        table = await self._tools.run(["sinfo", "--noheader", "--all", "--format=%R %a %l"])
        private = await read_private_data(self._tools)
        return Reading(_queues(table), _jobs(rows), hides_jobs="jobs" in private, hides_queues="partitions" in private)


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


def _jobs(rows: Iterable[list[str]]) -> Iterator[WatchedJob]:
    """From rows of `_JOB_FIELDS`. A job that waits in several partitions is in each."""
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
            yield WatchedJob(
                cluster=_CLUSTER,
                id=job_id,
                queue=partition,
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
                several_nodes=_several_nodes(nodes, state),
                exit_code=exit_code,
                signal=signal,
                status=status,
            )


def _several_nodes(nodes: str, state: State) -> tuple[str, ...]:
    if state not in FINISHED and re.search(r"[,\[]", nodes):
        with suppress(InvalidError):  # there are too many to name
            return tuple(host_names(nodes))
    return ()


def _queues(table: str) -> Iterator[WatchedQueue]:
    for name, availability, limit in map(str.split, table.splitlines()):
        yield WatchedQueue(_CLUSTER, name, "A partition of the Slurm cluster", availability, _limit(limit))
