"""Which job starts when, in worked cases."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import STARTED, Outcome, State, Stop, Submission
from jsim_provider.batch.notation import parse_window
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.reasons import explain
from jsim_provider.batch.resources import Resources
from jsim_provider.batch.spec import Array, Dependency, JobSpec
from jsim_provider.batch.system import BatchSystem
from jsim_provider.errors import RefusedError
from jsim_provider.formats.status_codes import Code
from jsim_provider.options.limits import MAX_RESTARTED_ATTEMPTS

UTC = ZoneInfo("UTC")
MONDAY_NOON = datetime(2027, 1, 4, 12, tzinfo=UTC).timestamp()


class Host:
    def __init__(self, cpus, **resources):
        self.now, self.next_id = MONDAY_NOON, 1
        self.system = BatchSystem(Resources(cpus, 1000 << 20, **resources), UTC, hosts=None)
        for name in ("default", "other"):
            self.system.put_queue(Queue(name=name), self.now)

    def submit(self, owner="a", **spec):
        submission = Submission(self.next_id, owner, self.now, JobSpec(executable=b"x", **spec))
        self.system.submit(submission, self.system.admit(submission.spec, submission.submitted_at))
        self.next_id += submission.count
        self.wait(0)
        return submission.id

    def set(self, **settings):
        self.system.put_queue(self.system.queue("default").changed(settings), self.now)

    def wait(self, seconds):
        self.now += seconds
        self.system.advance(self.now)

    def end(self, job, code=0):
        self.system.ended(job, Outcome(self.now, self.now, code), self.now)
        self.wait(0)

    @property
    def running(self):
        return {job.id for job in self.system.jobs.values() if job.state is State.RUNNING}

    def why(self, job_id):
        latest = next(job for _, job in reversed(self.system.job_table.changes) if job.id == job_id)
        return str(explain(latest, self.system))


def test_only_jobs_that_end_in_time_fill_the_gap_before_a_large_one():
    host = Host(4)
    first, large = host.submit(cpus=2, wall_seconds=100), host.submit(cpus=4)
    endless, long, short = host.submit(), host.submit(wall_seconds=101), host.submit(wall_seconds=50)
    assert host.running == {first, short}
    assert host.why(large) == "Waiting for 4 free slots"
    assert f"kept for job {large}" in host.why(endless) == host.why(long)
    host.end(short)
    host.end(first)
    assert host.running == {large}


def test_estimates_guide_backfill_where_there_is_no_wall_limit():
    host = Host(4)
    first = host.submit(cpus=2, expected_seconds=100)
    host.submit(cpus=4)
    for too_long in ({}, {"expected_seconds": 0}, {"expected_seconds": 101}, {"wall_seconds": 101}):
        host.submit(**too_long)
    host.submit(expected_seconds=50, wall_seconds=200)
    short = host.submit(expected_seconds=50)
    assert host.running == {first, short}


def test_a_queues_wall_limit_overrules_an_estimate():
    host = Host(4)
    host.set(max_wall_seconds=1000)
    first = host.submit(cpus=2, wall_seconds=100)
    host.submit(cpus=4)
    host.submit(expected_seconds=50)
    limited = host.submit(wall_seconds=50)
    assert host.running == {first, limited}


def test_a_job_that_outruns_its_estimate_goes_on_and_nothing_more_passes_the_large_job():
    host = Host(4)
    first, large = host.submit(cpus=2, expected_seconds=100), host.submit(cpus=4)
    late = host.submit(expected_seconds=10)
    host.wait(200)
    host.end(first)
    host.submit(expected_seconds=1)
    assert host.running == {late}
    host.end(late)
    assert host.running == {large}


def test_time_spent_suspended_does_not_count_towards_an_estimate():
    host = Host(4)
    first = host.submit(cpus=2, expected_seconds=100)
    host.system.hold(first, host.now)
    host.wait(1000)
    host.system.release(first, host.now)
    host.submit(cpus=4)
    short = host.submit(expected_seconds=50)
    assert host.running == {first, short}


@pytest.mark.parametrize("limit", [None, 30])
@pytest.mark.parametrize("small", [{}, {"owner": "b"}, {"queue": "other"}])
def test_a_stream_of_small_jobs_does_not_starve_a_large_one(limit, small):
    host = Host(4)
    for _ in range(3):
        host.submit(wall_seconds=limit, **small)
    large = host.submit(exclusive=True)
    for _ in range(10):
        host.submit(wall_seconds=limit, **small)
        host.wait(10)
        if large in host.running:
            return
        host.end(min(host.running))
    pytest.fail("the large job never started")


def test_a_job_that_waits_for_a_gpu_does_not_hold_up_the_other_cpus():
    host = Host(4, gpus=["0", "3"])
    first, second, third = (host.submit(resources=(("gpu", 1),)) for _ in range(3))
    plain = host.submit()
    assert host.running == {first, second, plain}
    assert host.why(third) == "Waiting for 1 of 'gpu'"
    host.end(second)
    assert [host.system.jobs[job].devices for job in (first, third)] == [("0",), ("3",)]


@pytest.mark.parametrize("spec", [{"cpus": 5}, {"memory_bytes": 2 << 30}, {"resources": (("licence", 1),)}])
def test_what_can_never_fit_is_refused(spec):
    with pytest.raises(RefusedError, match="can never run"):
        Host(4).submit(**spec)


def test_queues_take_turns():
    host = Host(1)
    host.submit(array=Array(1, 100))
    other = host.submit(queue="other")
    host.end(1)
    assert host.running == {other}


def test_whoever_holds_least_goes_next_but_a_shared_priority_comes_first():
    host = Host(3)
    host.set(shared_priority=1)
    host.submit("a", array=Array(1, 10))
    late, urgent = host.submit("b", array=Array(1, 10)), host.submit("a", priority=1)
    host.end(1)
    assert host.running == {2, 3, urgent}
    host.end(2)
    host.end(late)
    assert host.running == {3, urgent, late + 1}


def test_outside_its_window_a_job_lends_out_its_cpus_and_gets_them_back_first():
    host = Host(1)
    night = host.submit(windows=(parse_window("20:00-06:00"),))
    assert host.why(night) == "Waiting until its next window opens, at 2027-01-04 20:00:00 UTC"
    host.wait(8 * 3600)
    day, later = host.submit(), host.submit()
    assert host.running == {night}
    host.wait(10 * 3600)
    assert (host.running, host.system.jobs[night].state in STARTED) == ({day}, True)
    host.wait(14 * 3600)
    assert "waits for a free slot" in host.why(night)
    host.end(day)
    assert host.running == {night}
    assert host.why(later) == "Waiting for a free slot"


HOUR = 3600
AFRESH = {"windows": (parse_window("12:00-13:00"),), "restart_each_window": True}


def end_as_told(host, job):
    cause = host.system.jobs[job].stop.cause
    host.system.ended(job, Outcome(host.now, host.now, signal=15, cause=cause), host.now)
    host.wait(0)


def test_a_job_that_starts_afresh_holds_nothing_between_windows_and_keeps_its_retries():
    host = Host(1)
    job = host.submit(memory_bytes=500 << 20, retries=1, **AFRESH)
    for _ in range(3):
        host.wait(HOUR)
        assert host.why(job) == "Stopping: Its window closed"
        end_as_told(host, job)
        assert "next window opens" in host.why(job)
        assert host.system.resources.free == host.system.resources.total
        host.wait(23 * HOUR)
    host.end(job, 1)
    host.wait(10)
    host.wait(HOUR - 10)
    end_as_told(host, job)
    host.wait(23 * HOUR)
    host.end(job, 2)
    assert host.why(job) == "Exited with code 2"


@pytest.mark.parametrize(("code", "retries", "words"), [(0, 0, "Completed"), (3, 0, "Exited"), (3, 1, "Waiting to")])
def test_a_job_that_ends_by_itself_as_its_window_closes_counts_as_it_ended(code, retries, words):
    host = Host(1)
    job = host.submit(retries=retries, **AFRESH)
    host.wait(HOUR)
    host.end(job, code)
    assert host.why(job).startswith(words)


def test_a_cancellation_overrules_the_end_of_a_window():
    host = Host(1)
    job = host.submit(**AFRESH)
    host.wait(HOUR)
    first_cause = host.system.jobs[job].stop.cause
    host.system.stop(job, Stop(Cause(Code.CANCELLED, ("a",))), host.now)
    host.system.ended(job, Outcome(host.now, host.now, signal=15, cause=first_cause), host.now)
    assert host.why(job) == "Cancelled by a"


def test_a_suspended_job_whose_window_closes_is_held():
    host = Host(1)
    job = host.submit(**AFRESH)
    host.system.hold(job, host.now)
    host.wait(HOUR)
    end_as_told(host, job)
    host.wait(23 * HOUR)
    assert host.system.jobs[job].state is State.HELD


def test_a_job_does_not_start_afresh_for_ever():
    host = Host(1)
    job = host.submit(**AFRESH)
    for _ in range(MAX_RESTARTED_ATTEMPTS):
        host.wait(HOUR)
        end_as_told(host, job)
        host.wait(23 * HOUR)
    assert (host.system.jobs, host.why(job)) == ({}, "Its window closed")


def test_retries_back_off():
    host = Host(1)
    job = host.submit(retries=2, retry_seconds=10)
    for delay in (10, 20):
        host.end(job, 1)
        host.wait(delay - 1)
        assert "Waiting to retry" in host.why(job)
        host.wait(1)
        assert host.running == {job}
    host.end(job, 4)
    assert host.why(job) == "Exited with code 4"


def test_a_failure_runs_down_a_long_chain():
    host = Host(1)
    first = last = host.submit()
    for _ in range(3000):
        last = host.submit(after=(Dependency(last),))
    host.end(first, 1)
    assert host.system.jobs == {}
    assert host.why(last) == f"Its dependency can never be met: job {last - 1} did not succeed"


GPU = (("gpu", 1),)


def test_a_high_priority_orders_only_its_owners_jobs():
    host = Host(1)
    first = host.submit("a")
    plain, urgent, others = host.submit("a"), host.submit("a", priority=1), host.submit("b")
    humble = host.submit("c", priority=60)
    order = [first, others, urgent, plain, humble]
    assert sorted(order, key=host.system.job_table.position) == order
    for job in order:
        assert host.running == {job}
        host.end(job)


@pytest.mark.parametrize("gpus", [["0"], ["0", "1"], ["0", "1", "2", "3"]], ids=len)
@pytest.mark.parametrize("head_start", [0, 86400])
def test_a_user_who_holds_cpus_and_no_gpu_is_next_for_a_gpu(gpus, head_start):
    host = Host(12, gpus=gpus)
    host.submit("a", cpus=4)
    host.wait(head_start)
    hoard = host.submit("b", resources=GPU, array=Array(1, 10))
    wanted = host.submit("a", resources=GPU)
    host.wait(5)
    host.end(hoard)
    assert wanted in host.running


@pytest.mark.parametrize("slots", [2, 4])
@pytest.mark.parametrize("spec", [{}, {"resources": GPU}], ids=["cpus", "gpus"])
def test_a_user_with_short_jobs_keeps_a_share_beside_one_with_long_jobs(slots, spec):
    host = Host(slots, gpus=list("0123"[:slots]))
    earlier = host.submit("a", cpus=slots)
    host.wait(600)
    host.end(earlier)
    long = host.submit("b", array=Array(1, 10), **spec)
    short = host.submit("a", array=Array(1, 100), **spec)
    host.wait(5)
    for job in range(long, long + slots // 2):
        host.end(job)
    for job in range(short, short + 50):
        assert sum(each >= short for each in host.running) == slots // 2
        host.wait(0.001)
        host.end(job)


def test_memory_counts_as_a_share():
    host = Host(4)
    host.submit("a", memory_bytes=900 << 20)
    host.submit("b", cpus=2)
    blocker = host.submit("c")
    host.submit("a")
    lighter = host.submit("b")
    host.end(blocker)
    assert lighter in host.running


@pytest.mark.parametrize(("pause", "winner"), [(60, "b"), (10 * 3600, "a")])
def test_recent_use_counts_and_fades(pause, winner):
    host = Host(4)
    heavy = host.submit("a", cpus=4)
    host.wait(7200)
    host.end(heavy)
    host.wait(pause)
    light = host.submit("b", cpus=4)
    host.wait(600)
    host.end(light)
    blocker = host.submit("c", cpus=4)
    jobs = {owner: host.submit(owner, cpus=4) for owner in "ab"}
    host.end(blocker)
    assert host.running == {jobs[winner]}


def test_two_users_with_many_small_jobs_do_not_starve_a_large_one():
    host = Host(4)
    host.submit("a", array=Array(1, 50))
    host.submit("b", array=Array(1, 50))
    large = host.submit("c", exclusive=True)
    for _ in range(8):
        host.wait(10)
        host.end(min(host.running))
        if large in host.running:
            return
    pytest.fail("the large job never started")


@pytest.mark.parametrize(
    ("limit", "spec", "words"),
    [
        ({"user_max_running": 2}, {}, "2 jobs"),
        ({"user_max_cpus": 5}, {"cpus": 2}, "5 CPUs"),
        ({"user_max_gpus": 2}, {"resources": GPU}, "2 GPUs"),
        ({"user_max_memory": 4 << 20}, {"memory_bytes": 2 << 20}, "4M of memory"),
    ],
)
def test_a_user_at_a_limit_waits_and_keeps_nobody_else_waiting(limit, spec, words):
    host = Host(16, gpus=["0", "1", "2", "3"])
    first = host.submit("a", **spec)
    host.set(**limit)
    second, third, others = host.submit("a", **spec), host.submit("a", **spec), host.submit("b", **spec)
    assert host.running == {first, second, others}
    assert host.why(third) == f"Waiting: queue 'default' gives a user at most {words} at once"
    host.end(first)
    assert host.running == {second, third, others}


def test_behind_a_job_at_its_owners_limit_only_jobs_go_on_that_need_something_else():
    host = Host(8, gpus=["0", "1", "2", "3"])
    host.set(user_max_gpus=2)
    first, large, small = host.submit(resources=GPU), host.submit(resources=(("gpu", 2),)), host.submit(resources=GPU)
    plain = host.submit()
    assert host.running == {first, plain}
    assert "at most 2 GPUs" in host.why(small)
    host.end(first)
    assert host.running == {large, plain}


@pytest.mark.parametrize("spec", [{"cpus": 3}, {"exclusive": True}])
def test_a_job_that_is_above_a_users_limit_by_itself_is_refused(spec):
    host = Host(4)
    host.set(user_max_cpus=2)
    with pytest.raises(RefusedError, match="gives a user at most 2 CPUs"):
        host.submit(**spec)
