"""Other people's providers, DMTF's own schema, and the exports."""

import http.client
import json
import tomllib
import zipfile
from pathlib import Path

import pytest
import pywbem
from lxml import etree
from pywbem import CIMInstance, CIMInstanceName, Uint32
from pywbem_mock import FakedWBEMConnection

from jsim_provider.config import Config
from jsim_provider.config.cim import CimConfig
from jsim_provider.mock import mock_connection
from support import ROOT, reference_dir
from support.servers import Server, check_against_dtd
from support.wire import ask, class_name, intrinsic

EXAMPLE = ROOT / "examples/provider"
REGISTRATION = EXAMPLE / "acme_projects/registration.toml"
FAULTY = "test/faulty"


def settings(**given):
    return "[cim]\n" + "".join(f"{key} = {json.dumps(each, default=str)}\n" for key, each in given.items())


def use_the_example(conn):
    assert {each["Name"]: each["Budget"] for each in conn.EnumerateInstances("ACME_Project")}["genome"] == 5000
    (project,) = conn.ExecQuery("WQL", "SELECT * FROM ACME_Project WHERE Budget < 6000")
    queue = conn.CreateInstance(CIMInstance("CIM_BatchQueue", {"Name": "genome-fast"}))
    assert [each["Name"] for each in conn.Associators(project.path)] == ["genome-fast"]
    assert [each["Name"] for each in conn.Associators(queue, ResultClass="ACME_Project")] == ["genome"]
    job = conn.InvokeMethod("SubmitJob", "JSIM_BatchService", Executable="true", MaxWallTime=Uint32(7200))[1]["Job"]
    assert conn.InvokeMethod("Quote", "ACME_Billing", Job=job) == (0, {"Cents": 8})


def test_the_example_by_its_registration_file(start_server):
    use_the_example(start_server(config=settings(providers=[REGISTRATION])).wbem())


def test_the_example_in_the_mock():
    with mock_connection(config=Config(cim=CimConfig(providers=(str(REGISTRATION),)))) as conn:
        use_the_example(conn)


def test_the_example_by_its_entry_point(start_server, tmp_path, monkeypatch):
    ((group, points),) = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"].items()
    installed = tmp_path / "acme_projects-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: acme-projects\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\nacme = {points['acme']}\n")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{EXAMPLE}")
    use_the_example(start_server().wbem())


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    config = settings(providers=[Path(__file__).with_name("faulty") / "registration.toml"])
    server = Server(tmp_path_factory.mktemp("faulty") / "state", config=config).start()
    yield server
    assert server.finished(server.shell("true")).exit_code == 0
    server.log.write_text("")  # its tracebacks are meant
    server.close()


def named(name):
    return CIMInstanceName("TEST_Value", {"Name": name}, namespace=FAULTY)


def test_a_value_of_the_wrong_type_fails_only_its_request(faulty, refused):
    conn = faulty.wbem()
    assert FAULTY in pywbem.WBEMServer(conn).namespaces
    bad = [path for path in conn.EnumerateInstanceNames("TEST_Value", FAULTY) if path["Name"] != "good"]
    assert len(bad) == 7
    for path in bad:
        with refused(1, "The provider of TEST_Value gave"):
            conn.GetInstance(path)
    with refused(1):
        conn.EnumerateInstances("TEST_Value", FAULTY)
    good = conn.GetInstance(named("good"))
    assert (good["Small"], good["Flag"], good["Words"], good["Ratio"]) == (255, False, ["a"], 1.0)
    assert str(good["Time"]) == "20200102000000.000000+000"


def test_an_exception_goes_to_the_log_and_not_to_the_client(faulty):
    with pytest.raises(pywbem.CIMError, match="RuntimeError") as caught:
        faulty.wbem().OpenEnumerateInstances("TEST_Raising", FAULTY)
    assert "a secret" not in str(caught.value)
    assert "a secret" in faulty.log.read_text()


@pytest.mark.parametrize("how", ["result", "output", "name", "shape", "raise", "exit"])
def test_a_faulty_method_fails_only_its_request(faulty, refused, how):
    conn = faulty.wbem()
    with refused(1):
        conn.InvokeMethod("Misbehave", named("good"), How=how)
    assert conn.InvokeMethod("Misbehave", named("good"), How="not") == (7, {"Words": ["good"]})


def test_a_method_provider_fills_in_for_one_of_our_classes(faulty):
    conn = faulty.wbem()
    (system,) = conn.EnumerateInstanceNames("CIM_OperatingSystem")
    assert conn.InvokeMethod("Reboot", system)[0] == len(system["Name"])


def test_a_failure_in_mid_stream_cuts_the_connection(faulty):
    raw = intrinsic("EnumerateInstances", ClassName=class_name("TEST_Long")).with_headers(CIMObject=FAULTY)
    with pytest.raises(http.client.IncompleteRead) as caught:
        ask(faulty, raw.edited('"root"', '"test"').edited('"cimv2"', '"faulty"'))
    assert b"<INSTANCE " in caught.value.partial
    with pytest.raises(pywbem.ConnectionError):
        faulty.wbem().EnumerateInstances("TEST_Long", FAULTY)


