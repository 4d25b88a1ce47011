"""A site's own qualifiers, classes, namespaces and static instances, made with pywbem's tools."""

import math
import os
import shutil
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
import pywbem
from pywbem import CIMClass, CIMInstance, CIMInstanceName, CIMProperty, CIMQualifier, Uint16, Uint32

from support.console import Visitor
from support.listeners import Listener, subscribe
from support.servers import Server

SITE = Path(__file__).with_name("site.mof")


def mof_compiler(server, *arguments, **options):
    url, user, password, _ = server.address
    return server.run("mof_compiler", "-s", url, "-u", user, f"--password={password}", *arguments, **options)


def compile_text(conn, text, namespace="root/cimv2"):
    pywbem.MOFCompiler(conn, log_func=None).compile_string(text, namespace)


def rack(name, row, class_name="Site_Rack"):
    return CIMInstanceName(class_name, {"Name": name, "Row": Uint16(row)}, namespace="root/cimv2")


def new_rack(conn, name, **properties):
    return conn.CreateInstance(CIMInstance("Site_Rack", {"Name": name, "Row": Uint16(9), **properties}))


def declared(conn, name):
    return conn.GetClass(name, LocalOnly=True, IncludeQualifiers=True)


def everything(conn):
    classes = [
        conn.GetClass(name, LocalOnly=False).tocimxmlstr() for name in ("Site_Rack", "Site_ColdRack", "Site_Houses")
    ]
    instances = [conn.EnumerateInstances(name) for name in ("Site_Rack", "Site_Houses")]
    return classes, instances, conn.GetQualifier("Room"), sorted(pywbem.WBEMServer(conn).namespaces)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """For tests that leave the site's classes and instances as they are."""
    server = Server(tmp_path_factory.mktemp("site") / "state").start()
    mof_compiler(server, SITE)
    yield server
    server.close()


@pytest.fixture
def conn(site):
    return site.wbem()


@pytest.fixture
def own(server):
    """A connection to a server of the test's own, with the site's MOF."""
    connection = server.wbem(use_pull_operations=True)
    compile_text(connection, SITE.read_text())
    return connection


def test_static_instances_are_listed_queried_and_followed(conn, refused):
    a, b = conn.EnumerateInstances("Site_Rack")
    assert (a["Height"], a["Tags"], a["Combination"], a["Load"]) == (42, ["R&D <x>", "é"], None, None)
    assert (b.classname, b["Degrees"], b["Height"]) == ("Site_ColdRack", -4, 10)
    assert conn.GetInstance(rack("b", 2))["Degrees"] == -4
    assert [each["Name"] for each in conn.ExecQuery("WQL", "SELECT Name FROM Site_Rack WHERE Height < 42")] == ["b"]
    assert {"Site_Rack", "JSIM_BatchQueue"} <= {
        each.classname for each in conn.EnumerateInstanceNames("CIM_ManagedElement")
    }
    assert [each["Name"] for each in conn.Associators(a.path)] == ["b"]
    assert [each["Name"] for each in conn.Associators(b.path, Role="Tenant", ResultClass="Site_Rack")] == ["a"]
    assert conn.Associators(a.path, Role="Tenant") == conn.Associators(a.path, ResultClass="CIM_Job") == []
    (link,) = conn.References(b.path)
    assert link["Rack"].keybindings["Row"].cimtype == "uint16"
    assert conn.GetInstance(link.path)["Note"] == "beside"
    assert "Site_Houses" in [each.classname for each in conn.ReferenceNames("Site_Rack")]
    with refused(16):
        conn.InvokeMethod("Unlock", a.path, Code="1")
    with refused(6):
        conn.GetClass("Site_Rack", namespace="interop")


