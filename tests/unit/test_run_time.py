"""A job's run time stands still while it is paused."""

from msgspec.structs import replace

from jsim_provider.batch.job import Job, RemoteStatus, Submission
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.states import Attempt, HeldThere, Pending, Running, Suspended

JOB = Job(1, Submission(1, "someone", 0, JobSpec(executable=b"true")), "default", 50, Pending(), 0)


def test_a_job_that_has_not_started_has_no_run_time():
    assert JOB.run_seconds(now=10) is None


def test_earlier_pauses_and_the_present_one_are_left_out():
    running = replace(JOB, phase=Running(Attempt(100, paused_seconds=15)), changed_at=120)
    assert running.run_seconds(now=130) == 15
    suspended = replace(running, phase=Suspended(running.phase.attempt, suspended_at=130), changed_at=130)
    assert (suspended.run_seconds(now=1000), suspended.paused_seconds_at(1000)) == (15, 885)


def test_a_hold_before_it_began_to_run_in_another_system_is_no_pause():
    held = replace(JOB, phase=HeldThere(Attempt(100, remote=RemoteStatus())), changed_at=110)
    assert held.paused_seconds_at(200) == 0
    begun = Attempt(100, remote=RemoteStatus(running_since=190))
    assert replace(held, phase=Suspended(begun, suspended_at=200)).paused_seconds_at(200) == 10
