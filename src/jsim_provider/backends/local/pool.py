"""Which runner has which job, and which runners are free for another."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from jsim_provider.backends.local.runner_connection import RunnerConnection
from jsim_provider.backends.local.runner_folder import RunnerFolder
from jsim_provider.batch.job import Job
from jsim_provider.runner.messages import Launch, Record

_IDLE_RUNNERS_KEPT = 2
_RETIRE_AFTER_SECONDS = 10


class _Assignment(NamedTuple):
    runner: RunnerConnection
    slot: int


def _records_latest_first(runners: list[RunnerConnection]) -> list[tuple[RunnerConnection, int, Record]]:
    """An attempt that went on from a checkpoint may have an earlier record too, of the runner that died."""

    def recency(entry: tuple[RunnerConnection, int, Record]) -> tuple[bool, float]:
        runner, _, record = entry
        return runner.alive, record["started_at"]

    entries = []
    for runner in runners:
        for slot in range(runner.slots):
            record = runner.record(slot)
            if record:
                entries.append((runner, slot, record))
    return sorted(entries, key=recency, reverse=True)


class Pool:
    """Gives each job a runner, and keeps its record from being overwritten until `forget`."""

    # Given by the backend. It sees each message first, may assign the runner another job, and says if that was all.
    intercept: Callable[..., bool]

    def __init__(self, path: Path, on_message: Callable[..., None]) -> None:
        """`on_message` gets the job, the verb and the arguments of all that a runner says of its job."""
        self._folder = RunnerFolder(path, self._on_message)
        self._tell = on_message
        self._assignments: dict[int, _Assignment] = {}  # of each job's record, until it is forgotten
        self._idle: list[RunnerConnection] = []
        self._leftovers: list[RunnerConnection] = []
        self._retiring: asyncio.TimerHandle | None = None

    async def adopt(self, started: list[Job]) -> set[int]:
        """Take over an earlier server's runners, and give the IDs of the started jobs that have a record.

        Each of those that still runs has its `runner_of`.
        """
        by_key = {(job.id, job.attempt): job for job in started}
        runners = await self._folder.reconnect()
        for runner, slot, record in _records_latest_first(runners):
            job = by_key.pop(record["key"], None)
            if job is None:
                continue
            runner.free_slots.remove(slot)
            self._assignments[job.id] = _Assignment(runner, slot)
            if runner.alive and "outcome" not in record:
                runner.job = job
        for runner in runners:
            runner.is_adopted = True
            if not runner.is_needed:
                self._leftovers.append(runner)
            elif not runner.job:
                runner.close()  # an "ended" may still be on the way
        return set(self._assignments)

    def discard_leftovers(self) -> None:
        """Remove the adopted runners that hold no record of a started job."""
        while self._leftovers:
            self._leftovers.pop().discard()

    def launch(self, job: Job, launch: Launch) -> None:
        """Send the job to an idle runner, or to a new one. Raises OSError if none can be made."""
        if self._idle:
            runner = self._idle.pop()
        else:
            runner = self._folder.create()
        launch["slot"] = runner.free_slots.pop()
        self.assign(job, runner, launch["slot"])
        runner.send("launch", launch)

    def assign(self, job: Job, runner: RunnerConnection, slot: int) -> None:
        """It is the runner's job from now on, with this record."""
        runner.job = job
        self._assignments[job.id] = _Assignment(runner, slot)

    def runner_of(self, job: Job) -> RunnerConnection | None:
        """The job's runner, for as long as that supervises it."""
        assignment = self._assignments.get(job.id)
        if assignment and assignment.runner.job and assignment.runner.job.id == job.id:
            return assignment.runner
        return None

    def record_of(self, job: Job) -> Record | None:
        """What the runner has written of this attempt. None until it has taken the attempt up."""
        assignment = self._assignments.get(job.id)
        if assignment is None:
            return None
        record = assignment.runner.record(assignment.slot)
        if record and record["key"] == (job.id, job.attempt):
            return record
        return None

    def forget(self, job: Job) -> None:
        """Let the job's record be overwritten. Call it only once the result is in the store."""
        assignment = self._assignments.pop(job.id, None)
        if assignment is None:
            return
        runner, slot = assignment
        runner.free_slots.append(slot)
        if not (runner.alive or runner.is_needed):
            runner.discard()
        elif runner.alive and not runner.job and len(runner.free_slots) == 1:
            self._rest(runner)

    def _on_message(self, runner: RunnerConnection, verb: str, *arguments: Any) -> None:
        if self.intercept(runner, verb, *arguments):
            return
        job = runner.job
        if verb == "gone":
            runner.job = None
            if runner in self._idle:
                self._idle.remove(runner)
                if not runner.is_needed:
                    runner.discard()
        elif verb == "ended" and job:
            runner.job = None
            if runner.is_adopted:  # it may be of another version, and has the rights of the server that made it
                runner.close()
            elif runner.free_slots:
                self._rest(runner)
        if job:
            self._tell(job, verb, *arguments)

    def _rest(self, runner: RunnerConnection) -> None:
        self._idle.append(runner)
        if self._retiring is None and len(self._idle) > _IDLE_RUNNERS_KEPT:
            self._retiring = asyncio.get_running_loop().call_later(_RETIRE_AFTER_SECONDS, self._retire_idle)

    def _retire_idle(self) -> None:
        self._retiring = None
        for runner in self._idle[:-_IDLE_RUNNERS_KEPT]:
            if not runner.is_needed:
                self._idle.remove(runner)
                runner.discard()

    def close(self) -> None:
        """Hang up on every runner. Those with a job go on, and their records stay for the next server."""
        if self._retiring:
            self._retiring.cancel()
        for runner in self._idle:
            if not runner.is_needed:
                runner.discard()
        for assignment in self._assignments.values():
            assignment.runner.close()
        for runner in self._leftovers:
            runner.close()
        self._folder.close()
