"""pywbemcli, over HTTP and on the mock, and sblim-wbemcli."""

import shlex
import subprocess

import pytest

from support import ROOT, program

PROFILE = 'interop:CIM_RegisteredProfile.InstanceID="jsim:GGF+JSIM+2.7.0"'

# Each command, and a part of what it prints.
SESSIONS = {
    "class": [
        ("class get CIM_BatchJob", "class CIM_BatchJob : CIM_Job"),
        ("class enumerate CIM_Job --di --no", "JSIM_BatchJob"),
        ("class tree CIM_Service", "+-- JSIM_BatchService"),
        ("class find *BatchSAP -n root/cimv2", "root/cimv2: JSIM_BatchSAP"),
        ("class associators CIM_BatchJob --no", ":CIM_BatchQueue"),
        ("class references CIM_BatchJob --no", ":CIM_OwningBatchQueue"),
        ("class invokemethod JSIM_BatchService SubmitJob -p Executable=true", "ReturnValue=0"),
    ],
    "instance": [
        ("instance enumerate CIM_BatchQueue --pl Name", 'Name = "default"'),
        ("""instance enumerate CIM_BatchJob --fq "JobID = '{id}'" --summary""", "1 CIMInstance(s) returned"),
        ("instance modify {job} -p Priority=3", ""),
        ("instance get {job}", "Priority = 3;"),
        ("instance associators {job} --no", "JSIM_BatchQueue."),
        ("instance references {job}", "QueuePosition = "),
        ("instance shrub {job}", "JSIM_BatchQueue(ResultClass)(1 insts)"),
        (f"instance shrub '{PROFILE}'", "JSIM_BatchService(ResultClass)(1 insts)"),
        ("instance count *Queue", "JSIM_BatchQueue"),
        ("instance create CIM_BatchQueue -p Name=q{id}", 'Name="q{id}"'),
        ("instance invokemethod {job} RequestStateChange -p RequestedState=4", "ReturnValue=0"),
        ("instance delete {job}", ""),
        ("""instance enumerate CIM_BatchJob --fq "JobID = '{id}'" --summary""", "0 objects returned"),
    ],
    "qualifier": [("qualifier get Key", "Qualifier Key : boolean"), ("qualifier enumerate", "Qualifier ValueMap")],
    "namespace": [("namespace list", "root/cimv2"), ("namespace interop", "interop")],
    "server": [("server info", "interop, root/cimv2"), ("server brand", "jsim"), ("server schema", "CIM, JSIM")],
    "profile": [("profile list", "GGF"), ("profile centralinsts", "JSIM_BatchService")],
    "statistics": [
        ("statistics server-off", "set to off"),
        ("statistics server-on", "set to on"),
        ("statistics server-show", "EnumerateInstances"),
    ],
    "connection": [("connection test --test-pull", "OpenQueryInstances           OK")],
}


def on_mock(server, *arguments, **options):
    env = {"HOME": str(server.state.parent)}
    return server.run("pywbemcli", "-m", ROOT / "mock_env/jsim_mock.py", *arguments, env=env, **options)


@pytest.mark.parametrize("through", ["http", "mock"])
@pytest.mark.parametrize("group", SESSIONS)
def test_pywbemcli(shared_server, conn, group, through):
    job = conn.InvokeMethod("SubmitJob", "JSIM_BatchService", Executable="true", Hold=True)[1]["Job"]
    names = {"job": shlex.quote(job.to_wbem_uri("historical")), "id": job["JobID"]}
    script = "".join(f"{command.format(**names)}\n" for command, _ in SESSIONS[group])
    done = shared_server.pywbemcli(input=script) if through == "http" else on_mock(shared_server, input=script)
    assert "Error" not in done.stderr
    rest = done.stdout
    for command, expected in SESSIONS[group]:
        assert expected.format(**names) in rest, command
        rest = rest[rest.index(expected.format(**names)) :]


def test_pywbemcli_queries_and_discovers_on_a_mock_that_has_no_server(server):
    server.stop()
    script = 'instance query "SELECT Name FROM CIM_BatchQueue"\nserver info\n'
    printed = on_mock(server, input=script).stdout
    assert 'Name = "default"' in printed
    assert "interop, root/cimv2" in printed


def test_sblim_wbemcli(server):
    url, user, password, _ = server.address
    base = url.replace("//", f"//{user}:{password}@")

    def wbemcli(operation, path, *more, code=0):
        done = subprocess.run([program("wbemcli"), operation, f"{base}/{path}", *more], capture_output=True, text=True)
        assert done.returncode == code, done
        return done.stdout + done.stderr

    def only(class_name):
        (line,) = wbemcli("ein", f"root/cimv2:{class_name}").splitlines()
        return line.partition("/")[2]

    assert "JSIM_BatchJob" in wbemcli("ecn", "root/cimv2:CIM_Job")
    assert "QueueEnabled=" in wbemcli("gc", "root/cimv2:CIM_BatchQueue")
    assert wbemcli("ei", "root/cimv2:CIM_BatchJob") == ""
    submit = 'SubmitJob.Executable="echo",Arguments="a b","c",Hold=true'
    assert "SubmitJob: 0" in wbemcli("cm", only("CIM_BatchService"), submit)
    job, queue = only("CIM_BatchJob"), only("CIM_BatchQueue")
    assert 'Arguments="a b","c"' in wbemcli("gi", job)
    assert "QueuePosition=1" in wbemcli("ei", "root/cimv2:CIM_OwningBatchQueue")
    assert "QueuePosition=1" in wbemcli("ri", job)
    assert "CIM_OwningBatchQueue" in wbemcli("rin", job)
    assert "NumberOnQueue=1" in wbemcli("ai", job)
    assert job in wbemcli("ain", queue)
    assert "JSIM_BatchService" in wbemcli("ai", PROFILE)

    wbemcli("mi", queue, "MaxRunningJobs=3")
    assert "MaxRunningJobs=3" in wbemcli("gi", queue)
    wbemcli("sp", job, "Priority=4")
    assert wbemcli("gp", job, "Priority") == "4\n"
    assert "RequestStateChange: 0" in wbemcli("cm", job, "RequestStateChange.RequestedState=2")
    assert server.first_output("1") == b"a b c\n"

    new = queue.replace('"default"', '"new"')
    wbemcli("ci", new, 'Name="new",MaxRunningJobs=2')
    assert "MaxRunningJobs=2" in wbemcli("gi", new)
    wbemcli("di", new)
    assert "CIM_ERR_NOT_FOUND" in wbemcli("gi", new, code=16)
