"""A job whose node fails under it, on a real Slurm cluster."""

import pytest

from support import eventually
from support.backends import OwnersServer, group

pytestmark = group("slurm")


@pytest.fixture
def system(systems):
    return systems("slurm")


@pytest.fixture
def server(system, tmp_path):
    server = OwnersServer(tmp_path / "state", system.account, config=system.config)
    with server.start().as_administrator():
        system.create_queue(server, "far")
    yield server
    server.close()


def test_a_job_that_asks_for_it_runs_again_when_its_node_fails(server, system):
    job = server.shell('[ "$JSIM_ATTEMPT" = 2 ] || sleep 60', queue="far", requeue=True)
    node = eventually(lambda: server.reaches(job, "running").execution_host)
    system.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
    try:
        assert (server.finished(job).state, server.client.job(job).attempts) == ("succeeded", 2)
    finally:
        system.run("scontrol", "update", f"NodeName={node}", "State=RESUME", check=False)  # it may be back already
        eventually(lambda: system.run("sinfo", "-h", "-p", "debug", "-o", "%D %T") == "2 idle\n", 60)
