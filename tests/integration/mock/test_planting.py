"""The user's instances, classes and providers among the live ones."""

import pytest
import pywbem
from pywbem import CIMInstance, CIMInstanceName, Uint16, Uint32
from pywbem_mock import InstanceWriteProvider, MethodProvider

from jsim_provider.mock import mock_connection
from support import ROOT

FAILED = 6


@pytest.fixture
def conn():
    with mock_connection() as connection:
        yield connection


def submit(conn):
    return conn.InvokeMethod("SubmitJob", "JSIM_BatchService", Executable="true", Arguments=[], Hold=True)[1]["Job"]


def plant(conn, class_name, keys, **values):
    path = CIMInstanceName(class_name, keys, namespace="root/cimv2")
    conn.add_cimobjects(CIMInstance(class_name, keys | values, path=path))
    return path


def plant_job(conn, job_id="900", queue="default", class_name="JSIM_BatchJob"):
    keys = {"JobID": job_id, "QueueName": queue}
    return plant(conn, class_name, keys, BatchJobStatus=Uint16(FAILED), Name="planted")


def ids(found):
    return sorted(each["JobID"] for each in found)


def status(call, *arguments):
    with pytest.raises(pywbem.CIMError) as caught:
        call(*arguments)
    return caught.value.status_code


def test_a_planted_job_is_listed_and_traversed_with_the_live_ones(conn):
    submit(conn)
    job = plant_job(conn)
    (queue,) = conn.EnumerateInstanceNames("CIM_BatchQueue")
    assert ids(conn.EnumerateInstances("CIM_Job")) == ["1", "900"]
    assert ids(conn.Associators(queue, AssocClass="CIM_OwningBatchQueue")) == ["1", "900"]
    assert ids(each["Dependent"] for each in conn.EnumerateInstances("CIM_OwningBatchQueue")) == ["1", "900"]
    assert [each["WaitingJobs"] for each in conn.Associators(job)] == [1]
    (link,) = conn.ReferenceNames(job)
    assert conn.GetInstance(link)["Antecedent"] == queue
    first = conn.OpenEnumerateInstances("CIM_BatchJob", MaxObjectCount=1)
    assert ids(first.instances + conn.PullInstancesWithPath(first.context, 5).instances) == ["1", "900"]

    conn.ModifyInstance(CIMInstance("JSIM_BatchJob", {"BatchJobStatus": Uint16(7)}, path=job))
    assert conn.GetInstance(job)["BatchJobStatus"] == 7
    conn.DeleteInstance(job)
    assert ids(conn.AssociatorNames(queue, ResultClass="CIM_Job")) == ["1"]


def test_a_planted_queue_belongs_to_the_service(conn):
    queue = plant(conn, "JSIM_BatchQueue", {"Name": "far"})
    plant_job(conn, queue="far")
    (service,) = conn.EnumerateInstanceNames("CIM_BatchService")
    assert [each["Name"] for each in conn.Associators(service, ResultClass="CIM_BatchQueue")] == ["default", "far"]
    around = {each.classname for each in conn.Associators(queue)}
    assert around == {"JSIM_BatchJob", "JSIM_BatchService", "CIM_ComputerSystem"}


def test_a_planted_link_stands_in_place_of_the_implied_one(conn):
    (queue,) = conn.EnumerateInstanceNames("CIM_BatchQueue")
    job = plant_job(conn)
    link = {"Antecedent": queue, "Dependent": job, "QueuePosition": Uint32(3)}
    plant(conn, "CIM_OwningBatchQueue", {"Antecedent": queue, "Dependent": job}, **link)
    assert [each["QueuePosition"] for each in conn.References(job)] == [3]
    conn.CreateInstance(CIMInstance("JSIM_JobDependency", {"Antecedent": job, "Dependent": submit(conn)}))
    assert ids(conn.Associators(job, AssocClass="JSIM_JobDependency")) == ["1"]


def test_queries_and_filters_judge_planted_jobs_too(conn):
    submit(conn)
    plant_job(conn)
    (queue,) = conn.EnumerateInstanceNames("CIM_BatchQueue")
    for condition, expected in (("= 6", ["900"]), ("= 4", ["1"]), ("> 0", ["1", "900"])):
        where = f"BatchJobStatus {condition}"
        query = "WQL", f"SELECT JobID FROM CIM_BatchJob WHERE {where}"
        assert [dict(each) for each in conn.copy().ExecQuery(*query)] == [{"JobID": each} for each in expected]
        opened = conn.OpenQueryInstances(*query, MaxObjectCount=0)
        assert ids(conn.PullInstances(opened.context, 5).instances) == expected
        fql = {"FilterQueryLanguage": "DMTF:FQL", "FilterQuery": where, "MaxObjectCount": 5}
        assert ids(conn.OpenEnumerateInstancePaths("CIM_BatchJob", **fql).paths) == expected
        assert ids(conn.OpenAssociatorInstances(queue, ResultClass="CIM_Job", **fql).instances) == expected
    assert status(conn.ExecQuery, "WQL", "SELECT FROM") == pywbem.CIM_ERR_INVALID_QUERY


