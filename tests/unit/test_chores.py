"""Events that concern many jobs are worked off in turns, and a restart between any two turns loses nothing."""

from collections import Counter
from zoneinfo import ZoneInfo

import msgspec
import pytest

from jsim_provider.batch.causes import Cause
from jsim_provider.batch.chores import Memo, arrival_key
from jsim_provider.batch.instructions import Action
from jsim_provider.batch.job import FINISHED, Outcome, State, Submission
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.reasons import explain
from jsim_provider.batch.resources import Resources
from jsim_provider.batch.spec import Array, Dependency, JobSpec
from jsim_provider.batch.system import BatchSystem
from jsim_provider.errors import RefusedError
from jsim_provider.formats.status_codes import Code

MANY = 3000
SHARE = 100
MOST_AT_ONCE = 1000


class Cluster:
    """The backend of every queue that is not local."""

    def reserve(self, job, queue):
        return None

    def takes_whole(self, spec, queue):
        return True


class Server:
    """Commits a share of changes at a time, as the engine does."""

    def __init__(self, *, restarts=False, **queue):
        self.now = 1_800_000_000.0
        self.restarts = restarts
        self.queue = Queue(name="default", **queue)
        self.jobs, self.submissions, self.memos = {}, {}, {}
        self.next_id = 1
        self.start()

    def start(self):
        self.system = BatchSystem(Resources(1, 1 << 30), ZoneInfo("UTC"), hosts=Cluster())
        self.system.put_queue(self.queue, self.now)
        self.system.restore(
            [job for _, job in sorted(self.jobs.items()) if job.state not in FINISHED],
            self.now,
            memos=[msgspec.json.decode(memo, type=Memo) for memo in self.memos.values()],
            arriving={number: each for number, each in self.submissions.items() if f"arrival {number}" in self.memos},
        )

    def commit(self):
        job_table, chores = self.system.job_table, self.system.chores
        self.system.advance(self.now, has_time=lambda: len(job_table.changes) < SHARE)
        assert len(job_table.changes) <= MOST_AT_ONCE
        self.jobs.update((after.id, after) for _, after in job_table.changes)
        job_table.changes.clear()
        for key, memo in chores.changed_memos.items():
            self.memos.pop(key, None)
            if memo is not None:
                self.memos[key] = msgspec.json.encode(memo)
        chores.changed_memos.clear()

    def settle(self):
        self.commit()
        if self.restarts:
            self.start()
            self.commit()
        while self.system.has_more_to_do:
            self.commit()
        assert not self.memos

    def submit(self, owner="a", count=None, cap=None, never_met=None, **options):
        spec = JobSpec(executable=b"x", array=count and Array(1, count, 1, cap), **options)
        submission = Submission(self.next_id, owner, self.now, spec)
        self.system.submit(submission, self.system.admit(spec, self.now), never_met)
        self.submissions[submission.id] = submission
        self.next_id += submission.count
        self.commit()
        return submission.id

    def end(self, job_id, code=0):
        self.system.ended(job_id, Outcome(self.now, self.now, code), self.now)

    def configure(self, **settings):
        self.queue = self.queue.changed(settings)
        self.system.put_queue(self.queue, self.now)

    def wait(self, seconds):
        self.now += seconds
        self.settle()

    def ordered(self, action):
        return [job.id for each, job in self.system.instructions if each is action]

    def states(self, first):
        return Counter(self.jobs[job_id].state for job_id in self.submissions[first].job_ids)


@pytest.fixture(params=[False, True], ids=["steady", "restarted"])
def server(request):
    return Server(restarts=request.param)


def test_a_large_array_arrives_whole_and_keeps_to_its_cap(server):
    array = server.submit(count=MANY, cap=1500)
    server.settle()
    assert server.states(array) == {State.RUNNING: 1, State.PENDING: 1499, State.THROTTLED: MANY - 1500}
    assert server.system.job_table.arrays[array].unfinished == MANY


@pytest.mark.parametrize("has_arrived", [True, False])
@pytest.mark.parametrize(
    ("code", "expected"), [(0, {State.RUNNING: 1, State.PENDING: MANY - 1}), (1, {State.FAILED: MANY})]
)
def test_every_follower_hears_of_its_target_s_end(server, has_arrived, code, expected):
    target = server.submit()
    array = server.submit(count=MANY, after=(Dependency(target),))
    if has_arrived:
        server.settle()
    server.end(target, code)
    server.settle()
    assert server.states(array) == expected


def test_a_doomed_job_that_is_released_before_its_turn_never_starts(server):
    target = server.submit()
    array = server.submit(count=MANY, after=(Dependency(target),), hold=True)
    server.settle()
    server.end(target, 1)
    server.commit()
    server.system.release(array + MANY - 1, server.now)
    server.settle()
    assert server.states(array) == {State.FAILED: MANY}


def test_an_array_that_is_doomed_as_it_comes_fails_whole(server):
    array = server.submit(count=MANY, never_met=Cause(Code.DEPENDENCY_NEVER_MET, ("job 0 did not succeed",)))
    server.settle()
    assert server.states(array) == {State.FAILED: MANY}
    assert not server.system.job_table.arrays


def test_no_job_starts_past_a_deadline_that_many_share(server):
    blocker = server.submit()
    array = server.submit(count=MANY, deadline=server.now + 10)
    server.settle()
    server.now += 10
    server.end(blocker)
    server.settle()
    assert server.states(array) == {State.FAILED: MANY}


