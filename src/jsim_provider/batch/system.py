"""The batch system as a state machine: events in, changes and instructions out.

The caller applies any number of events, calls `advance`, stores `roster.changes`, and only then
carries out `instructions`. For a launch it is enough that the job was stored as cleared to start.
"""

import math
from collections import deque
from collections.abc import Iterable
from enum import Enum, auto
from typing import Any
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from jsim_provider.batch.admission import check_spec
from jsim_provider.batch.calendar import time_zone, window_state
from jsim_provider.batch.dependencies import Dependencies
from jsim_provider.batch.expansion import job_spec
from jsim_provider.batch.job import PAUSED, STARTED, Job, Outcome, State, Stop, Submission, Whereabouts
from jsim_provider.batch.placement import Busy, Hosts
from jsim_provider.batch.queue import DEFAULT_QUEUE, Queue
from jsim_provider.batch.resources import Resources
from jsim_provider.batch.roster import Roster
from jsim_provider.batch.spec import Dependency, JobSpec
from jsim_provider.errors import InvalidError, NotFoundError, RefusedError

MAX_RETRY_SECONDS = 3600
RECHECK_SECONDS = 2  # of unmet requirements; longer for each job of a large array
_ADMITTED_FIELDS = ("cpus", "memory_bytes", "wall_seconds", "cpu_milliseconds")  # that a sweep may vary
_DEADLINE_PASSED = Stop("Its deadline passed", State.FAILED)


class Action(Enum):
    LAUNCH = auto()
    PAUSE = auto()
    RESUME = auto()
    STOP = auto()
    REPRIORITIZE = auto()


