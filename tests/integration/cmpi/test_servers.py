"""WBEM clients, through a real OpenPegasus and sfcb. What they get is compared with jsim's own answers."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from functools import partial

import pytest
import pywbem
from pywbem import CIMInstance, CIMInstanceName, Uint16, Uint32

from jsim_provider.client import Client
from jsim_provider.state_folder import Address
from support import eventually, program
from support.listeners import Listener
from support.wbem_servers import Pegasus, Sfcb

pytestmark = pytest.mark.xdist_group("cmpi-servers")

KINDS = {"pegasus": partial(Pegasus, in_process=True), "pegasus-agent": Pegasus, "sfcb": Sfcb}
# They change from one request to the next.
MOVING = {"LocalDateTime", "FreePhysicalMemory", "FreeVirtualMemory", "NumberOfProcesses", "FreeSpaceInPagingFiles"}


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    make = KINDS[request.param]
    getattr(make, "func", make).locate()
    return make


@pytest.fixture(scope="module")
def jsim(kind, start_jsim):
    return start_jsim()


@pytest.fixture(scope="module")
def host(kind, jsim, people, tmp_path_factory):
    with closing(kind(tmp_path_factory.mktemp("host") / "server", jsim, people)) as host:
        yield host.install()


@pytest.fixture
def conn(host, people):
    return host.wbem(people[0])


@contextmanager
def refused(status, words=None):
    with pytest.raises(pywbem.CIMError, match=words) as caught:
        yield
    assert caught.value.status_code == status, caught.value


def submit(conn, executable, **options):
    return conn.InvokeMethod("SubmitJob", "JSIM_BatchService", Executable=executable, **options)[1]["Job"]


def modify(conn, path, property_list=None, **properties):
    instance = CIMInstance(path.classname, properties)
    instance.path = path
    conn.ModifyInstance(instance, PropertyList=property_list)


def local(value):
    """Without host and namespace, which are each server's own."""
    if isinstance(value, CIMInstanceName):
        return value.classname, tuple(sorted((name, local(each)) for name, each in value.items()))
    return value


def by_path(instances):
    return {
        local(each.path): {
            name: local(value) for name, value in each.items() if value is not None and name not in MOVING
        }
        for each in instances
        if each.classname not in ("CIM_ElementConformsToProfile", "CIM_QueryCapabilities")  # of interop
    }


def test_every_instance_and_association_is_as_jsim_has_it(jsim, conn, people):
    first = jsim.client.submit(["echo", "<&> é😀", "", "\x01"], hold=True, array="1-150")
    jsim.client.submit(["true"], after=[first.job_ids[0]])
    jsim.finished(jsim.shell("true"))
    jsim.client.create_recurring("nightly", ["true"], cron="@yearly")
    direct = jsim.wbem(people[0].name, people[0].password)
    jsim.client.capabilities()  # they are found out when first asked for
    checked = set()
    for root in ("CIM_ManagedElement", "CIM_Dependency", "CIM_Component"):
        expected = direct.EnumerateInstances(root)
        instances = conn.EnumerateInstances(root)
        assert by_path(instances) == by_path(expected)
        assert len([each for each in instances if each.classname != "CIM_QueryCapabilities"]) == len(expected)
        assert set(map(local, conn.EnumerateInstanceNames(root))) >= by_path(expected).keys()
        for each in {each.classname: each.path for each in expected}.values():
            path = each.copy()
            path.namespace = None
            if root != "CIM_ManagedElement":
                path = next(found.path for found in instances if local(found.path) == local(each))
            assert by_path([conn.GetInstance(path)]) == by_path([direct.GetInstance(each)])
            checked.add(path.classname)
            if root == "CIM_ManagedElement":
                for operation in ("Associators", "References"):
                    theirs = by_path(
                        each for each in getattr(direct, operation)(path) if each.path.namespace != "interop"
                    )
                    assert by_path(getattr(conn, operation)(path)) == theirs
                    assert set(map(local, getattr(conn, f"{operation[:-1]}Names")(path))) == theirs.keys()
    assert checked >= {"JSIM_BatchJob", "JSIM_JobDependency", "JSIM_RecurringBatchJob", "CIM_InstalledOS"}


