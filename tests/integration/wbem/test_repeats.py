"""A read that is repeated comes from a cache, and is never stale."""

import random
from contextlib import suppress
from xml.sax.saxutils import escape

import pytest
import pywbem

from jsim_provider.batch.job_table import BLOCK
from jsim_provider.errors import NotFoundError, RefusedError
from support import until_exists
from support.wire import ask, intrinsic, value

SHOWN = ["State", "JobStatus", "Priority"]


def read_often(wbem, path):
    """pywbem checks that each response has its request's ID."""
    got = [wbem.GetInstance(path) for _ in range(3)]
    listings = (wbem.EnumerateInstances("CIM_BatchJob", PropertyList=SHOWN) for _ in range(3))
    listed = [each for listing in listings for each in listing if each.path == path]
    (shown,) = {tuple(each[name] for name in SHOWN) for each in got + listed}
    return shown


def path_of(wbem, job):
    return next(each for each in wbem.EnumerateInstanceNames("CIM_BatchJob") if each["JobID"] == job)


@pytest.mark.parametrize("others", [3, BLOCK], ids=["beside a started job", "in a quiet block"])
def test_every_change_shows_in_the_next_read(start_server, tmp_path, others):
    server = start_server(slots=1)
    client, wbem = server.client, server.wbem()
    blocker = server.shell(until_exists(tmp_path / "go"))
    client.submit(["true"], array=f"1-{others}", hold=True)
    job = server.shell("exit 3", hold=True, priority=10)
    path = path_of(wbem, job)
    assert read_often(wbem, path) == ("held", "Held until it is released", 10)
    client.reprioritize(job, 20)
    assert read_often(wbem, path) == ("held", "Held until it is released", 20)
    client.release(job)
    assert read_often(wbem, path) == ("pending", "Waiting for a free slot", 20)
    client.drain()
    assert read_often(wbem, path) == ("pending", "Waiting: the server is draining", 20)
    client.drain(False)
    (tmp_path / "go").touch()
    client.wait(blocker, job)
    assert read_often(wbem, path) == ("failed", "Exited with code 3", 20)
    client.delete(job)
    with pytest.raises(pywbem.CIMError, match="NOT_FOUND"):
        wbem.GetInstance(path)


def test_a_block_of_finished_jobs_shows_each_that_is_run_again_moved_or_deleted(server):
    client, wbem = server.client, server.wbem()
    client.create_queue("shut", enabled=False)
    (shut,) = [path for path in wbem.EnumerateInstanceNames("CIM_BatchQueue") if path["Name"] == "shut"]
    client.wait(client.submit(["false"], array="1-3").id)

    def read():
        instances = wbem.EnumerateInstances("CIM_BatchJob", PropertyList=["Attempts"])
        names = wbem.EnumerateInstanceNames("CIM_BatchJob")
        assert [each.keybindings for each in names] == [each.path.keybindings for each in instances]
        in_shut = wbem.AssociatorNames(shut, ResultClass="CIM_BatchJob")
        return {each.path["JobID"]: each["Attempts"] for each in instances}, [each["JobID"] for each in in_shut]

    assert [read() for _ in range(3)] == [({"1": 1, "2": 1, "3": 1}, [])] * 3
    client.rerun("2")
    client.wait("2")
    assert read() == ({"1": 1, "2": 2, "3": 1}, [])
    client.delete("1")
    assert read() == ({"2": 2, "3": 1}, [])
    client.drain()
    client.rerun("3")
    client.move("3", "shut")
    assert read() == ({"2": 2, "3": 1}, ["3"])


def test_a_running_job_s_figures_move_between_reads(server):
    wbem = server.wbem()
    job = server.shell("sleep 600")
    server.reaches(job, "running")
    path = path_of(wbem, job)
    assert len({str(wbem.GetInstance(path)["ElapsedTime"]) for _ in range(4)}) == 4
    assert len({str(wbem.EnumerateInstances("CIM_BatchJob")[0]["ElapsedTime"]) for _ in range(4)}) == 4


def test_positions_in_a_queue_follow_other_jobs(server):
    wbem = server.wbem()
    first, second = (server.shell("true", hold=True, priority=10) for _ in range(2))

    def positions():
        listings = [wbem.EnumerateInstances("CIM_OwningBatchQueue") for _ in range(3)]
        (only,) = {tuple(each["QueuePosition"] for each in listing) for listing in listings}
        return only

    assert positions() == (1, 2)
    server.client.cancel(first)
    assert positions() == (0, 1)
    assert server.client.job(second).state == "held"


def test_polled_listings_agree_with_fresh_ones_through_random_changes(start_server):
    server, chance = start_server(slots=2), random.Random(1)
    client = server.client
    client.create_queue("shut", enabled=False)
    for options in ({"hold": True}, {"queue": "shut"}, {"hold": True}):
        client.submit(["sleep", "600"], array="1-60", priority=10, **options)
    changes = [
        client.hold,
        client.release,
        client.delete,
        lambda job: (client.cancel(job, kill=True), client.wait(job)),
        lambda job: client.reprioritize(job, chance.choice([5, 10])),
        lambda job: client.move(job, chance.choice(["shut", "default"])),
        lambda job: client.drain(chance.random() < 0.3),
    ]

    def listing(condition):
        query = f"SELECT JobID, State, JobStatus, Priority FROM CIM_BatchJob WHERE {escape(condition)}"
        return ask(server, intrinsic("ExecQuery", QueryLanguage=value("WQL"), Query=value(query))).body

    for number in range(60):
        for _ in range(chance.choice([1, 1, 3, 80 * (number % 20 == 10)])):
            with suppress(RefusedError, NotFoundError):
                chance.choice(changes)(str(chance.randint(100, 150)))
        for condition in ("Priority > 0", "Priority = 5", "QueueName = 'shut'", "State = 'held'"):
            assert listing(condition) == listing(f"{condition} AND Priority <> {1000 + number}")
