"""Dependencies, arrays, retries, times and resources, on a real server."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from jsim_provider.errors import InvalidError, NotFoundError, RefusedError
from support import eventually, until_exists
from support.jsdl import run


def soon(seconds):
    return datetime.now(UTC) + timedelta(seconds=seconds)


def test_dependencies_decide_across_a_restart_and_show_as_associations(server, tmp_path):
    good, bad = (server.shell(f"{until_exists(tmp_path / 'go')}; exit {code}") for code in (0, 1))
    followers = {
        (good, f"{bad}:failure"): "succeeded",
        (f"{good}:any", f"{bad}:any"): "succeeded",
        (good, bad): "failed",
        (f"{good}:failure",): "failed",
    }
    jobs = {after: server.shell("true", after=after) for after in followers}
    assert server.jsim("why", jobs[good, bad]).stdout == f"Waiting for job {good} to succeed, job {bad} to succeed\n"

    wbem = server.wbem()
    paths = {path["JobID"]: path for path in wbem.EnumerateInstanceNames("CIM_BatchJob")}
    following = wbem.AssociatorNames(paths[bad], "JSIM_JobDependency", Role="Antecedent")
    assert [path["JobID"] for path in following] == list(jobs.values())[:3]
    links = wbem.References(following[0], "CIM_ConcreteDependency")
    assert {link["Antecedent"]["JobID"]: link["Condition"] for link in links} == {good: "success", bad: "failure"}
    assert wbem.GetInstance(links[0].path)["Condition"] == "success"
    paged = list(wbem.IterEnumerateInstancePaths("JSIM_JobDependency", MaxObjectCount=1))
    assert len(set(paged)) == len(paged) == 7

    server.kill()
    (tmp_path / "go").touch()
    server.start()
    assert {after: server.finished(job).state for after, job in jobs.items()} == followers
    late = server.finished(server.shell("true", after=[bad]))
    assert (late.attempts, late.status) == (0, f"Its dependency can never be met: job {bad} did not succeed")
    with pytest.raises(NotFoundError, match="no job 999 to depend on"):
        server.shell("true", after=["999"])


def test_an_array_has_indexes_separate_output_and_a_cap(start_server, tmp_path):
    server = start_server(slots=8)
    script = f"echo $JSIM_ARRAY_INDEX; {until_exists(tmp_path / 'go')}; [ $SLURM_ARRAY_TASK_ID != 20 ]"
    array = server.client.submit(["sh", "-c", script], array="0-40:10%2")
    on_success, on_any = (server.shell("true", after=[f"{array.id}:{how}"]) for how in ("success", "any"))
    assert [job.state for job in server.client.jobs(array.id)] == ["running"] * 2 + ["blocked"] * 3
    assert "3 of 5: Waiting for its turn: its array runs at most 2" in server.jsim("why", array.id).stdout
    (tmp_path / "go").touch()
    assert server.client.wait(array.id) == (5, 0, 1)
    assert [server.client.output(job) for job in array.job_ids] == [b"%d\n" % index for index in range(0, 41, 10)]
    assert [server.finished(job).state for job in (on_success, on_any)] == ["failed", "succeeded"]
    server.client.delete(array.job_ids[2])
    assert server.client.wait(array.id).unsuccessful == 1
    assert server.finished(server.shell("true", after=[array.id])).state == "failed"


def test_an_array_is_controlled_as_one(server):
    server.client.create_queue("other")
    array = server.client.submit(["sleep", "600"], array="1-300", hold=True).id
    server.client.move(array, "other")
    server.client.release(array)
    assert [(queue.running, queue.waiting) for queue in server.client.queues()] == [(0, 0), (2, 298)]
    server.client.cancel(array)
    assert server.client.wait(array) == (300, 0, 300)
    server.client.delete(array)
    assert server.client.jobs() == []
    with pytest.raises(InvalidError, match="1,000,000"):
        server.shell("true", array="0-1000000")


def test_deleting_an_array_leaves_none_of_the_jobs_that_start_meanwhile(start_server):
    server = start_server(slots=8)
    server.client.drain()
    array = server.client.submit(["true"], array="1-6000").id
    with ThreadPoolExecutor(1) as pool:
        deleting = pool.submit(server.client_as(*server.address[1:3]).delete, array)
        with suppress(NotFoundError):
            eventually(lambda: server.client.job("6000").state == "cancelled")
        server.client.drain(False)
        deleting.result()
    assert server.client.jobs() == []


def test_retries_keep_each_attempt_s_output(shared_server):
    server = shared_server
    job = server.shell("echo attempt $JSIM_ATTEMPT; [ $JSIM_ATTEMPT = 3 ]", retries=5, retry_delay=0)
    assert (server.finished(job).state, server.client.job(job).attempts) == ("succeeded", 3)
    assert [server.client.output(job, attempt=number) for number in (1, 2, None)] == [
        b"attempt %d\n" % n for n in (1, 2, 3)
    ]
    waiting = server.shell("exit 1", retries=1, retry_delay=3600)
    assert "attempt 1: Exited with code 1" in server.reaches(waiting, "scheduled").status
    server.client.cancel(waiting)
    assert server.finished(waiting).state == "cancelled"


def test_a_start_time_and_a_deadline(shared_server):
    server, start = shared_server, soon(1.5)
    timed = server.shell("true", start_at=start)
    running, held = (server.shell("sleep 600", deadline=soon(2), hold=hold, retries=3) for hold in (False, True))
    assert server.finished(timed).started_at >= start
    assert [server.finished(job).status for job in (running, held)] == ["Its deadline passed"] * 2
    with pytest.raises(InvalidError, match="already passed"):
        server.shell("true", deadline=soon(-1))


def test_a_job_is_suspended_between_its_windows(shared_server):
    server = shared_server
    clock = [soon(seconds).strftime("%H:%M:%S") for seconds in (-5, 4, 7, 600)]
    job = server.shell("echo $$; exec sleep 600", windows=["-".join(clock[:2]), "-".join(clock[2:])], time_zone="UTC")
    process = psutil.Process(int(server.first_output(job)))
    assert "next window opens" in server.reaches(job, "suspended").status
    eventually(lambda: process.status() == psutil.STATUS_STOPPED)
    server.reaches(job, "running")
    eventually(lambda: process.status() != psutil.STATUS_STOPPED)


def test_a_job_starts_afresh_in_its_next_window(shared_server, tmp_path):
    server = shared_server
    clock = [soon(seconds).strftime("%H:%M:%S") for seconds in (-5, 4, 6, 600)]
    script = f"cd {tmp_path}; echo $$ >> starts; test $(wc -l < starts) = 2 || exec sleep 600"
    windows = ["-".join(clock[:2]), "-".join(clock[2:])]
    job = server.shell(script, windows=windows, time_zone="UTC", restart_each_window=True)
    assert server.finished(job).state == "succeeded"
    first, _ = (tmp_path / "starts").read_text().split()
    assert not psutil.pid_exists(int(first))


def test_a_documents_execution_time_lets_it_pass_a_larger_job(server):
    first = server.jsim("submit", "--expected-time", "1h", "--", "sleep", "600").stdout.strip()
    large, unknown = server.shell("true", cpus=2), server.shell("true")
    lifetime = "<jsim:LifeTime><jsim:ExecutionTime>60</jsim:ExecutionTime></jsim:LifeTime>"
    assert run(server, "true", lifetime).state == "succeeded"
    assert [job.state for job in server.client.jobs(first, large, unknown)] == ["running", "pending", "pending"]
    assert "Expected time" in server.jsim("show", first).stdout


def test_gpus_and_countable_resources(start_server, tmp_path):
    server = start_server(slots=8, config='[resources]\ngpus = [0, 1, "GPU-c"]\nmemory = "1G"\ncountable.licence = 1')
    script = f'echo "[$CUDA_VISIBLE_DEVICES]"; {until_exists(tmp_path / "go")}'
    asked = (["gpu=2"], ["gpu=1", "licence=1"], [], ["licence=1"])
    jobs = [server.shell(script, resources=each, environment={"CUDA_VISIBLE_DEVICES": "0"}) for each in asked]
    assert [server.first_output(job) for job in jobs[:3]] == [b"[0,1]\n", b"[GPU-c]\n", b"[]\n"]
    assert server.client.job(jobs[3]).status == "Waiting for 1 of 'licence'"
    for impossible in ({"resources": ["gpu=4"]}, {"memory": 2**31}, {"cpus": 9}):
        with pytest.raises(RefusedError, match="can never run"):
            server.shell("true", **impossible)


def test_a_job_too_large_for_a_shrunken_server_blocks_nobody(start_server):
    server = start_server(slots=4)
    large = server.shell("true", cpus=4, hold=True)
    server.stop()
    server.slots = 1
    server.start().client.release(large)
    assert server.finished(server.shell("true")).state == "succeeded"
    assert "asks for 4 CPUs and the server has 1" in server.client.job(large).status


def test_draining_lasts_until_it_is_ended(server):
    running = server.shell("sleep 0.5")
    server.jsim("drain", "--wait")
    waiting = server.shell("true")
    assert server.client.job(running).state == "succeeded"
    server.stop()
    assert server.start().client.job(waiting).status == "Waiting: the server is draining"
    server.jsim("drain", "--off")
    assert server.finished(waiting).state == "succeeded"


@pytest.mark.parametrize(("setting", "kept"), [("max_count = 2", 2), ('max_age = "1s"', 0), ("", 4)])
def test_retention(start_server, setting, kept):
    server = start_server(slots=1, config=f"[retention]\n{setting}")
    held, *finished = (server.shell("echo output", hold=not number) for number in range(5))
    time.sleep(1.5)
    expected = [held, *finished[4 - kept :]]
    eventually(lambda: [job.id for job in server.client.jobs()] == expected)
    eventually(lambda: len(list(server.folder.output.glob("*/*"))) == kept)


def test_retention_keeps_an_array_whole(start_server):
    server = start_server(config="[retention]\nmax_count = 2")
    old = server.finished(server.shell("true")).id
    script = "echo $JSIM_ARRAY_INDEX; [ $JSIM_ARRAY_INDEX != 1 ] || sleep 2.5"
    assert server.jsim("run", "--array", "1-9", "sh", "-c", script).stdout.split() == list("123456789")
    eventually(lambda: not server.client.jobs(old))
    assert server.jsim("logs", "A2").stdout.split() == list("123456789")
    server.shell("true", array="1-2")
    eventually(lambda: len(server.client.jobs()) == 2)


def test_retention_does_not_hide_a_failure_from_a_wait(start_server):
    server = start_server(config="[retention]\nmax_count = 0")
    assert server.client.wait(server.shell("sleep 1; exit 1"), server.shell("sleep 3.5")) == (2, 0, 1)
