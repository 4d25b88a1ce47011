"""Acting on jobs that exist: one job, or a whole array."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from jsim_provider.batch.attempts import was_held_too_late
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.chores import arrival_key
from jsim_provider.batch.job import STARTED, WAITING, Job, Stop, Submission
from jsim_provider.batch.notation import Target
from jsim_provider.batch.revisions import Terms
from jsim_provider.engine.access import Caller, Permit
from jsim_provider.engine.core import Core
from jsim_provider.engine.erasing import Eraser
from jsim_provider.engine.jobs import Jobs
from jsim_provider.engine.journal import SHARE
from jsim_provider.engine.sharing import require_allowed
from jsim_provider.engine.terms import TermsCheck
from jsim_provider.engine.updates import Update
from jsim_provider.engine.waiting import Waiting
from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.findings import once_known
from jsim_provider.host.pace import Turn, rest
from jsim_provider.options.limits import MAX_RESTARTED_ATTEMPTS

_KILL_SECONDS = 60
_SEARCHED_A_TURN = 20_000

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


def _is_held(job: Job) -> bool:
    """A release undoes all that a hold has done."""
    return job.held and (not _has_run(job) or was_held_too_late(job))


_UNFINISHED = _Scope(lambda job: True)
_NOT_STARTED = _Scope(lambda job: job.state in WAITING, "has started, or been handed to its backend")
_NOT_RUNNING = _Scope(lambda job: not _has_run(job), "is running, so it can't be held; suspend it instead")
_RUNNING = _Scope(_has_run, "is not running, so it can't be suspended; hold it instead")
_REQUEUEABLE = _Scope(
    lambda job: _has_run(job) and not job.stop and job.attempt < MAX_RESTARTED_ATTEMPTS,
    f"is not running, is being stopped, or has had {MAX_RESTARTED_ATTEMPTS:,} attempts, so it can't be requeued",
)
_HELD = _Scope(_is_held, "is suspended, not held; resume it", lambda job: job.held)
_SUSPENDED = _Scope(lambda job: job.held and _has_run(job), "is held, not suspended; release it", lambda job: job.held)


class Control:
    """Each request is on disk when it returns."""

    def __init__(self, core: Core, jobs: Jobs, waiting: Waiting, eraser: Eraser) -> None:
        self._core = core
        self._system = core.system
        self._jobs = jobs
        self._waiting = waiting
        self._eraser = eraser

    async def hold(self, caller: Caller, target: Target) -> Affected:
        """Keep waiting jobs from starting."""
        return await self._apply(caller, target, "hold", _NOT_RUNNING, self._system.hold, last_first=True)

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
        return await self._apply(caller, target, "hold", _UNFINISHED, self._system.hold, last_first=True)

    async def release_or_resume(self, caller: Caller, target: Target) -> Affected:
        """For the standards that have one request for both."""
        return await self._apply(caller, target, "release", _UNFINISHED, self._system.release)

    async def cancel(self, caller: Caller, target: Target, kill: bool = False) -> Affected:
        """TERM, then KILL after the grace period; or KILL at once. It does not wait for the processes to end."""
        verb = "cancel"
        stop = Stop(Cause(Code.CANCELLED, (caller.name,)))
        if kill:
            verb = "kill"
            stop = Stop(Cause(Code.KILLED, (caller.name,)), kill=True)
        return await self._apply(caller, target, verb, _UNFINISHED, self._stopping(stop), last_first=True)

    async def requeue(self, caller: Caller, target: Target) -> Affected:
        """End the attempts of running jobs as `cancel` does, and have the jobs wait again."""
        stop = Stop(Cause(Code.REQUEUED, (caller.name,)))
        return await self._apply(caller, target, "requeue", _REQUEUEABLE, self._stopping(stop))

    def _stopping(self, stop: Stop) -> Action:
        return lambda job_id, now: self._system.stop(job_id, stop, now)

    async def reprioritize(self, caller: Caller, target: Target, priority: int) -> Affected:
        """Give the unfinished jobs another priority, on the scale of their queue."""

        def action(job_id: int, now: float) -> None:
            self._system.reprioritize(job_id, priority)

        return await self._apply(caller, target, f"set priority {priority} of", _UNFINISHED, action)

    @once_known
    async def move(self, caller: Caller, target: Target, queue: str) -> Affected:
        """Move the waiting jobs to another queue, if that takes them all."""

        async def check(ids: list[int]) -> None:
            arriving = await self._find(ids, lambda job: job.queue != queue)
            first = next(filter(None, map(self._system.jobs.get, arriving)), None)
            if first:
                require_allowed(first.owner, destination)
                destination.check_entry(first.spec, len(arriving), self._system.unfinished_in(queue))
                self._core.backends.check(first.submission.spec, first.owner, destination)
                self._core.backends.check_variables(first.spec, destination)

        destination = self._system.queue(queue)

        def action(job_id: int, now: float) -> None:
            self._system.move(job_id, queue, now)

        return await self._apply(caller, target, f"move to {queue!r}", _NOT_STARTED, action, check=check)

    @once_known
    async def modify(self, caller: Caller, target: Target, terms: Terms) -> Affected:
        """Give waiting jobs new terms. Started ones can have a new wall time and priority, and nothing else."""
        if not terms:
            raise InvalidError("Give at least one term to change")
        terms_check = TermsCheck(self._core, terms)

        async def check(ids: list[int]) -> None:
            first = next(filter(None, map(self._system.jobs.get, ids)), None)
            if first is None:
                return
            revised = terms_check.revised(first)
            arriving = await self._find(ids, lambda job: terms.get("queue") not in (None, job.queue))
            if arriving:
                queue = self._system.queue(revised.queue)
                queue.check_entry(revised.spec, len(arriving), self._system.unfinished_in(queue.name))

        def action(job_id: int, now: float) -> None:
            self._system.revise(terms_check.revised(self._system.jobs[job_id]), now)

        scope = _Scope(terms_check.suit, "has started, so only its wall time and its priority can be changed")
        verb = f"set {', '.join(f'{field}={value!r}' for field, value in terms.items())} of"
        return await self._apply(caller, target, verb, scope, action, check=check)

    async def _apply(
        self,
        caller: Caller,
        target: Target,
        verb: str,
        scope: _Scope,
        action: Action,
        *,
        check: Callable[[list[int]], Awaitable[None]] | None = None,
        last_first: bool = False,
    ) -> Affected:
        """`last_first` is for taking jobs out of the running: the other way round, later ones would start instead."""
        permit, ids = await self.controlled_ids(caller, target)
        chosen = await self._find(ids, scope.includes)
        if not chosen:
            await self._refuse_unless_done(target, ids, scope)
            await self._core.saved()  # an earlier request may have done it, and not be on disk yet
            return Affected(0, len(ids))
        if check:
            await check(chosen)
        if last_first:
            chosen.reverse()
        async with Update(self._core, permit, verb, str(target)) as update:
            update.audit_now()
            count = await self._in_shares(chosen, scope, action)
        return Affected(count, len(ids))

    async def _find(self, ids: Sequence[int], is_wanted: Callable[[Job], bool]) -> list[int]:
        """The IDs of the unfinished jobs among these that are wanted. A long search lets other requests in."""
        found: list[int] = []
        for start in range(0, len(ids), _SEARCHED_A_TURN):
            if start:
                await rest()
            jobs = map(self._system.jobs.get, ids[start : start + _SEARCHED_A_TURN])
            found += [job.id for job in jobs if job and is_wanted(job)]
        return found

    async def _refuse_unless_done(self, target: Target, ids: range, scope: _Scope) -> None:
        """For a request that finds no job to act on."""
        if self._waiting.has_finished(target):
            raise RefusedError(f"Too late: {target} has finished")
        in_the_way = await self._find(ids, scope.is_in_the_way)
        if in_the_way:
            raise RefusedError(f"Job {in_the_way[0]} {scope.refusal}")

    async def _in_shares(self, ids: list[int], scope: _Scope, action: Action) -> int:
        """A share at a time, so that other requests get a turn. Returns how many were still in scope at theirs."""
        count, turn = 0, Turn()
        for number, job_id in enumerate(ids):
            if number and (number % SHARE == 0 or turn.is_over):
                await self._core.keep_pace()
                turn = Turn()
            job = self._system.jobs.get(job_id)
            if job and scope.includes(job):
                action(job_id, self._core.clock.now())
                count += 1
        return count

    async def controlled_ids(self, caller: Caller, target: Target) -> tuple[Permit, range]:
        """The IDs of the target's jobs, once all have been made, for a caller who may control them."""
        submission, ids = self._resolve(target)
        permit = caller.require_control(submission, target)
        if target.whole_array:
            await self._core.chore_done(arrival_key(target.id))
        self._core.waitlisting.recall()  # so that no job starts between the caller's checks and its change
        return permit, ids

    def require_job(self, caller: Caller, target: Target) -> Job:
        """One job with all that is private about it, for a caller who may control it."""
        if target.whole_array:
            raise InvalidError("Name one job, not an array")
        job = self._jobs.require(target.id)
        caller.require_control_of(job)
        return job

    def _resolve(self, target: Target) -> tuple[Submission, range]:
        if not target.whole_array:
            return self._jobs.require(target.id).submission, range(target.id, target.id + 1)
        array = self._jobs.require_array(target.id)
        return array, array.job_ids

    async def delete(self, caller: Caller, target: Target) -> Affected:
        """Forget jobs, their output and their sandboxes. Waiting ones are cancelled first."""
        permit, ids = await self.controlled_ids(caller, target)
        unfinished = await self._find(ids, _UNFINISHED.includes)
        started = await self._find(unfinished, lambda job: job.state in STARTED)
        if started:
            raise RefusedError(f"Can't delete {target}: job {started[0]} is running; cancel it first")
        stop = Stop(Cause(Code.DELETED, (caller.name,)), kill=target.whole_array)  # a job of it may start meanwhile
        async with Update(self._core, permit, "delete", str(target)) as update:
            update.audit_now()
            await self._in_shares(unfinished[::-1], _UNFINISHED, self._stopping(stop))
        if not self._waiting.has_finished(target):
            progress = await self._waiting.for_targets([target], _KILL_SECONDS)
            if progress.unfinished:
                raise RefusedError(f"Can't delete {target}: a job started meanwhile, and has not ended yet")
        elif unfinished:
            await self._core.caught_up()  # such a job may have ended during the commit
        await self._eraser.erase(ids)
        return Affected(len(ids), len(ids))
