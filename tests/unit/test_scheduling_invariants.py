"""The batch system under random events on a fake clock."""

from collections import Counter
from contextlib import suppress
from zoneinfo import ZoneInfo

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from jsim_provider.batch.calendar import window_state
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.instructions import Action
from jsim_provider.batch.job import FINISHED, STARTED, WAITING, Outcome, State, Stop, Submission
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.reasons import circumstances, explain, reason_key
from jsim_provider.batch.resources import Resources
from jsim_provider.batch.spec import Array, Dependency, JobSpec, Window
from jsim_provider.batch.system import BatchSystem
from jsim_provider.errors import JsimError
from jsim_provider.formats.status_codes import Code

CPUS, MEMORY, GPUS = 4, 100 << 30, ("0", "1")
UTC = ZoneInfo("UTC")
QUEUES = ("default", "other")
MORNINGS = (Window(tuple(range(7)), 0, 12 * 3600),)
picks = st.integers(0, 1000)


def seldom(strategy, usually=None):
    return st.one_of(st.just(usually), st.just(usually), strategy)


def new_system(queues, now):
    system = BatchSystem(Resources(CPUS, MEMORY, gpus=GPUS), UTC, hosts=None)
    for queue in queues:
        system.put_queue(queue, now)
    return system


class Scheduling(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now = 1_800_000_000.0
        self.system = new_system([Queue(name=name) for name in QUEUES], self.now)
        self.stored = {}  # every job, as the changes describe it
        self.launches = Counter()
        self.explanations = {}

    def pick(self, number, states):
        found = [job for job in self.stored.values() if job.state in states]
        return found[number % len(found)] if found else None

    def settle(self):
        """What the engine does after each event."""
        system = self.system
        system.advance(self.now)
        for before, after in system.job_table.changes:
            assert self.stored.get(after.id) == before
            self.stored[after.id] = after
        for action, job in system.instructions:
            if action is Action.LAUNCH:
                self.check_launch(job)
        system.job_table.changes, system.instructions = [], []

    def check_launch(self, job):
        self.launches[job.id] += 1
        queue, spec = self.system.queue(job.queue), job.spec
        assert self.launches[job.id] == job.attempt <= spec.retries + 1
        assert queue.enabled
        assert not job.held
        assert not self.system.draining
        assert (spec.start_at or 0) <= self.now < (spec.deadline or float("inf"))
        if queue.max_running_jobs:
            started = [each for each in self.stored.values() if each.queue == queue.name and each.state in STARTED]
            assert len(started) <= queue.max_running_jobs
        for dependency in spec.after:
            first = self.stored[dependency.target]
            targets = [
                self.stored[each] for each in (first.submission.job_ids if dependency.whole_array else [first.id])
            ]
            assert all(each.state in FINISHED for each in targets)
            succeeded = all(each.state is State.SUCCEEDED for each in targets)
            assert dependency.condition in ("any", "success" if succeeded else "failure")

    @rule(
        owner=st.sampled_from("abc"),
        spec=st.fixed_dictionaries(
            {
                "queue": st.sampled_from(QUEUES),
                "priority": seldom(st.integers(1, 3)),
                "hold": seldom(st.booleans(), False),
                "cpus": seldom(st.integers(1, CPUS + 1), 1),
                "memory_bytes": seldom(st.integers(1 << 30, MEMORY)),
                "resources": seldom(st.sampled_from([(("gpu", 1),), (("gpu", 2),)]), ()),
                "wall_seconds": seldom(st.sampled_from([10, 1000])),
                "retries": st.integers(0, 2),
                "windows": seldom(st.just(MORNINGS), ()),
                "array": seldom(st.builds(Array, st.just(1), st.integers(1, 5), st.just(1), seldom(st.integers(1, 2)))),
            }
        ),
        delay=seldom(st.integers(1, 100)),
        deadline=seldom(st.integers(101, 100_000)),
        follows=st.lists(st.tuples(picks, st.booleans(), st.sampled_from(["success", "failure", "any"])), max_size=2),
    )
    def submit(self, owner, spec, delay, deadline, follows):
        after = []
        for number, whole, condition in follows:
            if target := self.pick(number, WAITING | STARTED):
                whole = whole and bool(target.spec.array)
                after.append(Dependency(target.submission.id if whole else target.id, whole, condition))
        times = {"start_at": delay and self.now + delay, "deadline": deadline and self.now + deadline}
        submission = Submission(
            len(self.stored) + 1, owner, self.now, JobSpec(executable=b"x", after=tuple(after), **spec, **times)
        )
        # The engine settles dependencies on what has already failed.
        if not any(each.whole_array and self.stored[each.target].submission.failed for each in after):
            with suppress(JsimError):
                self.system.submit(submission, self.system.admit(submission.spec, submission.submitted_at))
        self.settle()

    @precondition(lambda self: self.pick(0, STARTED))
    @rule(number=picks, code=st.integers(0, 1))
    def end(self, number, code):
        job = self.pick(number, STARTED)
        self.system.ended(job.id, Outcome(job.started_at, self.now, code, cause=job.stop and job.stop.cause), self.now)
        self.settle()

    @precondition(lambda self: self.system.jobs)
    @rule(number=picks, verb=st.sampled_from(["hold", "release", "cancel", "move", "reprioritize"]))
    def control(self, number, verb):
        job, system = self.pick(number, WAITING | STARTED), self.system
        with suppress(JsimError):
            if verb == "cancel":
                system.stop(job.id, Stop(Cause(Code.CANCELLED, ("someone",))), self.now)
            elif verb == "move":
                system.move(job.id, QUEUES[number % 2], self.now)
            elif verb == "reprioritize":
                system.reprioritize(job.id, number % 3 + 1)
            else:
                getattr(system, verb)(job.id, self.now)
        self.settle()

    @rule(
        name=st.sampled_from(QUEUES),
        enabled=seldom(st.booleans(), True),
        limit=seldom(st.integers(0, 2)),
        flip=st.booleans(),
    )
    def configure(self, name, enabled, limit, flip):
        scale = {"priority_high": 3, "priority_low": 1} if flip else {}
        self.system.put_queue(Queue.new(name, {"enabled": enabled, "max_running_jobs": limit, **scale}), self.now)
        self.settle()

    @rule(seconds=st.sampled_from([1, 15, 200, 7 * 3600]), draining=seldom(st.booleans(), False))
    def pass_time(self, seconds, draining):
        self.now += seconds
        self.system.draining = draining
        self.settle()

    @rule()
    def restart(self):
        self.explanations.clear()  # as the cache is
        draining = self.system.draining
        self.system = new_system([self.system.queue(name) for name in QUEUES], self.now)
        self.system.draining = draining
        self.system.restore([job for job in self.stored.values() if job.state not in FINISHED], self.now)
        self.settle()

    @invariant()
    def memory_and_store_agree(self):
        assert self.system.jobs == {job.id: job for job in self.stored.values() if job.state not in FINISHED}
        assert self.system.next_wakeup > self.now

    @invariant()
    def nothing_is_overcommitted(self):
        started = [job for job in self.stored.values() if job.state in STARTED]
        cpus = sum(job.spec.cpus for job in started if job.state is not State.PARKED)
        memory = sum(job.spec.memory_bytes or 0 for job in started)
        gpus = [gpu for job in started for gpu in job.devices]
        assert self.system.resources.free == (CPUS - cpus, MEMORY - memory, len(GPUS) - len(set(gpus)))
        assert min(self.system.resources.free) >= 0
        assert len(gpus) == sum(dict(job.spec.resources).get("gpu", 0) for job in started)
        for submission, count in Counter(job.submission for job in started).items():
            assert count <= ((submission.spec.array and submission.spec.array.max_running) or count)

    @invariant()
    def positions_run_from_one_with_running_jobs_first(self):
        for name in QUEUES:
            jobs = [job for job in self.system.jobs.values() if job.queue == name]
            jobs.sort(key=lambda job: self.system.job_table.position(job.id))
            assert [self.system.job_table.position(job.id) for job in jobs] == list(range(1, len(jobs) + 1))
            running = [job.state is State.RUNNING for job in jobs]
            assert running == sorted(running, reverse=True)
            if ready := [job for job in jobs if job.state is State.PENDING]:
                assert ready[0].id == self.system.job_table.run_queues[name].head()

    @invariant()
    def jobs_with_one_reason_key_wait_for_one_reason(self):
        causes = {}
        for job in self.system.jobs.values():
            key = reason_key(job, self.system)
            if key is not None and job.id != self.system.job_table.dispatcher.reserved_for:
                assert causes.setdefault(key, explain(job, self.system)) == explain(job, self.system)

    @invariant()
    def the_same_circumstances_give_the_same_explanation(self):
        for job in (job for job in self.system.jobs.values() if job.state in WAITING):
            words = explain(job, self.system)
            assert self.explanations.setdefault((job, circumstances(self.system)), words) == words

    @invariant()
    def no_job_waits_without_a_reason(self):
        for job in self.system.jobs.values():
            assert str(explain(job, self.system)) not in ("Waiting for its turn", "Waiting for other jobs")
            siblings = [self.stored[each].state for each in job.submission.job_ids]
            if job.state is State.THROTTLED:
                assert (
                    sum(state in STARTED or state is State.PENDING for state in siblings) >= job.spec.array.max_running
                )
            if job.state is State.DEPENDENT:
                assert any(map(self.system.is_unfinished, job.spec.after))
            if job.state is State.RUNNING and job.spec.windows and not job.stop:
                assert window_state(job.spec.windows, UTC, self.now)[0]


TestScheduling = Scheduling.TestCase
TestScheduling.settings = settings(settings(), max_examples=120, stateful_step_count=50)
