"""Subscribing with pywbem's own tools, and what the indications say."""

import subprocess
from contextlib import closing

import pytest
import pywbem

from jsim_provider.server.certificates import generate
from support import BIN, eventually
from support.listeners import (
    Hook,
    Listener,
    create,
    delivery_status,
    free_port,
    let_pywbem_choose_whom_to_trust,
    subscribe,
)
from support.servers import check_against_dtd

JOBS = "SELECT * FROM CIM_InstIndication WHERE SourceInstance ISA CIM_BatchJob"
QUEUES = "SELECT * FROM CIM_InstIndication WHERE SourceInstance ISA CIM_BatchQueue"
OPEN_TO_ALL = '[indications]\nleast_role = "viewer"'


@pytest.fixture
def listener():
    with closing(Listener().start()) as started:
        yield started


def shown(indications, *names):
    return [(each.classname[8:], *(each["SourceInstance"][name] for name in names)) for each in indications]


def refusal(action, *arguments, **options):
    with pytest.raises(pywbem.CIMError) as caught:
        action(*arguments, **options)
    return caught.value.status_code, caught.value.status_description


def test_the_subscription_manager_hears_a_jobs_whole_life(server, listener):
    wbem = server.wbem()
    with pywbem.WBEMSubscriptionManager("test") as manager:
        known = manager.add_server(pywbem.WBEMServer(wbem))
        manager.add_destination(known, listener.url, destination_id="d")
        manager.add_subscriptions(known, manager.add_filter(known, "root/cimv2", JOBS, filter_id="f").path)
        job = server.shell("exit 3", name='R&D <"índice">')
        server.finished(job)
        path = pywbem.CIMInstanceName.from_wbem_uri(listener.wait_for(3)[2]["SourceInstanceModelPath"])
        finished = wbem.GetInstance(path)
        wbem.DeleteInstance(path)
        indications = listener.wait_for(4)

        with pywbem.WBEMSubscriptionManager("other") as other:
            assert len(other.get_all_subscriptions(other.add_server(pywbem.WBEMServer(wbem)))) == 1

    assert shown(indications, "State", "ExitCode") == [
        ("Creation", "pending", None),
        ("Modification", "running", None),
        ("Modification", "failed", 3),
        ("Deletion", "failed", 3),
    ]
    ending = indications[2]
    assert ending["SourceInstance"].properties == finished.properties
    assert ending["PreviousInstance"]["State"] == "running"
    assert set(ending["ChangedPropertyNames"]) == {
        name for name, value in finished.items() if ending["PreviousInstance"][name] != value
    }
    assert ending["IndicationFilterName"] == "pywbemfilter:test:f"
    assert listener.numbers == [0, 1, 2, 3]
    assert len({each["SequenceContext"] for each in indications}) == 1
    for class_name in ("CIM_IndicationFilter", "CIM_ListenerDestination", "CIM_IndicationSubscription"):
        assert wbem.EnumerateInstances(class_name, namespace="interop") == []


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_pywbemcli_subscribes_pywbemlistener(start_server, tmp_path, monkeypatch, scheme):
    let_pywbem_choose_whom_to_trust(monkeypatch)
    certificate, key, heard, port = tmp_path / "c.pem", tmp_path / "k.pem", tmp_path / "heard", free_port()
    generate(["127.0.0.1"], certificate, key)
    tls = str(scheme == "https").lower()
    server = start_server(
        config=f'[server]\ntls = {tls}\n[indications]\nca_file = "{certificate}"\nretry_interval = 0.2'
    )
    command = [BIN / "pywbemlistener", "run", f"jsim{port}", "-s", scheme, "-b", "127.0.0.1", "-p", str(port)]
    listener = subprocess.Popen([*command, "-c", certificate, "-k", key, "--indi-file", heard])
    try:
        server.pywbemcli("subscription", "add-destination", "d", "-l", f"{scheme}://127.0.0.1:{port}")
        server.pywbemcli("subscription", "add-filter", "f", "-q", JOBS)
        server.pywbemcli("subscription", "add-subscription", "d", "f")
        assert f"127.0.0.1:{port}" in server.pywbemcli("subscription", "list-subscriptions").stdout
        server.shell("true", name="heard-of")
        eventually(lambda: heard.exists() and "succeeded" in heard.read_text())
        assert "heard-of" in heard.read_text()
        server.pywbemcli("subscription", "remove-subscription", "d", "f", "--remove-associated-instances")
        assert server.wbem().EnumerateInstances("JSIM_DeliveryStatus", namespace="interop") == []
    finally:
        listener.kill()
        listener.wait()


@pytest.mark.parametrize(("language", "scope"), [("WQL", ""), ("DMTF:CQL", "CIM_BatchJob::")])
def test_a_filter_compares_with_the_previous_instance_and_projects(server, listener, language, scope):
    now, before = f"SourceInstance.{scope}BatchJobStatus", f"PreviousInstance.{scope}BatchJobStatus"
    query = f"SELECT SourceInstance FROM CIM_InstModification WHERE {now} <> {before} AND {now} = 6"
    subscribe(server.wbem(), listener.url, query, language=language)
    server.finished(server.shell("true"))
    failing = server.shell("false")
    (only,) = listener.wait_for(1)
    assert (only["SourceInstance"]["JobID"], only["SequenceNumber"]) == (str(failing), 0)
    assert "PreviousInstance" not in only


