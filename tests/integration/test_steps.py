"""Steps and signals, as any client can use them."""

import signal
from datetime import timedelta

import pytest

from jsim_provider.engine import STEPS_A_PAGE
from jsim_provider.errors import DeniedError, InvalidError, NotFoundError, RefusedError
from jsim_provider.providers.recent_jobs import MAX_RECENT_JOBS
from support import eventually
from support.accounts import unix_account

ENDED = {"exit_code": 3, "exit_signal": 0, "cpu_time_used": 1.5, "peak_memory": 4096}


@pytest.fixture
def chief():
    with unix_account() as account:
        yield account


def running(server, script="exec sleep 100", **options):
    return server.reaches(server.shell(script, **options), "running").id


def test_steps_are_numbered_in_each_job_and_outlast_a_restart(server):
    first, second = running(server), running(server)
    numbers = [server.client.start_step(job, "a<b", tasks=2, cpus=4)[0] for job in (first, second, first)]
    server.client.end_step(first, 0, **ENDED)
    server.client.end_step(first, 0, **ENDED | {"exit_code": 9})
    server.kill()
    server.start()
    numbers.append(server.client.start_step(first, "later", tasks=1, cpus=1)[0])

    assert numbers == [0, 0, 1, 2]
    ended, unfinished, *_ = steps = list(server.client.steps([second, first]))
    assert [(step.job_id, step.number) for step in steps] == [(first, 0), (first, 1), (first, 2), (second, 0)]
    assert (ended.name, ended.tasks, ended.cpus, *ended[-4:]) == ("a<b", 2, 4, *ENDED.values())
    assert ended.started_at <= ended.finished_at
    assert unfinished.finished_at is None
    assert server.wbem().InvokeMethod("ListSteps", "JSIM_BatchService", JobIDs=[first])[1]["Steps"] == [0, 1, 2]


def test_a_long_list_of_steps_comes_whole(server):
    first, second = running(server), running(server)
    for job in [first] * 2 + [second] * STEPS_A_PAGE:
        server.client.start_step(job, "step", tasks=1, cpus=1)
    assert [step.number for step in server.client.steps([first, second])] == [0, 1, *range(STEPS_A_PAGE)]


def test_steps_and_signals_need_a_running_job_and_the_right_to_it(chief, server):
    client, job, held = server.client, running(server), server.shell("true", hold=True)
    client.start_step(job, "secret", tasks=1, cpus=1)
    viewer = server.client_as("watcher", client.add_account("watcher"))
    administrator = server.client_as(chief.name, client.add_account(chief.name, "administrator"))

    assert list(viewer.steps(job)) == []
    assert [step.name for step in administrator.steps(job)] == ["secret"]
    for error, call in [
        (DeniedError, lambda: viewer.signal(job, signal.SIGKILL)),
        (DeniedError, lambda: administrator.start_step(job, "x", tasks=1, cpus=1)),
        (DeniedError, lambda: administrator.end_step(job, 0, **ENDED)),
        (RefusedError, lambda: client.start_step(held, "x", tasks=1, cpus=1)),
        (RefusedError, lambda: client.signal(held, signal.SIGUSR1)),
        (NotFoundError, lambda: client.end_step(job, 5, **ENDED)),
        (NotFoundError, lambda: client.signal(job, signal.SIGUSR1, "steps", 5)),
        (InvalidError, lambda: client.signal(job, 200)),
        (InvalidError, lambda: client.signal(job, signal.SIGUSR1, "anyone")),
        (InvalidError, lambda: client.start_step(job, "x" * 10_000, tasks=1, cpus=1)),
        (InvalidError, lambda: client.end_step(job, 0, **ENDED | {"peak_memory": 2**63})),
    ]:
        with pytest.raises(error):
            call()


@pytest.mark.parametrize(
    ("recipients", "step", "expected"),
    [
        ("program", None, {"program"}),
        ("steps", None, {"zero", "ten"}),
        ("steps", 0, {"zero"}),
        ("all", None, {"program", "child", "zero", "ten"}),
    ],
)
def test_a_signal_reaches_only_its_recipients(server, tmp_path, recipients, step, expected):
    listener = tmp_path / "listener"
    listener.write_text(
        "trap 'echo $1 heard' WINCH; echo $1 listens; until [ -e done ]; do sleep 0.02; done; sleep 0.02; wait"
    )
    script = "sh listener child & SLURM_STEP_ID=0 sh listener zero & SLURM_STEP_ID=10 sh listener ten & "
    job = running(server, script + "exec sh listener program", working_directory=tmp_path)
    server.client.start_step(job, "zero", tasks=1, cpus=1)
    eventually(lambda: server.client.output(job).count(b"listens") == 4)
    server.client.signal(job, signal.SIGWINCH, recipients, step)
    eventually(lambda: server.client.output(job).count(b"heard") >= len(expected))
    (tmp_path / "done").touch()
    server.finished(job)
    lines = server.client.output(job).decode().splitlines()
    assert {line.split()[0] for line in lines if line.endswith("heard")} == expected


def test_a_listing_leaves_out_what_had_finished_before_a_time(server):
    earlier, later = (server.finished(server.shell("true")) for _ in range(2))
    held = server.shell("true", hold=True)
    assert [job.id for job in server.client.jobs(since=later.started_at)] == [later.id, held]
    server.client.cancel(held)
    assert server.client.cancellers([earlier, held]) == {held: server.address.user}


def test_a_requeued_job_runs_again_with_its_retries_and_new_steps(server):
    script = "trap 'exit 0' TERM; echo $JSIM_ATTEMPT; [ $JSIM_ATTEMPT = 2 ] && exit 1; sleep 100 & wait"
    job = running(server, script, retries=1, retry_delay=0)
    server.first_output(job)
    server.client.start_step(job, "first", tasks=1, cpus=1)
    assert server.client.control("requeue", job) == []
    eventually(lambda: server.client.job(job).attempts == 3)
    assert list(server.client.steps(job)) == []
    assert server.client.start_step(job, "third", tasks=1, cpus=1)[0] == 0


@pytest.mark.parametrize("actions", [("requeue", "cancel"), ("cancel", "requeue")])
def test_a_cancellation_overrules_a_requeue(server, tmp_path, actions):
    script = "trap '' TERM; echo ready; until [ -e done ]; do sleep 0.02; done"
    job = running(server, script, working_directory=tmp_path)
    server.first_output(job)
    for action in actions:
        server.client.control(action, job)
    (tmp_path / "done").touch()
    finished = server.finished(job)
    assert (finished.state, finished.status_code, finished.attempts) == ("cancelled", "cancelled", 1)


@pytest.mark.parametrize("count", [3, 250, MAX_RECENT_JOBS + 1])
def test_the_jobs_that_have_lately_finished_are_listed_unless_they_are_many(server, count):
    server.shell("true", hold=True)
    array = server.client.submit(["true"], array=f"1-{count}", hold=True)
    server.client.cancel(array)
    ended = server.client.job(array.job_ids[0]).finished_at
    assert server.client.lately_finished(ended + timedelta(hours=1)) == []
    listed = server.client.lately_finished(ended - timedelta(hours=1))
    if count > MAX_RECENT_JOBS:
        assert listed is None
    else:
        assert sorted(listed, key=int) == array.job_ids