@pytest.mark.parametrize(
    ("mof", "status", "words"),
    [
        ("class Site_X : Site_Rack { [Key] string More; };", 4, "keys of Site_Rack"),
        ('class Site_X : Site_Rack { [Override ("Height")] string Height; };', 4, "inherited type"),
        ('class Site_X : Site_Rack { [Override ("Width")] string Width; };', 4, "overrides nothing"),
        ("class Site_X : Site_Rack { [Key (false)] string Name; };", 4, "can't be overridden"),
        ("class Site_X : Site_Rack { uint32 Unlock(uint8 Code); };", 4, "inherited parameters"),
        ("class Site_X : Site_None { };", 10, "no class Site_None"),
        ("class Site_X { [Key] string Names[]; };", 4, "is an array"),
        ("class Site_X { [Abstract] string Name; };", 4, "outside its scope"),
        ("[Association] class Site_X { [Key] Site_Rack REF One; };", 4, "two references"),
        ("[Association] class Site_X { Site_Rack REF A; Site_None REF B; };", 4, "does not exist"),
        ("[Association] class Site_X : Site_Houses { CIM_Job REF Rack; };", 4, "must refer to Site_Rack"),
        ("class Site_Rack { };", 11, "already"),
    ],
)
def test_an_unsound_class_is_refused(conn, refused, mof, status, words):
    local = pywbem.MOFWBEMConnection(conn)
    local.CreateClass = lambda cim_class, **_: made.append(cim_class)
    made = []
    compile_text(local, mof)
    with refused(status, words):
        conn.CreateClass(made[0])


def test_bad_names_and_values_are_refused(conn, refused):
    for cim_class in (CIMClass('A"><B'), CIMClass("Site_X", properties=[CIMProperty("a b", None, "string")])):
        with refused(4, "can't name"):
            conn.CreateClass(cim_class)
    with refused(4, "not declared"):
        conn.CreateClass(CIMClass("Site_X", qualifiers=[CIMQualifier("Nowhere", True)]))
    with refused(4, "can't name a namespace"):
        pywbem.WBEMServer(conn).create_namespace("a b")
    with refused(4, "key Row"):
        conn.CreateInstance(CIMInstance("Site_Rack", {"Name": "c"}))
    with refused(4, "Height must be"):
        new_rack(conn, "c", Height="tall")
    with refused(4, "no property Width"):
        new_rack(conn, "c", Width="1")
    with refused(11):
        new_rack(conn, "a", Row=Uint16(1))
    with refused(4, "must refer to an instance of Site_Rack"):
        queue = conn.EnumerateInstanceNames("CIM_BatchQueue")[0]
        conn.CreateInstance(CIMInstance("Site_Houses", {"Rack": queue, "Tenant": queue}))
    with refused(7, "abstract"):
        conn.CreateInstance(CIMInstance("CIM_StatisticalData", {"InstanceID": "x"}))
    with refused(7, "No provider"):
        conn.CreateInstance(CIMInstance("JSIM_BatchQueue", {"Name": "inert"}), namespace="interop")


def test_the_servers_own_model_cannot_be_changed(conn, refused):
    for name in ("JSIM_BatchJob", "CIM_BatchJob", "CIM_Job"):
        changed = declared(conn, name)
        changed.properties["Extra"] = CIMProperty("Extra", None, "string")
        with refused(7, "make a subclass"):
            conn.ModifyClass(changed)
        with refused(7, "server's own"):
            conn.DeleteClass(name)
    with refused(7, "server's own"):
        conn.DeleteQualifier("Key")
    with refused(1, "keep its type"):
        conn.SetQualifier(pywbem.CIMQualifierDeclaration("Key", "string"))
    for path in pywbem.WBEMServer(conn).namespace_paths:
        with refused(7, "has providers"):
            conn.DeleteInstance(path)


@pytest.mark.parametrize("role", ["viewer", "user"])
def test_others_read_the_repository_and_cannot_write_it(site, conn, refused, role):
    name = {"viewer": "watcher", "user": "nobody"}[role]
    other = site.wbem(name, site.client.add_account(name, role))
    before = everything(conn)
    assert everything(other) == before
    instance = other.GetInstance(rack("a", 1))
    instance["Height"] = Uint32(1)
    for change in (
        lambda: other.CreateClass(CIMClass("Site_X")),
        lambda: other.ModifyClass(CIMClass("Site_ColdRack", superclass="Site_Rack")),
        lambda: other.DeleteClass("Site_Houses"),
        lambda: other.SetQualifier(pywbem.CIMQualifierDeclaration("Floor", "string")),
        lambda: other.DeleteQualifier("Room"),
        lambda: pywbem.WBEMServer(other).create_namespace("root/x"),
        lambda: other.DeleteInstance(pywbem.WBEMServer(other).namespace_paths[0]),
        lambda: new_rack(other, "c"),
        lambda: other.ModifyInstance(instance),
        lambda: other.DeleteInstance(instance.path),
    ):
        with refused(2, "administrator"):
            change()
    assert everything(conn) == before


