"""Running finished jobs again, and changing the terms of unfinished ones."""

import json

import pytest

from jsim_provider.errors import InvalidError, RefusedError
from support import eventually, until_exists


def test_a_rerun_is_a_new_attempt_with_fresh_retries_and_keeps_the_earlier_output(server):
    job = server.shell("echo attempt $JSIM_ATTEMPT; [ $JSIM_ATTEMPT = 4 ]", retries=1, retry_delay=0)
    assert (server.finished(job).state, server.finished(job).attempts) == ("failed", 2)
    assert server.jsim("rerun", job).stderr == "Running 1 of 1 job again\n"
    assert (server.finished(job).state, server.finished(job).attempts) == ("succeeded", 4)
    outputs = [server.client.output(job, attempt=number) for number in (1, 2, 3, 4)]
    assert outputs == [b"attempt 1\n", b"attempt 2\n", b"attempt 3\n", b"attempt 4\n"]


def test_failed_members_run_again_and_revive_all_that_waited_for_them_across_a_restart(server, tmp_path):
    client, fixed = server.client, tmp_path / "fixed"
    array = client.submit(["sh", "-c", f"[ $((JSIM_ARRAY_INDEX % 3)) != 0 ] || [ -e {fixed} ]"], array="1-7%2")
    merge = server.shell("true", after=[array.id])
    report = client.submit(["true"], after=[merge], array="1-2")
    other = server.shell("false")
    doubly_lost = server.shell("true", after=[merge, other])
    cancelled = server.shell("true", after=[f"{array.id}:any"], hold=True)
    client.cancel(cancelled)
    assert client.wait(array, merge, report, other, doubly_lost).unsuccessful == 7

    fixed.touch()
    client.drain()
    done = server.jsim("rerun", "--failed", array.id)
    assert done.stderr == "Running 2 of 7 jobs again, and 3 jobs that had waited in vain\n"
    server.kill()
    client = server.start().client
    assert client.job(merge).status == f"Waiting for array {array.id} to succeed"
    client.drain(False)
    assert client.wait(array, merge, report).unsuccessful == 0
    assert [job.attempts for job in client.jobs(array)] == [1, 1, 2, 1, 1, 2, 1]
    assert [job.state for job in client.jobs(doubly_lost, cancelled)] == ["failed", "cancelled"]


def test_an_array_counts_as_failed_until_its_last_failure_has_been_run_again(server):
    array = server.client.submit(["sh", "-c", "[ $JSIM_ATTEMPT = 2 ]"], array="1-2")
    follower = server.shell("true", after=[array.id])
    server.client.wait(array, follower)
    first, second = array.job_ids
    assert server.client.rerun_many([first]).revived == 0
    assert server.client.wait(array).unsuccessful == 1
    assert server.client.rerun_many([second]).revived == 1
    assert server.finished(follower).state == "succeeded"
    assert server.finished(server.shell("true", after=[array.id])).state == "succeeded"


def test_an_array_larger_than_one_commit_runs_again_whole(server):
    array = server.client.submit(["true"], array="1-1300", hold=True)
    follower = server.shell("true", after=[array.id])
    server.client.cancel(array)
    server.client.wait(array, follower)
    assert server.client.rerun_many(array, failed=True) == (1300, 1300, [], 1)
    assert server.client.wait(array, follower) == (1301, 0, 0)


def test_jobs_that_are_named_together_keep_their_order(server, tmp_path):
    first = server.shell(f"[ $JSIM_ATTEMPT = 1 ] || {{ {until_exists(tmp_path / 'go')}; }}")
    second = server.shell("true", after=[first])
    server.finished(second)
    server.jsim("rerun", second, first)
    assert server.client.job(second).status_code == "dependency"
    (tmp_path / "go").touch()
    assert (server.finished(second).state, server.finished(second).attempts) == ("succeeded", 2)


def test_a_rerun_takes_new_terms_for_that_job_alone(server):
    array = server.client.submit(["sh", "-c", "echo $JSIM_CPUS; sleep 2"], array="1-2", wall_time=1)
    server.client.wait(array)
    server.jsim("rerun", array.job_ids[0], "--wall-time", "1m", "--cpus", "2", "--memory", "1G")
    server.client.wait(array)
    server.kill()
    rerun, untouched = server.start().client.jobs(array)
    assert (rerun.state, rerun.wall_time, rerun.cpus, rerun.memory) == ("succeeded", 60, 2, 2**30)
    assert (untouched.status_code, untouched.wall_time, untouched.cpus) == ("wall_time_limit", 1, 1)
    assert server.client.output(rerun) == b"2\n"


