"""Making the jobs of an accepted submission.

Of a large array only the first jobs are made at once, and the rest by a chore. An array whose jobs would all go to
another system at once is launched whole, and its jobs are made as started ones.
"""

from typing import Protocol

from msgspec.structs import replace

from jsim_provider.batch.causes import Cause
from jsim_provider.batch.chores import Arrival, Chores, Steps
from jsim_provider.batch.instructions import Action
from jsim_provider.batch.job import Job, RemoteStatus, State, Stop, Submission
from jsim_provider.batch.job_table import JobTable
from jsim_provider.batch.obstacles import Obstacles
from jsim_provider.batch.placement import Hosts
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.states import Attempt, HandedOver, Held, Throttled

_JOBS_MADE_A_STEP = 32


class Rules(Protocol):
    """The batch system, whose rules hold for new jobs as for all others."""

    advanced_at: float
    draining: bool
    instructions: list[tuple[Action, Job]]

    def unfinished_in(self, queue: str) -> int:
        """Jobs that are accepted and yet to be made count too."""

    def refusal_of_swept(self, job: Job, now: float) -> Cause | None:
        """Why its queue does not take this job of a sweep."""

    def note_turn(self, job: Job) -> None:
        """The job's owner and its queue have had their turn."""

    def stop(self, job_id: int, stop: Stop, now: float) -> None:
        """End a waiting job at once."""