def test_queues_tell_of_settings_and_gauges_and_a_moved_job_changes_its_path(server, listener):
    wbem = server.wbem()
    subscribe(wbem, listener.url, QUEUES)
    path = wbem.CreateInstance(pywbem.CIMInstance("CIM_BatchQueue", {"Name": "q"}))
    wbem.ModifyInstance(pywbem.CIMInstance("CIM_BatchQueue", {"MaxTotalJobs": pywbem.Uint32(1)}, path=path))
    job = server.shell("true", queue="q", hold=True)
    with closing(Listener().start()) as of_jobs:
        subscribe(wbem, of_jobs.url, JOBS, name="jobs")
        server.jsim("move", str(job), "default")
        assert shown(of_jobs.wait_for(2), "QueueName") == [("Deletion", "q"), ("Creation", "default")]
    wbem.DeleteInstance(path)
    assert shown(listener.wait_for(6), "Name", "WaitingJobs", "QueueStatus") == [
        ("Creation", "q", 0, 2),
        ("Modification", "q", 0, 2),
        ("Modification", "q", 1, 3),
        ("Modification", "default", 1, 2),
        ("Modification", "q", 0, 2),
        ("Deletion", "q", 0, 2),
    ]
    assert listener.received[1]["ChangedPropertyNames"] == ["MaxTotalJobs"]
    assert listener.received[2]["PreviousInstance"]["WaitingJobs"] == 0


def test_requests_are_valid_whatever_a_job_holds(server):
    with closing(Hook()) as hook:
        subscribe(server.wbem(), hook.url, "SELECT * FROM CIM_Indication")
        server.finished(server.client.submit(["true", "\x01\udcff]]><a>&"]).id)
        eventually(lambda: any(b"succeeded" in body for body in hook.bodies))
    for body in hook.bodies:
        check_against_dtd(body)
    assert "\U0010fe01\U0010feff]]&amp;gt;&amp;lt;a".encode() in hook.bodies[0]


def test_a_subscription_can_be_disabled_and_can_expire(server, listener):
    wbem = server.wbem()
    (path,) = subscribe(wbem, listener.url, JOBS, SubscriptionState=pywbem.Uint16(4))

    def change(**properties):
        wbem.ModifyInstance(pywbem.CIMInstance(path.classname, properties, path=path), PropertyList=list(properties))

    server.shell("true", name="unheard", hold=True)
    change(SubscriptionState=pywbem.Uint16(2))
    server.shell("true", name="heard", hold=True)
    assert shown(listener.wait_for(1), "Name") == [("Creation", "heard")]
    assert refusal(wbem.DeleteInstance, path["Filter"])[1].endswith("has subscriptions; delete them first")
    change(SubscriptionDuration=pywbem.Uint64(1))
    eventually(lambda: not wbem.EnumerateInstanceNames(path.classname, namespace="interop"))
    server.shell("true", hold=True)
    assert delivery_status(wbem)["NextSequenceNumber"] == 1


@pytest.mark.parametrize(
    ("properties", "status", "cause"),
    [
        ({"Query": "SELECT * FROM CIM_BatchJob"}, 15, "selects from"),
        ({"Query": "SELECT * FROM"}, 15, ""),
        ({"Query": f"{JOBS} AND SourceInstance.Colour = 1"}, 15, "Colour"),
        ({"Query": "SELECT * FROM CIM_InstCreation WHERE PreviousInstance.Name = 'x'"}, 15, "PreviousInstance"),
        ({"Query": JOBS, "QueryLanguage": "SQL"}, 14, "SQL"),
        ({"Query": JOBS, "SourceNamespaces": ["root/none"]}, 3, "root/none"),
        ({"Destination": "file:///tmp/x"}, 4, "http or https"),
        ({"Destination": "http://127.0.0.1:1/\r\nX: y"}, 4, "http or https"),
        ({"Destination": "http://127.0.0.1:99999"}, 4, "http or https"),
        ({"Destination": "http://me:secret@127.0.0.1:1"}, 4, "password"),
        ({"Destination": "http://127.0.0.1:1", "Protocol": pywbem.Uint16(4)}, 7, "Protocol"),
    ],
)
def test_bad_filters_and_destinations_are_refused(shared_server, properties, status, cause):
    wbem, is_filter = shared_server.wbem(), "Query" in properties
    class_name = "CIM_IndicationFilter" if is_filter else "CIM_ListenerDestinationCIMXML"
    given = ({"QueryLanguage": "WQL"} if is_filter else {}) | properties
    found, description = refusal(create, wbem, class_name, Name="bad", **given)
    assert found == status
    assert cause in description
    assert wbem.EnumerateInstances(class_name, namespace="interop") == []