def test_property_lists_roles_and_queries(conn):
    job = submit(conn, "true", Hold=True)
    assert dict(conn.GetInstance(job, PropertyList=["Priority"])) == {"Priority": 50}
    listed = conn.EnumerateInstances("CIM_BatchJob", PropertyList=["Owner"])
    assert [each.path["JobID"] for each in listed] == [
        each["JobID"] for each in conn.EnumerateInstances("CIM_BatchJob")
    ]
    (queue,) = conn.AssociatorNames(job, AssocClass="CIM_JobDestinationJobs", ResultClass="CIM_BatchQueue")
    assert conn.AssociatorNames(job, Role="Antecedent") == []
    assert conn.ReferenceNames(job, ResultClass="CIM_HostedService") == []
    for language, query in [
        ("WQL", f'SELECT JobID, State FROM CIM_BatchJob WHERE JobID = "{job["JobID"]}"'),
        ("DMTF:CQL", f"SELECT * FROM CIM_BatchJob WHERE JobID = '{job['JobID']}'"),
    ]:
        assert [(each["JobID"], each["State"]) for each in conn.ExecQuery(language, query)] == [(job["JobID"], "held")]
    assert [each["Name"] for each in conn.ExecQuery("WQL", "SELECT Name FROM CIM_BatchQueue")] == [queue["Name"]]


@pytest.mark.parametrize("name", ["plain", "it's <&> é€😀", "a,b=c.d"])
def test_a_queue_is_created_changed_and_deleted(jsim, conn, name):
    queue = conn.CreateInstance(CIMInstance("JSIM_BatchQueue", {"Name": name, "MaxRunningJobs": Uint32(3)}))
    with refused(pywbem.CIM_ERR_ALREADY_EXISTS):
        conn.CreateInstance(CIMInstance("JSIM_BatchQueue", {"Name": name}))
    modify(conn, queue, QueueEnabled=False)
    assert (jsim.client.queue(name).enabled, jsim.client.queue(name).max_running) == (False, 3)
    whole = conn.GetInstance(queue)
    job = submit(conn, "true", QueueName=name)
    whole["MaxRunningJobs"] = pywbem.CIMProperty("MaxRunningJobs", None, "uint32")
    conn.ModifyInstance(whole)
    assert (jsim.client.queue(name).waiting, jsim.client.queue(name).max_running) == (1, None)
    with refused(pywbem.CIM_ERR_NOT_SUPPORTED, "WaitingJobs"):
        modify(conn, queue, WaitingJobs=Uint32(9))
    conn.DeleteInstance(job)
    conn.DeleteInstance(queue)
    with refused(pywbem.CIM_ERR_NOT_FOUND):
        conn.GetInstance(queue)


def test_a_default_is_set_only_where_it_is_meant(jsim, host, conn):
    jsim.client.create_recurring("paused", ["true"], cron="@yearly", paused=True)
    (path,) = (each.path for each in conn.EnumerateInstances("JSIM_RecurringBatchJob") if each["Paused"])
    with refused(pywbem.CIM_ERR_INVALID_PARAMETER, "PropertyList") if isinstance(host, Sfcb) else nullcontext():
        modify(conn, path, AllowOverlap=True)
    assert conn.GetInstance(path)["Paused"] is True
    modify(conn, path, ["Paused"], Paused=False)
    assert conn.GetInstance(path)["Paused"] is False


def test_each_caller_acts_as_themselves(jsim, host, people):
    _, ann, bob = people
    outputs = host.wbem(ann).InvokeMethod("SubmitJob", "JSIM_BatchService", Executable="id", Arguments=["-un"])[1]
    job = outputs["Job"]
    assert jsim.first_output(job["JobID"]).decode().strip() == ann.name

    def arguments(account):
        return [host.wbem(account).GetInstance(job)["Arguments"] for _ in range(10)]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(arguments, [ann, bob] * 4)) == [[["-un"]] * 10, [None] * 10] * 4
    with refused(pywbem.CIM_ERR_ACCESS_DENIED, f"belongs to {ann.name}"):
        host.wbem(bob).InvokeMethod("RequestStateChange", job, RequestedState=Uint16(4))
    jsim.client.remove_account(bob.name)
    with refused(pywbem.CIM_ERR_ACCESS_DENIED, "does not admit"):
        host.wbem(bob).EnumerateInstances("JSIM_BatchJob")
    jsim.client.add_account(bob.name, "user")


def test_it_says_when_jsim_is_down_and_survives_that_and_an_unload(jsim, host, conn):
    job = submit(conn, "true", Hold=True)
    jsim.kill()
    for operation in (conn.EnumerateInstances, conn.EnumerateInstanceNames):
        with refused(pywbem.CIM_ERR_FAILED, "jsim is down"):
            operation("JSIM_BatchJob")
    jsim.start()
    for _ in range(2):
        assert conn.GetInstance(job)["State"] == "held"
        host.unload()
    assert conn.GetInstance(job)["State"] == "held"


