"""`pywbemcli -m mock_env/jsim_mock.py`, and the fixture."""

import pywbem

from jsim_provider.mock import mock_connection
from support import ROOT, eventually, is_alive
from support.servers import Server

MOCK = ROOT / "mock_env/jsim_mock.py"
DEMO = ("-m", MOCK, "-m", ROOT / "mock_env/demo_data.py", "instance", "count", "JSIM_BatchJob")


def pywbemcli(server, *arguments):
    return server.run("pywbemcli", *arguments, env={"HOME": str(server.state.parent)}).stdout


def test_a_saved_connection_stays_live(server):
    pywbemcli(server, "-m", MOCK, "connection", "save", "live")
    for name in ("first", "second", "third"):
        server.shell("true", name=name, hold=True)
        assert f'"{name}"' in pywbemcli(server, "-n", "live", "instance", "enumerate", "CIM_BatchJob", "--pl", "Name")


def test_without_a_server_an_embedded_engine_runs_the_jobs(tmp_path):
    server = Server(tmp_path / "state")
    try:
        assert pywbemcli(server, *DEMO).split().count("4") == 1
        listing = ("-m", MOCK, "instance", "enumerate", "CIM_BatchJob", "--pl", "JobStatus")
        eventually(lambda: "Exited with code 3" in pywbemcli(server, *listing), timeout=60)
        assert not server.folder.is_locked()
    finally:
        server.start()
        assert server.client.output("1") == b"hello\n"
        server.close()


def test_the_demo_stays_out_of_a_real_state_folder(server, tmp_path):
    server.shell("true")
    home = {"HOME": str(tmp_path), "XDG_STATE_HOME": str(tmp_path / "own")}
    for env in (home, home | {"JSIM_STATE_DIR": ""}):
        assert "an empty folder" in server.run("pywbemcli", *DEMO, env=env, code=1).stderr
    assert len(server.client.jobs()) == len(server.client.queues()) == 1
    assert not (tmp_path / "own").exists()


def test_the_fixture_keeps_other_namespaces_for_its_user_and_leaves_no_job():
    with mock_connection() as conn:
        conn.add_namespace("mine")
        conn.compile_mof_string("class My_Thing { string Name; };", "mine")
        assert conn.copy().EnumerateClassNames("mine") == ["My_Thing"]
        command = {"Executable": "sh", "Arguments": ["-c", "echo $$; exec sleep 600"]}
        job = conn.copy().InvokeMethod("SubmitJob", "JSIM_BatchService", **command)[1]["Job"]
        pid = int(conn.InvokeMethod("ReadOutput", job, Timeout=pywbem.Uint32(20_000))[1]["Data"])
    assert not is_alive(pid)
