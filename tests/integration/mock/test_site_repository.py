"""A mock on a server whose administrator has added classes, instances and namespaces."""

from contextlib import closing

import pytest
import pywbem
from pywbem_mock import FakedWBEMConnection

from jsim_provider.mock import attach, mock_connection

RACKS = """
Qualifier Key : boolean = false, Scope(property, reference), Flavor(DisableOverride, ToSubclass);
class Site_Rack { [Key] string Name; uint32 Height; };
instance of Site_Rack { Name = "north"; Height = 42; };
"""


@pytest.fixture
def site(server):
    connection = server.wbem()
    pywbem.MOFCompiler(connection, log_func=None).compile_string(RACKS, "root/cimv2")
    return connection


def heights(racks):
    return [each["Height"] for each in racks]


def test_mof_in_the_mock_does_not_change_the_servers_instance(server, site):
    with mock_connection(server.state) as conn:
        with pytest.raises(pywbem.MOFCompileError, match="is a live instance"):
            conn.compile_mof_string(RACKS.replace("42", "1"))
        conn.compile_mof_string('instance of Site_Rack { Name = "south"; Height = 2; };')
        assert heights(conn.EnumerateInstances("Site_Rack")) == [42, 2]
    assert heights(site.EnumerateInstances("Site_Rack")) == [42]


def test_an_instance_from_before_attaching_hides_the_servers_and_keeps_its_links(server, site):
    link = "[Association] class Site_Runs { [Key] Site_Rack REF Rack; [Key] CIM_BatchQueue REF Queue; };"
    pywbem.MOFCompiler(site, log_func=None).compile_string(link, "root/cimv2")
    (rack,) = site.EnumerateInstanceNames("Site_Rack")
    (queue,) = site.EnumerateInstanceNames("CIM_BatchQueue")
    site.CreateInstance(pywbem.CIMInstance("Site_Runs", {"Rack": rack, "Queue": queue}))
    conn = FakedWBEMConnection()
    conn.compile_mof_string(RACKS.replace("42", "1"))
    with closing(attach(conn, server.state)):
        query = "WQL", "SELECT Height FROM Site_Rack"
        assert heights(conn.ExecQuery(*query)) == [1]
        assert heights(conn.OpenQueryInstances(*query, MaxObjectCount=5).instances) == [1]
        assert [each["Name"] for each in conn.Associators(rack)] == ["default"]
        assert heights(conn.Associators(queue, AssocClass="Site_Runs")) == [1]


def test_the_mock_does_not_remove_a_namespace_of_the_servers(server, site):
    pywbem.WBEMServer(site).create_namespace("root/site")
    with mock_connection(server.state) as conn:
        for remove in (conn.remove_namespace, pywbem.WBEMServer(conn).delete_namespace):
            with pytest.raises(pywbem.CIMError, match="is the server's"):
                remove("root/site")
    assert "root/site" in pywbem.WBEMServer(site).namespaces


def test_the_mock_outlives_what_the_administrator_deletes(server, site, tmp_path):
    for name in ("root/unused", "root/used"):
        pywbem.WBEMServer(site).create_namespace(name)
    with mock_connection(server.state) as conn:
        conn.compile_mof_string(RACKS, "root/used")
        (rack,) = conn.EnumerateInstanceNames("Site_Rack")
        site.DeleteInstance(rack)
        site.DeleteClass("Site_Rack")
        for name in ("root/unused", "root/used"):
            pywbem.WBEMServer(site).delete_namespace(name)
        conn.display_repository(dest=str(tmp_path / "shown"), summary=True)
        assert sorted(conn.namespaces) == ["interop", "root/cimv2", "root/used"]
        assert heights(conn.EnumerateInstances("Site_Rack", "root/used")) == [42]
