"""A job's run time stands still while it is paused."""

from msgspec.structs import replace

from jsim_provider.batch.job import Job, RemoteStatus, State, Submission
from jsim_provider.batch.spec import JobSpec

JOB = Job(1, Submission(1, "someone", 0, JobSpec(executable=b"true")), "default", 50, State.PENDING, 0)


def test_a_job_that_has_not_started_has_no_run_time():
    assert JOB.run_seconds(now=10) is None


def test_earlier_pauses_and_the_present_one_are_left_out():
    running = replace(JOB, state=State.RUNNING, started_at=100, changed_at=120, paused_seconds=15)
    assert running.run_seconds(now=130) == 15
    suspended = replace(running, state=State.SUSPENDED, changed_at=130)
    assert (suspended.run_seconds(now=1000), suspended.paused_seconds_at(1000)) == (15, 885)


def test_a_hold_before_it_began_to_run_in_another_system_is_no_pause():
    held = replace(JOB, state=State.HELD_THERE, started_at=100, changed_at=110, where=RemoteStatus())
    assert held.paused_seconds_at(200) == 0
    assert replace(held, where=RemoteStatus(running_since=190)).paused_seconds_at(200) == 10
