"""Sinks hear of changes of state."""

from contextlib import closing

import pytest
from lxml import etree
from zeep.wsse.username import UsernameToken

from support import eventually
from support.listeners import Hook
from support.soap import STATE, Soap, fault, section, string, strings


@pytest.fixture
def sink():
    with closing(Hook(lambda body: (202, {}, b""))) as hook:
        yield hook


def heard(soap, sink, count):
    """Read by the WSDL's own description, and without repeats."""

    def distinct():
        return list(dict.fromkeys(sink.bodies))

    eventually(lambda: len(distinct()) >= count)
    element = soap.client.get_element("{urn:jsim:ws-jdml:1}jobStateChanged")
    envelopes = (soap.checked.ingress(etree.fromstring(body), {}, None)[0] for body in distinct())
    return [element.parse(envelope[0][0], soap.client.wsdl.types) for envelope in envelopes]


def states(news):
    return [each.state.removeprefix(STATE) for each in news]


def test_a_sink_that_was_down_hears_everything_in_order_after_a_crash(server, sink):
    sink.answer = lambda body: (503, {}, b"")
    soap = Soap(server)
    name = soap.monitoring.subscribe(sink.url)
    job = soap.shell("exit 4")
    soap.reaches(job.jobURI, "exit")
    listed = eventually(lambda: (each := soap.monitoring.listSubscriptions()[0]).lastError and each)
    assert (listed.subscriptionID, listed.undelivered, listed.lastError) == (name, 3, "HTTP status 503")
    server.kill()
    sink.answer = lambda body: (202, {}, b"")
    server.start().shell("true")  # with no SOAP request since the start
    news = heard(soap, sink, 6)
    assert states(news) == ["pending", "running", "exit", "pending", "running", "done"]
    assert [each.sequenceNumber for each in news] == list(range(6))
    assert (news[2].jobURI, news[2].previousState, news[2].exitCode) == (job.jobURI, f"{STATE}running", 4)

    soap = Soap(server)
    soap.monitoring.unsubscribe(name)
    assert not soap.monitoring.listSubscriptions()
    with fault("no subscription"):
        soap.monitoring.unsubscribe(name)


def test_a_subscription_to_one_job_begins_with_its_state_and_ends_with_it(shared_server, sink):
    soap = Soap(shared_server)
    uri = soap.shell("true", hold=True).jobURI
    soap.monitoring.subscribe(sink.url, uri)
    soap.reaches(soap.shell("false").jobURI, "exit")
    soap.monitoring.resumeJob(uri)
    eventually(lambda: not soap.monitoring.listSubscriptions())
    assert states(heard(soap, sink, 3)) == ["pending", "running", "done"]
    soap.monitoring.subscribe(sink.url, uri)
    assert states(heard(soap, sink, 4))[3:] == ["done"]


def test_a_subscription_to_an_array_survives_a_restart(server, sink):
    array = server.client.submit(["true"], array="1-3", hold=True).id
    Soap(server).monitoring.subscribe(sink.url, array)
    server.stop()
    soap = Soap(server.start())
    soap.monitoring.cancelJob(array)
    eventually(lambda: not soap.monitoring.listSubscriptions())
    assert states(heard(soap, sink, 3)) == ["exit"] * 3


def test_the_rules_of_indications_apply(shared_server, start_server, sink):
    with fault("http or https"):
        Soap(shared_server).monitoring.subscribe("file:///tmp/sink")
    with fault("indications.least_role"):
        Soap(shared_server, UsernameToken("eve", shared_server.client.add_account("eve"))).monitoring.subscribe(
            sink.url
        )

    server = start_server(config='[indications]\nleast_role = "viewer"')
    owner, viewer = Soap(server), Soap(server, UsernameToken("eve", server.client.add_account("eve")))
    viewer.monitoring.subscribe(sink.url)
    missing = section("files", section("secret", section("copy", string("path", "/nonexistent"))))
    owner.shell("true", strings("InputSandbox", "secret"), missing)
    assert heard(viewer, sink, 3)[2].reason == "Stage-in failed"
    with fault("no subscription"):
        viewer.monitoring.unsubscribe(owner.monitoring.subscribe(sink.url))
    server.client.remove_account("eve")
    assert [each.owner for each in owner.monitoring.listSubscriptions()] == [server.address.user]


def test_a_sink_that_others_could_overhear_is_told_no_cause_in_its_first_message(shared_server, sink):
    soap = Soap(shared_server)
    missing = section("files", section("secret", section("copy", string("path", "/nonexistent"))))
    uri = soap.shell("true", strings("InputSandbox", "secret"), missing).jobURI
    soap.monitoring.subscribe(sink.url, uri)
    assert "secret" in eventually(lambda: heard(soap, sink, 1)[-1].reason)
    told = len(heard(soap, sink, 1))
    soap.monitoring.subscribe(sink.url.replace("127.0.0.1", "127.1"), uri)  # the same sink, not known as loopback
    assert heard(soap, sink, told + 1)[-1].reason == "Stage-in failed"
