"""What holds for a job on every backend."""

import importlib
import os
import signal
import time
from pathlib import Path

import pytest

from jsim_provider.errors import UnsupportedError
from support import eventually, is_alive, until_exists
from support.backends import NAMES, OwnersServer, group

QUEUE = "contract"
WALL_SECONDS = 6
AWKWARD = [
    "",
    "two  words",
    "'single' \"double\" \\back\\",
    "$HOME $(id) `id` ${x} $$([1]) %j *",
    "line\n#SBATCH --hold\nqueue 5\n\n",
    "-n",
    "é€😀\t\r",
    os.fsdecode(b"\x01\x7f\x81\xff"),
]


def over(names):
    return pytest.mark.parametrize("name", [pytest.param(name, marks=group(name)) for name in names], scope="module")


everywhere = over(NAMES)
elsewhere = over(
    name for name in NAMES if hasattr(importlib.import_module(f"support.backends.{name}").System, "interrupt")
)


@pytest.fixture(scope="module")
def system(name, systems):
    return systems(name)


@pytest.fixture(scope="module")
def server(system, tmp_path_factory):
    config = f'{system.config}\n[jobs]\ngrace = "1s"\nmax_output = "1M"'
    server = OwnersServer(tmp_path_factory.mktemp("contract") / "state", system.account, config=config)
    with server.start().as_administrator():
        system.create_queue(server, QUEUE)
    yield server
    server.close()


def start(server, script, **options):
    """A job that is under way, and the ID of its shell."""
    job = server.shell(f"echo $$; {script}", queue=QUEUE, **options)
    pid = int(server.first_output(job).split()[0])
    server.reaches(job, "running")
    return job, pid


@everywhere
def test_result_and_output_come_back(server, tmp_path):
    burn = "(ulimit -t 1; while :; do :; done) 2>/dev/null & wait"
    good = server.shell(f"{burn}; pwd; echo $JSIM_JOB_ID >&2", queue=QUEUE, working_directory=tmp_path)
    bad = server.shell("exit 7", queue=QUEUE)
    job = server.finished(good)
    assert (job.state, job.exit_code, job.attempts) == ("succeeded", 0, 1)
    assert job.cpu_time_used >= 0.5
    assert job.started_at <= job.finished_at
    assert server.client.output(good) == f"{tmp_path}\n".encode()
    assert server.client.output(good, "stderr").strip().isdigit()
    job = server.finished(bad)
    assert (job.state, job.exit_code) == ("failed", 7)


@everywhere
def test_user_text_arrives_unchanged(server, tmp_path):
    folder = tmp_path / "a b'\"$(x)%j\n#SBATCH"
    folder.mkdir()
    variables = {f"V{number}": text for number, text in enumerate(AWKWARD)}
    script = f"""printf '%s\\0' "$@" {" ".join(f'"${name}"' for name in variables)} "$(pwd)" """
    command = ["sh", "-c", script, "sh", *AWKWARD]
    options = {"environment": variables, "working_directory": folder, "name": "x\" --hold 'y $(z) %j|"}
    job = server.client.submit(command, queue=QUEUE, **options).id
    assert server.finished(job).state == "succeeded"
    assert server.client.output(job).split(b"\0")[:-1] == list(map(os.fsencode, [*AWKWARD, *AWKWARD, folder]))


@everywhere
def test_a_script_runs_as_it_was_submitted(server, tmp_path):
    script = tmp_path / "job.sh"
    padding = "# more than one argument can hold\n" * 5000
    script.write_text(f"#!/bin/bash -e\n#SBATCH --hold -a 1-2\n{padding}read x <<<'%s\\n'; echo \"$1 $x\"; false; true")
    array = server.client.submit([script, "a b"], queue=QUEUE)
    script.write_text("#!/bin/sh\necho changed")
    server.client.release(array)
    assert [server.finished(job).exit_code for job in array.job_ids] == [1, 1]
    assert server.client.output(array.job_ids[1]) == b"a b %sn\n"


