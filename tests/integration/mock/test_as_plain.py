"""One table of cases, run on a plain FakedWBEMConnection and on ours. What each gives or raises must be the same."""

import inspect
import pickle
import time
from contextlib import closing

import pytest
import pywbem
from pywbem import CIMClass, CIMInstance, CIMInstanceName, CIMProperty, CIMQualifierDeclaration, Uint32
from pywbem_mock import FakedWBEMConnection, InstanceWriteProvider, MethodProvider

from jsim_provider.mock import attach, mock_connection

QUALIFIERS = """
Qualifier Key : boolean = false, Scope(property, reference), Flavor(DisableOverride, ToSubclass);
Qualifier Association : boolean = false, Scope(association), Flavor(DisableOverride, ToSubclass);
Qualifier Static : boolean = false, Scope(property, method), Flavor(DisableOverride, ToSubclass);
"""
MODEL = """
class My_Thing { [Key] string Name; uint32 Size; [Static] uint32 Double(uint32 Number); };
class My_Part : My_Thing { string Colour; };
[Association] class My_Link { [Key] My_Thing REF Whole; [Key] My_Thing REF Part; };
instance of My_Thing as $a { Name = "a"; Size = 1; };
instance of My_Part as $b { Name = "b"; Size = 2; Colour = "red"; };
instance of My_Part as $c { Name = "c"; Size = 3; };
instance of My_Link { Whole = $a; Part = $b; };
instance of My_Link { Whole = $a; Part = $c; };
"""
# What a plain mock needs for pywbem's own providers, and ours has already.
KEYS = (
    "[Key] string SystemCreationClassName; [Key] string SystemName; [Key] string CreationClassName; [Key] string Name;"
)
INTEROP = f"""
class CIM_Namespace {{ {KEYS} [Key] string ObjectManagerCreationClassName; [Key] string ObjectManagerName; }};
class CIM_IndicationFilter {{ {KEYS} string Query; string QueryLanguage; string SourceNamespaces[];
    boolean IndividualSubscriptionSupported; }};
class CIM_ListenerDestinationCIMXML {{ {KEYS} string Destination; uint16 PersistenceType; }};
[Association] class CIM_IndicationSubscription {{
    [Key] CIM_IndicationFilter REF Filter; [Key] CIM_ListenerDestinationCIMXML REF Handler; }};
"""
OBJECT_MANAGER = f"""
class CIM_ObjectManager {{ {KEYS} string ElementName; string Description; }};
instance of CIM_ObjectManager {{ SystemCreationClassName = "CIM_ComputerSystem"; SystemName = "system";
    CreationClassName = "CIM_ObjectManager"; Name = "manager"; ElementName = "Mock"; Description = "Mock"; }};
"""


def thing(conn, name="a"):
    return CIMInstanceName("My_Thing", {"Name": name}, namespace=conn.default_namespace)


def sized(conn, name, size):
    return CIMInstance("My_Thing", {"Name": name, "Size": Uint32(size)}, path=thing(conn, name))


def things(conn):
    return conn.EnumerateInstances("My_Thing")


def mine(found):
    return [each for each in found if "My_" in str(each)]


def unordered(found):
    return sorted(found, key=lambda each: getattr(each, "path", each).to_wbem_uri("canonical"))


def pages(first, pull):
    """How many each page holds, and all that they hold."""
    results = [first]
    while not results[-1].eos:
        results.append(pull(results[-1].context, MaxObjectCount=1))
    return [len(each[0]) for each in results], unordered(found for each in results for found in each[0])


class Doubler(MethodProvider):
    provider_classnames = "My_Thing"

    def InvokeMethod(self, methodname, localobject, params):
        return Uint32(2 * params["Number"].value), {}


class Sizer(InstanceWriteProvider):
    provider_classnames = "My_Thing"

    def CreateInstance(self, namespace, new_instance):
        new_instance["Size"] = Uint32(len(new_instance["Name"]))
        return super().CreateInstance(namespace, new_instance)


