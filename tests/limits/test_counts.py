"""Each limit on how many there may be, on a real server with capped memory: all are served, and the next is not."""

import select
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import pywbem
from limits.capped import capped_server, quickly
from lxml import etree

from jsim_provider.errors import RefusedError
from support import eventually
from support.console import Visitor
from support.listeners import create
from support.soap import Soap, fault
from support.wire import Raw, ask, class_name, connect, intrinsic, read_answer


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = capped_server(tmp_path_factory.mktemp("capped"))
    yield server
    server.close()


def in_parallel(server, make, count):
    """So that they share commits."""

    def share(first):
        client = server.client_as(server.address.user, server.address.password)
        for number in range(first, count, 10):
            make(client, f"n{number}")

    with ThreadPoolExecutor(10) as threads:
        list(threads.map(share, range(10)))


def test_queues(server):
    in_parallel(server, lambda client, name: client.create_queue(name), 999)
    with quickly(server), pytest.raises(RefusedError, match="1000 queues"):
        server.client.create_queue("more")
    server.client.delete_queue("n0")
    server.client.create_queue("more")


def test_recurring_jobs(server):
    in_parallel(server, lambda client, name: client.create_recurring(name, ["true"], cron="@yearly"), 1000)
    with quickly(server), pytest.raises(RefusedError, match="1000 recurring jobs"):
        server.client.create_recurring("more", ["true"], cron="@yearly")


def test_enumeration_contexts(server):
    opening = intrinsic("OpenEnumerateInstancePaths", ClassName=class_name("CIM_BatchQueue"))
    assert {ask(server, opening).cim_status for _ in range(256)} == {0}
    with quickly(server):
        assert ask(server, opening).cim_status == 27
    other = server.wbem("other", server.client.add_account("other"))
    assert not other.OpenEnumerateInstancePaths("CIM_BatchQueue", MaxObjectCount=0).eos


def test_destinations_filters_and_subscriptions(server):
    wbem = server.wbem()
    kinds = {
        # The filters match nothing, so nothing is sent there.
        "CIM_ListenerDestinationCIMXML": {"Destination": "http://127.0.0.1:9/"},
        "CIM_IndicationFilter": {"Query": "SELECT * FROM CIM_InstDeletion WHERE FALSE", "QueryLanguage": "WQL"},
    }
    handlers, filters = ([create(wbem, kind, Name=f"n{at}", **kinds[kind]) for at in range(100)] for kind in kinds)
    for each in filters:
        create(wbem, "CIM_IndicationSubscription", Filter=each, Handler=handlers[0])
    more = {kind: {"Name": "more", **properties} for kind, properties in kinds.items()}
    for kind, properties in (more | {"CIM_IndicationSubscription": {"Filter": each, "Handler": handlers[1]}}).items():
        with quickly(server), pytest.raises(pywbem.CIMError, match=r"already has 100 .*indications\.max_per_user"):
            create(wbem, kind, **properties)


def test_console_sessions(server):
    visitors = [Visitor(server) for _ in range(101)]
    assert [each.get("/console/model").status_code for each in visitors[:2]] == [401, 200]


def answered(connections, count):
    """The answers on the first so many connections that have one."""
    eventually(lambda: len(select.select(connections, [], [], 0)[0]) >= count)
    return [read_answer(each) for each in select.select(connections, [], [], 0)[0]]


def test_terminals(server):
    job = server.client.submit(["cat"], inout="raw", hold=True).id
    attach = Raw('["t"]', {}, path=f"/terminal/jobs/{job}/attach")
    with quickly(server), ExitStack() as stack:
        connections = [stack.enter_context(connect(server)) for _ in range(65)]
        for each in connections:
            each.sendall(attach.head(server) + attach.body.encode())
        (refusal,) = answered(connections, 1)
        assert (refusal.status, refusal.body) == (429, b"A user may have at most 64 terminals open\n")


def test_soap_messages_without_a_login_share_a_bounded_memory(server):
    soap, flood = Soap(server), Raw("", {"Content-Type": "text/xml", "Content-Length": 9_000_000}, path="/ws-jdml")
    large = etree.tostring(soap.message("describeQueues")) + b" " * (8 << 20)
    with quickly(server), ExitStack() as stack:
        connections = [stack.enter_context(connect(server)) for _ in range(130)]  # more than the server's memory
        for each in connections:
            each.sendall(flood.with_headers(Authorization=None).head(server) + bytes(8 << 20))
        assert all(b"try again" in each.body for each in answered(connections, 130 - 32))
        with fault("Too many large messages", "soap:Server"):
            soap.post(large)
        assert soap.monitoring.describeQueues("default")
    eventually(lambda: soap.session.post(soap.url, large, headers={"Content-Type": "text/xml"}).ok)


def test_failed_logins(start_server):
    server = start_server()
    guess = intrinsic("EnumerateClassNames").with_headers(Authorization="Basic YW5uOnBhc3M=")
    assert [ask(server, guess).status for _ in range(3)] == [401] * 3
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(server)) for _ in range(40)]
        for each in connections:
            each.sendall(guess.head(server) + guess.body.encode())
        refusals = [each for each in answered(connections, 20) if each.status != 401]
        assert {(each.status, each.headers["Retry-After"]) for each in refusals} == {(429, "4")}
        assert server.client.service().slots
    server.kill()  # to stop would wait for the other guesses
