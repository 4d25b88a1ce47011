"""Running finished jobs again, and reviving those that failed only because they waited for them."""

import heapq
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from jsim_provider.batch.dependencies import describe_target, why_never_met
from jsim_provider.batch.job import FINISHED, STARTED, Job, State, Submission
from jsim_provider.batch.notation import Target
from jsim_provider.batch.revisions import Terms, for_rerun
from jsim_provider.batch.spans import merged
from jsim_provider.batch.spec import Dependency
from jsim_provider.engine.access import Caller
from jsim_provider.engine.control import Control
from jsim_provider.engine.core import Core
from jsim_provider.engine.jobs import Jobs
from jsim_provider.engine.journal import SHARE
from jsim_provider.engine.terms import TermsCheck
from jsim_provider.engine.updates import Update
from jsim_provider.errors import JsimError, RefusedError
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.findings import once_known
from jsim_provider.host.pace import rest
from jsim_provider.store.store import json_list

_UNSUCCESSFUL = FINISHED - {State.SUCCEEDED}
_SEARCHED_A_TURN = 20_000


class Rerun(NamedTuple):
    """How many jobs run again, of how many that were named; and how many others that followed them wait again."""

    acted_on: int
    total: int
    revived: int = 0


class _Choice(NamedTuple):
    """Which finished jobs to take."""

    states: frozenset[State]
    includes: Callable[[Job], bool] = lambda job: True


def _waited_in_vain(job: Job) -> bool:
    return job.cause is not None and job.cause.code is Code.DEPENDENCY_NEVER_MET


_FOLLOWERS = _Choice(frozenset({State.FAILED}), _waited_in_vain)


