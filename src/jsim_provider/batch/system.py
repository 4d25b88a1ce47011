"""The batch system as a state machine: events in, changes and instructions out.

The caller applies any number of events, calls `advance`, stores `job_table.changes`, and only then
carries out `instructions`. For a launch it is enough that the job was stored as cleared to start.

What concerns many jobs becomes a chore, of which `advance` does as much as it is given time for.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, groupby
from operator import attrgetter
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from jsim_provider.batch import attempts
from jsim_provider.batch.admission import check_spec
from jsim_provider.batch.causes import Cause, failure
from jsim_provider.batch.chores import Arrival, Chores, Memo, Reordering, Steps, Verdict
from jsim_provider.batch.dependencies import Dependencies, why_never_met
from jsim_provider.batch.endings import (
    final_phase,
    is_interruption,
    is_requeue,
    is_to_go_on_elsewhere,
    is_to_start_afresh,
    next_attempt_at,
    retry_delay,
    stopped_phase,
)
from jsim_provider.batch.expansion import job_spec
from jsim_provider.batch.instructions import Action
from jsim_provider.batch.job import PAUSED, STARTED, Job, Outcome, RemoteStatus, State, Stop, Submission
from jsim_provider.batch.job_maker import JobMaker
from jsim_provider.batch.job_table import Change, JobTable
from jsim_provider.batch.obstacles import Obstacles, timer_for
from jsim_provider.batch.placement import Busy, Hosts
from jsim_provider.batch.queue import DEFAULT_QUEUE, Queue
from jsim_provider.batch.resources import Resources
from jsim_provider.batch.revisions import with_attempt_uncounted, with_fresh_retries
from jsim_provider.batch.run_queue import ID_MASK, RunQueue
from jsim_provider.batch.spec import Dependency, JobSpec
from jsim_provider.batch.states import Attempt, FinishedPhase, Running, Started, Succeeded
from jsim_provider.batch.user_limits import check_alone
from jsim_provider.errors import InvalidError, JsimError, NotFoundError, RefusedError
from jsim_provider.formats.status_codes import Code

_ADMITTED_FIELDS = ("cpus", "memory_bytes", "wall_seconds", "cpu_milliseconds")  # that a sweep may vary
_REVIEWED_AT_START = frozenset({State.UNFIT, State.PARKED, State.SUSPENDED})
_DISPATCH_STEPS = 200  # jobs that one advance hands to other systems, or sets aside
_DEADLINE_PASSED = Stop(Cause(Code.DEADLINE))
_WINDOW_CLOSED = Stop(Cause(Code.WINDOW_CLOSED))


class BatchSystem:
    """The rules for what each event does to jobs. It has no I/O and no clock: every event brings its time."""

    def __init__(self, resources: Resources, zone: ZoneInfo, hosts: Hosts) -> None:
        self._hosts = hosts
        self.job_table = JobTable(resources)
        self.resources = resources
        self.jobs = self.job_table.jobs
        self.zone = zone
        self.dependencies = Dependencies()
        self.draining = False
        self.obstacles = Obstacles(self.job_table, self.dependencies, hosts, zone)
        self.drain_reason: str | None = None  # completes "because …", for a drain that nobody asked for
        self.missing_backends: dict[str, str] = {}  # by name, with words that complete "Waiting: …"
        self.instructions: list[tuple[Action, Job]] = []
        self.resuming: dict[int, None] = {}  # parked jobs that may go on, in order
        self.chores = Chores()
        self._maker = JobMaker(self, self.job_table, self.obstacles, self.chores, hosts)
        self.arrivals = self._maker.arrivals
        self._followers: dict[str, list[Iterable[Submission]]] = {}  # of each verdict under way, by its key
        self.advanced_at = 0.0  # for chores: the time of the advance that runs them
        self._dispatch_steps = _DISPATCH_STEPS  # that the latest advance had left

    def take_results(self) -> tuple[list[Change], list[tuple[Action, Job]]]:
        """The changes and the instructions since the last call."""
        results = self.job_table.changes, self.instructions
        self.job_table.changes = []
        self.instructions = []
        return results

    # Queues

    def queue(self, name: str) -> Queue:
        """Raises NotFoundError."""
        if name not in self.job_table.run_queues:
            raise NotFoundError(f"There is no queue named {name!r}", field="queue")
        return self.job_table.run_queues[name].queue

    def put_queue(self, queue: Queue, now: float) -> None:
        """Add a queue or change its settings. Its jobs follow by a chore."""
        run_queue = self.job_table.run_queues.get(queue.name)
        if run_queue is None:
            self.job_table.add_queue(queue)
            return
        old = run_queue.queue
        has_new_backend = (old.backend, old.backend_options) != (queue.backend, queue.backend_options)
        if has_new_backend and self._has_started_jobs(run_queue) and not queue.adds_sites_to(old):
            raise RefusedError(f"Queue {queue.name!r} has started jobs, so its backend can't change")
        run_queue.set_queue(queue)
        if (old.priority_scale, old.backend) != (queue.priority_scale, queue.backend):
            run_queue.earlier_scales.append(old)
            self._begin_reordering(run_queue)
        if (old.max_wall_seconds, old.max_running_jobs) != (queue.max_wall_seconds, queue.max_running_jobs):
            paused = [key & ID_MASK for key in run_queue.paused]
            self.chores.add(f"suspensions {queue.name}", self._review_each(paused))

    def _has_started_jobs(self, run_queue: RunQueue) -> bool:
        if run_queue.running or run_queue.paused:
            return True
        return any(arrival.launched_at is not None for arrival in self._maker.arrivals_in(run_queue.queue.name))

    def unfinished_in(self, queue: str) -> int:
        """Jobs that are accepted and yet to be made count too."""
        arriving = sum(each.remaining for each in self._maker.arrivals_in(queue))
        return self.job_table.run_queues[queue].unfinished + arriving

    def _begin_reordering(self, run_queue: RunQueue) -> None:
        memo = Reordering(run_queue.queue.name)
        self.chores.add(memo.key, self._reorder(run_queue), memo)

    def _reorder(self, run_queue: RunQueue) -> Steps:
        ids = []
        if run_queue.unfinished:
            ids = list(self.jobs)
        for job_id in ids:
            job = self.jobs.get(job_id)
            if job and job.queue == run_queue.queue.name:
                run_queue.remove(job)
                run_queue.add(job)
                self._review(replace(job, priority=run_queue.queue.clamp(job.priority)), self.advanced_at)
            yield
        run_queue.earlier_scales.clear()

    # Arrivals

    def admit(self, spec: JobSpec, now: float) -> Queue:
        """The queue that will take this job; or the reason why it is refused."""
        if spec.queue is None:
            queue = self.queue(DEFAULT_QUEUE)
        else:
            queue = self.queue(spec.queue)
        if spec.priority is not None:
            queue.check_priority(spec.priority)
        self.admit_to(queue, spec, now)
        return queue

    def admit_to(self, queue: Queue, spec: JobSpec, now: float) -> None:
        """Refuse a job that is unsound, or that could never run in this queue."""
        check_spec(spec)
        self._require_fit(spec, queue, "The job can never run")
        if spec.deadline is not None and spec.deadline <= now:
            raise InvalidError("The deadline has already passed", field="deadline")
        if spec.warning_signal is not None and not queue.wall_limit(spec):
            raise InvalidError("A warning signal needs a wall time limit to warn of", field="warning_signal")

    def _require_fit(self, spec: JobSpec, queue: Queue, refusal: str) -> None:
        reason = self.resources.never_fits(spec)
        if reason and queue.is_local:
            raise RefusedError(f"{refusal}: {reason}", field=self.resources.excessive_field(spec))
        check_alone(spec, queue, self.resources)

    def check_swept(self, spec: JobSpec, queue: Queue, index: int, now: float) -> None:
        """Refuse one job of a sweep, where `varies_admission` says that the first can't speak for it."""
        swept = job_spec(spec, index)
        queue.check_limits(swept)
        self.admit(swept, now)

    def refusal_of_swept(self, job: Job, now: float) -> Cause | None:
        """For an occurrence of a recurring job, or a queue that changed while the sweep came in."""
        if not varies_admission(job.submission.spec):
            return None
        queue = self.queue(job.queue)
        try:
            self.check_swept(job.submission.spec, queue, job.array_index or 0, now)
        except JsimError as error:
            return failure(Code.REFUSED, error)
        return None

    def submit(self, submission: Submission, queue: Queue, never_met: Cause | None = None) -> None:
        """Accept its jobs, or none, for the queue that `admit` gave. `never_met` is why a dependency can't be met."""
        queue.check_entry(submission.spec, submission.count, self.unfinished_in(queue.name))
        self.job_table.backlog.admit(submission)
        self._note_dependencies(submission)
        self._maker.begin(submission, queue, never_met)

    def abandon(self, submission: Submission) -> range:
        """Make no more of its jobs. Gives the IDs of those that were made."""
        made = self._maker.ids_made(submission)
        if submission.id in self.arrivals:
            self._maker.drop_rest(submission)
            if not self.job_table.tally_of(submission).unfinished:
                self._array_ended(submission)
        return made

    def restore(
        self,
        jobs: Iterable[Job],
        now: float,
        *,
        cleared: Iterable[int] = (),
        cleared_at: float = 0,
        memos: Iterable[Memo] = (),
        arriving: Mapping[int, Submission] | None = None,
    ) -> None:
        """Take back stored unfinished jobs, in order of ID. Those that were cleared to start may have.

        `arriving` has the submission of each arrival among the memos.
        """
        shares = self.job_table.user_shares
        # Started jobs have held their resources since recent use was saved.
        shares.now = max((recent.at for recent in shares.recent.values()), default=now)
        submissions = dict(arriving or {})
        for submission, its_jobs in groupby(jobs, attrgetter("submission")):
            submissions[submission.id] = submission
            known = len(self.jobs)
            for job in its_jobs:
                self.job_table.index(job)
            self.job_table.backlog.restore(submission, len(self.jobs) - known)
        self._restore_chores(list(memos), submissions)
        for job in filter(None, map(self.jobs.get, cleared)):
            if job.state is State.PENDING:
                self.presume_started(job.id, cleared_at)
        self.job_table.arrays_with_room.update(self.job_table.arrays)
        for job in list(self.jobs.values()):
            # The host may have grown or shrunk, and the clock may have been set back.
            if job.state in _REVIEWED_AT_START or _is_timed_ahead(job, now) or self.obstacles.too_large(job):
                self._review_afresh(job, now)

    def presume_started(self, job_id: int, since: float) -> None:
        """A pending job may have been launched here with no record of it. Its backend is to say what became of it."""
        self.job_table.put(replace(self.jobs[job_id], phase=Running(Attempt(since)), changed_at=since))
        self._note_start(self.jobs[job_id])

    def _restore_chores(self, memos: list[Memo], submissions: Mapping[int, Submission]) -> None:
        for memo in memos:
            if isinstance(memo, Arrival):
                self._maker.restore(submissions[memo.first_id], memo)
            elif isinstance(memo, Reordering) and memo.queue in self.job_table.run_queues:
                self._begin_reordering(self.job_table.run_queues[memo.queue])
        verdicts = {memo.dependency: memo for memo in memos if isinstance(memo, Verdict)}
        for submission in submissions.values():
            if submission.spec.after:
                unmet = [each for each in submission.spec.after if each in verdicts or self.is_unfinished(each)]
                self.dependencies.add(submission, unmet)
        self._pass_on(verdicts.values())

    def is_unfinished(self, dependency: Dependency) -> bool:
        """Whether the dependency's target, a job or an array, has yet to end; or to start, if that is all it asks."""
        if dependency.whole_array:
            return dependency.target in self.job_table.arrays
        if dependency.condition == "start" and dependency.target in self.jobs:
            return not _has_begun(self.jobs[dependency.target])
        return dependency.target in self.jobs

    def _note_dependencies(self, submission: Submission) -> None:
        if submission.spec.after:
            self.dependencies.add(submission, filter(self.is_unfinished, submission.spec.after))

    # Requests

    def hold(self, job_id: int, now: float) -> None:
        """Keep a waiting job from starting, or suspend a started one."""
        self._review(self.jobs[job_id], now, is_held=True)

    def release(self, job_id: int, now: float) -> None:
        """Undo `hold`."""
        self._review(self.jobs[job_id], now, is_held=False)

    def reprioritize(self, job_id: int, priority: int) -> None:
        """A job that another system has gets the new priority there too."""
        job = self.jobs[job_id]
        self.queue(job.queue).check_priority(priority)
        if job.where:
            self._change(replace(job, priority=priority), Action.REPRIORITIZE)
        else:
            self.job_table.put(replace(job, priority=priority))

    def move(self, job_id: int, queue_name: str, now: float) -> None:
        """A waiting job keeps its priority only if the other queue has the same scale."""
        job, target = self.jobs[job_id], self.queue(queue_name)
        if job.queue == target.name:
            return
        if job.state in STARTED:
            raise RefusedError(f"Job {job.id} has started, so it can't move to another queue")
        target.check_entry(job.spec, 1, self.unfinished_in(target.name))
        self._require_fit(job.spec, target, "The job can never run on this host")
        priority = target.priority_after_move(job.priority, self.queue(job.queue))
        self._review(replace(job, queue=target.name, priority=priority), now)

    def revise(self, revised: Job, now: float) -> None:
        """Give an unfinished job the terms, the queue and the priority of this copy of it, which have been checked."""
        job = self.jobs[revised.id]
        if job.state in STARTED:
            self.job_table.put(revised)
            if revised.spec.wall_seconds != job.spec.wall_seconds:
                self.instructions.append((Action.SET_WALL_LIMIT, revised))
            if revised.priority != job.priority and job.where:
                self.instructions.append((Action.REPRIORITIZE, revised))
            return
        if revised.spec.start_at != job.spec.start_at:
            revised = replace(revised, phase=replace(revised.phase, not_before=revised.spec.start_at))
        self._review(revised, now)

    def revive(
        self, finished: Job, revised: Job, unmet: Iterable[Dependency], now: float, *, not_before: float | None
    ) -> None:
        """Have a finished job wait again, as this copy of it, which has been checked."""
        self.dependencies.add(revised.submission, unmet)
        phase = self.obstacles.waiting_phase(revised, now, is_held=False, not_before=not_before)
        self.job_table.revive(finished, replace(revised, phase=phase, changed_at=now))

    @property
    def verdicts_under_way(self) -> list[str]:
        """The keys of the chores that are telling jobs how those have ended that they follow."""
        return list(self._followers)

    def stop(self, job_id: int, stop: Stop, now: float) -> None:
        """End a waiting job at once, or have a started one ended by its backend."""
        job = self.jobs[job_id]
        if not isinstance(job.phase, Started):
            self._finish(job, stopped_phase(stop.cause, stop), now)
            return
        earlier = job.phase.attempt.stop
        if is_interruption(earlier):  # any other demand overrules it
            earlier = None
        if earlier and (earlier.kill or not stop.kill):
            return
        if earlier:
            # A kill only hastens an earlier demand, which stays the reason why the job ended.
            stop = replace(earlier, kill=True)
        self.resuming.pop(job.id, None)
        stopping = replace(job.phase, attempt=replace(job.phase.attempt, stop=stop), wake_at=None)
        self._change(replace(job, phase=stopping), Action.STOP)

    def set_owner_obstacle(self, owner: str, obstacle: str | None) -> None:
        """Why none of this user's jobs may start, or None once they may again."""
        if obstacle:
            self.obstacles.of_owners[owner] = obstacle
        elif self.obstacles.of_owners.pop(owner, None):
            self.chores.add(f"unfit {owner}", self._review_unfit(owner))

    def _review_unfit(self, owner: str) -> Steps:
        for job_id in list(self.jobs):
            job = self.jobs.get(job_id)
            if job and job.state is State.UNFIT and job.owner == owner:
                self._review(job, self.advanced_at)
            yield

    # News from the backend

    def progressed(self, job_id: int, news: RemoteStatus, now: float) -> None:
        """Another system says where a started job stands. A pause that was asked for here overrules it."""
        job = self.jobs[job_id]
        attempt = attempts.current(job)
        news = attempts.with_start_time(news, attempt, now)
        if news == attempt.remote:
            return
        informed = attempts.with_attempt(job, replace(attempt, remote=news))
        is_parked = job.state is State.PARKED
        informed = attempts.reviewed(informed, now, is_held=job.held, is_parked=is_parked, wake_at=job.wake_at)
        self.job_table.put(informed)
        self._note_start(informed)
        if informed.suspended_at != job.suspended_at:
            self._review(informed, now)  # it began to run before the hold reached it

    def ended(self, job_id: int, outcome: Outcome, now: float) -> None:
        """The attempt under way is over. The job finishes, or waits for a retry."""
        job = self.jobs[job_id]
        self.resuming.pop(job_id, None)
        if job.where and outcome.host is None:
            outcome = replace(outcome, host=job.where.host or "")
        job = replace(job, outcomes=(*job.outcomes, outcome))
        self._note_start(job)  # another system may not have told of it
        if is_requeue(job.stop):
            self._wait(with_fresh_retries(job), now, is_held=False, not_before=None)
            return
        if is_to_start_afresh(job) or is_to_go_on_elsewhere(job):
            self._wait(with_attempt_uncounted(job), now, is_held=job.held, not_before=None)
            return
        phase = final_phase(job)
        if phase:
            self._finish(job, phase, now)
        else:
            self._wait(job, now, is_held=job.held, not_before=next_attempt_at(job, now))

    def never_started(self, job_id: int, now: float) -> None:
        """A recorded launch did not take place, so the job waits again."""
        job = self.jobs[job_id]
        self.resuming.pop(job_id, None)
        if job.stop and not is_interruption(job.stop):
            self._finish(job, stopped_phase(job.stop.cause, job.stop), now)
        else:
            self._wait(job, now, is_held=job.held, not_before=None)

    # Time

    @property
    def next_wakeup(self) -> float:
        """When `advance` must next be called, if nothing happens before."""
        return self.job_table.timers.earliest

    def clock_set_back(self, now: float) -> None:
        """Have every timer worked out afresh."""
        self.chores.add("clock set back", self._review_timed())

    def _review_timed(self) -> Steps:
        for job_id in list(self.jobs):
            job = self.jobs.get(job_id)
            if job and job.wake_at is not None:
                self._review_afresh(job, self.advanced_at)
            yield

    def _review_afresh(self, job: Job, now: float) -> None:
        """A start time is a time of day, but a retry's delay is a duration, which no clock makes longer."""
        if job.counted_attempts and job.not_before is not None:
            not_before = min(job.not_before, now + retry_delay(job))
            job = replace(job, phase=replace(job.phase, not_before=not_before))
        self._review(job, now)

    @property
    def has_more_to_do(self) -> bool:
        """Whether the latest advance left work for the next."""
        return bool(self.chores) or self._dispatch_steps <= 0

    def advance(self, now: float, has_time: Callable[[], bool] = lambda: True) -> None:
        """Draw the consequences of the events so far and of the time, then start what can start.

        Chores go on for as long as `has_time` says.
        """
        self.advanced_at = now
        self.job_table.user_shares.now = now
        self._dispatch_steps = 1
        if has_time():
            self._dispatch_steps = _DISPATCH_STEPS
        self._add_due_chores(now)
        while self.chores and has_time():
            self.chores.take_turn()
            self._add_due_chores(now)
        self._resume_parked(now)
        if not self.draining:
            self._dispatch_here(now)
            self._dispatch_elsewhere(now)
        self.job_table.user_shares.end_round()

    def _resume_parked(self, now: float) -> None:
        for job in [self.jobs[job_id] for job_id in self.resuming]:
            cpus_needed = min(self.job_table.demand(job)[0], self.resources.total[0])
            if cpus_needed > max(self.resources.free[0], 0):
                break
            del self.resuming[job.id]
            resumed = attempts.reviewed(job, now, is_held=False, is_parked=False, wake_at=job.wake_at)
            self._change(resumed, Action.RESUME)

    def _add_due_chores(self, now: float) -> None:
        for owner in self.job_table.timers.owners_due(now):
            key = f"timers {owner}"
            if key not in self.chores:
                self.chores.add(key, self._review_due(owner))
        while self.job_table.arrays_with_room:
            first_id = self.job_table.arrays_with_room.pop()
            key = f"throttled {first_id}"
            if key not in self.chores:
                self.chores.add(key, self._fill_room(first_id))

    def _review_due(self, owner: str) -> Steps:
        for job_id in iter(lambda: self.job_table.timers.first_due(owner, self.advanced_at), None):
            self._review(self.jobs[job_id], self.advanced_at)
            yield

    def _fill_room(self, first_id: int) -> Steps:
        tally = self.job_table.arrays.get(first_id)
        while tally and tally.throttled and tally.has_room:
            self._review(self.jobs[tally.throttled[0]], self.advanced_at)
            yield

    def _review_each(self, ids: Iterable[int]) -> Steps:
        for job_id in ids:
            if job_id in self.jobs:
                self._review(self.jobs[job_id], self.advanced_at)
            yield

    def _dispatch_here(self, now: float) -> None:
        # Nothing new starts here ahead of a job that has already begun.
        while not self.resuming and self._dispatch_steps > 0:
            ready = self.job_table.dispatcher.next_job(now)
            if ready is None:
                return
            if not self._set_aside(ready, now):
                self._launch(ready, Attempt(now, devices=self.resources.pick_gpus(ready.spec)))

    def _dispatch_elsewhere(self, now: float) -> None:
        for run_queue in self.job_table.run_queues.values():
            while not run_queue.queue.is_local and self._dispatch_steps > 0 and run_queue.can_dispatch:
                ready = self.jobs[run_queue.head()]
                if self._set_aside(ready, now):
                    continue
                host = self._hosts.reserve(ready, run_queue.queue)
                if isinstance(host, Busy):
                    run_queue.busy = host
                    break
                run_queue.busy = None
                self._dispatch_steps -= 1
                self._launch(ready, Attempt(now, remote=RemoteStatus(host=host)))

    def _set_aside(self, job: Job, now: float) -> bool:
        """Whether a ready job turns out not to be: its requirements may no longer be met, or its timer may be late."""
        is_late = job.wake_at is not None and job.wake_at <= now
        queue = self.job_table.run_queues[job.queue].queue
        may_be_unfit = queue.judges_hosts_for(job.spec) or job.owner in self.obstacles.of_owners
        if not (is_late or may_be_unfit or job.submission.id in self.dependencies.unmet):
            return False
        self._review(job, now)
        if job.id in self.jobs and self.jobs[job.id].state is State.PENDING:
            return False
        self._dispatch_steps -= 1
        self.job_table.user_shares.turns.served(job.owner)  # or a million such jobs would keep the turn
        return True

    def note_turn(self, job: Job) -> None:
        """The job's owner and its queue have had their turn."""
        self.job_table.user_shares.turns.served(job.owner)
        self.job_table.dispatcher.queue_turns.served(job.queue)

    def _launch(self, job: Job, attempt: Attempt) -> None:
        self.note_turn(job)
        started = replace(job, phase=attempts.unpaused(attempt, job.wake_at), changed_at=attempt.started_at)
        self._change(started, Action.LAUNCH)
        self._note_start(started)

    def _note_start(self, job: Job) -> None:
        """Free the jobs that waited for this one to begin, if it has."""
        if self.dependencies.unmet and _has_begun(job):
            self._pass_on(self.dependencies.verdicts(job.id, False, True, ["start"]))

    # The rules behind them

    def _change(self, job: Job, action: Action) -> None:
        self.job_table.put(job)
        self.instructions.append((action, job))

    def _review(self, job: Job, now: float, *, is_held: bool | None = None) -> None:
        """Put an unfinished job into the state that its circumstances call for. By default its hold stays as it is."""
        if job.stop:
            return
        if is_held is None:
            is_held = job.held
        if job.spec.deadline is not None and job.spec.deadline <= now:
            self.stop(job.id, _DEADLINE_PASSED, now)
        elif job.state in STARTED:
            self._review_started(job, now, is_held)
        else:
            self._wait(job, now, is_held=is_held, not_before=job.not_before)

    def _review_started(self, job: Job, now: float, is_held: bool) -> None:
        self.resuming.pop(job.id, None)
        queue = self.queue(job.queue)
        is_open, wake_at = self.obstacles.window(job, now)
        if not is_open and job.spec.restart_each_window:
            self.stop(job.id, _WINDOW_CLOSED, now)
            return
        suspension_ends_at = math.inf
        if is_held:
            suspension_ends_at = attempts.suspension_ends_at(job, queue, now)
        must_step_aside = suspension_ends_at <= now
        if must_step_aside and not attempts.can_step_aside(job, queue):
            self.stop(job.id, attempts.eviction(queue), now)
            return
        if not must_step_aside:
            wake_at = min(wake_at, suspension_ends_at)
        # A parked job has lent its CPUs out, so it stays parked until `advance` finds it some.
        is_parked = must_step_aside or not is_open or job.state is State.PARKED
        if is_parked and is_open and not is_held:
            self.resuming[job.id] = None
        reviewed = attempts.reviewed(job, now, is_held=is_held, is_parked=is_parked, wake_at=timer_for(wake_at))
        if reviewed.state in PAUSED and job.state not in PAUSED:
            self._change(reviewed, Action.PAUSE)
        elif job.state in PAUSED and reviewed.state not in PAUSED:
            self._change(reviewed, Action.RESUME)
        elif reviewed != self.jobs[job.id]:
            self.job_table.put(reviewed)

    def _wait(self, job: Job, now: float, *, is_held: bool, not_before: float | None) -> None:
        phase = self.obstacles.waiting_phase(job, now, is_held=is_held, not_before=not_before)
        if phase.state is not job.state:
            self.job_table.put(replace(job, phase=phase, changed_at=now))
            return
        waiting = replace(job, phase=phase)
        if waiting != self.jobs[job.id]:
            self.job_table.put(waiting)

    def _finish(self, job: Job, phase: FinishedPhase, now: float) -> None:
        self.job_table.put(replace(job, phase=phase, changed_at=now))
        submission = job.submission
        succeeded = isinstance(phase, Succeeded)
        self._pass_on(self.dependencies.verdicts(job.id, False, succeeded))
        if not submission.spec.array:
            self.dependencies.drop(submission)
            return
        if not succeeded and not submission.failed:
            submission.failed = True
            self._pass_on(self.dependencies.verdicts(submission.id, True, False, ["success"]))
        if not self.job_table.arrays[submission.id].unfinished:
            self._array_ended(submission)

    def _array_ended(self, submission: Submission) -> None:
        del self.job_table.arrays[submission.id]
        self._pass_on(self.dependencies.verdicts(submission.id, True, not submission.failed))
        self.dependencies.drop(submission)

    def _pass_on(self, verdicts: Iterable[Verdict]) -> None:
        for verdict in verdicts:
            # An array's first failure and its end bring the same verdict, and each has waiters of its own.
            self._followers.setdefault(verdict.key, []).append(self.dependencies.take_waiters(verdict.dependency))
            if verdict.key not in self.chores:
                self.chores.add(verdict.key, self._settle(verdict), verdict)

    def _settle(self, verdict: Verdict) -> Steps:
        """Free or fail the jobs that follow a job or an array that has ended."""
        never_met = why_never_met(verdict.dependency, verdict.succeeded)
        for submission in chain.from_iterable(self._followers[verdict.key]):
            if submission.id not in self.dependencies.unmet:  # its jobs have ended meanwhile
                yield
            elif never_met:
                yield from self._fail_all(submission, never_met)
            elif self.dependencies.meet(submission, verdict.dependency):
                yield from self._review_each(self._maker.ids_made(submission))
            else:
                yield
        del self._followers[verdict.key]

    def _fail_all(self, submission: Submission, cause: Cause) -> Steps:
        self._maker.fail_rest(submission, cause)
        stop = Stop(cause)
        for job_id in self._maker.ids_made(submission):
            # One that has started did so before the job that it follows was run again.
            if job_id in self.jobs and self.jobs[job_id].state not in STARTED:
                self.stop(job_id, stop, self.advanced_at)
            yield


def varies_admission(spec: JobSpec) -> bool:
    """Whether the jobs of a sweep differ in something that a queue or the host may refuse."""
    return spec.sweep is not None and any(place.path[0] in _ADMITTED_FIELDS for place in spec.sweep.places)


def _is_timed_ahead(job: Job, now: float) -> bool:
    """Timers that are due are left to a chore, but a started job is not left running outside its window."""
    return job.wake_at is not None and (job.wake_at > now or job.state in STARTED)


def _has_begun(job: Job) -> bool:
    return job.running_since is not None or bool(job.outcomes)