@everywhere
def test_each_job_of_an_array_runs_once(server, tmp_path):
    array = server.shell(f"echo $JSIM_ARRAY_INDEX >> {tmp_path}/ran", queue=QUEUE, array="1-3")
    assert server.client.wait(array, timeout=60) == (3, 0, 0)
    assert sorted((tmp_path / "ran").read_text().split()) == ["1", "2", "3"]


@over(name for name in NAMES if name != "forward")  # only the other site learns its host's name
@pytest.mark.parametrize("array", [None, "1-2"])
def test_the_file_that_is_shown_for_output_is_the_one_named_for_the_host(server, tmp_path, array):
    pattern = f"{tmp_path}/${{JSIM_HOST}}-${{JSIM_JOB_ID}}.out"
    submitted = server.client.submit(["echo", "here"], queue=QUEUE, stdout_file=pattern, array=array)
    for job_id in submitted.job_ids:
        assert Path(server.finished(job_id).stdout_file).read_text() == "here\n"


@everywhere
def test_a_retry_is_a_new_attempt(server, tmp_path):
    script = f"if mkdir {tmp_path}/tried; then echo first; exit 1; fi; echo second"
    job = server.finished(server.shell(script, queue=QUEUE, retries=1, retry_delay=0.01))
    assert (job.state, job.attempts) == ("succeeded", 2)
    assert [server.client.output(job.id, attempt=each) for each in (1, 2)] == [b"first\n", b"second\n"]


@everywhere
def test_output_can_be_followed(server, tmp_path):
    job, _ = start(server, f"{until_exists(tmp_path / 'more')}; echo more; {until_exists(tmp_path / 'end')}")
    chunks = server.client.read_output(job, follow=True)
    next(chunks)
    (tmp_path / "more").touch()
    assert next(chunks) == b"more\n"
    (tmp_path / "end").touch()
    assert list(chunks) == []


@everywhere
def test_cancelling_ends_a_job_that_ignores_term(server):
    job, pid = start(server, "trap '' TERM; while :; do sleep 0.1; done")
    server.client.cancel(job)
    assert server.finished(job).state == "cancelled"
    eventually(lambda: not is_alive(pid))


@everywhere
def test_a_kill_that_follows_a_cancellation_leaves_the_job_cancelled(server, tmp_path):
    job, _ = start(server, f"trap 'touch {tmp_path}/asked' TERM; while :; do sleep 0.1; done")
    server.client.cancel(job)
    eventually((tmp_path / "asked").exists)
    server.client.control("kill", job)  # refused if the grace period has run out meanwhile
    ended = server.finished(job)
    assert (ended.state, ended.status) == ("cancelled", f"Cancelled by {ended.owner}")


@everywhere
def test_a_suspended_job_makes_no_progress_and_uses_no_wall_time(server, tmp_path):
    ticks = tmp_path / "ticks"
    loop = f"until [ -e {tmp_path}/end ]; do echo >> {ticks}; sleep 0.02; done"
    job, _ = start(server, f"( ({loop}) & ); {until_exists(tmp_path / 'end')}; sleep 0.6", wall_time=WALL_SECONDS)
    overdue_at = time.monotonic() + WALL_SECONDS

    def stands_still():
        before = ticks.stat().st_size
        time.sleep(0.5)
        return ticks.stat().st_size == before

    eventually(ticks.exists)
    server.client.suspend(job)
    eventually(stands_still)
    (tmp_path / "end").touch()
    assert stands_still()
    assert server.client.job(job).state == "suspended"
    time.sleep(max(overdue_at - time.monotonic(), 0))
    server.client.resume(job)
    assert server.finished(job).state == "succeeded"


@everywhere
def test_limits_end_a_job(server):
    jobs = {
        "wall time limit": server.shell("sleep 60", queue=QUEUE, wall_time=1),
        "CPU time limit": server.shell("while :; do :; done & while :; do :; done", queue=QUEUE, cpu_time=0.3),
        "output limit": server.shell("head -c 3000000 /dev/zero; echo >&2; sleep 3", queue=QUEUE),
    }
    for cause, job in jobs.items():
        assert (server.finished(job).state, cause in server.client.job(job).status) == ("failed", True), cause
    assert len(server.client.output(jobs["output limit"])) < 2 << 20


