"""What is particular to LSF, seen through its own tools."""

import re
from contextlib import closing

import pytest

from support import eventually
from support.backends import OwnersServer, group

pytestmark = group("lsf")


@pytest.fixture(scope="module")
def cluster(systems):
    return systems("lsf")


@pytest.fixture(scope="module")
def server(cluster, tmp_path_factory):
    server = OwnersServer(tmp_path_factory.mktemp("lsf") / "state", cluster.account, config=cluster.config)
    with closing(server.start()):
        with server.as_administrator():
            cluster.create_queue(server, "open")
            cluster.create_queue(server, "closed", "queue=closed", "project=lab", "select=ncpus > 0")
        yield server


def test_a_waiting_job_gets_its_settings_and_controls(server, cluster):
    job = server.shell("true", queue="closed", name="a[1] b", cpus=2, memory=300 << 20, wall_time=60)
    foreign_id = eventually(lambda: server.client.job(job).backend_job_id)

    def shown():
        return re.sub(r"\n {21}", "", cluster.run("bjobs", "-l", foreign_id))

    wanted = ["<jsim-a_1__b+", "Project <lab>", "2 Processors", "<select[ncpus > 0] span[hosts=1] rusage[mem=300]>"]
    assert [words for words in (*wanted, "2.0 min") if words not in shown()] == []
    server.client.reprioritize(job, 70)
    server.client.hold(job)
    eventually(lambda: "<PSUSP>" in shown())
    server.client.release(job)
    eventually(lambda: "<PEND>" in shown())
    server.client.cancel(job)
    assert (server.finished(job).state, "<EXIT>" in shown()) == ("cancelled", True)


def test_a_refusal_fails_the_job_and_a_closed_queue_makes_it_wait(server, cluster):
    assert "Bad resource requirement" in server.finished(server.shell("true", queue="open", resources=["x=1"])).status
    cluster.run("badmin", "qclose", "open")
    try:
        job = server.shell("true", queue="open")
        eventually(lambda: "Queue has been closed" in server.client.job(job).status)
    finally:
        cluster.run("badmin", "qopen", "open")
    assert server.finished(job).state == "succeeded"


def test_a_requeued_job_fails_and_does_not_run_again(server, cluster):
    job = server.shell("echo up; trap 'exit 0' INT TERM; while :; do sleep 0.1; done", queue="open")
    server.first_output(job)
    cluster.run("brequeue", "-u", "all", server.reaches(job, "running").backend_job_id)
    assert (server.finished(job).state, server.client.output(job)) == ("failed", b"up\n")
