"""What consoles look for: profiles, capabilities, the older handler class, status properties and gzip."""

import gzip
from contextlib import closing

import pytest
import pywbem
import requests

from support.listeners import Listener, create

STATUS = ("HealthState", "PrimaryStatus", "OperatingStatus")


def profile_names(instances):
    return sorted(each["RegisteredName"] for each in instances)


def meanings(conn, instance):
    mappings = {name: pywbem.ValueMapping.for_property(conn, "root/cimv2", instance.classname, name) for name in STATUS}
    return [mapping.tovalues(instance[name]) for name, mapping in mappings.items()]


def test_each_profile_leads_to_its_central_instances(conn):
    found = pywbem.WBEMServer(conn)
    (registration,) = found.get_selected_profiles("DMTF", "Profile Registration", "1.0.0")
    (indications,) = found.get_selected_profiles("DMTF", "Indications", "1.1.0")
    (jsim,) = found.get_selected_profiles("GGF")
    assert jsim["InstanceID"] == "jsim:GGF+JSIM+2.7.0"
    for by_method in (False, True):
        registered = found.get_central_instances(registration.path, try_gci_method=by_method)
        assert profile_names(map(conn.GetInstance, registered)) == ["Profile Registration"]
        (service,) = found.get_central_instances(indications.path, try_gci_method=by_method)
        assert service.classname == "CIM_IndicationService"
    used = conn.Associators(jsim.path, AssocClass="CIM_ReferencedProfile", ResultRole="Antecedent")
    assert profile_names(used) == ["Indications", "Profile Registration"]
    (host,) = conn.AssociatorNames(service, AssocClass="CIM_HostedService")
    assert host.classname == "CIM_ComputerSystem"
    limits, queries = conn.Associators(service, AssocClass="CIM_ElementCapabilities")
    assert (limits["SubscriptionsPersisted"], limits["MaxListenerDestinations"]) == (True, 100)
    assert queries["CQLFeatures"] == [2]
    assert conn.AssociatorNames(found.cimom_inst.path, ResultClass="CIM_QueryCapabilities") == [queries.path]


def test_a_query_names_a_value_by_its_meaning(conn, refused):
    def names(condition):
        return [each["Name"] for each in conn.ExecQuery("DMTF:CQL", f"SELECT * FROM CIM_BatchQueue WHERE {condition}")]

    assert names("HealthState = HealthState#'OK'") == names("ANY OperationalStatus = #'ok'") == ["default"]
    assert names("HealthState = #'Major failure'") == []
    for condition in ("HealthState = #'Fine'", "HealthState = #'DMTF Reserved'", "5 = #'OK'"):
        with refused(15):
            names(condition)


def test_the_older_handler_class_gets_indications(server, refused):
    conn = server.wbem()
    with closing(Listener().start()) as listener:
        address = listener.url.removeprefix("http://")
        handler = create(conn, "CIM_IndicationHandlerCIMXML", Name="old", Destination=address, Owner="console")
        query = "SELECT * FROM CIM_InstCreation WHERE SourceInstance.HealthState = #'OK'"
        chosen = create(conn, "CIM_IndicationFilter", Name="new", Query=query, QueryLanguage="DMTF:CQL")
        subscription = create(conn, "CIM_IndicationSubscription", Filter=chosen, Handler=handler)
        assert subscription["Handler"] == handler
        server.stop()
        conn = server.start().wbem()
        server.client.create_queue("heard")
        assert listener.wait_for(1)[0]["SourceInstance"]["InstanceID"] == "jsim:Queue:heard"
    (listed,) = conn.EnumerateInstances("CIM_ListenerDestination", namespace="interop")
    assert (listed.classname, listed["Owner"]) == ("CIM_IndicationHandlerCIMXML", "console")
    (service,) = conn.EnumerateInstanceNames("CIM_IndicationService", namespace="interop")
    affected = conn.AssociatorNames(service, AssocClass="CIM_ServiceAffectsElement")
    assert [each["Name"] for each in affected] == ["new", "old"]
    with refused(1, "has subscriptions"):
        conn.DeleteInstance(handler)
    conn.DeleteInstance(subscription)
    conn.DeleteInstance(handler)


def test_jobs_queues_and_the_service_say_how_they_are(server):
    conn = server.wbem()
    server.client.create_queue("off", enabled=False)
    expected = {
        server.finished(server.shell("true")).id: ["OK", "OK", "Completed"],
        server.finished(server.shell("false")).id: ["Major failure", "Error", "Completed"],
        server.reaches(server.shell("sleep 600"), "running").id: ["OK", "OK", "In Service"],
        server.shell("true", queue="off"): ["OK", "OK", "Dormant"],
    }
    jobs = conn.EnumerateInstances("CIM_BatchJob")
    assert {job["InstanceID"]: meanings(conn, job) for job in jobs} == {
        f"jsim:Job:{number}": status for number, status in expected.items()
    }
    others = conn.EnumerateInstances("CIM_BatchQueue") + conn.EnumerateInstances("CIM_BatchService")
    assert {each["InstanceID"]: meanings(conn, each) for each in others} == {
        "jsim:Queue:default": ["OK", "OK", "In Service"],
        "jsim:Queue:off": ["OK", "OK", "Dormant"],
        "jsim:BatchService": ["OK", "OK", "In Service"],
    }


@pytest.mark.parametrize("namespace", ["root/cimv2", "interop"])
def test_no_property_with_a_class_default_is_null(shared_server, conn, namespace):
    shared_server.shell("true")
    checked = 0
    for instance in conn.EnumerateInstances("CIM_ManagedElement", namespace=namespace):
        for member in conn.GetClass(instance.classname, namespace, LocalOnly=False).properties.values():
            if member.value is not None:
                assert instance[member.name] is not None, (instance.classname, member.name)
                checked += 1
    assert checked > 10


def test_a_default_is_not_dropped_silently(conn, refused):
    with refused(4, "EnabledDefault can't be set"):
        conn.CreateInstance(pywbem.CIMInstance("CIM_BatchQueue", {"Name": "q", "EnabledDefault": pywbem.Uint16(3)}))


def test_replies_are_compressed_for_other_hosts_that_accept_it(start_server):
    server = start_server(config='[server]\ntls_proxies = ["127.0.0.1"]\npublic_url = "https://batch.test"')
    server.client.submit(["true"], array="1-300", hold=True)
    conn, requests_sent = server.wbem(), []
    conn.session.hooks["response"].append(lambda response, **_: requests_sent.append(response.request))
    conn.session.headers["X-Forwarded-For"] = "192.0.2.9"  # only a claim in a header; the traffic is on loopback
    assert len(conn.EnumerateInstances("CIM_BatchJob")) == 300
    conn.GetClass("CIM_Job")

    def ask(request, accepted, client):
        headers = request.headers | {"Accept-Encoding": accepted, "X-Forwarded-For": client}
        with requests.Session() as session:
            session.trust_env = False
            response = session.post(request.url, request.body, headers=headers, stream=True)
            return response.headers.get("Content-Encoding"), response.raw.read()

    for request in requests_sent:
        request.headers = dict(request.headers)
        encoding, plain = ask(request, "gzip", "127.0.0.1")
        assert encoding is None
        for accepted in ("identity", "gzip;q=0, *"):
            assert ask(request, accepted, "192.0.2.9") == (None, plain)
        encoding, packed = ask(request, "br, GZIP;q=0.5", "192.0.2.9")
        assert (encoding, gzip.decompress(packed)) == ("gzip", plain)
        assert len(packed) < len(plain) / 3