class JobMaker:
    """Puts new jobs into the table, and keeps an arrival for each array that has more to come."""

    def __init__(self, rules: Rules, job_table: JobTable, obstacles: Obstacles, chores: Chores, hosts: Hosts) -> None:
        self._rules = rules
        self._job_table = job_table
        self._obstacles = obstacles
        self._chores = chores
        self._hosts = hosts
        self.arrivals: dict[int, Arrival] = {}  # by the array's first ID

    def arrivals_in(self, queue: str) -> list[Arrival]:
        """The arrays that have jobs yet to be made in this queue."""
        return [arrival for arrival in self.arrivals.values() if arrival.queue == queue]

    def ids_made(self, submission: Submission) -> range:
        """Of its jobs that have been made so far."""
        arrival = self.arrivals.get(submission.id)
        if arrival is None:
            return submission.job_ids
        return range(submission.id, arrival.next_id)

    def begin(self, submission: Submission, queue: Queue, failure: Cause | None) -> None:
        """Make its first jobs, and leave any others to a chore. With a `failure`, each fails as it is made."""
        spec, now = submission.spec, submission.submitted_at
        priority = spec.priority
        if priority is None:
            priority = queue.default_priority
        arrival = Arrival(
            first_id=submission.id,
            next_id=submission.id,
            last_id=submission.job_ids[-1],
            queue=queue.name,
            priority=priority,
            failure=failure,
        )
        if spec.array:
            self._job_table.tally_of(submission).unfinished += submission.count
        if spec.array and self._can_launch_whole(submission, arrival, now):
            self._launch_whole(submission, arrival, now)
        else:
            self._make_jobs(submission, arrival, now)
        if arrival.remaining:
            self._expect(submission, arrival)

    def restore(self, submission: Submission, arrival: Arrival) -> None:
        """Go on with an arrival that an earlier server stored."""
        self._job_table.tally_of(submission).unfinished += arrival.remaining
        self._job_table.backlog.restore(submission, arrival.remaining)
        if arrival.launched_at is None:
            self._expect(submission, arrival)
            return
        # Its backend is about to be told of all the jobs that it may have.
        self._make_started_jobs(submission, arrival, arrival.remaining)
        self._chores.changed_memos[arrival.key] = None

    def fail_rest(self, submission: Submission, cause: Cause) -> None:
        """Have any jobs that are yet to be made fail as they are. An earlier cause stays."""
        arrival = self.arrivals.get(submission.id)
        if arrival and not arrival.failure:
            arrival.failure = cause
            self._chores.changed_memos[arrival.key] = arrival

    def drop_rest(self, submission: Submission) -> None:
        """Make no more jobs of an array that is among the arrivals."""
        arrival = self.arrivals.pop(submission.id)
        self._chores.drop(arrival.key)
        self._job_table.backlog.remove(submission, arrival.remaining)
        self._job_table.tally_of(submission).unfinished -= arrival.remaining

    # An array that is launched whole

    def _can_launch_whole(self, submission: Submission, arrival: Arrival, now: float) -> bool:
        spec = submission.spec
        assert spec.array
        queue = self._job_table.run_queues[arrival.queue].queue
        if queue.is_local or arrival.failure or queue.judges_hosts_for(spec):
            return False
        if spec.array.max_running and spec.array.max_running < submission.count:
            return False
        if not self._has_way_clear(queue, submission.count):
            return False
        first = self._next_waiting(submission, arrival, now)
        if first.state is not State.PENDING or first.wake_at is not None:
            return False
        return self._hosts.takes_whole(spec, queue)

    def _has_way_clear(self, queue: Queue, count: int) -> bool:
        """Whether so many new jobs could all start now, without passing any other."""
        run_queue = self._job_table.run_queues[queue.name]
        if self._rules.draining or not queue.enabled or queue.has_user_limits or run_queue.earlier_scales:
            return False
        if queue.max_running_jobs and self._rules.unfinished_in(queue.name) + count > queue.max_running_jobs:
            return False
        if run_queue.ready_by_owner:
            return False
        return all(arrival.launched_at is not None for arrival in self.arrivals_in(queue.name))

    def _launch_whole(self, submission: Submission, arrival: Arrival, now: float) -> None:
        arrival.launched_at = now
        first = self._next_started(submission, arrival)
        self._rules.note_turn(first)
        self._rules.instructions.append((Action.LAUNCH_ARRAY, first))
        # The launch waits for the jobs that are made now, so they are as few as can be unless that spares a chore.
        count = submission.count
        if count > _JOBS_MADE_A_STEP:
            count = 1
        self._have_adopted(self._make_started_jobs(submission, arrival, count))

    def _have_adopted(self, ids: range) -> None:
        jobs = self._job_table.jobs
        self._rules.instructions += [(Action.ADOPT, jobs[job_id]) for job_id in ids]

    # A few jobs at a time

    def _expect(self, submission: Submission, arrival: Arrival) -> None:
        self.arrivals[submission.id] = arrival
        is_launched = arrival.launched_at is not None
        self._chores.add(arrival.key, self._arrive(submission, arrival), arrival, is_asleep=is_launched)

    def _arrive(self, submission: Submission, arrival: Arrival) -> Steps:
        self._make_jobs(submission, arrival, self._rules.advanced_at)
        while arrival.remaining:
            yield
            self._make_jobs(submission, arrival, self._rules.advanced_at)
        del self.arrivals[submission.id]

    def _make_jobs(self, submission: Submission, arrival: Arrival, now: float) -> None:
        """The next few of a submission. Those of a sweep differ, so they are made one by one."""
        count = min(arrival.remaining, _JOBS_MADE_A_STEP)
        if submission.spec.sweep:
            count = 1
        if arrival.launched_at is None:
            self._make_waiting_jobs(submission, arrival, count, now)
        else:
            self._have_adopted(self._make_started_jobs(submission, arrival, count))

    def _make_started_jobs(self, submission: Submission, arrival: Arrival, count: int) -> range:
        model = self._next_started(submission, arrival)
        ids = self._take_ids(submission, arrival, count)
        self._job_table.put_new(model, ids)
        return ids

    def _make_waiting_jobs(self, submission: Submission, arrival: Arrival, count: int, now: float) -> None:
        model = self._next_waiting(submission, arrival, now)
        ids = self._take_ids(submission, arrival, count)
        room = count
        if submission.spec.array:
            tally = self._job_table.tally_of(submission)
            if tally.cap and model.state is State.PENDING:
                room = tally.cap - tally.under_way
                if tally.throttled:  # those go first
                    room = 0
        self._job_table.put_new(model, ids[:room])
        if room < count:
            self._job_table.put_new(replace(model, phase=Throttled(model.wake_at, model.not_before)), ids[room:])
        cause = arrival.failure or self._rules.refusal_of_swept(model, now)
        if cause:
            for job_id in ids:
                self._rules.stop(job_id, Stop(cause), now)

    def _next_unplaced(self, submission: Submission, arrival: Arrival) -> Job:
        queue = self._job_table.run_queues[arrival.queue].queue
        return Job(
            id=arrival.next_id,
            submission=submission,
            queue=arrival.queue,
            priority=queue.clamp(arrival.priority),
            phase=Held(),
            changed_at=submission.submitted_at,
        )

    def _next_waiting(self, submission: Submission, arrival: Arrival, now: float) -> Job:
        spec = submission.spec
        job = self._next_unplaced(submission, arrival)
        phase = self._obstacles.waiting_phase(job, now, is_held=spec.hold, not_before=spec.start_at)
        return replace(job, phase=phase)

    def _next_started(self, submission: Submission, arrival: Arrival) -> Job:
        assert arrival.launched_at is not None
        attempt = Attempt(arrival.launched_at, remote=RemoteStatus())
        return replace(self._next_unplaced(submission, arrival), phase=HandedOver(attempt))

    def _take_ids(self, submission: Submission, arrival: Arrival, count: int) -> range:
        ids = range(arrival.next_id, arrival.next_id + count)
        arrival.next_id += count
        if submission.spec.array:
            self._job_table.tally_of(submission).unfinished -= count  # as they are put, they are counted again
        return ids
