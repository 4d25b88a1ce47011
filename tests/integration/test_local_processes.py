"""What the local backend does with real processes."""

import os
import signal
import sys
import time

import psutil
import pytest

from jsim_provider.errors import RefusedError
from support import eventually, is_alive, until_exists

AWKWARD = [b"", b"a b", b"'\"\\$(x)", b"\n\r\t", b"\x1b[31m\x01\x7f", b"\xff\xfe\x80", "é\U0010fe41\uffff\x85".encode()]


@pytest.fixture
def server(shared_server):
    return shared_server


def test_arguments_and_environment_arrive_byte_for_byte(server):
    job = server.client.submit(["printf", "%s\\0", *AWKWARD], name="\x1b[2J\n\udcff").id
    assert server.finished(job).arguments[1:] == [os.fsdecode(each) for each in AWKWARD]
    assert server.client.output(job).split(b"\0")[:-1] == AWKWARD

    environment = {f"V{number}.x": os.fsdecode(value) for number, value in enumerate(AWKWARD)}
    job = server.client.submit(["env", "-0"], environment=environment).id
    server.finished(job)
    expected = {os.fsencode(f"{name}={value}") for name, value in environment.items()}
    assert expected <= set(server.client.output(job).split(b"\0"))

    assert len(server.wbem().EnumerateInstances("CIM_BatchJob")) >= 2
    for listing in (server.jsim("jobs"), server.jsim("jobs", "--json"), server.jsim("show", str(int(job) - 1))):
        assert listing.stdout.replace("\n", "").isprintable()
    assert "\x1b" not in server.pywbemcli("instance", "enumerate", "CIM_BatchJob").stdout


def test_a_job_gets_nothing_of_the_server_s(server):
    job = server.shell("env; ls /proc/self/fd; grep SigIgn /proc/self/status; cat")
    assert server.finished(job).state == "succeeded"
    lines = server.client.output(job).decode().splitlines()
    assert f"JSIM_JOB_ID={job}" in lines
    assert not [line for line in lines if line.startswith(("JSIM_STATE_DIR", "PYTEST"))]
    assert lines[-5:-1] == ["0", "1", "2", "3"]
    assert int(lines[-1].split()[1], 16) % 2**31 == 0  # those above 31 are the C library's own


@pytest.mark.parametrize("options", [{}, {"stdout_file": "/dev/stdout"}], ids=["plain", "prepared"])
def test_each_job_of_a_runner_finds_its_program_by_its_own_path_and_folder(start_server, tmp_path, options):
    server = start_server(slots=1)
    for name in ("first", "second"):
        for folder, mode in (("closed", 0o644), ("bin", 0o755)):
            program = tmp_path / name / folder / "program"
            program.parent.mkdir(parents=True)
            program.write_text(f"#!/bin/sh\necho {name} {folder} $PWD\n")
            program.chmod(mode)
    for name in ("first", "second"):
        environment = {"PATH": "missing:closed:bin"}
        job = server.client.submit(
            ["program"], environment=environment, working_directory=tmp_path / name, **options
        ).id
        assert server.finished(job).state == "succeeded"
        assert server.client.output(job).decode() == f"{name} bin {tmp_path / name}\n"


def test_cancel_ends_the_whole_tree_after_the_grace_period(server):
    stubborn = "trap 'echo got TERM' TERM; echo $$; while :; do sleep 0.05; done"
    job = server.client.submit(["sh", "-c", '(setsid env -i sh -c "$0" &); sleep 60', stubborn]).id
    grandchild = int(server.first_output(job))
    server.client.cancel(job)
    cancelled = server.finished(job)
    assert (cancelled.state, cancelled.exit_signal) == ("cancelled", signal.SIGTERM)
    assert b"got TERM" in server.client.output(job)
    assert not is_alive(grandchild)


