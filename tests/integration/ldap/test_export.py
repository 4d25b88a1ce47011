"""`jsim export ldap-schema` and `jsim export ldif`, loaded into a real slapd."""

import os
import re
import shutil
import subprocess
import sys

import psutil
import pytest
import requests

from jsim_provider.config import load_config
from jsim_provider.config.ldap import DEFAULT_ARC
from jsim_provider.errors import InvalidError
from support import BIN, ROOT, eventually, reference_dir
from support.slapd import BASE, export_schema, literal, parse

NAMES = [
    *("a,b", "a+b", "a", "A", " a", "a ", "a b", "a  b", "a%20b", "#a", ":a", "<a", 'a="b";\\2C*(c){0}'),
    *("\u00e9", "e\u0301", "\u00c9", "\ufb01", "fi", "作业", "é" * 255 + "a", "é" * 255 + "A"),
    *("x" * length for length in (15, 30, 45, 60, 75)),
]
GROWTH = """
class AAA_Early { [Key] string Name; uint8 Owner[]; real32 Half_Life; };
[Abstract] class AAA_Job : JSIM_BatchJob { boolean Aardvark; };
"""


def oids(schema):
    return {name: oid for oid, name in re.findall(r"\( ([0-9.]+) NAME '([^']+)'", schema)}


def test_the_schema_and_entries_load_and_a_queues_running_jobs_are_found(start_slapd, start_server):
    server = start_server(config=f"[cim]\nproviders = ['{ROOT}/examples/provider/acme_projects/registration.toml']")
    slapd, client = start_slapd(has_schema=False), server.client
    slapd.add(server.jsim("export", "ldap-schema").stdout)
    client.create_queue("genome")
    done = server.finished(server.shell("exit 3", queue="genome"))
    running, elsewhere = server.shell("sleep 600", queue="genome"), server.shell("sleep 600")
    waiting = server.shell("true", queue="genome", after=[running])
    client.create_recurring("nightly", ["true"], cron="0 3 1 1 *")
    server.reaches(elsewhere, "running")
    exported = server.jsim("export", "ldif", "--base", BASE).stdout
    slapd.add(exported)

    in_queue = "(objectClass=CIM-BatchJob)(jsimQueueName=genome)"
    assert slapd.values("jsimJobID", f"(&{in_queue}(jsimBatchJobStatus=7))") == [running]
    assert slapd.values("jsimJobID", f"(&{in_queue}(jsimExitCode>=1)(jsimTimeCompleted>=2020))") == [done.id]
    assert slapd.values("jsimBudget", "(&(objectClass=ACME-Project)(jsimName=genome))") == ["5000"]

    dn = {each["jsimJobID"][0]: each["dn"][0] for each in slapd.search("(objectClass=CIM-Job)")}
    (queue,) = slapd.values("dn", "(&(objectClass=CIM-BatchQueue)(jsimName=genome)(jsimQueueEnabled=TRUE))")
    owned = slapd.search(f"(&(objectClass=CIM-OwningBatchQueue)(jsimAntecedent={literal(queue)}))")
    positions = {each["jsimDependent"][0]: each["jsimQueuePosition"][0] for each in owned}
    assert positions == {dn[done.id]: "0", dn[running]: "1", dn[waiting]: "2"}
    (dependency,) = slapd.search("(objectClass=JSIM-JobDependency)")
    assert dependency["jsimAntecedent"] + dependency["jsimDependent"] == [dn[running], dn[waiting]]

    entries = slapd.search()
    references = {value for each in entries for name in each.keys() - {"dn"} for value in each[name]}
    assert {each for each in references if each.startswith("jsim-keys=")} < {each["dn"][0] for each in entries}
    viewer = server.wbem("watcher", client.add_account("watcher"))
    for name in ("CIM_Dependency", "CIM_EnabledLogicalElement", "CIM_SettingData"):
        paths = [path for space in ("root/cimv2", "interop") for path in viewer.EnumerateInstanceNames(name, space)]
        assert len(slapd.search(f"(objectClass={name.replace('_', '-')})")) == len(paths) > 0


def test_awkward_names_stay_distinct_and_intact(slapd, server, tmp_path):
    jobs, program = {}, tmp_path / "not\udcffUTF-8\ndn: cn=x"
    program.symlink_to("/bin/true")
    for name in NAMES:
        server.client.create_queue(name)
        jobs[name] = server.client.submit([bytes(program)], name=name, queue=name, hold=True).id
    slapd.add(server.jsim("export", "ldif").stdout)
    for name in NAMES:
        assert slapd.values("jsimName", f"(&(objectClass=CIM-BatchQueue)(jsimName={literal(name)}))") == [name]
        (job,) = slapd.search(f"(jsimQueueName={literal(name)})")
        assert (job["jsimJobID"], job["jsimName"]) == ([jobs[name]], [name])
        assert job["jsimExecutable"] == [str(program)]