def test_a_bare_wait_covers_a_job_again_once_it_is_rerun(server):
    jobs = [server.shell("[ $JSIM_ATTEMPT = 1 ]") for _ in range(3)]
    server.jsim("wait")
    server.client.rerun(jobs[1])
    assert server.client.start_wait().progress(None) == (1, 0, 1)


def test_what_cant_be_rerun_is_refused_and_stays_as_it_was(server, tmp_path):
    client = server.client
    failed = server.shell("false")
    follower = server.shell("true", after=[failed])
    server.finished(follower)
    running = server.shell(until_exists(tmp_path / "go"))
    eventually(lambda: client.job(running).state == "running")
    before = client.jobs(failed, follower)
    with pytest.raises(RefusedError, match="has not finished"):
        client.rerun(running)
    with pytest.raises(RefusedError, match=f"follows job {failed}.*run that again instead"):
        client.rerun(follower)
    with pytest.raises(RefusedError, match="can never run: it asks for 999 CPUs"):
        client.rerun(failed, cpus=999)
    with pytest.raises(InvalidError, match="no term that can be changed, named 'array'"):
        client.rerun(failed, array="1-3")
    client.modify_queue("default", accepting=False)
    with pytest.raises(RefusedError, match="not accepting"):
        client.rerun(failed)
    assert "rerun" not in [entry.action for entry in client.audit_log()]
    assert client.rerun(running, failed=True) == 0
    assert client.jobs(failed, follower) == before
    (tmp_path / "go").touch()


def test_a_staged_job_gets_its_inputs_again(server, tmp_path):
    (tmp_path / "words").write_text("one two\n")
    job = server.client.submit(["sh", "-c", "cat words; rm words"], inputs={"words": tmp_path / "words"}).id
    server.finished(job)
    server.client.rerun(job)
    assert server.finished(job).state == "succeeded"
    assert server.client.output(job, attempt=2) == b"one two\n"


def test_a_waiting_job_takes_new_terms_and_moves(server):
    server.client.create_queue("short", max_wall_time=60)
    job = server.shell("echo $JSIM_CPUS $JSIM_QUEUE", wall_time=3600, hold=True)
    with pytest.raises(RefusedError, match="queue 'short' allows 1m"):
        server.client.modify(job, queue="short")
    server.jsim("modify", job, "-q", "short", "-t", "30s", "-c", "2", "-p", "70", "--at", "+1h")
    server.client.release(job)
    (shown,) = json.loads(server.jsim("jobs", "--json").stdout)
    assert (shown["state"], shown["wall_time"], shown["priority"]) == ("scheduled", 30, 70)
    server.jsim("modify", job, "--at", "+0s")
    server.finished(job)
    assert server.client.output(job) == b"2 short\n"


def test_of_an_array_the_jobs_that_can_take_the_terms_do(server, tmp_path):
    array = server.client.submit(["sh", "-c", until_exists(tmp_path / "go")], array="1-3%1")
    eventually(lambda: server.client.job(array.job_ids[0]).state == "running")
    assert server.jsim("modify", array.id, "--memory", "1G").stderr == "Changed 2 of 3 jobs\n"
    assert server.client.modify(array, wall_time=600) == 3
    with pytest.raises(RefusedError, match="only its wall time and its priority"):
        server.client.modify(array.job_ids[0], memory=2**30)
    assert [(job.memory, job.wall_time) for job in server.client.jobs(array)] == [
        (None, 600),
        (2**30, 600),
        (2**30, 600),
    ]
    (tmp_path / "go").touch()


def test_a_rerun_empties_the_output_file_and_its_retries_add_to_it(server, tmp_path):
    file = tmp_path / "out"
    job = server.shell("echo $JSIM_ATTEMPT; false", stdout_file=str(file), retries=1, retry_delay=0)
    server.finished(job)
    assert file.read_text().split() == ["1", "2"]
    server.jsim("rerun", job)
    server.finished(job)
    assert file.read_text().split() == ["3", "4"]
