"""Acting on jobs that exist: one job, or a whole array."""

import time
from collections.abc import Callable
from typing import NamedTuple

from sortedcontainers import SortedList

from jsim_provider.batch.job import FINISHED, STARTED, WAITING, Job, State, Stop, Submission, array_name
from jsim_provider.batch.notation import Target
from jsim_provider.batch.roster import Change
from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.engine.directory import Directory
from jsim_provider.engine.erasing import SHARE, Eraser
from jsim_provider.engine.files import JobFiles
from jsim_provider.errors import NotFoundError, RefusedError
from jsim_provider.findings import once_known
from jsim_provider.store.store import json_list

_UNFINISHED = WAITING | STARTED
_KILL_SECONDS = 60
_UNSUCCESSFUL = FINISHED - {State.SUCCEEDED}


class Progress(NamedTuple):
    total: int
    unfinished: int
    unsuccessful: int


class Control:
    def __init__(self, core: Core, directory: Directory) -> None:
        self._core = core
        self._system = core.system
        self._directory = directory
        self.files = JobFiles(core, directory)
        self.eraser = Eraser(core, self.files)

    async def hold(self, caller: Caller, target: Target) -> None:
        """Keep a waiting job from starting, or suspend a started one."""
        await self._apply(caller, target, "hold", _UNFINISHED, self._system.hold)

    async def release(self, caller: Caller, target: Target) -> None:
        await self._apply(caller, target, "release", _UNFINISHED, self._system.release)

    async def cancel(self, caller: Caller, target: Target, kill: bool = False) -> None:
        stop = Stop(f"{'Killed' if kill else 'Cancelled'} by {caller.name}", kill=kill)
        verb = "kill" if kill else "cancel"
        await self._apply(caller, target, verb, _UNFINISHED, lambda job, now: self._system.stop(job, stop, now))

    async def reprioritize(self, caller: Caller, target: Target, priority: int) -> None:
        verb = f"set priority {priority} of"
        await self._apply(caller, target, verb, _UNFINISHED, lambda job, _: self._system.reprioritize(job, priority))

    @once_known
    async def move(self, caller: Caller, target: Target, queue: str) -> None:
        def check(jobs: list[Job]) -> None:
            if arriving := [job for job in jobs if job.queue != queue]:
                waiting = self._system.roster.lineups[destination.name].unfinished
                destination.check_entry(arriving[0].spec, len(arriving), waiting)
                self._core.backends.check(arriving[0].submission.spec, arriving[0].owner, destination)

        destination = self._system.queue(queue)
        verb = f"move to {queue!r}"
        await self._apply(caller, target, verb, WAITING, lambda job, now: self._system.move(job, queue, now), check)

    async def _apply(
        self,
        caller: Caller,
        target: Target,
        verb: str,
        states: frozenset[State],
        action: Callable[[int, float], None],
        check: Callable[[list[Job]], None] | None = None,
    ) -> None:
        """Of an array, the jobs in other states are left alone."""
        ids = self._managed_ids(caller, target)
        jobs = [job for job in map(self._system.jobs.get, ids) if job and job.state in states]
        if not jobs:
            started = any(job_id in self._system.jobs for job_id in ids)
            raise RefusedError(
                f"Too late: {target} has {'started, or been handed to its backend' if started else 'finished'}"
            )
        if check:
            check(jobs)
        self._core.journal.require_writable()
        self._core.journal.audit(caller.name, verb, str(target))
        # Holding or cancelling the first jobs first would only let the later ones start in their place.
        await self._in_shares(jobs[::-1] if verb in ("hold", "cancel", "kill") else jobs, states, action)

    async def _in_shares(self, jobs: list[Job], states: frozenset[State], action: Callable[[int, float], None]) -> None:
        """A share at a time, so that other requests get a turn. Returns once all is saved."""
        for start in range(0, len(jobs), SHARE):
            now = self._core.clock.now()
            for chosen in jobs[start : start + SHARE]:
                if (job := self._system.jobs.get(chosen.id)) and job.state in states:
                    action(job.id, now)
            if start + SHARE < len(jobs):
                await self._core.journal.keep_pace()
        await self._core.journal.saved()

    def _managed_ids(self, caller: Caller, target: Target) -> range:
        submission, ids = self._resolve(target)
        caller.towards(submission).require_manager(submission.owner, str(target))
        return ids

    def _resolve(self, target: Target) -> tuple[Submission, range]:
        if not target.whole_array:
            return self._directory.require(target.id).submission, range(target.id, target.id + 1)
        if array := self._directory.array(target.id):
            return array, array.job_ids
        raise NotFoundError(f"There is no {target}")

    async def delete(self, caller: Caller, target: Target) -> None:
        """Forget jobs, their output and their sandboxes. Waiting ones are cancelled first."""
        ids = self._managed_ids(caller, target)
        unfinished = [job for job in map(self._system.jobs.get, ids) if job]
        if started := next((job for job in unfinished if job.state in STARTED), None):
            raise RefusedError(f"Can't delete {target}: job {started.id} is running; cancel it first")
        self._core.journal.require_writable()
        self._core.journal.audit(caller.name, "delete", str(target))
        stop = Stop(f"Deleted by {caller.name}", kill=len(unfinished) > SHARE)  # of so many, one may start meanwhile
        await self._in_shares(unfinished[::-1], _UNFINISHED, lambda job, now: self._system.stop(job, stop, now))
        if any(job.id in self._system.jobs for job in unfinished):
            if (await self.wait([target], _KILL_SECONDS)).unfinished:
                raise RefusedError(f"Can't delete {target}: a job started meanwhile, and has not ended yet")
        elif unfinished:
            await self._core.caught_up()  # such a job may have ended during the commit
        await self.eraser.erase(ids)

    async def wait(self, targets: list[Target], timeout: float) -> Progress:
        """Until all have finished, or the seconds have passed. Deleting a job does not hide its failure."""
        until = time.monotonic() + timeout
        self._directory.require_all([target.id for target in targets if not target.whole_array])
        arrays = {target: self._resolve(target)[0] for target in targets if target.whole_array}
        ranges = [arrays[each].job_ids if each.whole_array else range(each.id, each.id + 1) for each in targets]
        deleted_failures: SortedList[int] = SortedList()

        def note_deletions(changes: list[Change]) -> None:
            deleted_failures.update(
                job.id for job, after in changes if job and not after and job.state in _UNSUCCESSFUL
            )

        self._core.on_saved.append(note_deletions)
        try:
            for target in targets:
                key = array_name(target.id) if target.whole_array else target.id
                while self._unfinished(target) and await self._core.next_news(key, until=until):
                    pass
            # Counted before the store catches up, so that every job counted as finished is there.
            unfinished = sum(map(self._unfinished, targets))
            await self._core.caught_up()
        finally:
            self._core.on_saved.remove(note_deletions)
        unsuccessful, spans = 0, json_list((ids[0], ids[-1]) for ids in ranges)
        counts = self._core.store.rows("counts_in_states", json_list(_UNSUCCESSFUL), spans)
        for target, ids, (count,) in zip(targets, ranges, counts, strict=True):
            count += deleted_failures.bisect_right(ids[-1]) - deleted_failures.bisect_left(ids[0])
            unsuccessful += max(count, target.whole_array and arrays[target].failed)
        return Progress(sum(map(len, ranges)), unfinished, unsuccessful)

    def _unfinished(self, target: Target) -> int:
        if not target.whole_array:
            return int(target.id in self._system.jobs)
        tally = self._system.roster.arrays.get(target.id)
        return tally.unfinished if tally else 0
