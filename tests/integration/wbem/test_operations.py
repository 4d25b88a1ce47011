"""Classes, qualifiers, properties, and instances as their classes declare them."""

import pytest
from lxml import etree
from pywbem import CIMInstance

from jsim_provider.mock import mock_connection
from support.wire import ask, intrinsic, value


def test_every_instance_is_as_its_class_says_and_is_found_by_its_path(shared_server, conn):
    first = shared_server.client.submit(["true"], hold=True)
    shared_server.client.submit(["true"], after=[first.id])
    shared_server.finished(shared_server.shell("true"))
    checked = set()
    for namespace in ("root/cimv2", "interop"):
        for root in conn.EnumerateClassNames(namespace=namespace):
            for instance in conn.EnumerateInstances(root, namespace=namespace):
                declared = conn.GetClass(instance.classname, namespace=namespace, LocalOnly=False).properties
                for name, each in instance.properties.items():
                    assert (each.type, each.is_array) == (declared[name].type, declared[name].is_array), name
                keys = {name: instance[name] for name, each in declared.items() if "Key" in each.qualifiers}
                assert keys == dict(instance.path)
                assert list(conn.GetInstance(instance.path)) == list(instance)
                checked.add(instance.classname)
    assert checked >= {"JSIM_BatchJob", "JSIM_JobDependency", "CIM_ElementConformsToProfile", "CIM_Namespace"}


@pytest.mark.parametrize("name", ['a"b', "a\\b\\", "it's <&> é€😀", "a,b=c.d"])
def test_odd_keys_survive_inside_association_paths(shared_server, conn, name):
    queue = conn.CreateInstance(CIMInstance("CIM_BatchQueue", {"Name": name}))
    job_id = shared_server.client.submit(["true"], queue=name, hold=True).id
    (link,) = conn.ReferenceNames(queue, ResultClass="CIM_OwningBatchQueue")
    job = conn.GetInstance(link)["Dependent"]
    assert (link["Antecedent"]["Name"], job["QueueName"], job["JobID"]) == (name, name, job_id)
    with mock_connection(shared_server.state) as mock:
        assert mock.InvokeMethod("KillJob", job, DeleteOnKill=True)[0] == 0


def test_text_that_xml_cannot_hold_comes_back_as_it_went(shared_server, conn):
    carried = "\U0010fe01\U0010feff"
    arguments = ["a\r\nb\t ", carried]
    outputs = conn.InvokeMethod("SubmitJob", "JSIM_BatchService", Executable="echo", Arguments=arguments)[1]
    shared_server.finished(outputs["JobID"])
    assert conn.GetInstance(outputs["Job"])["Arguments"] == arguments
    assert shared_server.client.output(outputs["JobID"]) == b"a\r\nb\t  \x01\xff\n"


def test_views_of_a_class(conn):
    assert "Owner" not in conn.GetClass("CIM_BatchJob").properties
    whole = conn.GetClass("cim_batchjob", LocalOnly=False, IncludeClassOrigin=True)
    assert (whole.classname, whole.superclass) == ("CIM_BatchJob", "CIM_Job")
    assert (whole.properties["Owner"].class_origin, whole.properties["Owner"].propagated) == ("CIM_Job", True)
    assert "KillJob" in whole.methods
    bare = conn.GetClass("CIM_BatchJob", LocalOnly=False, IncludeQualifiers=False, PropertyList=["jobid", "Nope"])
    assert list(bare.properties) == ["JobID"]
    assert not bare.qualifiers
    assert not bare.properties["JobID"].qualifiers
    assert "Abstract" not in conn.GetClass("JSIM_BatchJob", LocalOnly=False).qualifiers


def test_the_class_tree(conn):
    assert "JSIM_BatchJob" not in conn.EnumerateClassNames(ClassName="CIM_Job")
    assert "JSIM_BatchJob" in conn.EnumerateClassNames(ClassName="CIM_Job", DeepInheritance=True)
    assert all(each.superclass is None for each in conn.EnumerateClasses())
    seen = {None}
    for each in conn.EnumerateClasses(DeepInheritance=True, LocalOnly=False):
        assert each.superclass in seen
        seen.add(each.classname)
    assert seen - {None} == set(conn.EnumerateClassNames(DeepInheritance=True))


def test_qualifiers(conn):
    key = conn.GetQualifier("key")
    assert (key.type, key.overridable, key.scopes["PROPERTY"]) == ("boolean", False, True)
    assert key in conn.EnumerateQualifiers()


def test_associations_of_classes(conn):
    owning = {"AssocClass": "CIM_OwningBatchQueue"}
    ((path, found),) = conn.Associators("JSIM_BatchJob", **owning)
    assert (path.classname, path.namespace, found.classname) == ("CIM_BatchQueue", "root/cimv2", "CIM_BatchQueue")
    assert conn.AssociatorNames("JSIM_BatchJob", Role="Antecedent", **owning) == []
    assert "CIM_OwningBatchQueue" in [each.classname for each in conn.ReferenceNames("CIM_BatchJob", Role="Dependent")]
    ((_, link),) = conn.References("CIM_BatchQueue", ResultClass="CIM_OwningBatchQueue")
    assert "QueuePosition" in link.properties


def test_views_of_instances(conn):
    (queue, *_) = conn.EnumerateInstances("CIM_BatchQueue", DeepInheritance=False, IncludeClassOrigin=True)
    assert "Backend" not in queue
    assert queue.properties["QueueEnabled"].class_origin == "CIM_BatchQueue"
    assert dict(conn.GetInstance(queue.path, PropertyList=[])) == {}
    assert dict(conn.GetInstance(queue.path, PropertyList=["Nope"])) == {}
    assert dict(conn.GetInstance(queue.path, PropertyList=["caption", "Nope"])) == {"Caption": None}


def test_get_and_set_property(shared_server, conn):
    queue = conn.CreateInstance(CIMInstance("CIM_BatchQueue", {"Name": "properties"}))
    queue.namespace = None

    def call(operation, name, **more):
        raw = intrinsic(operation, InstanceName=queue.tocimxmlstr(), PropertyName=value(name), **more)
        return ask(shared_server, raw)

    def get(name):
        return b"".join(map(etree.tostring, call("GetProperty", name).xml.find(".//IRETURNVALUE"))).decode()

    assert call("SetProperty", "maxtotaljobs", NewValue=value(9)).cim_status == 0
    assert get("MaxTotalJobs") == value(9)
    assert call("SetProperty", "MaxTotalJobs").cim_status == 0
    assert get("MaxTotalJobs") == ""
    assert get("OperationalStatus") == f"<VALUE.ARRAY>{value(2)}</VALUE.ARRAY>"
    assert call("GetProperty", "Nope").cim_status == 12
    assert call("SetProperty", "MaxTotalJobs", NewValue=value("many")).cim_status == 13
    assert call("SetProperty", "NumberOnQueue", NewValue=value(5)).cim_status == 7
    assert call("SetProperty", "Name", NewValue=value("renamed")).cim_status == 4