def test_mof_plants_and_may_subclass_and_refer_to_ours(conn):
    live = submit(conn)
    keys = " ".join(f'{name} = "{value}";' for name, value in (dict(live) | {"JobID": "900"}).items())
    conn.compile_mof_string(f"""
        [Description ("Mine")] class My_Job : CIM_BatchJob {{ string Project; }};
        [Association] class My_Copy {{ [Key] CIM_BatchJob REF Original; [Key] CIM_BatchJob REF Copy; }};
        instance of My_Job {{ {keys} Project = "genome"; }};
        instance of JSIM_BatchJob {{ {keys.replace("900", "901")} ExitCode = 3; }};
    """)
    assert ids(conn.EnumerateInstances("CIM_BatchJob")) == ["1", "900", "901"]
    (own,) = conn.EnumerateInstanceNames("My_Job")
    conn.CreateInstance(CIMInstance("My_Copy", {"Original": live, "Copy": own}))
    assert [each["Project"] for each in conn.Associators(live, ResultClass="My_Job")] == ["genome"]
    assert [each["Executable"] for each in conn.Associators(own)] == ["true"]


def test_a_users_provider_comes_first_and_sees_live_instances(conn):
    class Killer(MethodProvider):
        provider_classnames = "JSIM_BatchJob"

        def InvokeMethod(self, methodname, localobject, params):
            if methodname != "KillJob":
                return super().InvokeMethod(methodname, localobject, params)
            job = self.cimrepository.get_instance_store(localobject.namespace).get(localobject)
            return Uint32(job["BatchJobStatus"]), {}

    class Passer(InstanceWriteProvider):
        provider_classnames = "JSIM_BatchJob"

    conn.register_provider(Killer(conn.cimrepository))
    conn.register_provider(Passer(conn.cimrepository))
    live, planted = submit(conn), plant_job(conn)
    assert [conn.InvokeMethod("KillJob", each)[0] for each in (live, planted)] == [4, FAILED]
    conn.ModifyInstance(CIMInstance("JSIM_BatchJob", {"Priority": Uint32(7)}, path=live))
    conn.InvokeMethod("RequestStateChange", live, RequestedState=Uint16(5))
    assert [conn.GetInstance(live)[name] for name in ("Priority", "BatchJobStatus")] == [7, FAILED]
    conn.DeleteInstance(live)
    assert ids(conn.EnumerateInstances("CIM_BatchJob")) == ["900"]


def test_the_repository_shows_our_classes_and_live_instances(conn, tmp_path):
    submit(conn)
    conn.display_repository(dest=str(tmp_path / "shown"))
    shown = (tmp_path / "shown").read_text()
    assert "class JSIM_BatchJob : CIM_BatchJob" in shown
    assert "instance of JSIM_BatchJob" in shown


def test_nothing_of_the_users_reaches_a_running_server_or_the_next_mock(server):
    server.shell("true", hold=True)
    with mock_connection(server.state) as conn:
        plant_job(conn)
        conn.add_namespace("mine")
        assert "mine" in pywbem.WBEMServer(conn).namespaces
        assert status(conn.DeleteClass, "CIM_Job") == pywbem.CIM_ERR_CLASS_HAS_INSTANCES
    assert ids(server.wbem().EnumerateInstances("CIM_Job")) == ["1"]
    assert "mine" not in pywbem.WBEMServer(server.wbem()).namespaces
    with mock_connection() as first, mock_connection() as second:
        first.DeleteClass("JSIM_JobDependency")
        assert second.GetClass("JSIM_JobDependency").classname == "JSIM_JobDependency"


@pytest.mark.parametrize("own_comes_first", [True, False])
def test_pywbemcli_takes_the_users_mof_beside_ours(server, tmp_path, own_comes_first):
    (tmp_path / "my.mof").write_text("""
        Qualifier Key : boolean = false, Scope(property, reference), Flavor(DisableOverride, ToSubclass);
        class My_Thing { [Key] string Name; };
        instance of My_Thing { Name = "own-thing"; };
    """)
    files = [("-m", tmp_path / "my.mof"), ("-m", ROOT / "mock_env/jsim_mock.py")]
    if not own_comes_first:
        files.reverse()
    script = "instance enumerate My_Thing\nclass enumerate --no-association --names-only\n"
    done = server.run("pywbemcli", *files[0], *files[1], input=script, env={"HOME": str(tmp_path)})
    assert "own-thing" in done.stdout
    assert "CIM_ManagedElement" in done.stdout
    assert "CIM_Dependency" not in done.stdout
