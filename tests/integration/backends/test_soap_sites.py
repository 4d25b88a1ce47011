"""Forwarding through WS-JDML. The sites' CIM-XML is cut off by their proxies."""

import os
from contextlib import closing

import pytest

from support import eventually, is_alive, until_exists
from support.backends import group
from support.backends.forward import server_section
from support.daemons import free_ports
from support.servers import Server
from support.sites import Grid

pytestmark = group("soap-sites")


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with closing(Grid(tmp_path_factory.mktemp("sites"), known_as=dict.fromkeys("ab", 'protocol = "ws-jdml"'))) as grid:
        for proxy in grid.proxies.values():
            proxy.blocks_cim = True
        yield grid


@pytest.fixture
def grid(servers):
    yield servers
    servers.reset()


def test_results_output_and_files_come_back(grid, tmp_path):
    front = grid.front
    queue = grid.queue("a")
    (tmp_path / "run").write_text(
        '#!/bin/sh\ncat in/data; echo "$1" >&2; mkdir out; cp in/data out/copy; echo more >>note\nrm gone'
    )
    (tmp_path / "run").chmod(0o755)
    data = os.urandom(1_500_000) + b"\r\n"
    (tmp_path / "data").write_bytes(data)
    (tmp_path / "note").write_text("first\n")
    inputs = {
        "run": tmp_path / "run",
        "in/data": tmp_path / "data",
        "note": tmp_path / "note",
        "gone": tmp_path / "note",
    }
    job = front.client.submit(["./run", "<&> \r é\x01"], inputs=inputs, queue=queue).id
    assert front.finished(job).status == "Completed"
    sandbox = front.sandbox_path(job)
    assert (sandbox / "out/copy").read_bytes() == front.client.output(job) == data
    assert front.client.output(job, "stderr").decode() == "<&> \r é\x01\n"
    assert (sandbox / "note").read_text() == "first\nmore\n"
    assert sorted(os.listdir(sandbox)) == ["in", "note", "out", "run"]
    failed = front.finished(front.shell("exit 7", queue=queue))
    assert (failed.exit_code, failed.status) == (7, "Ended at its site: Exited with code 7")
    eventually(lambda: not list(front.state.glob("forwarded-[0-9]*")))


def test_a_job_is_suspended_outlives_a_crash_and_is_cancelled(grid):
    front = grid.front
    queue = grid.queue("a")
    job = front.shell("echo $$; exec sleep 300", queue=queue)
    pid = int(front.first_output(job))
    front.reaches(job, "running")
    front.client.suspend(job)
    eventually(lambda: grid.a.client.jobs(queue=queue, states=["suspended"]))
    front.kill()
    front.start().client.resume(job)
    eventually(lambda: grid.a.client.jobs(queue=queue, states=["running"]))
    front.client.cancel(job)
    assert front.finished(job).state == "cancelled"
    assert not is_alive(pid)


def test_a_job_goes_to_a_site_that_is_open_and_takes_it(grid):
    front = grid.front
    queue = grid.queue()
    assert front.finished(front.shell("true", queue=queue, cpus=3)).state == "succeeded"
    assert [len(site.client.jobs(queue=queue)) for site in (grid.a, grid.b)] == [0, 1]
    assert "a: WS-JDML carries no terminal" in front.finished(front.shell("true", queue=queue, inout="raw")).status
    grid.a.client.drain()
    grid.b.client.modify_queue(queue, accepting=False)
    job = front.shell("true", queue=queue)
    grid.says(job, "a: the server is draining", "not accepting")
    grid.a.client.drain(False)
    assert front.finished(job).state == "succeeded"


def test_a_job_whose_answer_was_lost_runs_once(grid, tmp_path):
    queue = grid.queue()
    proxy = grid.proxies["a"]
    proxy.lost_answers = [b"submitJob"]
    job = grid.front.shell(f"echo ran >> {tmp_path}/ledger; {until_exists(tmp_path / 'end')}", queue=queue)
    grid.front.reaches(job, "unknown")
    grid.a.client.modify_queue(queue, accepting=False)
    proxy.lost_answers = []
    (tmp_path / "end").touch()
    assert grid.front.finished(job).state == "succeeded"
    assert (tmp_path / "ledger").read_text() == "ran\n"
    assert [(each.state, each.attempts) for each in grid.a.client.jobs(queue=queue)] == [("cancelled", 0)]


def test_a_loop_ends_at_the_first_queue_that_a_job_comes_back_to(tmp_path):
    port = free_ports(1)[0]
    server = Server(tmp_path / "state")
    server.port = port
    server.folder.create()
    section = server_section("itself", f"http://127.0.0.1:{port}/ws-jdml", server.folder.credential)
    server.folder.config.write_text(f'{section}protocol = "ws-jdml"')
    with closing(server.start()):
        server.client.forward("default", "itself")
        assert "loop" in server.finished(server.shell("true")).status
        assert len(server.client.jobs()) == 1
        (point,) = server.wbem().EnumerateInstances("JSIM_RemoteBatchSAP")
        assert point["BatchProtocolInfo"] == ["WS-JDML"]
