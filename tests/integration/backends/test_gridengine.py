"""What is particular to Grid Engine, seen through its own tools."""

import re
from contextlib import closing

import pytest

from support import eventually
from support.backends import OwnersServer, group

pytestmark = group("gridengine")


@pytest.fixture(scope="module")
def cell(systems):
    return systems("gridengine")


@pytest.fixture(scope="module")
def server(cell, tmp_path_factory):
    server = OwnersServer(tmp_path_factory.mktemp("cell") / "state", cell.account, config=cell.config)
    with closing(server.start()):
        with server.as_administrator():
            cell.create_queue(server, "open")
            cell.create_queue(server, "closed", "queue=closed", "account=lab", "resources=arch=lx-*")
        yield server


def handed_over(server, job):
    return eventually(lambda: server.client.job(job).backend_job_id)


def test_a_waiting_job_gets_its_settings_and_controls(server, cell):
    job = server.shell("true", queue="closed", name="1 a/b", cpus=2, memory=300 << 20, wall_time=60, priority=60)
    foreign_id = handed_over(server, job)

    def shown():
        return dict(re.findall(r"^(\w[\w ]*): +(.*)", cell.run("qstat", "-j", foreign_id), re.MULTILINE))

    def is_held():
        return " hqw " in cell.run("qstat", "-u", "*")

    settings = shown()
    assert settings["job_name"].startswith("jsim-1_a_b+")
    assert (settings["owner"], settings["account"], settings["priority"]) == (cell.account.name, "lab", "-10")
    assert settings["parallel environment"] == "smp range: 2"
    assert set(settings["hard resource_list"].split(",")) == {"arch=lx-*", "h_rt=75", "mem_free=150M"}
    server.client.reprioritize(job, 70)
    server.client.hold(job)
    eventually(lambda: shown()["priority"] == "-20" and is_held())
    server.client.reprioritize(job, 45)
    server.client.release(job)
    eventually(lambda: shown()["jobshare"] == "5" and not is_held())
    server.client.cancel(job)
    assert server.finished(job).state == "cancelled"
    assert foreign_id not in cell.run("qstat", "-u", "*")


def test_exit_codes_that_grid_engine_acts_on_are_the_job_s_own(server):
    jobs = {code: server.shell(f"exit {code}", queue="open") for code in (99, 100)}
    assert [server.finished(job).status for job in jobs.values()] == [f"Exited with code {code}" for code in jobs]


def test_the_guard_holds_a_job_to_its_memory(server):
    hog = ["sh", "-c", "x=$(head -c 60000000 /dev/zero | tr '\\0' x); sleep 60"]
    assert "memory limit" in server.finished(server.client.submit(hog, queue="open", memory=20 << 20).id).status


def test_a_suspended_job_gets_term_when_it_is_cancelled(server, cell):
    job = server.shell("trap 'echo TERM; exit 0' TERM; echo up; while :; do sleep 0.1; done", queue="open")
    server.first_output(job)
    server.reaches(job, "running")
    server.client.suspend(job)
    eventually(lambda: " s " in cell.run("qstat", "-u", "*"))
    server.client.cancel(job)
    assert (server.finished(job).state, server.client.output(job)) == ("cancelled", b"up\nTERM\n")


def test_a_job_in_the_error_state_fails_with_the_reason_and_leaves(server, cell):
    job = server.shell("true", queue="closed")
    foreign_id = handed_over(server, job)
    cell.run("qalter", "-wd", "/absent", "-q", "open", foreign_id)
    assert re.match("Grid Engine gave up on it: .*can't chdir to /absent", server.finished(job).status)
    assert foreign_id not in cell.run("qstat", "-u", "*").split()


def test_a_refusal_fails_the_job_and_a_limit_on_jobs_makes_it_wait(server, cell):
    assert 'unknown resource "gpu"' in server.finished(server.shell("true", queue="open", resources=["gpu=1"])).status
    usual = cell.run("qconf", "-sconf")
    cell.configure("-Mconf", usual, {"max_u_jobs": "1"})
    try:
        first = server.shell("true", queue="closed")
        handed_over(server, first)
        second = server.shell("true", queue="open")
        eventually(lambda: "only 1 jobs are allowed per user" in server.client.job(second).status)
        server.client.cancel(first)
        assert server.finished(second).state == "succeeded"
    finally:
        cell.configure("-Mconf", usual, {})