def providers(conn, tmp_path):
    conn.register_provider(Doubler(conn.cimrepository))
    conn.register_provider(Sizer(conn.cimrepository))
    conn.display_registered_providers()
    created = conn.CreateInstance(CIMInstance("My_Thing", {"Name": "four"}))
    return conn.GetInstance(created), conn.copy().InvokeMethod("Double", "My_Thing", Number=Uint32(21))


def namespaces(conn, tmp_path):
    seen = []
    for _ in range(2):
        conn.add_namespace("my/other")
        seen.append(("my/other" in conn.namespaces, conn.EnumerateClassNames("my/other")))
        conn.remove_namespace("my/other")
        seen.append("my/other" in conn.namespaces)
    return seen


def with_interop(conn):
    if conn.find_interop_namespace() is None:
        conn.add_namespace("interop")
        conn.compile_mof_string(QUALIFIERS + INTEROP, "interop")
    return conn


def namespace_provider(conn, tmp_path):
    with_interop(conn).install_namespace_provider("interop")
    keys = dict(conn.EnumerateInstanceNames("CIM_Namespace", "interop")[0]) | {"Name": "made"}
    path = conn.CreateInstance(CIMInstance("CIM_Namespace", keys), "interop")
    listed = [each["Name"] for each in conn.EnumerateInstances("CIM_Namespace", "interop")]
    existed = "made" in conn.namespaces
    conn.DeleteInstance(path)
    return listed.count("made"), existed, "made" in conn.namespaces


def namespace_pragma(conn, tmp_path):
    if conn.find_interop_namespace() is None:
        with_interop(conn).install_namespace_provider("interop")
        conn.compile_mof_string(OBJECT_MANAGER, "interop")
    conn.compile_mof_string('#pragma namespace ("my/new")\nclass My_Far { string Name; };')
    return conn.EnumerateClassNames("my/new")


def subscription_providers(conn, tmp_path):
    with_interop(conn).install_subscription_providers("interop")
    values = {"Name": "mine", "Query": "SELECT * FROM My_Event", "QueryLanguage": "WQL"}
    path = conn.CreateInstance(CIMInstance("CIM_IndicationFilter", values), "interop")
    return path, conn.GetInstance(path)["Query"]


def mof_files(conn, tmp_path):
    (tmp_path / "My").mkdir(exist_ok=True)
    (tmp_path / "My/My_Listed.mof").write_text("class My_Listed { [Key] string Name; };")
    (tmp_path / "schema.mof").write_text('#pragma include ("My/My_Listed.mof")\n')
    (tmp_path / "one.mof").write_text('instance of My_Listed { Name = "one"; };')
    conn.compile_schema_classes("My_Listed", str(tmp_path / "schema.mof"))
    conn.compile_mof_file(str(tmp_path / "one.mof"))
    return conn.EnumerateInstances("My_Listed")


def display(conn, tmp_path):
    file = tmp_path / "display"
    file.unlink(missing_ok=True)
    conn.display_repository(dest=str(file), summary=True)
    return f"NAMESPACE '{conn.default_namespace}'" in file.read_text()


def store(conn, tmp_path):
    instances = conn.cimrepository.get_instance_store(conn.default_namespace)
    instances.create(thing(conn, "d"), sized(conn, "d", 4))
    instances.update(thing(conn, "d"), sized(conn, "d", 5))
    instances.delete(thing(conn))
    kept = pickle.loads(pickle.dumps(conn.cimrepository)).get_instance_store(conn.default_namespace)
    return mine(instances.iter_names()), instances.get(thing(conn, "d")), mine(kept.iter_values()), things(conn)