def test_an_administrators_export_holds_only_what_a_viewer_sees(server, tmp_path):
    folder = tmp_path / "secret-folder"
    folder.mkdir()
    private = {"environment": {"KEY": "secret-value"}, "working_directory": str(folder)}
    server.finished(server.client.submit(["echo", "secret-argument"], name="public", **private).id)
    server.client.create_recurring("nightly", ["echo", "secret-argument"], cron="0 3 1 1 *")
    server.client.add_account("secret-account")
    entries = parse(server.jsim("export", "ldif").stdout)
    assert {"public", "nightly"} < {name for each in entries for name in each.get("jsimElementName", ())}
    assert "secret" not in repr(entries)


def test_a_long_export_is_whole_and_the_route_is_guarded(server):
    server.client.submit(["true"], array="1-1500", hold=True)
    entries = parse(server.jsim("export", "ldif").stdout)
    assert [each["jsimJobID"][0] for each in entries if "jsimJobID" in each] == [str(n) for n in range(1, 1501)]
    assert "must be a DN" in server.jsim("export", "ldif", "--base", "dc=a\ndn: x", code=2).stderr
    url, login = f"{server.address.url}/ldif", (server.address.user, server.address.password)
    with requests.Session() as http:
        http.trust_env = False
        assert http.get(url).status_code == 401
        assert http.get(url, auth=login, headers={"Origin": "null"}).status_code == 403
        assert http.post(url, auth=login).status_code == 405


def test_an_export_that_is_cut_short_fails(server):
    server.client.submit(["true"], array="1-20000", hold=True)
    counters = psutil.Process(server.process.pid).io_counters
    written = counters().write_chars
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([BIN / "jsim", "export", "ldif"], env=server.environment, **pipes) as export:
        eventually(lambda: psutil.Process(export.pid).net_connections())
        eventually(lambda: counters().write_chars > written + 500_000)
        server.kill()
        printed, complaint = export.communicate()
    assert (export.returncode, printed, b"did not answer" in complaint) == (1, b"", True)


def test_oids_stay_as_the_mof_grows_and_move_with_the_arc(tmp_path, start_slapd):
    (tmp_path / "more.mof").write_text(GROWTH)
    (tmp_path / "more.toml").write_text("mof = ['more.mof']")
    (tmp_path / "jsim.toml").write_text(f"cim.providers = ['{tmp_path}/more.toml']\nldap.oid_arc = '1.3.6.1.4.1.32473'")
    grown = export_schema("--config", tmp_path / "jsim.toml")
    before, after = oids(export_schema("--config", os.devnull)), oids(grown)
    arc = DEFAULT_ARC
    assert {name: oid.replace(arc, "1.3.6.1.4.1.32473") for name, oid in before.items()}.items() < after.items()
    assert after.keys() - before.keys() == {
        "AAA-Early",
        "AAA-Job",
        "jsimOwner--integers",
        "jsimHalf-Life",
        "jsimAardvark",
    }
    assert len(set(after.values())) == len(after)
    # Directories hold these numbers, so no release may derive them otherwise.
    assert before["jsimInstanceID"] == "2.25.293225336763825860117058237264376481009.1.178055783.42654829"
    start_slapd(has_schema=False).add(grown)


def test_the_schema_on_dmtfs_own_base_loads(tmp_path, start_slapd):
    official = tmp_path / "dmtf"
    shutil.unpack_archive(reference_dir() / "dmtf/cim_schema_2.49.0Final-MOFs.zip", official)
    (tmp_path / "jsim.toml").write_text(f"cim.schema = '{official}'")
    start_slapd(has_schema=False).add(export_schema("--config", tmp_path / "jsim.toml"))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("oid_arc = '1.3.x'", "must be an OID"),
        ("base = 'example.org'", "must be a DN"),
        ("name = 'a,b'", "`name` must be"),
        ("url = 'http://127.0.0.1'", "must be ldaps://"),
        ("url = 'ldaps://127.0.0.1'", "needs `base`, `bind_dn`, `password_file`"),
        ("refresh = 0", "more than 0"),
    ],
)
def test_bad_settings_are_named(tmp_path, setting, message):
    (tmp_path / "jsim.toml").write_text(f"[ldap]\n{setting}")
    with pytest.raises(InvalidError, match=message):
        load_config(tmp_path / "jsim.toml")


def test_a_server_without_a_directory_imports_none_of_this(start_server):
    server = start_server(prefix=[sys.executable, "-X", "importtime"])
    server.finished(server.shell("true"))
    assert re.findall(r"\S*ldap\S*$", server.log.read_text(), re.MULTILINE) == ["jsim_provider.config.ldap"]