def test_a_jobs_credential_sees_no_static_instance(site, refused):
    job = site.shell("echo $JSIM_PASSWORD; sleep 600", delegation=True)
    as_job = site.wbem(password=site.first_output(job).decode().strip())
    assert as_job.EnumerateInstances("Site_Rack") == []
    with refused(6):
        as_job.GetInstance(rack("a", 1))


def test_all_of_it_survives_a_crash_and_is_in_a_backup(server, own, start_server, tmp_path):
    pywbem.WBEMServer(own).create_namespace("root/Site")
    never = "99991231235959.999999-300"
    path = new_rack(
        own,
        "line\r\nbreak \U0010fe1b\U0010feff",
        Height=CIMProperty("Height", None, "uint32"),
        Bought=pywbem.CIMDateTime(never),
        Load=pywbem.Real64(math.inf),
    )
    before = everything(own)
    server.client.back_up(tmp_path / "backup")
    server.kill()
    for restarted in (server.start(), start_server("backup")):
        assert everything(restarted.wbem()) == before
        found = restarted.wbem().GetInstance(path)
        assert (found["Height"], str(found["Bought"]), found["Load"]) == (None, never, math.inf)
    audited = [(each.action, each.target) for each in server.client.audit_log()]
    for entry in [
        ("set", "qualifier root/cimv2:Room"),
        ("create", "class root/cimv2:Site_Rack"),
        ("create", "namespace root/Site"),
        ("create", 'instance /root/cimv2:Site_Rack.Name="a",Row=1'),
    ]:
        assert entry in audited


def test_mof_compiler_updates_and_removes_what_it_made(server, tmp_path):
    conn, changed = server.wbem(), tmp_path / "site.mof"
    classes = conn.EnumerateClassNames(DeepInheritance=True)
    mof_compiler(server, SITE)
    for _ in range(3):  # so that whatever can be cached is
        conn.EnumerateInstances("Site_Rack")
    changed.write_text(SITE.read_text().replace("real64 Load;", "uint8 Fans = 2;").replace("= 10", "= 11"))
    mof_compiler(server, changed)
    cold = conn.EnumerateInstances("Site_Rack")[1]
    assert (cold["Fans"], cold["Height"], "Load" in cold) == (2, 11, False)
    for path in conn.EnumerateInstanceNames("Site_Houses") + conn.EnumerateInstanceNames("Site_Rack"):
        conn.DeleteInstance(path)
    changed.write_text(changed.read_text().partition("instance of")[0])
    mof_compiler(server, "--remove", changed)
    conn.DeleteQualifier("Room")
    server.stop()
    assert server.start().wbem().EnumerateClassNames(DeepInheritance=True) == classes


def test_a_change_that_would_lose_something_is_refused(own, refused):
    before = everything(own)

    def change(name, **properties):
        cim_class = declared(own, name)
        for key, value in properties.items():
            cim_class.properties.pop(key, None)
            if value:
                cim_class.properties[key] = CIMProperty(key, None, value)
        own.ModifyClass(cim_class)

    with refused(9, "lose its value of Tags"):
        change("Site_Rack", Tags=None)
    with refused(9, "lose its value of Height"):
        change("Site_Rack", Height="string")
    with refused(8, "Degrees must keep"):
        change("Site_Rack", Degrees="string")
    with refused(1, "Site_Houses refers to"):
        change("Site_Rack", Row=None)
    with refused(10):
        own.ModifyClass(CIMClass("Site_ColdRack"))
    with refused(8):
        own.DeleteClass("Site_Rack")
    with refused(9):
        own.DeleteClass("Site_ColdRack")
    with refused(1, "Site_Rack uses"):
        own.DeleteQualifier("Room")
    with refused(1, "Site_Rack uses"):
        own.SetQualifier(pywbem.CIMQualifierDeclaration("Room", "uint8"))
    with refused(4, "is a key"):
        renamed = own.GetInstance(rack("a", 1))
        renamed.properties["Name"].value = "z"
        own.ModifyInstance(renamed)
    assert everything(own) == before