def classes(conn, tmp_path):
    conn.CreateClass(CIMClass("My_New", superclass="My_Thing"))
    conn.ModifyClass(CIMClass("My_New", [CIMProperty("More", None, "string")], superclass="My_Thing"))
    changed = conn.GetClass("My_New", LocalOnly=False)
    conn.DeleteClass("My_Part")
    return changed, conn.EnumerateClasses(ClassName="My_Thing"), things(conn)


def qualifiers(conn, tmp_path):
    conn.SetQualifier(CIMQualifierDeclaration("My_Mark", "string", scopes={"CLASS": True}))
    found = conn.GetQualifier("My_Mark"), mine(conn.EnumerateQualifiers())
    conn.DeleteQualifier("My_Mark")
    return found, mine(conn.EnumerateQualifiers())


def closed_enumeration(conn, tmp_path):
    context = conn.OpenEnumerateInstances("My_Thing", MaxObjectCount=1).context
    conn.CloseEnumeration(context)
    return conn.PullInstancesWithPath(context, 1)


def dependents(conn, tmp_path):
    conn.provider_dependent_registry.add_dependents("script.py", "my.mof")
    return list(conn.provider_dependent_registry.iter_dependents("script.py"))


def twin(conn, tmp_path):
    conn.copy().DeleteInstance(thing(conn))
    return things(conn), type(conn.copy()), conn.copy().url


def case(name, run):
    return pytest.param(run, id=name)


def call(method, *arguments, then=lambda result: result, **options):
    """An argument that is `thing` stands for that path."""

    def run(conn, tmp_path):
        given = [thing(conn) if each is thing else each for each in arguments]
        return then(getattr(conn, method)(*given, **options))

    return case(method, run)


def change(method, make):
    return case(method, lambda conn, _: (getattr(conn, method)(make(conn)), things(conn)))


def paged(method, pull, subject):
    def run(conn, tmp_path):
        first = getattr(conn, method)(thing(conn) if subject is thing else subject, MaxObjectCount=1)
        return pages(first, getattr(conn, pull))

    return case(f"{method} {pull}", run)