def test_a_failed_pull_closes_its_enumeration(faulty, refused):
    conn = faulty.wbem()
    context = conn.OpenEnumerateInstances("TEST_Long", FAULTY, MaxObjectCount=3990).context
    with refused(1):
        conn.PullInstancesWithPath(context, 20)
    with refused(21):
        conn.PullInstancesWithPath(context, 1)


BAD_REGISTRATIONS = {
    "mof = ['missing.mof']": "missing.mof does not compile",
    "mof = ['registration.toml']": "registration.toml does not compile",
    "nope = 1": "unknown field `nope`",
    "providers = [{class = 'A_B'}]": "There is no class A_B",
    "providers = [{class = 'CIM_Job', provider = 'no_such_module:A'}]": "No module named 'no_such_module'",
    "providers = [{class = 'CIM_RunningOS'}]": "must name a class for each of",
}


@pytest.mark.parametrize(("text", "cause"), BAD_REGISTRATIONS.items())
def test_a_bad_registration_is_named_at_the_start(tmp_path, text, cause):
    (tmp_path / "registration.toml").write_text(text)
    server = Server(tmp_path / "state", config=settings(providers=[tmp_path / "registration.toml"]))
    assert cause in server.jsim("serve", "--port", "0", code=2, timeout=60).stderr


@pytest.mark.parametrize(("path", "cause"), [("dmtf", "state/dmtf"), (EXAMPLE, "lacks qualifiers.mof")])
def test_a_bad_schema_folder_is_named(tmp_path, path, cause):
    assert cause in Server(tmp_path / "state", config=settings(schema=path)).jsim("export", "mof", code=2).stderr


@pytest.fixture(scope="module")
def official(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dmtf")
    with zipfile.ZipFile(reference_dir() / "dmtf/cim_schema_2.49.0Final-MOFs.zip") as archive:
        archive.extractall(folder)
    return folder


def compiled(mof):
    mock = FakedWBEMConnection()
    mock.compile_mof_string(mof)
    return mock


def test_the_official_schema_takes_the_place_of_our_base(start_server, official, tmp_path):
    (tmp_path / "more.mof").write_text("class ACME_Disk : CIM_LogicalDisk {};")
    (tmp_path / "more.toml").write_text("mof = ['more.mof']")
    server = start_server(config=settings(schema=official, providers=[REGISTRATION, tmp_path / "more.toml"]))
    conn = server.wbem()
    assert "UMLPackagePath" in conn.GetClass("CIM_Job").qualifiers
    assert "BlockSize" in conn.GetClass("ACME_Disk", LocalOnly=False).properties
    use_the_example(conn)
    assert pywbem.WBEMServer(conn).brand == "jsim"
    names = [each.classname for each in conn.EnumerateClasses(DeepInheritance=True)]
    assert sorted(compiled(server.jsim("export", "mof").stdout).EnumerateClassNames(DeepInheritance=True)) == sorted(
        names
    )


def test_the_exported_mof_compiles_to_the_classes_that_are_served(shared_server, conn, tmp_path):
    def signatures(connection):
        return {
            (each.classname, each.superclass, name): (member.type, member.is_array, qualifiers(member))
            for each in connection.EnumerateClasses(DeepInheritance=True, LocalOnly=False)
            for name, member in each.properties.items()
        }

    def qualifiers(member):
        return [getattr(member.qualifiers.get(name), "value", None) for name in ("Key", "ValueMap", "Description")]

    offline = Server(tmp_path / "none")
    assert signatures(compiled(offline.jsim("export", "mof").stdout)) == signatures(conn)
    ours = offline.jsim("export", "mof", "--without-base").stdout
    assert "class CIM_Job " not in ours
    base = "".join(f'#pragma include ("{ROOT / "mof" / name}")\n' for name in ("qualifiers.mof", "base.mof"))
    assert signatures(compiled(base + ours)) == signatures(conn)
    assert not offline.state.exists()


def test_the_exported_xml_is_valid_and_whole(conn, tmp_path):
    (tmp_path / "site.toml").write_text(settings(providers=[REGISTRATION]))
    exported = Server(tmp_path / "none").jsim("export", "cimxml", "--config", tmp_path / "site.toml", text=False).stdout
    check_against_dtd(exported)
    root = etree.fromstring(exported)
    added = {"ACME_Project", "ACME_ProjectQueue", "ACME_Billing"}
    assert set(root.xpath("//CLASS/@NAME")) == added | set(conn.EnumerateClassNames(DeepInheritance=True))
    assert root.xpath("//QUALIFIER.DECLARATION/@NAME") == [each.name for each in conn.EnumerateQualifiers()]
    assert root.xpath("//CLASS[@NAME='CIM_BatchJob']/PROPERTY[@NAME='CPUTimeUsed']/@TYPE") == ["uint32"]
