"""The batch system as a state machine: events in, changes and instructions out.

The caller applies any number of events, calls `advance`, stores `roster.changes`, and only then
carries out `instructions`.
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
from jsim_provider.batch.job import STARTED, Job, Outcome, State, Stop, Submission
from jsim_provider.batch.queue import DEFAULT_QUEUE, Queue
from jsim_provider.batch.resources import Resources
from jsim_provider.batch.roster import Roster
from jsim_provider.batch.spec import Dependency, JobSpec
from jsim_provider.errors import InvalidError, NotFoundError, RefusedError

MAX_RETRY_SECONDS = 3600
_DEADLINE_PASSED = Stop("Its deadline passed", State.FAILED)


class Action(Enum):
    LAUNCH = auto()
    PAUSE = auto()
    RESUME = auto()
    STOP = auto()


class BatchSystem:
    def __init__(self, resources: Resources, zone: ZoneInfo) -> None:
        self.roster = Roster(resources)
        self.resources = resources
        self.jobs = self.roster.jobs
        self.zone = zone
        self.dependencies = Dependencies()
        self.draining = False
        self.instructions: list[tuple[Action, Job]] = []
        self.resuming: dict[int, None] = {}  # parked jobs whose window has opened, in order
        self._decided: deque[tuple[Submission, str | None]] = deque()

    # Queues

    def queue(self, name: str) -> Queue:
        if name not in self.roster.lineups:
            raise NotFoundError(f"There is no queue named {name!r}")
        return self.roster.lineups[name].queue

    def put_queue(self, queue: Queue) -> None:
        lineup = self.roster.lineups.get(queue.name)
        if lineup and lineup.queue.priority_scale == queue.priority_scale:
            lineup.queue = queue
            return
        jobs = [job for job in self.jobs.values() if job.queue == queue.name] if lineup else []
        self.roster.new_lineup(queue, jobs)
        for job in jobs:
            if queue.clamp(job.priority) != job.priority:
                self.roster.put(replace(job, priority=queue.clamp(job.priority)))

    # Arrivals

    def admit(self, spec: JobSpec, now: float) -> Queue:
        """The queue that will take this job; or the reason why it is refused."""
        check_spec(spec)
        queue = self.queue(DEFAULT_QUEUE if spec.queue is None else spec.queue)
        if spec.priority is not None:
            queue.check_priority(spec.priority)
        if reason := self.resources.never_fits(spec):
            raise RefusedError(f"The job can never run: {reason}")
        if spec.deadline is not None and spec.deadline <= now:
            raise InvalidError("The deadline has already passed")
        if spec.warning_signal is not None and not queue.wall_limit(spec):
            raise InvalidError("A warning signal needs a wall time limit to warn of")
        return queue

    def submit(self, submission: Submission, doom: str | None = None) -> None:
        """Add its jobs, or none of them. `doom` is why a dependency on a finished job can't be met."""
        spec, now = submission.spec, submission.submitted_at
        queue = self.admit(spec, now)
        queue.check_entry(spec, submission.count, self.roster.lineups[queue.name].unfinished)
        priority = queue.default_priority if spec.priority is None else spec.priority
        self._note_dependencies(submission)
        first = Job(submission.id, submission, queue.name, priority, State.HELD, now, spec.hold, None, spec.start_at)
        model = self._placed(first, now)
        cap = spec.array.max_running if spec.array and model.state is State.PENDING else None
        for job_id in submission.job_ids:
            if job_id - submission.id == cap:
                model = replace(model, state=State.THROTTLED)
            self.roster.put(replace(model, id=job_id))
        if doom:
            self.dependencies.drop(submission)
            self._decided.append((submission, doom))

    def restore(self, jobs: Iterable[Job], now: float) -> None:
        """Take back stored unfinished jobs, in order of ID."""
        latest = None
        for job in jobs:
            if job.submission is not latest:
                latest = job.submission
                self._note_dependencies(latest)
            self.roster.index(job)
        self.roster.arrays_with_room.update(self.roster.arrays)
        for job in list(self.jobs.values()):
            # The host may have grown or shrunk, and the clock may have been set back.
            if job.state in (State.UNFIT, State.PARKED) or job.wake_at or self.resources.never_fits(job.spec):
                self._review(job, now)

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
        self.roster.put(replace(job, priority=priority))

    def move(self, job_id: int, queue_name: str) -> None:
        job, target = self.jobs[job_id], self.queue(queue_name)
        if job.queue == target.name:
            return
        if job.state in STARTED:
            raise RefusedError(f"Job {job.id} has started, so it can't move to another queue")
        target.check_entry(job.spec, 1, self.roster.lineups[target.name].unfinished)
        same_scale = self.queue(job.queue).priority_scale == target.priority_scale
        priority = job.priority if same_scale else target.default_priority
        self.roster.put(replace(job, queue=target.name, priority=priority))

    def stop(self, job_id: int, stop: Stop, now: float) -> None:
        job = self.jobs[job_id]
        if job.state not in STARTED:
            self._finish(replace(job, state=stop.state, cause=stop.cause, stop=stop), now)
        elif job.stop is None or (stop.kill and not job.stop.kill):
            self.resuming.pop(job.id, None)
            self._change(replace(job, stop=stop, wake_at=None), Action.STOP)

    # News from the backend

    def ended(self, job_id: int, outcome: Outcome, now: float) -> None:
        job = self._off_host(job_id)
        job = replace(job, outcomes=(*job.outcomes, outcome))
        if outcome.exit_code == 0 and outcome.cause is None:
            self._finish(replace(job, state=State.SUCCEEDED), now)
        elif job.stop and outcome.cause == job.stop.cause:
            self._finish(replace(job, state=job.stop.state, cause=outcome.cause), now)
        elif job.stop or len(job.outcomes) > job.spec.retries:
            self._finish(replace(job, state=State.FAILED, cause=outcome.cause), now)
        else:
            first_delay = job.spec.retry_seconds
            delay = min(first_delay * 2 ** (len(job.outcomes) - 1), max(first_delay, MAX_RETRY_SECONDS))
            self.roster.put(self._placed(replace(job, not_before=now + delay), now))

    def never_started(self, job_id: int, now: float) -> None:
        """A recorded launch did not take place, so the job waits again."""
        job = self._off_host(job_id)
        if job.stop:
            self._finish(replace(job, state=job.stop.state, cause=job.stop.cause), now)
        else:
            self.roster.put(self._placed(job, now))

    def _off_host(self, job_id: int) -> Job:
        self.resuming.pop(job_id, None)
        return replace(self.jobs[job_id], started_at=None, devices=())

    # Time

    @property
    def next_wakeup(self) -> float:
        return self.roster.timers[0][0] if self.roster.timers else math.inf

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
            if min(self.roster.demand(job)[0], self.resources.total[0]) > self.resources.free[0]:
                return  # nothing new starts ahead of a job that has already begun
            del self.resuming[job.id]
            self._change(replace(job, state=State.RUNNING, changed_at=now), Action.RESUME)
        while not self.draining and (ready := self.roster.dispatcher.next_job(now)):
            self.roster.user_shares.served(ready.owner)
            self.roster.dispatcher.queue_shares.served(ready.queue)
            devices = self.resources.pick_gpus(ready.spec)
            self._change(
                replace(ready, state=State.RUNNING, changed_at=now, started_at=now, devices=devices),
                Action.LAUNCH,
            )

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
            state = State.SUSPENDED if job.held else State.RUNNING
        reviewed = _in_state(job, state, wake_at, now)
        if (state is State.RUNNING) != (job.state is State.RUNNING):
            self._change(reviewed, Action.RESUME if state is State.RUNNING else Action.PAUSE)
        elif reviewed != self.jobs[job.id]:
            self.roster.put(reviewed)

    def _placed(self, job: Job, now: float) -> Job:
        """The job in the waiting state that names its first obstacle."""
        window_open, wake_at = self._window(job, now)
        tally = self.roster.arrays.get(job.submission.id)
        if job.held:
            state = State.HELD
        elif job.submission.id in self.dependencies.unmet:
            state = State.DEPENDENT
        elif job.not_before is not None and job.not_before > now:
            state, wake_at = State.TIMED, min(job.not_before, job.spec.deadline or math.inf)
        elif not window_open:
            state = State.TIMED
        elif self.resources.never_fits(job.spec):
            state = State.UNFIT
        elif tally and not tally.has_room and job.state is not State.PENDING and job.state not in STARTED:
            state = State.THROTTLED
        else:
            state = State.PENDING
        return _in_state(job, state, wake_at, now)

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


def _in_state(job: Job, state: State, wake_at: float, now: float) -> Job:
    changed_at = job.changed_at if state is job.state else now
    return replace(job, state=state, changed_at=changed_at, wake_at=wake_at if wake_at < math.inf else None)