def test_an_association_outlives_its_target_and_can_be_deleted(server, own, refused):
    server.client.create_queue("brief")
    (queue,) = [each for each in own.EnumerateInstanceNames("CIM_BatchQueue") if each["Name"] == "brief"]
    by_superclass = CIMInstanceName("CIM_BatchQueue", {**queue.keybindings, "CreationClassName": "CIM_BatchQueue"})
    link = own.CreateInstance(CIMInstance("Site_Houses", {"Rack": rack("b", 2), "Tenant": by_superclass}))
    assert (link["Rack"].classname, link["Tenant"]) == ("Site_ColdRack", queue)
    own.CreateInstance(CIMInstance("CIM_ConcreteDependency", {"Antecedent": rack("a", 1), "Dependent": queue}))
    assert sorted(each["Name"] for each in own.Associators(queue, ResultClass="Site_Rack")) == ["a", "b"]
    assert own.Associators(rack("b", 2), Role="Rack")[0]["QueueEnabled"] is True
    own.DeleteInstance(queue)
    assert own.Associators(rack("b", 2), Role="Rack") == []
    own.DeleteInstance(link)
    with refused(6):
        own.GetInstance(link)


def test_a_static_job_is_listed_with_the_live_ones_and_never_run(server, refused):
    conn, live = server.wbem(), server.finished(server.shell("true")).id
    compile_text(conn, "class Site_Job : JSIM_BatchJob { string Ticket; }; class Site_Queue : JSIM_BatchQueue { };")
    (job,) = conn.EnumerateInstanceNames("CIM_BatchJob")
    (queue,) = conn.EnumerateInstanceNames("CIM_BatchQueue")
    static = conn.CreateInstance(CIMInstance("Site_Job", {**job.keybindings, "JobID": "old", "Ticket": "T-1"}))
    conn.CreateInstance(CIMInstance("Site_Queue", {**queue.keybindings, "Name": "archive"}))
    assert [each["JobID"] for each in conn.EnumerateInstances("JSIM_BatchJob")] == [live, "old"]
    assert len(conn.ExecQuery("WQL", "SELECT * FROM CIM_BatchJob WHERE Ticket = 'T-1'")) == 1
    with refused(16):
        conn.InvokeMethod("RequestStateChange", static, RequestedState=Uint16(2))
    assert [each.id for each in server.client.jobs()] == [live]
    assert [each.name for each in server.client.queues()] == ["default"]


def test_the_console_browses_static_instances(site):
    visitor = Visitor(site)

    def follow(page, text):
        return visitor.page(page.xpath("//main//a[normalize-space() = $text]/@href", text=text)[0])

    racks = follow(visitor.page("/console/model"), "Site_Rack")
    assert "Degrees" in follow(follow(racks, "a"), "b").text_content()
    links = follow(visitor.page("/console/model"), "Site_Houses")
    assert (
        'Site_ColdRack.Name="b"'
        in visitor.page(links.xpath("//main//a[contains(@href, 'path=')]/@href")[0]).text_content()
    )


def test_an_embedded_instance_is_kept(own, refused):
    compile_text(own, 'class Site_Box { [Key] uint8 Id = 1; [EmbeddedInstance ("Site_Rack")] string Content; };')
    with refused(4, "embedded instance"):
        own.CreateInstance(CIMInstance("Site_Box", {"Content": "<not closed"}))
    path = own.CreateInstance(CIMInstance("Site_Box", {"Content": CIMInstance("Site_Rack", {"Name": "<&>"})}))
    assert own.GetInstance(path)["Content"]["Name"] == "<&>"


def test_paging_holds_its_place_while_instances_come_and_go(own, refused):
    paths = [new_rack(own, f"r{number}") for number in range(140)]
    for path in paths:
        own.CreateInstance(CIMInstance("Site_Houses", {"Rack": rack("a", 1), "Tenant": path}))
    followed = own.IterAssociatorInstances(
        rack("a", 1), FilterQueryLanguage="DMTF:FQL", FilterQuery="Row = 9", MaxObjectCount=50
    )
    assert [each["Name"] for each in followed] == [each["Name"] for each in paths]
    opened = own.OpenEnumerateInstancePaths("Site_Rack", MaxObjectCount=11)
    for path in paths[:20]:
        own.DeleteInstance(path)
    rest = own.PullInstancePaths(opened.context, MaxObjectCount=1000)
    assert [each["Name"] for each in rest.paths] == [*(each["Name"] for each in paths[20:]), "b"]
    opened = own.OpenEnumerateInstances("Site_Rack", MaxObjectCount=1)
    compile_text(own, SITE.read_text().replace("real64 Load;", ""))
    with refused(1, "changed during"):
        own.PullInstancesWithPath(opened.context, MaxObjectCount=1)