def test_pywbemcli_and_wbemcli(jsim, host, people):
    name, password = people[1][:2]
    login = ["-s", host.url, "-u", name, f"--password={password}", "-d", host.namespace, "--use-pull", "no"]
    run = partial(jsim.run, "pywbemcli", *login, env={"HOME": str(host.folder)})
    assert (
        "ReturnValue=0"
        in run("class", "invokemethod", "JSIM_BatchService", "SubmitJob", "-p", "Executable=date").stdout
    )
    assert name in run("-o", "table", "instance", "enumerate", "CIM_BatchJob", "--pl", "JobID,Owner").stdout
    url = host.url.replace("//", f"//{name}:{password}@")
    listed = subprocess.check_output([program("wbemcli"), "ein", f"{url}/{host.namespace}:CIM_BatchQueue"], text=True)
    assert 'Name="default"' in listed


def subscribe(host, conn, name, url, kind):
    def create(class_name, **properties):
        return conn.CreateInstance(CIMInstance(class_name, properties), namespace=host.interop)

    handler = create("CIM_ListenerDestinationCIMXML", Name=name, Destination=url)
    query = {"Query": f"SELECT * FROM {kind}", "QueryLanguage": "WQL", "SourceNamespace": host.namespace}
    return create(
        "CIM_IndicationSubscription", Filter=create("CIM_IndicationFilter", Name=name, **query), Handler=handler
    )


def test_indications_outlast_a_restart_of_either_server(jsim, host, conn, people):
    def destinations():
        return jsim.wbem().EnumerateInstances("CIM_ListenerDestinationCIMXML", namespace="interop")

    def hears_of_a_new_job():
        job_id = jsim.client.submit(["echo", "private"], hold=True).id
        (indication,) = eventually(
            lambda: [each for each in listener.received if each["SourceInstance"]["JobID"] == job_id]
        )
        assert indication.classname == "CIM_InstCreation"
        assert indication["SourceInstanceModelPath"].startswith(f"/{host.namespace}:JSIM_BatchJob.")
        assert (indication["SourceInstance"]["State"], indication["SourceInstance"]["Arguments"]) == ("held", None)

    with closing(Listener().start()) as listener:
        with pytest.raises(pywbem.CIMError):
            subscribe(host, host.wbem(people[1]), "a user's", listener.url, "CIM_InstCreation")
        assert not destinations()
        subscription = subscribe(host, conn, "an administrator's", listener.url, "CIM_InstCreation")
        (before,) = eventually(destinations)
        hears_of_a_new_job()
        jsim.kill()
        jsim.start()
        hears_of_a_new_job()
        host.shut_down()
        host.boot()
        eventually(lambda: [each for each in destinations() if each["Destination"] != before["Destination"]])
        hears_of_a_new_job()
        conn.DeleteInstance(subscription)
        eventually(lambda: not destinations())


def test_a_server_that_authenticates_nobody_serves_only_the_anonymous_viewer(kind, host, start_jsim, tmp_path):
    host.shut_down()  # only one sfcb runs on a host
    jsim = start_jsim('anonymous_viewer = "guest"')
    with closing(kind(tmp_path / "server", jsim, accounts=[], namespace="root/cimv2")) as open_host:
        open_host.install()
        claimed = open_host.wbem()
        claimed.session.auth = ("root", "anything")
        with refused(pywbem.CIM_ERR_ACCESS_DENIED):
            claimed.EnumerateInstances("JSIM_BatchQueue")
        jsim.client.add_account("guest", "viewer")
        job_id = jsim.client.submit(["echo", "private"], hold=True).id
        with refused(pywbem.CIM_ERR_ACCESS_DENIED, "guest has a read-only account"):
            submit(claimed, "true")
        with Client(Address(open_host.url, "root", "anything")) as client:
            assert [(job.id, job.arguments) for job in client.jobs()] == [(job_id, None)]
        if isinstance(open_host, Pegasus):
            opened = claimed.OpenEnumerateInstances("CIM_BatchJob", MaxObjectCount=10)
            rest = [] if opened.eos else claimed.PullInstancesWithPath(opened.context, 10).instances
            assert [each["JobID"] for each in [*opened.instances, *rest]] == [job_id]
    host.boot()


def test_a_long_listing_of_unlike_jobs_is_whole(jsim, host, people):
    for number in range(300):
        jsim.client.submit(["true", *map(str, range(number % 17))], name="n" * (number % 23 + 1), hold=True)
    through = host.wbem(people[0]).EnumerateInstances("JSIM_BatchJob")
    assert by_path(through) == by_path(jsim.wbem().EnumerateInstances("JSIM_BatchJob"))


def test_a_library_that_was_built_for_another_namespace_says_so(jsim, host, conn):
    def restart_with(namespace):
        host.shut_down()
        host.build(jsim, namespace)
        host.boot()

    restart_with("root/other")
    try:
        with refused(pywbem.CIM_ERR_FAILED, "built with --namespace root/other"):
            conn.EnumerateInstances("JSIM_BatchQueue")
    finally:
        restart_with(host.namespace)
