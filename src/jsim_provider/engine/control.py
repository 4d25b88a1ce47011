"""Acting on jobs that exist: one job, or a whole array."""

from collections.abc import Callable
from typing import NamedTuple

from jsim_provider.batch.job import STARTED, WAITING, Job, Stop, Submission
from jsim_provider.batch.notation import Target
from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.engine.directory import Directory
from jsim_provider.engine.erasing import SHARE, Eraser
from jsim_provider.engine.files import JobFiles
from jsim_provider.engine.waiting import Waiting
from jsim_provider.errors import RefusedError
from jsim_provider.findings import once_known

_KILL_SECONDS = 60

Action = Callable[[int, float], None]  # takes a job's ID and the time


class Affected(NamedTuple):
    """How many jobs a request acted on, of how many that it named."""

    acted_on: int
    total: int


class _Scope(NamedTuple):
    """The unfinished jobs that a request acts on. It leaves an array's other jobs alone."""

    includes: Callable[[Job], bool]
    # Completes "Job 12 …" where the request acts on none, and a job stands in its way.
    refusal: str = ""
    is_in_the_way: Callable[[Job], bool] = lambda job: True


def _has_run(job: Job) -> bool:
    """Not so one that waits in a cluster's queue."""
    return job.running_since is not None


_UNFINISHED = _Scope(lambda job: True)
_NOT_STARTED = _Scope(lambda job: job.state in WAITING, "has started, or been handed to its backend")
_NOT_RUNNING = _Scope(lambda job: not _has_run(job), "is running, so it can't be held; suspend it instead")
_RUNNING = _Scope(_has_run, "is not running, so it can't be suspended; hold it instead")
_HELD = _Scope(lambda job: job.held and not _has_run(job), "is suspended, not held; resume it", lambda job: job.held)
_SUSPENDED = _Scope(lambda job: job.held and _has_run(job), "is held, not suspended; release it", lambda job: job.held)


class Control:
    """Each request is on disk when it returns."""

    def __init__(self, core: Core, directory: Directory, waiting: Waiting) -> None:
        self._core = core
        self._system = core.system
        self._directory = directory
        self._waiting = waiting
        self.files = JobFiles(core, directory)
        self.eraser = Eraser(core, self.files)

    async def hold(self, caller: Caller, target: Target) -> Affected:
        """Keep waiting jobs from starting."""
        return await self._apply(caller, target, "hold", _NOT_RUNNING, self._system.hold)

    async def release(self, caller: Caller, target: Target) -> Affected:
        """Let held jobs start."""
        return await self._apply(caller, target, "release", _HELD, self._system.release)

    async def suspend(self, caller: Caller, target: Target) -> Affected:
        """Stop the processes of running jobs."""
        return await self._apply(caller, target, "suspend", _RUNNING, self._system.hold)

    async def resume(self, caller: Caller, target: Target) -> Affected:
        """Let suspended jobs go on."""
        return await self._apply(caller, target, "resume", _SUSPENDED, self._system.release)

    async def hold_or_suspend(self, caller: Caller, target: Target) -> Affected:
        """For the standards that have one request for both."""
        return await self._apply(caller, target, "hold", _UNFINISHED, self._system.hold)

    async def release_or_resume(self, caller: Caller, target: Target) -> Affected:
        """For the standards that have one request for both."""
        return await self._apply(caller, target, "release", _UNFINISHED, self._system.release)

    async def cancel(self, caller: Caller, target: Target, kill: bool = False) -> Affected:
        """TERM, then KILL after the grace period; or KILL at once. It does not wait for the processes to end."""
        stop = Stop(f"{'Killed' if kill else 'Cancelled'} by {caller.name}", kill=kill)
        verb = "kill" if kill else "cancel"
        return await self._apply(caller, target, verb, _UNFINISHED, lambda job, now: self._system.stop(job, stop, now))

    async def reprioritize(self, caller: Caller, target: Target, priority: int) -> Affected:
        def action(job_id: int, now: float) -> None:
            self._system.reprioritize(job_id, priority)

        return await self._apply(caller, target, f"set priority {priority} of", _UNFINISHED, action)

    @once_known
    async def move(self, caller: Caller, target: Target, queue: str) -> Affected:
        def check(jobs: list[Job]) -> None:
            if arriving := [job for job in jobs if job.queue != queue]:
                waiting = self._system.roster.lineups[destination.name].unfinished
                destination.check_entry(arriving[0].spec, len(arriving), waiting)
                self._core.backends.check(arriving[0].submission.spec, arriving[0].owner, destination)

        destination = self._system.queue(queue)

        def action(job_id: int, now: float) -> None:
            self._system.move(job_id, queue, now)

        return await self._apply(caller, target, f"move to {queue!r}", _NOT_STARTED, action, check)

    async def _apply(
        self,
        caller: Caller,
        target: Target,
        verb: str,
        scope: _Scope,
        action: Action,
        check: Callable[[list[Job]], None] | None = None,
    ) -> Affected:
        ids = self._managed_ids(caller, target)
        unfinished = [job for job in map(self._system.jobs.get, ids) if job]
        if not unfinished:
            raise RefusedError(f"Too late: {target} has finished")
        jobs = list(filter(scope.includes, unfinished))
        if not jobs:
            _refuse_if_in_the_way(unfinished, scope)
            await self._core.journal.saved()  # an earlier request may have done it, and not be on disk yet
            return Affected(0, len(ids))
        if check:
            check(jobs)
        self._core.journal.require_writable()
        self._core.journal.audit(caller.name, verb, str(target))
        if verb in ("hold", "cancel", "kill"):
            jobs.reverse()  # acting on the first jobs first would only let the later ones start in their place
        return Affected(await self._in_shares(jobs, scope, action), len(ids))

    async def _in_shares(self, jobs: list[Job], scope: _Scope, action: Action) -> int:
        """A share at a time, so that other requests get a turn. Returns how many were still in scope at theirs."""
        count = 0
        for start in range(0, len(jobs), SHARE):
            now = self._core.clock.now()
            for chosen in jobs[start : start + SHARE]:
                job = self._system.jobs.get(chosen.id)
                if job and scope.includes(job):
                    action(job.id, now)
                    count += 1
            if start + SHARE < len(jobs):
                await self._core.journal.keep_pace()
        await self._core.journal.saved()
        return count

    def _managed_ids(self, caller: Caller, target: Target) -> range:
        submission, ids = self._resolve(target)
        caller.towards(submission).require_manager(submission.owner, str(target))
        return ids

    def _resolve(self, target: Target) -> tuple[Submission, range]:
        if not target.whole_array:
            return self._directory.require(target.id).submission, range(target.id, target.id + 1)
        array = self._directory.require_array(target.id)
        return array, array.job_ids

    async def delete(self, caller: Caller, target: Target) -> Affected:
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
            if (await self._waiting.for_targets([target], _KILL_SECONDS)).unfinished:
                raise RefusedError(f"Can't delete {target}: a job started meanwhile, and has not ended yet")
        elif unfinished:
            await self._core.caught_up()  # such a job may have ended during the commit
        await self.eraser.erase(ids)
        return Affected(len(ids), len(ids))


def _refuse_if_in_the_way(unfinished: list[Job], scope: _Scope) -> None:
    for job in filter(scope.is_in_the_way, unfinished):
        raise RefusedError(f"Job {job.id} {scope.refusal}")