@everywhere
def test_memory_is_measured_and_nothing_is_left_in_the_background(server):
    hog = "x=$(head -c 20000000 /dev/zero | tr '\\0' x)"
    job = server.finished(server.shell(f"(setsid sleep 300 >/dev/null 2>&1 & echo $!); {hog}; sleep 1.5", queue=QUEUE))
    assert job.state == "succeeded"
    assert 20e6 < job.peak_memory < 200e6
    eventually(lambda: not is_alive(int(server.client.output(job.id))))


@everywhere
def test_a_job_killed_by_a_signal_fails(server):
    job = server.finished(server.shell("kill -USR1 $$", queue=QUEUE))
    assert job.state == "failed"
    assert job.exit_signal == signal.SIGUSR1 or job.exit_code == 128 + signal.SIGUSR1


@everywhere
def test_jobs_outlive_our_server(server, tmp_path):
    def script(gate, code):
        return f"echo {gate} >> {tmp_path}/ran; {until_exists(tmp_path / gate)}; echo {gate}; exit {code}"

    (early, pid), (late, _) = start(server, script("early", 3)), start(server, script("late", 4))
    server.kill()
    (tmp_path / "early").touch()
    eventually(lambda: not is_alive(pid))
    server.start()
    assert server.finished(early).exit_code == 3
    assert server.client.output(early).endswith(b"early\n")
    server.reaches(late, "running")
    (tmp_path / "late").touch()
    assert server.finished(late).exit_code == 4
    assert sorted((tmp_path / "ran").read_text().split()) == ["early", "late"]


@everywhere
def test_a_crash_during_the_hand_over_runs_nothing_twice(server, tmp_path):
    jobs = []
    for delay in (0, 0.01, 0.04):
        jobs.append(server.shell(f"echo {delay} >> {tmp_path}/ran", queue=QUEUE))
        time.sleep(delay)
        server.kill()
        server.start()
    assert [server.finished(job).state for job in jobs] == ["succeeded"] * 3
    assert sorted((tmp_path / "ran").read_text().split()) == ["0", "0.01", "0.04"]


@elsewhere
def test_an_outage_makes_jobs_unknown_and_they_recover(server, system, tmp_path):
    job, _ = start(server, f"echo first >> {tmp_path}/ran; {until_exists(tmp_path / 'end')}; exit 5")
    assert server.client.job(job).execution_host
    system.interrupt()
    try:
        server.reaches(job, "unknown")
        meanwhile = server.shell(f"echo second >> {tmp_path}/ran", queue=QUEUE)
    finally:
        system.restore()
    eventually(lambda: server.client.job(job).state == "running", timeout=60)
    (tmp_path / "end").touch()
    assert server.finished(job).exit_code == 5
    assert server.finished(meanwhile).state == "succeeded"
    assert (tmp_path / "ran").read_text().split() == ["first", "second"]


@everywhere
def test_a_running_jobs_wall_time_is_changed_or_the_change_is_refused(server, name):
    longer, _ = start(server, f"sleep {WALL_SECONDS + 2}", wall_time=WALL_SECONDS)
    if name not in ("local", "ssh"):
        with pytest.raises(UnsupportedError, match="can't change the wall time"):
            server.client.modify(longer, wall_time=600)
        assert server.client.job(longer).wall_time == WALL_SECONDS
        server.client.cancel(longer, kill=True)
        server.finished(longer)
        return
    server.client.modify(longer, wall_time=600)
    shorter, _ = start(server, "sleep 600")
    server.client.modify(shorter, wall_time=1)
    assert server.finished(shorter).status == "Exceeded its wall time limit of 1s"
    assert server.finished(longer).state == "succeeded"


@everywhere
def test_a_finished_job_runs_again(server):
    job = server.shell("echo $JSIM_ATTEMPT; [ $JSIM_ATTEMPT = 2 ]", queue=QUEUE)
    assert server.finished(job).state == "failed"
    server.client.rerun(job)
    assert server.finished(job).state == "succeeded"
    assert [server.client.output(job, attempt=number) for number in (1, 2)] == [b"1\n", b"2\n"]