def test_indications_are_whole_even_if_their_class_is_gone_by_then(server):
    conn = server.wbem()
    with closing(Listener()) as listener:
        subscribe(conn, listener.url, "SELECT * FROM CIM_InstIndication")
        compile_text(
            conn,
            "Qualifier Key : boolean = false, Scope(property); class Site_Note { [Key] string Id; real32 Level; };",
            "root/later",
        )
        conn.default_namespace = "root/later"
        subscribe(conn, listener.url, "SELECT * FROM CIM_InstDeletion WHERE SourceInstance ISA Site_Note", name="gone")
        path = conn.CreateInstance(CIMInstance("Site_Note", {"Id": "n"}))
        conn.ModifyInstance(CIMInstance("Site_Note", {"Level": pywbem.Real32(math.inf)}, path=path))
        conn.DeleteInstance(path)
        conn.DeleteClass("Site_Note")
        received = listener.start().wait_for(4)
    assert [each["SourceInstance"]["Id"] for each in received if each["IndicationFilterName"] == "gone0"] == ["n"]
    created, modified, deleted = [each for each in received if each["IndicationFilterName"] == "watch0"]
    assert created["SourceInstanceModelPath"] == '/root/later:Site_Note.Id="n"'
    assert (modified["ChangedPropertyNames"], modified["PreviousInstance"]["Level"]) == (["Level"], None)
    assert (deleted.classname, deleted["SourceInstance"]["Level"]) == ("CIM_InstDeletion", math.inf)


def test_pywbemcli_makes_and_deletes_a_namespace(server, tmp_path, refused):
    conn, exported = server.wbem(), tmp_path / "jsim.mof"
    server.pywbemcli("namespace", "create", "root/site")
    assert conn.EnumerateClassNames(namespace="root/site") == []
    exported.write_text(server.jsim("export", "mof").stdout)
    mof_compiler(server, "-n", "root/site", exported, SITE)
    assert "Site_ColdRack" in server.pywbemcli("instance", "enumerate", "Site_Rack", "-n", "root/site").stdout
    (path,) = [each for each in pywbem.WBEMServer(conn).namespace_paths if each["Name"] == "root/site"]
    with refused(20):
        conn.DeleteInstance(path)
    server.pywbemcli("-d", "root/site", "class", "delete", "Site_Houses", "--include-instances")
    server.pywbemcli("namespace", "delete", "root/site", "--include-objects")
    server.stop()
    assert sorted(pywbem.WBEMServer(server.start().wbem()).namespaces) == ["interop", "root/cimv2"]


def test_a_site_can_include_dmtfs_files_for_classes_that_the_server_has(server, tmp_path):
    reference = os.environ.get("JSIM_REFERENCE_DIR")
    if not reference:
        pytest.skip("JSIM_REFERENCE_DIR is not set, so DMTF's schema is not at hand")
    names = ["qualifiers", "CIM_ManagedElement", "CIM_Job", "CIM_Location"]
    with zipfile.ZipFile(Path(reference, "dmtf", "cim_schema_2.49.0Final-MOFs.zip")) as archive:
        members = {Path(member).stem: member for member in archive.namelist()}
        mof_compiler(server, *(archive.extract(members[name], tmp_path / "dmtf") for name in names))
    assert server.wbem().GetClass("CIM_Location").superclass == "CIM_ManagedElement"


def test_a_subclass_waits_in_the_store_while_its_superclass_is_uninstalled(start_server, tmp_path, refused):
    (tmp_path / "added.mof").write_text("class Added_Base { [Key] string Id; };")
    registration = tmp_path / "registration.toml"
    registration.write_text('mof = ["added.mof"]')
    server = start_server(config=f'[cim]\nproviders = ["{registration}"]')
    compile_text(server.wbem(), 'class Site_Kept : Added_Base { }; instance of Site_Kept { Id = "x"; };')
    shutil.copy(registration, tmp_path / "saved")
    registration.write_text("")
    server.stop()
    with refused(6):
        server.start().wbem().GetClass("Site_Kept")
    assert "Site_Kept is not served" in server.log.read_text()
    shutil.copy(tmp_path / "saved", registration)
    server.stop()
    assert [each["Id"] for each in server.start().wbem().EnumerateInstances("Added_Base")] == ["x"]
