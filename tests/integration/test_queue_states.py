"""A queue shows the state that it is in, and keeps the settings that it was given."""

import pytest
from pywbem import Uint16

from jsim_provider.errors import InvalidError

ENABLED, QUIESCE = 2, 9


def test_a_shut_service_gate_shows_and_enabling_opens_it(shared_server):
    client, wbem = shared_server.client, shared_server.wbem()
    client.create_queue("gated")
    client.accept_from_service("gated", False)
    (queue,) = (each for each in wbem.EnumerateInstances("CIM_BatchQueue") if each["Name"] == "gated")
    assert queue["EnabledState"] == QUIESCE
    wbem.InvokeMethod("RequestStateChange", queue.path, RequestedState=Uint16(ENABLED))
    assert wbem.GetInstance(queue.path)["EnabledState"] == ENABLED
    assert shared_server.finished(shared_server.shell("true", queue="gated")).state == "succeeded"


def test_a_new_range_never_changes_the_default_priority_unasked(shared_server):
    client = shared_server.client
    client.create_queue("ranged")
    with pytest.raises(InvalidError, match="default priority of queue 'ranged' is 50"):
        client.modify_queue("ranged", priority_high=100, priority_low=1000)
    client.modify_queue("ranged", priority_low=1000)
    assert client.queue("ranged").default_priority == 50
    client.modify_queue("ranged", priority_high=100, default_priority=200)
    assert client.queue("ranged").default_priority == 200
    client.modify_queue("ranged", priority_high=0, priority_low=0)
    assert client.queue("ranged").default_priority == 0


def test_a_new_queue_gets_the_default_priority_that_it_asks_for_or_one_in_its_range(shared_server):
    client, scale = shared_server.client, {"priority_high": 100, "priority_low": 1000}
    with pytest.raises(InvalidError, match="Priority 50 is outside"):
        client.create_queue("wide", default_priority=50, **scale)
    client.create_queue("wide", **scale)
    assert client.queue("wide").default_priority == 550