def test_a_suspended_job_can_be_cancelled_and_clean_up(server):
    job = server.shell("trap 'echo bye; exit 0' TERM; echo $$; while :; do sleep 0.05; done")
    pid = int(server.first_output(job))
    server.client.suspend(job)
    eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    server.client.cancel(job)
    assert server.finished(job).state == "cancelled"
    assert server.client.output(job).endswith(b"bye\n")


def test_what_a_job_leaves_behind_is_ended(server):
    job = server.shell("setsid sleep 600 & echo $!")
    assert server.finished(job).state == "succeeded"
    assert not is_alive(int(server.client.output(job)))


def test_suspended_time_does_not_count_against_the_wall_limit(server, tmp_path):
    job = server.shell(f"echo started; {until_exists(tmp_path / 'go')}", wall_time=3)
    server.first_output(job)
    server.client.suspend(job)
    suspended = server.client.job(job)
    eventually(lambda: time.time() - suspended.started_at.timestamp() > 3.2)
    assert server.client.job(job).elapsed == suspended.elapsed < 3
    (tmp_path / "go").touch()
    server.client.resume(job)
    assert server.client.job(job).elapsed < 3
    assert server.finished(job).state == "succeeded"
    assert server.client.job(job).elapsed < 3


def test_output_is_whole_however_it_is_written(server):
    job = server.shell("echo one >&2; echo two > /dev/stderr; echo three >&2; head -c 3000000 /dev/zero")
    server.finished(job)
    assert server.client.output(job, "stderr") == b"one\ntwo\nthree\n"
    assert server.client.output(job) == bytes(3_000_000)


def test_a_short_job_is_not_given_the_peak_of_its_runner(server):
    jobs = [server.finished(server.client.submit(["true"]).id) for _ in range(5)]
    assert min(job.peak_memory or 0 for job in jobs) < 4 << 20


def test_the_memory_limit_and_the_peak_cover_the_whole_tree(server):
    hog = f"{sys.executable} -c 'import time; x = b\"x\" * 60_000_000; time.sleep(1.5)'"
    limited, free = (server.shell(f"{hog} & {hog} & wait", memory=memory) for memory in (100 * 2**20, 2**30))
    assert server.finished(limited).status == "Exceeded its memory limit of 100M"
    assert server.finished(free).state == "succeeded"
    assert 120e6 < server.client.job(free).peak_memory < 200e6


def test_a_warning_precedes_the_wall_limit(server):
    script = "trap 'echo warned; exit 0' USR1; while :; do sleep 0.05; done"
    job = server.shell(script, wall_time=30, warning_signal=signal.SIGUSR1, warning_time=29)
    assert server.finished(job).state == "succeeded"
    assert server.client.output(job) == b"warned\n"


def test_what_vanishes_before_the_start_is_named(server, tmp_path):
    (folder := tmp_path / "folder").mkdir()
    (script := tmp_path / "script").touch(0o755)
    in_folder = server.shell("true", working_directory=folder, hold=True)
    of_script = server.client.submit([script], hold=True).id
    folder.rmdir()
    script.unlink()
    for job, subject in ((in_folder, f"working directory {folder}"), (of_script, script)):
        server.client.release(job)
        assert server.finished(job).status == f"Could not start: {subject}: No such file or directory"


def test_deleting_removes_the_output_and_spares_a_running_job(server):
    job = server.shell("echo hello; sleep 60")
    server.first_output(job)
    with pytest.raises(RefusedError, match="cancel it first"):
        server.client.delete(job)
    server.client.cancel(job, kill=True)
    assert server.finished(job).exit_signal == signal.SIGKILL
    server.client.delete(job)
    assert list(server.folder.output.glob(f"*/{job}-*")) == []


def test_a_script_without_an_interpreter_line_runs_under_sh(server, tmp_path):
    (script := tmp_path / "plain").write_text('echo "$1"; exit 4\n')
    script.chmod(0o755)
    job = server.client.submit([str(script), "a b"]).id
    assert server.finished(job).exit_code == 4
    assert server.client.output(job) == b"a b\n"