def test_another_user_s_start_time_is_kept_while_many_jobs_fall_due():
    server = Server()
    server.submit("a", count=MANY, start_at=server.now + 10)
    other = server.submit("b", start_at=server.now + 10)
    server.settle()
    server.now += 10
    server.commit()
    assert server.jobs[other].state is not State.TIMED
    assert server.system.has_more_to_do


def test_a_queue_s_jobs_are_reordered_through_two_changes_of_scale(server):
    blocker = server.submit()
    low, high = server.submit(count=MANY, priority=90), server.submit(count=MANY, priority=10)
    server.settle()
    server.configure(priority_high=20, priority_low=80)
    server.commit()
    server.configure(priority_high=70, priority_low=30)
    server.end(blocker)
    server.settle()
    assert server.jobs[low].state is State.RUNNING
    assert {server.jobs[job_id].priority for job_id in server.submissions[low].job_ids} == {70}
    assert server.system.job_table.position(high) == MANY + 1


def test_jobs_yet_to_be_made_count_against_the_queue_s_size():
    server = Server(max_total_jobs=MANY)
    server.submit(count=MANY)
    with pytest.raises(RefusedError, match="full"):
        server.submit()


def test_an_array_for_another_system_is_launched_before_its_jobs_are_made():
    server = Server(backend="cluster")
    array = server.submit(count=MANY)
    assert server.system.instructions[0][0] is Action.LAUNCH_ARRAY
    assert len(server.jobs) < SHARE
    assert not server.system.has_more_to_do
    server.system.chores.wake(arrival_key(array))
    server.settle()
    assert server.states(array) == {State.HANDED_OVER: MANY}
    assert server.ordered(Action.ADOPT) == list(range(array, array + MANY))
    assert not server.ordered(Action.LAUNCH)


def test_a_new_server_has_all_of_a_launched_array_from_its_start_and_launches_none_again():
    server = Server(backend="cluster")
    array = server.submit(count=MOST_AT_ONCE)
    launched_at = server.now
    server.now += 10
    server.start()
    assert [job.started_at for job in server.system.jobs.values()] == [launched_at] * MOST_AT_ONCE
    server.settle()
    assert server.system.job_table.arrays[array].unfinished == MOST_AT_ONCE
    assert not server.system.instructions


def test_a_queue_keeps_its_backend_while_launched_jobs_are_yet_to_be_made():
    server = Server(backend="cluster")
    server.submit(count=MANY)
    for job_id in list(server.system.jobs):
        server.end(job_id)
    with pytest.raises(RefusedError, match="has started jobs"):
        server.configure(backend="local")


@pytest.mark.parametrize(
    ("queue", "array", "started"),
    [
        ({"enabled": False}, {}, 0),
        ({"max_running_jobs": 5}, {}, 5),
        ({"user_max_running": 5}, {}, 5),
        ({}, {"cap": 5}, 5),
        ({}, {"hold": True}, 0),
        ({}, {"start_at": 1_900_000_000.0}, 0),
        ({}, {"never_met": Cause(Code.DEPENDENCY_NEVER_MET, ("job 0 did not succeed",))}, 0),
    ],
)
def test_an_array_with_anything_in_its_way_is_not_launched_whole(queue, array, started):
    server = Server(backend="cluster", **queue)
    server.submit(count=SHARE, **array)
    server.settle()
    assert not server.ordered(Action.LAUNCH_ARRAY)
    assert len(server.ordered(Action.LAUNCH)) == started


def test_an_array_does_not_pass_ready_jobs():
    server = Server(backend="cluster", enabled=False)
    server.submit()
    server.configure(enabled=True)
    server.submit(count=2)
    assert server.ordered(Action.LAUNCH) == [1, 2, 3]


def test_a_user_s_bound_on_waiting_jobs_leaves_others_alone(server):
    first = server.submit("a", count=MANY)
    server.settle()
    server.system.job_table.backlog.max_jobs_a_user = MANY
    with pytest.raises(RefusedError, match="max_waiting_jobs"):
        server.submit("a")
    server.submit("b")
    server.end(first)
    server.submit("a")


def test_long_commands_count_by_their_size_and_leave_room_for_the_next_user():
    server = Server()
    server.system.job_table.backlog.max_bytes = 1_000_000
    long_command = {"arguments": (b"x" * 100_000,)}
    for _ in range(7):
        server.submit("a", **long_command)
    with pytest.raises(RefusedError, match="backlog_memory"):
        server.submit("a", **long_command)
    server.submit("b", **long_command)


def test_a_job_suspended_past_the_queue_s_wall_limit_lends_its_slot(server):
    server.configure(max_wall_seconds=100)
    suspended, waiting = server.submit(), server.submit()
    for _ in range(2):  # the suspensions add up
        server.system.release(suspended, server.now)
        server.system.hold(suspended, server.now)
        assert server.jobs[waiting].state is State.PENDING
        server.wait(50)
    assert server.jobs[waiting].state is State.RUNNING
    server.system.release(suspended, server.now)
    server.settle()
    assert str(explain(server.jobs[suspended], server.system)) == "Suspended: it is resumed, and waits for a free slot"
    server.end(waiting)
    server.settle()
    assert server.jobs[suspended].state is State.RUNNING


@pytest.mark.parametrize(("queue", "job"), [({}, {"memory_bytes": 1 << 29}), ({"max_running_jobs": 1}, {})])
def test_one_that_holds_what_it_can_t_lend_is_ended(server, queue, job):
    suspended = server.submit(**job)
    server.system.hold(suspended, server.now)
    server.wait(1000)
    assert server.jobs[suspended].stop is None
    server.configure(max_wall_seconds=100, **queue)
    server.settle()
    assert server.jobs[suspended].stop.cause.code is Code.SUSPENSION_LIMIT