class Rerunner:
    """A job that is run again keeps its ID and its earlier attempts, and gets all its retries afresh."""

    def __init__(self, core: Core, jobs: Jobs, control: Control) -> None:
        self._core = core
        self._system = core.system
        self._jobs = jobs
        self._control = control

    @once_known
    async def rerun(self, caller: Caller, target: Target, terms: Terms, *, failed_only: bool = False) -> Rerun:
        """The job, or an array's finished jobs; or only those that failed or were cancelled."""
        permit, ids = await self._control.controlled_ids(caller, target)
        for key in self._system.verdicts_under_way:  # or one would fail a follower that has been revived
            await self._core.chore_done(key)
        await self._core.caught_up()
        choice = _Choice(FINISHED)
        if failed_only:
            choice = _Choice(_UNSUCCESSFUL)
        elif not target.whole_array:
            self._refuse_if_unfinished(target.id, terms)
        submission = self._submission_of(target)
        async with Update(self._core, permit, "rerun", str(target)) as update:
            again = await self._revive(submission, ids, choice, terms, update)
            revived = await self._revive_followers(caller, submission, again, update)
        return Rerun(len(again), len(ids), revived)

    def _refuse_if_unfinished(self, job_id: int, terms: Terms) -> None:
        """One that waits is as good as rerun: the same request may have revived it."""
        job = self._system.jobs.get(job_id)
        if job and (terms or job.state in STARTED):
            raise RefusedError(f"Job {job_id} has not finished, so it can't be run again")

    def _submission_of(self, target: Target) -> Submission:
        if target.whole_array:
            return self._jobs.require_array(target.id)
        return self._jobs.require(target.id).submission

    async def _revive(
        self, submission: Submission, ids: range, choice: _Choice, terms: Terms, update: Update
    ) -> list[int]:
        """Gives the IDs of the jobs that wait again."""
        chosen = await self._stored_in_states(ids, choice.states)
        check = TermsCheck(self._core, terms)
        revived: list[int] = []
        for start in range(0, len(chosen), SHARE):
            if start:
                await self._core.keep_pace()
            finished = self._core.finished_among(chosen[start : start + SHARE])
            share = [job for job in finished if job.state in choice.states and choice.includes(job)]
            if share:
                submission = self._in_memory(submission)
                self._revive_share(submission, share, check, remaining=len(chosen) - start)
                update.audit_now()
                revived += [job.id for job in share]
        if revived and submission.failed:
            submission.failed = self._has_failures(submission)
        return revived

    async def _stored_in_states(self, ids: range, states: frozenset[State]) -> list[int]:
        found: list[int] = []
        for start in range(0, len(ids), _SEARCHED_A_TURN):
            if start:
                await rest()
            found += sorted(self._some_in_states(ids[start : start + _SEARCHED_A_TURN], states, _SEARCHED_A_TURN))
        return found

    def _some_in_states(self, ids: range, states: frozenset[State], limit: int) -> list[int]:
        rows = self._core.store.rows("some_in_states", json_list(states), json_list([(ids[0], ids[-1])]), limit)
        return [job_id for (job_id,) in rows]

    def _in_memory(self, submission: Submission) -> Submission:
        """The unfinished jobs of an array must share one, and it must say whether any has failed by now."""
        if not submission.spec.array:
            return submission
        tally = self._system.job_table.arrays.get(submission.id)
        if tally:
            return tally.submission
        return self._jobs.array(submission.id) or submission

    def _revive_share(self, submission: Submission, share: list[Job], check: TermsCheck, remaining: int) -> None:
        """All of these jobs, or none."""
        revised = [check.revised(for_rerun(replace(job, submission=submission))) for job in share]
        unmet = self._unmet_dependencies(submission)
        queue = self._system.queue(revised[0].queue)
        queue.check_entry(revised[0].spec, remaining, self._system.unfinished_in(queue.name))
        self._system.job_table.backlog.require_room(submission, remaining)
        for finished, job in zip(share, revised, strict=True):
            self._system.revive(finished, job, unmet, self._core.clock.now(), not_before=check.terms.get("start_at"))
        for span in merged(range(job.id, job.id + 1) for job in share):
            # So that a bare `jsim wait` covers them again.
            self._core.journal.write("keep_reported_before", submission.owner, span[0])
            self._core.journal.write("delete_reported_within", submission.owner, span[0], span[-1])
            self._core.journal.write("keep_reported_after", submission.owner, span[-1])

    def _unmet_dependencies(self, submission: Submission) -> list[Dependency]:
        """Refuses if one can never be met. One on a job that has been deleted no longer counts."""
        unmet = []
        for dependency in submission.spec.after:
            succeeded = self._has_succeeded(dependency)
            if succeeded is not None and why_never_met(dependency, succeeded):
                raise RefusedError(
                    f"Job {submission.id} follows {describe_target(dependency)}, which did not end as it requires; "
                    "run that again instead"
                )
            if self._system.is_unfinished(dependency):
                unmet.append(dependency)
        return unmet

    def _has_succeeded(self, dependency: Dependency) -> bool | None:
        """None if that is still open, or no longer known."""
        if not dependency.whole_array:
            job = self._jobs.lookup(dependency.target)
            if job is None or job.state not in FINISHED:
                return None
            return job.state is State.SUCCEEDED
        array = self._jobs.array(dependency.target)
        if array is None:
            return None
        if self._in_memory(array).failed:
            return False
        if self._system.is_unfinished(dependency):
            return None
        return True

    def _has_failures(self, array: Submission) -> bool:
        """Whether any of its jobs is still unsuccessful."""
        self._core.record_changes()
        unsaved: dict[int, Job] = {}
        for transaction in reversed(self._core.journal.unsaved()):
            unsaved |= {job.id: job for job in transaction.jobs.values() if job.submission.id == array.id}
        if any(job.state in _UNSUCCESSFUL for job in unsaved.values()):
            return True
        stored = self._some_in_states(array.job_ids, _UNSUCCESSFUL, len(unsaved) + 1)
        return any(job_id not in unsaved for job_id in stored)

    async def _revive_followers(self, caller: Caller, submission: Submission, again: list[int], update: Update) -> int:
        """Those that the caller may control, and their own followers in turn. Gives their number."""
        count = 0
        seen: set[int] = set()
        # A job follows only earlier ones, so by order of ID each comes after all that it waits for.
        pending = sorted(self._followers_of(submission, again))
        while pending:
            number = heapq.heappop(pending)
            if number in seen:
                continue
            seen.add(number)
            if self._core.has_full_share:
                await self._core.keep_pace()
            follower = self._core.store.submissions([number]).get(number)
            if follower is None or not caller.may_control(follower):
                continue
            with suppress(JsimError):  # it has another reason to stay as it is
                revived = await self._revive(follower, follower.job_ids, _FOLLOWERS, {}, update)
                count += len(revived)
                for later in self._followers_of(follower, revived):
                    heapq.heappush(pending, later)
        return count

    def _followers_of(self, submission: Submission, ids: list[int]) -> Iterable[int]:
        """The submissions that follow one of these jobs, or their array."""
        if not ids:
            return ()
        rows = self._core.store.rows("followers", ids[0], ids[-1], submission.id)
        wanted = set(ids)
        return {number for number, target, whole_array in rows if whole_array or target in wanted}