def test_only_administrators_subscribe_by_default(server, listener):
    subscribe(server.wbem(), listener.url, JOBS)
    guest = server.wbem("guest", server.client.add_account("guest", "viewer"))
    assert refusal(subscribe, guest, listener.url, JOBS, name="mine")[0] == pywbem.CIM_ERR_ACCESS_DENIED
    for class_name in ("CIM_ListenerDestination", "CIM_IndicationSubscription", "JSIM_DeliveryStatus"):
        assert guest.EnumerateInstances(class_name, namespace="interop") == []


def test_a_viewer_neither_receives_nor_filters_on_what_is_private(start_server, listener):
    server = start_server(config=OPEN_TO_ALL + "\nmax_per_user = 2")
    probe = "SELECT * FROM CIM_InstCreation WHERE SourceInstance.Arguments[1] = 'secret'"
    (theirs,) = subscribe(server.wbem(), listener.url, probe)
    guest = server.wbem("guest", server.client.add_account("guest", "viewer"))
    with closing(Listener().start()) as guests:
        own, _ = subscribe(guest, guests.url, probe, JOBS, name="guest")
        server.shell("secret", hold=True)
        assert shown(listener.wait_for(1), "Arguments") == [("Creation", ["-c", "secret"])]
        assert shown(guests.wait_for(1), "Arguments") == [("Creation", None)]
        assert delivery_status(guest, "guest")["NextSequenceNumber"] == 1
    assert refusal(guest.DeleteInstance, theirs)[0] == pywbem.CIM_ERR_NOT_FOUND
    borrowed = {"Filter": own["Filter"], "Handler": theirs["Handler"]}
    assert refusal(create, guest, own.classname, **borrowed)[0] == pywbem.CIM_ERR_NOT_FOUND
    assert "max_per_user" in refusal(subscribe, guest, listener.url, JOBS, name="more")[1]


@pytest.mark.parametrize("loss", ["account", "setting"])
def test_whoever_loses_the_right_loses_the_destination_and_its_backlog(start_server, loss):
    server = start_server(config=OPEN_TO_ALL)
    with closing(Listener()) as down:
        subscribe(server.wbem("guest", server.client.add_account("guest", "viewer")), down.url, JOBS)
        server.shell("true", hold=True)
        assert delivery_status(server.wbem())["Undelivered"] == 1
        if loss == "account":
            server.client.remove_account("guest")
            server.client.add_account("guest", "viewer")
        else:
            server.stop()
            server.folder.config.unlink()
            server.start()
        for class_name in ("CIM_ListenerDestination", "CIM_IndicationSubscription"):
            assert server.wbem().EnumerateInstances(class_name, namespace="interop") == []
        subscribe(server.wbem(), down.start().url, JOBS, name="new")
        server.shell("true", name="later", hold=True)
        assert shown(down.wait_for(1), "Name") == [("Creation", "later")]


def test_a_demoted_administrator_loses_the_destination(start_server, listener):
    server = start_server(config=OPEN_TO_ALL)
    wbem = server.wbem()
    if server.address.user != "root":
        pytest.skip("only root can make another administrator")
    subscribe(server.wbem("daemon", server.client.add_account("daemon", "administrator")), listener.url, JOBS)
    account = pywbem.CIMInstanceName("JSIM_Account", {"Name": "daemon"})
    wbem.ModifyInstance(pywbem.CIMInstance("JSIM_Account", {"Role": "user"}, path=account))
    assert wbem.EnumerateInstances("CIM_ListenerDestination", namespace="interop") == []


LAMP_PROVIDER = """
from jsim_provider.cim.provider import Provider

class Lamps(Provider):
    def rows(self, request):
        return []

    async def create(self, request, values):
        self.context.services.publish(self, [(None, values), (values, values), (values, values | {"Watts": 40})])
        return values
"""


def test_any_provider_publishes_and_by_default_only_to_administrators(start_server, tmp_path, listener):
    (tmp_path / "lamps.py").write_text(LAMP_PROVIDER)
    (tmp_path / "lamps.mof").write_text("class ACME_Lamp { [Key] string Name; uint32 Watts; };")
    (tmp_path / "lamps.toml").write_text(
        'mof = ["lamps.mof"]\npython_path = ["."]\n[[providers]]\nclass = "ACME_Lamp"\nprovider = "lamps:Lamps"'
    )
    server = start_server(config=f'{OPEN_TO_ALL}\n[cim]\nproviders = ["{tmp_path}/lamps.toml"]')
    query = "SELECT * FROM CIM_InstIndication WHERE SourceInstance ISA ACME_Lamp"
    subscribe(server.wbem(), listener.url, query)
    guest = server.wbem("guest", server.client.add_account("guest", "viewer"))
    subscribe(guest, listener.url, query, name="guest")
    server.kill()  # the filter is read back before the provider is registered
    wbem = server.start().wbem()
    wbem.CreateInstance(pywbem.CIMInstance("ACME_Lamp", {"Name": 'a"b\\'}))
    assert shown(listener.wait_for(2), "Watts") == [("Creation", None), ("Modification", 40)]
    assert pywbem.CIMInstanceName.from_wbem_uri(listener.received[0]["SourceInstanceModelPath"])["Name"] == 'a"b\\'
    assert delivery_status(wbem, "guest")["NextSequenceNumber"] == 0
