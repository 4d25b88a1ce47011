"""The Open and Pull operations."""

import random
import time
import weakref

import pytest

from jsim_provider.cimxml.cursor import Cursor
from jsim_provider.cimxml.enumerations import Enumerations
from support.wire import ask, intrinsic, value

JOBS = "CIM_BatchJob"


def hold(server, count, **options):
    return [server.client.submit(["true"], hold=True, **options).id for _ in range(count)]


def count(server, context):
    answer = ask(server, intrinsic("EnumerationCount", EnumerationContext=value(context[0])))
    return answer.cim_status, answer.xml.findtext(".//IRETURNVALUE/VALUE")


@pytest.fixture(scope="module")
def ids(shared_server):
    return hold(shared_server, 5)


def test_pages_neither_repeat_nor_skip_while_jobs_come_and_go(server):
    chance, conn, client = random.Random(1), server.wbem(), server.client
    client.create_queue("other")
    client.submit(["true"], hold=True, array="1-400")
    alive = [path["JobID"] for path in conn.EnumerateInstanceNames(JOBS)]
    throughout = set(alive)
    page = conn.OpenEnumerateInstancePaths(JOBS, MaxObjectCount=3)
    seen = [path["JobID"] for path in page.paths]
    while not page.eos:
        for victim in {seen[-1], *chance.sample(alive, 2)} & set(alive):
            client.delete(victim)
            alive.remove(victim)
            throughout.discard(victim)
        alive += hold(server, 2)
        client.move(chance.choice(alive), "other")
        page = conn.PullInstancePaths(page.context, chance.choice([1, 7, 40]))
        found = [path["JobID"] for path in page.paths]
        assert set(found) <= set(alive)
        seen += found
    assert len(seen) == len(set(seen))
    assert set(seen) >= throughout
    assert len(throughout) > 200


def test_pages_of_none_and_of_one(shared_server, conn, ids, refused):
    opened = conn.OpenEnumerateInstances(JOBS, MaxObjectCount=0, PropertyList=["JobID"])
    assert (opened.instances, opened.eos) == ([], False)
    for number, job_id in enumerate(ids):
        assert conn.PullInstancesWithPath(opened.context, 0).instances == []
        assert count(shared_server, opened.context) == (0, str(len(ids) - number))
        page = conn.PullInstancesWithPath(opened.context, 1)
        assert [dict(each) for each in page.instances] == [{"JobID": job_id}]
        assert page.eos == (job_id == ids[-1])
    with refused(21):
        conn.PullInstancesWithPath(opened.context, 1)


def test_an_empty_enumeration_ends_at_once(conn):
    assert conn.OpenEnumerateInstances("CIM_RecurringBatchJob").eos


@pytest.mark.parametrize("size", [1, 2, 1000])
def test_each_open_operation_gives_what_its_classic_twin_does(shared_server, ids, size):
    pulling, classic = (shared_server.wbem(use_pull_operations=each) for each in (True, False))
    (queue,) = classic.EnumerateInstanceNames("CIM_BatchQueue")

    def paths(conn, name, subject):
        found = getattr(conn, f"Iter{name}")(subject, MaxObjectCount=size)
        return [str(getattr(each, "path", each)) for each in found]

    for kind, subject in [("Enumerate", "CIM_ManagedElement"), ("Associator", queue), ("Reference", queue)]:
        for name in (f"{kind}Instances", f"{kind}InstancePaths"):
            assert paths(pulling, name, subject) == paths(classic, name, subject), name
            assert len(paths(pulling, name, subject)) > len(ids)
    result = pulling.IterQueryInstances(
        "DMTF:CQL", f"SELECT JobID FROM {JOBS}", ReturnQueryResultClass=True, MaxObjectCount=size
    )
    assert list(map(dict, result.generator)) == [{"JobID": each} for each in ids]
    assert list(result.query_result_class.properties) == ["JobID"]


def test_a_context_is_for_one_user_namespace_and_kind_of_pull(shared_server, conn, ids, refused):
    viewer = shared_server.wbem("watcher", shared_server.client.add_account("watcher"))
    context = conn.OpenEnumerateInstances(JOBS).context
    with refused(21):
        viewer.PullInstancesWithPath(context, 1)
    with refused(21):
        viewer.CloseEnumeration(context)
    with refused(21):
        conn.PullInstancesWithPath((context[0], "interop"), 1)
    with refused(1, "PullInstancesWithPath"):
        conn.PullInstancePaths(context, 1)
    assert conn.PullInstancesWithPath(context, 1).instances[0]["Arguments"] == []
    assert viewer.OpenEnumerateInstances(JOBS, MaxObjectCount=1).instances[0]["Arguments"] is None
    conn.CloseEnumeration(context)
    assert count(shared_server, context) == (21, None)


def test_contexts_are_limited_for_each_user_and_expire(server, refused):
    conn, viewer = server.wbem(), server.wbem("watcher", server.client.add_account("watcher"))
    contexts = [conn.OpenEnumerateInstancePaths("CIM_BatchQueue").context for _ in range(256)]
    with refused(27):
        conn.OpenEnumerateInstancePaths("CIM_BatchQueue")
    assert not viewer.OpenEnumerateInstancePaths("CIM_BatchQueue").eos
    conn.CloseEnumeration(contexts.pop())
    brief = conn.OpenEnumerateInstancePaths("CIM_BatchQueue", OperationTimeout=1).context
    time.sleep(1.05)
    with refused(21):
        conn.PullInstancePaths(brief, 1)
    assert not conn.OpenEnumerateInstancePaths("CIM_BatchQueue").eos
    assert len(conn.PullInstancePaths(contexts[0], 1).paths) == 1


def test_enumerations_of_callers_who_never_return_are_dropped(monkeypatch):
    table, abandoned = Enumerations(), Cursor([], None, None)
    table.open("job:1", abandoned, "root/cimv2", "PullInstances", 1)
    held, later = weakref.ref(abandoned), time.monotonic() + 61
    del abandoned
    monkeypatch.setattr(time, "monotonic", lambda: later)
    table.open("job:2", None, "root/cimv2", "PullInstances", 1)
    assert held() is None