class BatchSystem:
    def __init__(self, resources: Resources, zone: ZoneInfo, hosts: Hosts) -> None:
        self._hosts = hosts
        self.roster = Roster(resources)
        self.resources = resources
        self.jobs = self.roster.jobs
        self.zone = zone
        self.dependencies = Dependencies()
        self.draining = False
        self.drain_reason: str | None = None  # completes "because …", for a drain that nobody asked for
        self.missing_backends: dict[str, str] = {}  # by name, with words that complete "Waiting: …"
        self.instructions: list[tuple[Action, Job]] = []
        self.resuming: dict[int, None] = {}  # parked jobs whose window has opened, in order
        self._decided: deque[tuple[Submission, str | None]] = deque()

    # Queues

    def queue(self, name: str) -> Queue:
        if name not in self.roster.lineups:
            raise NotFoundError(f"There is no queue named {name!r}")
        return self.roster.lineups[name].queue

    def put_queue(self, queue: Queue, now: float) -> None:
        lineup = self.roster.lineups.get(queue.name)
        if lineup is None:
            return self.roster.new_lineup(queue)
        old = lineup.queue
        if (old.backend, old.backend_options) != (queue.backend, queue.backend_options) and (
            lineup.running or lineup.paused
        ):
            raise RefusedError(f"Queue {queue.name!r} has started jobs, so its backend can't change")
        if (old.priority_scale, old.backend) == (queue.priority_scale, queue.backend):
            lineup.queue = queue
            return None
        jobs = [job for job in self.jobs.values() if job.queue == queue.name]
        self.roster.new_lineup(queue, jobs)
        for job in jobs:
            self._review(job, now, priority=queue.clamp(job.priority))
        return None

    # Arrivals

    def admit(self, spec: JobSpec, now: float) -> Queue:
        """The queue that will take this job; or the reason why it is refused."""
        check_spec(spec)
        queue = self.queue(DEFAULT_QUEUE if spec.queue is None else spec.queue)
        if spec.priority is not None:
            queue.check_priority(spec.priority)
        if queue.is_local and (reason := self.resources.never_fits(spec)):
            raise RefusedError(f"The job can never run: {reason}")
        if spec.deadline is not None and spec.deadline <= now:
            raise InvalidError("The deadline has already passed")
        if spec.warning_signal is not None and not queue.wall_limit(spec):
            raise InvalidError("A warning signal needs a wall time limit to warn of")
        return queue

    def submit(self, submission: Submission, queue: Queue, doom: str | None = None) -> None:
        """Add its jobs, or none, to the queue that `admit` gave. `doom` is why a dependency can't be met."""
        spec, now = submission.spec, submission.submitted_at
        queue.check_entry(spec, submission.count, self.roster.lineups[queue.name].unfinished)
        if spec.array and spec.sweep and any(place.path[0] in _ADMITTED_FIELDS for place in spec.sweep.places):
            for index in spec.array.indexes:
                queue.check_limits(swept := job_spec(spec, index))
                self.admit(swept, now)
        priority = queue.default_priority if spec.priority is None else spec.priority
        self._note_dependencies(submission)
        first = Job(submission.id, submission, queue.name, priority, State.HELD, now, spec.hold, None, spec.start_at)
        model = self._placed(first, now)
        cap = spec.array.max_running if spec.array and model.state is State.PENDING else None
        self.roster.put_new(model, submission.job_ids[:cap])
        if cap:
            self.roster.put_new(replace(model, state=State.THROTTLED), submission.job_ids[cap:])
        if doom:
            self.dependencies.drop(submission)
            self._decided.append((submission, doom))

    def restore(self, jobs: Iterable[Job], now: float, cleared: Iterable[int] = (), cleared_at: float = 0) -> None:
        """Take back stored unfinished jobs, in order of ID. Those that were cleared to start may have."""
        latest = None
        for job in jobs:
            if job.submission is not latest:
                latest = job.submission
                self._note_dependencies(latest)
            self.roster.index(job)
        for job in filter(None, map(self.jobs.get, cleared)):
            if job.state is State.PENDING:
                self.roster.put(replace(job, state=State.RUNNING, changed_at=cleared_at, started_at=cleared_at))
        self.roster.arrays_with_room.update(self.roster.arrays)
        for job in list(self.jobs.values()):
            # The host may have grown or shrunk, and the clock may have been set back.
            if job.state in (State.UNFIT, State.PARKED) or job.wake_at or self.too_large(job):
                self._review_afresh(job, now)

    def is_unfinished(self, dependency: Dependency) -> bool:
        return dependency.target in (self.roster.arrays if dependency.whole_array else self.jobs)

    def _note_dependencies(self, submission: Submission) -> None:
        if submission.spec.after:
            self.dependencies.add(submission, filter(self.is_unfinished, submission.spec.after))

    # Requests

    def hold(self, job_id: int, now: float) -> None:
        """Keep a waiting job from starting, or suspend a started one."""
        self._review(self.jobs[job_id], now, held=True)

    def release(self, job_id: int, now: float) -> None:
        self._review(self.jobs[job_id], now, held=False)

    def reprioritize(self, job_id: int, priority: int) -> None:
        job = self.jobs[job_id]
        self.queue(job.queue).check_priority(priority)
        if job.where:
            self._change(replace(job, priority=priority), Action.REPRIORITIZE)
        else:
            self.roster.put(replace(job, priority=priority))

    def move(self, job_id: int, queue_name: str, now: float) -> None:
        job, target = self.jobs[job_id], self.queue(queue_name)
        if job.queue == target.name:
            return
        if job.state in STARTED:
            raise RefusedError(f"Job {job.id} has started, so it can't move to another queue")
        target.check_entry(job.spec, 1, self.roster.lineups[target.name].unfinished)
        if target.is_local and (reason := self.resources.never_fits(job.spec)):
            raise RefusedError(f"The job can never run on this host: {reason}")
        same_scale = self.queue(job.queue).priority_scale == target.priority_scale
        priority = job.priority if same_scale else target.default_priority
        self._review(job, now, queue=target.name, priority=priority)

    def stop(self, job_id: int, stop: Stop, now: float) -> None:
        job = self.jobs[job_id]
        if job.state not in STARTED:
            self._finish(replace(job, state=stop.state, cause=stop.cause, stop=stop), now)
        elif job.stop is None or (stop.kill and not job.stop.kill):
            self.resuming.pop(job.id, None)
            # A kill only hastens an earlier demand, which stays the reason why the job ended.
            demand = replace(job.stop, kill=True) if job.stop else stop
            self._change(replace(job, stop=demand, wake_at=None), Action.STOP)

    # News from the backend

    def progressed(self, job_id: int, where: Whereabouts, now: float) -> None:
        job = self.jobs[job_id]
        if where != job.where:
            job = replace(job, where=where)
            state = job.state if job.state is State.PARKED else _held(job) if job.state in PAUSED else where.state
            self.roster.put(_in_state(job, state, job.wake_at or math.inf, now))

    def ended(self, job_id: int, outcome: Outcome, now: float) -> None:
        where = self.jobs[job_id].where
        if where and outcome.host is None:
            outcome = replace(outcome, host=where.host or "")
        job = self._off_host(job_id)
        job = replace(job, outcomes=(*job.outcomes, outcome))
        if outcome.exit_code == 0 and outcome.cause is None:
            self._finish(replace(job, state=State.SUCCEEDED), now)
        elif job.stop and outcome.cause == job.stop.cause:
            self._finish(replace(job, state=job.stop.state, cause=outcome.cause), now)
        elif job.stop or len(job.outcomes) > job.spec.retries:
            self._finish(replace(job, state=State.FAILED, cause=outcome.cause), now)
        else:
            self.roster.put(self._placed(replace(job, not_before=now + _retry_delay(job)), now))

    def never_started(self, job_id: int, now: float) -> None:
        """A recorded launch did not take place, so the job waits again."""
        job = self._off_host(job_id)
        if job.stop:
            self._finish(replace(job, state=job.stop.state, cause=job.stop.cause), now)
        else:
            self.roster.put(self._placed(job, now))

    def _off_host(self, job_id: int) -> Job:
        self.resuming.pop(job_id, None)
        return replace(self.jobs[job_id], started_at=None, devices=(), where=None, paused_seconds=0.0)

    # Time

    @property
    def next_wakeup(self) -> float:
        return self.roster.timers[0][0] if self.roster.timers else math.inf

    def clock_set_back(self, now: float) -> None:
        for _, job_id in list(self.roster.timers):
            self._review_afresh(self.jobs[job_id], now)

    def _review_afresh(self, job: Job, now: float) -> None:
        """A start time is a time of day, but a retry's delay is a duration, which no clock makes longer."""
        if job.outcomes and job.not_before is not None:
            self._review(job, now, not_before=min(job.not_before, now + _retry_delay(job)))
        else:
            self._review(job, now)

    def advance(self, now: float) -> None:
        """Draw the consequences of the events so far and of the time, then start what can start."""
        while self._decided or self.next_wakeup <= now:
            if self._decided:
                self._settle(*self._decided.popleft(), now)
            else:
                self._review(self.jobs[self.roster.timers[0][1]], now)
        while self.roster.arrays_with_room:
            tally = self.roster.arrays.get(self.roster.arrays_with_room.pop())
            while tally and tally.throttled and tally.has_room:
                self._review(self.jobs[tally.throttled[0]], now)
        for job in [self.jobs[job_id] for job_id in self.resuming]:
            if min(self.roster.demand(job)[0], self.resources.total[0]) > max(self.resources.free[0], 0):
                break
            del self.resuming[job.id]
            self._change(_in_state(job, _unpaused(job), job.wake_at or math.inf, now), Action.RESUME)
        if not self.draining:
            self._dispatch(now)

    def _dispatch(self, now: float) -> None:
        # Nothing new starts here ahead of a job that has already begun.
        while not self.resuming and (ready := self.roster.dispatcher.next_job(now)):
            if not self._set_aside(ready, now):
                self._launch(replace(ready, devices=self.resources.pick_gpus(ready.spec)), now)
        for lineup in self.roster.lineups.values():
            while not lineup.queue.is_local and lineup.can_dispatch:
                if self._set_aside(ready := self.jobs[lineup.head()], now):
                    continue
                answer = self._hosts.reserve(ready, lineup.queue)
                lineup.busy = answer.reason if isinstance(answer, Busy) else None
                if isinstance(answer, Busy):
                    break
                self._launch(replace(ready, where=Whereabouts(host=answer)), now)

    def _set_aside(self, job: Job, now: float) -> bool:
        """Requirements that were met when the job became ready may no longer be."""
        if job.spec.requirements:
            self._review(job, now)
        return job.id not in self.jobs or self.jobs[job.id].state is not State.PENDING

    def _launch(self, job: Job, now: float) -> None:
        self.roster.user_shares.served(job.owner)
        self.roster.dispatcher.queue_shares.served(job.queue)
        self._change(replace(job, state=_unpaused(job), changed_at=now, started_at=now), Action.LAUNCH)

    # The rules behind them

    def _change(self, job: Job, action: Action) -> None:
        self.roster.put(job)
        self.instructions.append((action, job))

    def _review(self, job: Job, now: float, **changes: Any) -> None:
        """Put an unfinished job into the state that its circumstances now call for."""
        wanted = replace(job, **changes) if changes else job
        if job.stop:
            return
        if job.spec.deadline is not None and job.spec.deadline <= now:
            self.stop(job.id, _DEADLINE_PASSED, now)
        elif job.state in STARTED:
            self._review_started(wanted, now)
        elif (placed := self._placed(wanted, now)) != job:
            self.roster.put(placed)

    def _review_started(self, job: Job, now: float) -> None:
        window_open, wake_at = self._window(job, now)
        self.resuming.pop(job.id, None)
        if not window_open or job.state is State.PARKED:
            state = State.PARKED
            if window_open and not job.held:
                self.resuming[job.id] = None
        else:
            state = _held(job) if job.held else _unpaused(job)
        reviewed = _in_state(job, state, wake_at, now)
        if (state in PAUSED) != (job.state in PAUSED):
            self._change(reviewed, Action.PAUSE if state in PAUSED else Action.RESUME)
        elif reviewed != self.jobs[job.id]:
            self.roster.put(reviewed)

    def _placed(self, job: Job, now: float) -> Job:
        """The job in the waiting state that names its first obstacle."""
        window_open, wake_at = self._window(job, now)
        tally, obstacle = self.roster.arrays.get(job.submission.id), None
        if job.held:
            state = State.HELD
        elif job.submission.id in self.dependencies.unmet:
            state = State.DEPENDENT
        elif job.not_before is not None and job.not_before > now:
            state, wake_at = State.TIMED, min(job.not_before, job.spec.deadline or math.inf)
        elif not window_open:
            state = State.TIMED
        elif obstacle := self.too_large(job):
            state = State.UNFIT
        elif tally and not tally.has_room and job.state is not State.PENDING and job.state not in STARTED:
            state = State.THROTTLED
        elif job.spec.requirements and (obstacle := self._hosts.obstacle(job, self.queue(job.queue))):
            state, wake_at = State.UNFIT, min(wake_at, now + RECHECK_SECONDS + job.submission.count / 200)
        else:
            state = State.PENDING
        return _in_state(replace(job, obstacle=obstacle), state, wake_at, now)

    def too_large(self, job: Job) -> str | None:
        """After a restart with fewer resources."""
        return self.resources.never_fits(job.spec) if self.queue(job.queue).is_local else None

    def _window(self, job: Job, now: float) -> tuple[bool, float]:
        """Whether the job may run at this hour, and when that or its deadline next matters."""
        spec = job.spec
        is_open, changes_at = window_state(spec.windows, self.zone_of(spec), now) if spec.windows else (True, math.inf)
        return is_open, changes_at if spec.deadline is None else min(changes_at, spec.deadline)

    def zone_of(self, spec: JobSpec) -> ZoneInfo:
        return time_zone(spec.time_zone) if spec.time_zone else self.zone

    def _finish(self, job: Job, now: float) -> None:
        self.roster.put(replace(job, changed_at=now, wake_at=None))
        submission, succeeded = job.submission, job.state is State.SUCCEEDED
        ended = self.dependencies.target_ended
        self._decided.extend(ended(job.id, False, succeeded))
        if submission.spec.array:
            if not succeeded and not submission.failed:
                submission.failed = True
                self._decided.extend(ended(submission.id, True, False, ["success"]))
            if self.roster.arrays[submission.id].unfinished:
                return
            del self.roster.arrays[submission.id]
            self._decided.extend(ended(submission.id, True, not submission.failed))
        self.dependencies.drop(submission)

    def _settle(self, submission: Submission, doom: str | None, now: float) -> None:
        for job_id in submission.job_ids:
            if job_id not in self.jobs:
                continue
            if doom:
                self.stop(job_id, Stop(doom, State.FAILED), now)
            else:
                self._review(self.jobs[job_id], now)


def _retry_delay(job: Job) -> float:
    first_delay = job.spec.retry_seconds
    return min(first_delay * 2.0 ** min(len(job.outcomes) - 1, 64), max(first_delay, MAX_RETRY_SECONDS))


def _held(job: Job) -> State:
    return State.HELD_THERE if job.where and job.running_since is None else State.SUSPENDED


def _unpaused(job: Job) -> State:
    return job.where.state if job.where else State.RUNNING


def _in_state(job: Job, state: State, wake_at: float, now: float) -> Job:
    if state is not job.state:
        job = replace(job, state=state, changed_at=now, paused_seconds=job.paused_seconds_at(now))
    return replace(job, wake_at=wake_at if wake_at < math.inf else None)
