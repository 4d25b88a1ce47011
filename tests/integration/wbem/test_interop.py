"""Discovery, as pywbem.WBEMServer does it, over HTTP and in the mock."""

import pytest
from pywbem import WBEMServer

from jsim_provider import __version__
from jsim_provider.mock import mock_connection


@pytest.fixture(params=["http", "mock"])
def found(request, shared_server):
    if request.param == "http":
        yield WBEMServer(shared_server.wbem())
    else:
        with mock_connection(shared_server.state) as connection:
            yield WBEMServer(connection)


def test_the_server_describes_itself(found, refused):
    assert (found.interop_ns, found.brand, found.version) == ("interop", "jsim", __version__)
    assert sorted(found.namespaces) == ["interop", "root/cimv2"]
    manager = found.cimom_inst.path
    assert len(found.conn.AssociatorNames(manager, AssocClass="CIM_NamespaceInManager")) == 2
    (mechanism,) = found.conn.Associators(manager, AssocClass="CIM_CommMechanismForManager")
    assert (mechanism["CommunicationMechanism"], mechanism["AuthenticationMechanismsSupported"]) == (2, [3])
    assert {2, 4, 6, 7, 8, 10, 11, 12} <= set(mechanism["FunctionalProfilesSupported"])
    for namespace in ("root/interop", "root/PG_Interop"):
        with refused(3):
            found.conn.EnumerateInstanceNames("CIM_Namespace", namespace=namespace)


@pytest.mark.parametrize("by_method", [False, True])
def test_the_profile_leads_to_the_batch_service_and_back(found, by_method):
    (profile,) = found.get_selected_profiles("GGF", "Job Submission Interface Model")
    (service,) = found.get_central_instances(profile.path, try_gci_method=by_method)
    assert (service.namespace, service.classname) == ("root/cimv2", "JSIM_BatchService")
    assert found.conn.InvokeMethod("SubmitJob", service, Executable="true")[0] == 0
    (back,) = found.conn.Associators(service, AssocClass="CIM_ElementConformsToProfile")
    assert (back.path.namespace, back["InstanceID"]) == ("interop", profile["InstanceID"])
    for end in (service, profile.path):
        (link,) = found.conn.ReferenceNames(end, ResultClass="CIM_ElementConformsToProfile")
        assert link.namespace == end.namespace
        assert found.conn.GetInstance(link)["ManagedElement"].namespace == "root/cimv2"


def test_statistics_count_operations_while_an_administrator_wants_them(server, refused):
    conn, viewer = server.wbem(), server.wbem("watcher", server.client.add_account("watcher"))

    def totals():
        found = conn.EnumerateInstances("CIM_CIMOMStatisticalData", namespace="interop")
        return {each["ElementName"]: each for each in found}

    for _ in range(3):
        conn.GetClass("CIM_Job")
    sent, received = len(conn.last_raw_request), len(conn.last_raw_reply)
    counted = totals()["GetClass"]
    assert (counted["OperationType"], counted["NumberOfOperations"], counted["ResponseSize"]) == (3, 3, 3 * received)
    assert counted["RequestSize"] >= 3 * sent
    assert counted["ProviderElapsedTime"].timedelta
    assert totals()["InvokeMethod"]["OtherOperationType"] == "InvokeMethod"

    manager = WBEMServer(conn).cimom_inst
    manager["GatherStatisticalData"] = False
    with refused(2):
        viewer.ModifyInstance(manager)
    conn.ModifyInstance(manager)
    conn.GetClass("CIM_Job")
    assert totals()["GetClass"]["NumberOfOperations"] == 3