QUERY = ("WQL", "SELECT * FROM My_Thing")
CASES = [
    call("EnumerateInstances", "My_Thing", DeepInheritance=False),
    call("EnumerateInstanceNames", "my_part"),
    call("GetInstance", thing, PropertyList=["Size"]),
    call("Associators", thing, ResultClass="My_Part", then=unordered),
    call("AssociatorNames", thing, Role="Whole", then=unordered),
    call("References", thing, then=unordered),
    call("ReferenceNames", "My_Part"),
    call("IterEnumerateInstances", "My_Thing", then=list),
    call("IterEnumerateInstancePaths", "My_Thing", then=list),
    call("IterAssociatorInstances", thing, then=unordered),
    call("IterAssociatorInstancePaths", thing, then=unordered),
    call("IterReferenceInstances", thing, then=unordered),
    call("IterReferenceInstancePaths", thing, then=unordered),
    call("EnumerateClassNames", DeepInheritance=True, then=mine),
    call("is_interop_namespace", "root/interop"),
    paged("OpenEnumerateInstances", "PullInstancesWithPath", "My_Thing"),
    paged("OpenEnumerateInstancePaths", "PullInstancePaths", "My_Thing"),
    paged("OpenAssociatorInstances", "PullInstancesWithPath", thing),
    paged("OpenAssociatorInstancePaths", "PullInstancePaths", thing),
    paged("OpenReferenceInstances", "PullInstancesWithPath", thing),
    paged("OpenReferenceInstancePaths", "PullInstancePaths", thing),
    change("CreateInstance", lambda conn: sized(conn, "d", 4)),
    change("ModifyInstance", lambda conn: sized(conn, "a", 9)),
    change("DeleteInstance", thing),
    change("add_cimobjects", lambda conn: [sized(conn, "d", 4), sized(conn, "e", 5)]),
    change("compile_mof_string", lambda conn: 'instance of My_Thing { Name = "a"; Size = 7; };'),
    case("register_provider display_registered_providers InvokeMethod", providers),
    case("add_namespace remove_namespace namespaces", namespaces),
    case("find_interop_namespace", lambda conn, _: with_interop(conn).find_interop_namespace()),
    case("interop_namespace_names", lambda conn, _: conn.interop_namespace_names),
    case("install_namespace_provider", namespace_provider),
    case("compile_mof_string", namespace_pragma),
    case("install_subscription_providers", subscription_providers),
    case("compile_mof_file compile_schema_classes", mof_files),
    case("display_repository", display),
    case("cimrepository", store),
    case("CreateClass ModifyClass GetClass DeleteClass EnumerateClasses", classes),
    case("SetQualifier GetQualifier EnumerateQualifiers DeleteQualifier", qualifiers),
    case("provider_dependent_registry", dependents),
    case("copy", twin),
    case("close", lambda conn, _: (conn.close(), conn.session)),
]
REFUSALS = [
    call("EnumerateInstances", "My_Nothing"),
    call("EnumerateInstanceNames", "My_Thing", namespace="nowhere"),
    call("GetClass", "My_Nothing"),
    call("Associators", thing, AssocClass="My_Nothing"),
    call("ExecQuery", *QUERY),
    call("OpenQueryInstances", *QUERY),
    call("IterQueryInstances", *QUERY),
    call("OpenEnumerateInstances", "My_Thing", FilterQueryLanguage="Other", FilterQuery="Size = 1"),
    call("PullInstances", ("unknown", "root/cimv2"), 1),
    call("InvokeMethod", "Double", "My_Thing", Number=Uint32(1)),
    call("InvokeMethod", "Double", "My_Thing", Number="one"),
    call("InvokeMethod", "Double", 5),
    call("ModifyClass", CIMClass("My_Thing")),
    call("ExportIndication", CIMInstance("My_Thing").classname),
    call("DeleteQualifier", "Key"),
    call("compile_mof_string", "class {"),
    call("add_cimobjects", CIMInstance("My_Thing")),
    call("remove_namespace", "nowhere"),
    change("add_namespace", lambda conn: conn.default_namespace),
    change("remove_namespace", lambda conn: conn.default_namespace),
    change("CreateInstance", lambda conn: sized(conn, "a", 1)),
    change("add_cimobjects", lambda conn: sized(conn, "a", 1)),
    change("GetInstance", lambda conn: thing(conn, "z")),
    change("ModifyInstance", lambda conn: sized(conn, "z", 1)),
    change("DeleteInstance", lambda conn: thing(conn, "z")),
    case("CloseEnumeration", closed_enumeration),
    case("response_delay", lambda conn, _: setattr(conn, "response_delay", -1)),
    case("disable_pull_operations", lambda conn, _: setattr(conn, "disable_pull_operations", "yes")),
]


def loaded(conn, mof=QUALIFIERS + MODEL):
    conn.compile_mof_string(mof)
    return conn


@pytest.fixture(params=["root/cimv2", "my/own"])
def pair(request):
    with mock_connection(default_namespace=request.param) as ours:
        yield loaded(FakedWBEMConnection(default_namespace=request.param)), loaded(ours)


@pytest.mark.parametrize("run", CASES)
def test_it_gives_what_a_plain_one_gives(pair, run, tmp_path, capsys):
    plain, ours = ((run(conn, tmp_path), capsys.readouterr().out) for conn in pair)
    assert ours == plain


@pytest.fixture(scope="module")
def unchanging_pair():
    with mock_connection() as ours:
        yield loaded(FakedWBEMConnection()), loaded(ours)


@pytest.mark.parametrize("run", REFUSALS)
def test_it_refuses_what_a_plain_one_refuses(unchanging_pair, run, tmp_path):
    def refusal(conn):
        with pytest.raises((pywbem.Error, TypeError, ValueError)) as caught:
            run(conn, tmp_path)
        return caught.type, getattr(caught.value, "status_code", None)

    plain, ours = map(refusal, unchanging_pair)
    assert ours == plain


