"""What one user may take of a real server: connections and waiting jobs. The others are served meanwhile."""

import select
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from zeep.exceptions import Fault

from jsim_provider.errors import RefusedError
from jsim_provider.server.occupancy import CrowdedError, Occupancy
from support import eventually, program
from support.accounts import unix_account
from support.console import Visitor
from support.soap import Soap
from support.wire import Raw, ask, basic, connect, extrinsic, read_answer, value

EIGHT_EACH = "[limits]\nmax_connections = 8"


@pytest.fixture
def connections():
    with ExitStack() as stack:
        yield stack


def start_waits(server, connections, job, *, count, refused, **headers):
    """Send so many long polls, and give those that stay once so many have been refused."""
    jobs = f"<VALUE.ARRAY>{value(job)}</VALUE.ARRAY>"
    raw = extrinsic("WaitForJobs", "JSIM_BatchService", JobIDs=jobs, Timeout=value(300_000)).with_headers(**headers)
    waits, poller = {}, select.poll()
    for _ in range(count):
        connection = connections.enter_context(connect(server))
        connection.sendall(raw.head(server) + raw.body.encode())
        waits[connection.fileno()] = connection
        poller.register(connection, select.POLLIN)

    eventually(lambda: len(poller.poll(0)) >= refused)
    for descriptor, _ in poller.poll(0):
        answer = read_answer(waits.pop(descriptor))
        assert (answer.status, answer.headers["Retry-After"]) == (503, "2")
        assert b"limits.max_connections" in answer.body
    return list(waits.values())


def test_one_user_s_waits_lock_nobody_out_by_default(start_server, connections):
    server = start_server(prefix=[program("prlimit"), "--nofile=1024"])  # room for 448 connections
    job = server.client.submit(["true"], hold=True).id
    token = server.client.add_account("ada", "viewer")
    waits = start_waits(server, connections, job, count=448, refused=252, Authorization=basic("ada", token))
    assert len(waits) == 196

    assert server.client_as("ada", token).job(job).state == "held"
    server.jsim("release", job)
    assert {read_answer(each).cim_status for each in waits} == {0}


def test_waits_past_the_bound_still_get_their_answer(start_server, connections):
    server = start_server(config=EIGHT_EACH)
    blocker = server.client.submit(["true"], hold=True).id
    assert len(start_waits(server, connections, blocker, count=8, refused=1)) == 7

    assert server.client.wait(blocker, timeout=0.1).unfinished == 1
    assert server.jsim("run", "--", "sh", "-c", "sleep 0.5; echo done; exit 3", code=3).stdout == "done\n"
    server.jsim("cancel", blocker)


def test_the_bound_holds_on_every_route_and_ends_when_clients_leave(start_server, connections):
    server = start_server(config=EIGHT_EACH)
    other = server.client_as("ada", server.client.add_account("ada", "viewer"))
    visitor, soap = Visitor(server), Soap(server)
    job = server.client.submit(["true"], hold=True).id
    unfinished = Raw("", {"Content-Length": 1000, "Expect": "100-continue"}).head(server)
    for _ in range(8):
        connection = connections.enter_context(connect(server))
        connection.sendall(unfinished)
        assert connection.recv(100).startswith(b"HTTP/1.1 100")

    for path in ("/cimom", "/files/uploads/a/b", "/terminal/jobs/1/attach", "/metrics", "/ldif"):
        assert ask(server, Raw("", {}, "GET", path)).status == 503, path
    assert visitor.get("/").status_code == 503
    with pytest.raises(Fault, match=r"limits\.max_connections"):
        soap.monitoring.getJobStatus(job)
    assert other.job(job).state == "held"

    connections.close()
    eventually(lambda: visitor.get("/").ok)


def test_a_burst_of_submissions_past_the_bound_gives_each_job_once(start_server):
    server = start_server(config="[limits]\nmax_connections = 2")
    clients = [server.client_as(server.address.user, server.address.password) for _ in range(10)]
    with ThreadPoolExecutor(len(clients)) as threads:
        ids = set(threads.map(lambda client: client.submit(["true"], hold=True).id, clients))
    assert len(ids) == len(server.client.jobs()) == 10


def test_however_many_users_wait_a_connection_stays_free():
    occupancy, waits = Occupancy(in_all=448, for_a_user=256), 0
    for user in map(str, range(20)):
        for number in range(448):
            occupancy.take((user, number), user)
            try:
                occupancy.allow_wait((user, number))
            except CrowdedError:
                occupancy.give_back((user, number))
                break
            waits += 1
    assert waits == 447


def test_waiting_jobs_are_bounded_for_each_user_across_a_restart(start_server):
    server = start_server(config="[limits]\nmax_waiting_jobs = 100")
    array = server.client.submit(["true"], array="1-100", hold=True).id
    server.stop()
    server.start()
    with pytest.raises(RefusedError, match=r"limits\.max_waiting_jobs"):
        server.client.submit(["true"])
    with unix_account() as ada:
        theirs = server.client_as(ada.name, server.client.add_account(ada.name, "user"))
        theirs.cancel(theirs.submit(["true"], array="1-100", hold=True).id)

    server.client.cancel(array)
    assert server.finished(server.shell("true")).state == "succeeded"


def test_a_server_restarts_with_the_largest_backlog_that_it_accepts(start_server):
    server = start_server(prefix=[program("prlimit"), f"--data={400 << 20}"])
    accepted = 0
    with pytest.raises(RefusedError, match=r"limits\.backlog_memory"):  # noqa: PT012
        for _ in range(200):
            server.client.submit(["true", *["x" * 100_000] * 19], hold=True)
            accepted += 1
    server.kill()
    server.start()
    assert len(server.client.jobs(fields=["id"])) == accepted > 10


def test_an_array_is_whole_after_a_kill_while_its_jobs_are_made(start_server):
    server = start_server()
    submitter = server.client_as(server.address.user, server.address.password)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(submitter.submit, ["true"], array="1-30000", hold=True)
        eventually(lambda: server.client.jobs(["1"]))
        server.kill()
    server.start()
    assert server.client.submit(["true"], hold=True).id == "30001"
    server.client.cancel("A1")
    assert server.client.wait("A1") == (30_000, 0, 30_000)


def test_a_suspended_job_lends_its_slot_after_the_queue_s_wall_limit(start_server, tmp_path):
    server = start_server(slots=1)
    go_on = tmp_path / "go-on"
    first = server.shell(f"echo started; until [ -e {go_on} ]; do sleep 0.05; done")
    server.first_output(first)
    server.client.suspend(first)
    server.client.modify_queue("default", max_wall_time=2)
    second = server.shell("true")
    assert server.finished(second).state == "succeeded"

    go_on.touch()
    server.client.resume(first)
    assert server.finished(first).state == "succeeded"