def test_what_was_loaded_before_attaching_stays(shared_server, tmp_path):
    plain, ours = loaded(FakedWBEMConnection()), loaded(FakedWBEMConnection())
    for conn in (plain, ours):
        conn.register_provider(Doubler(conn.cimrepository))
        conn.compile_mof_string("class CIM_ComputerSystem { [Key] string Name; };")
    with closing(attach(ours, shared_server.state)):
        system = CIMInstance("CIM_ComputerSystem", {"Name": "mine"})
        assert ours.GetInstance(ours.CreateInstance(system)) == plain.GetInstance(plain.CreateInstance(system))
        assert things(ours) == things(plain)
        assert ours.GetQualifier("Key") == plain.GetQualifier("Key")
        assert ours.InvokeMethod("Double", "My_Thing", Number=Uint32(2))[0] == 4
        assert len(ours.EnumerateInstances("CIM_BatchService")) == 1


def sleeps(conn, class_name, method, monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    conn.GetInstance(conn.EnumerateInstanceNames(class_name)[0])
    method(conn)
    conn.response_delay = 7
    method(conn.copy())
    return slept


def pulls(conn, class_name, method, monkeypatch):
    """Whether each of three ways to list works."""

    def status(listing):
        try:
            list(listing(class_name))
        except pywbem.CIMError as error:
            return error.status_code
        return 0

    listings = conn.OpenEnumerateInstances, conn.IterEnumerateInstances, conn.EnumerateInstances
    return list(map(status, listings))


def counts(conn, class_name, method, monkeypatch):
    conn.statistics.reset()
    list(conn.IterEnumerateInstances(class_name))
    method(conn)
    return {name: each.count for name, each in conn.statistics.snapshot()}


def places(conn, class_name, method, monkeypatch):
    path = next(conn.IterEnumerateInstancePaths(class_name))
    return conn.timeout, path.host, path.namespace, conn.ReferenceNames(path)[0].host


OPTIONS = [
    ({"response_delay": 3}, sleeps),
    ({"disable_pull_operations": True, "use_pull_operations": None}, pulls),
    ({"disable_pull_operations": True, "use_pull_operations": True}, pulls),
    ({"stats_enabled": True, "use_pull_operations": True}, counts),
    ({"stats_enabled": True, "use_pull_operations": False}, counts),
    ({"url": "https://elsewhere.example:1234", "timeout": 5, "default_namespace": "root/cimv2"}, places),
]


@pytest.mark.parametrize(("options", "observe"), OPTIONS)
def test_an_option_acts_on_our_classes_as_on_any(options, observe, monkeypatch):
    def double(conn):
        conn.InvokeMethod("Double", "My_Thing", Number=Uint32(1))

    def submit(conn):
        conn.InvokeMethod("SubmitJob", "JSIM_BatchService", Executable="true", Hold=True)

    plain = FakedWBEMConnection(**options)
    with monkeypatch.context() as patch:
        patch.setattr(time, "sleep", lambda seconds: None)
        loaded(plain).register_provider(Doubler(plain.cimrepository))
        expected = observe(plain, "My_Thing", double, patch)
    with mock_connection(**options) as ours, monkeypatch.context() as patch:
        assert observe(ours, "CIM_BatchQueue", submit, patch) == expected


def test_the_tables_leave_nothing_out():
    covered = {name for each in CASES + REFUSALS for name in each.id.split()}
    operations = {name for name in vars(pywbem.WBEMConnection) if name[0].isupper()}
    public = {name for name in vars(FakedWBEMConnection) if not name.startswith("_")}
    assert (operations | public) - covered == set()
    assert set(inspect.signature(FakedWBEMConnection).parameters) == {name for each, _ in OPTIONS for name in each}
