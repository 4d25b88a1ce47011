"""The `jsim` command as a user types it."""

import json
import os
import pty
import signal
import subprocess
from contextlib import suppress
from functools import partial

import pytest

from jsim_provider.state_folder import StateFolder
from support import BIN, program, until_exists
from support.servers import Server


@pytest.fixture
def server(shared_server):
    return shared_server


def start(server, *arguments, **options):
    return subprocess.Popen([BIN / "jsim", *arguments], env=server.environment, stdout=subprocess.PIPE, **options)


def test_run_starts_a_server_streams_and_exits_with_the_job_s_code(tmp_path):
    unstarted = Server(tmp_path / "state")
    try:
        done = unstarted.jsim("run", "--", "sh", "-c", "echo out; echo err >&2; exit 5", code=5)
        assert (done.stdout, done.stderr.splitlines()[-1]) == ("out\n", "err")
        assert "SIGTERM" in unstarted.jsim("run", "sh", "-c", "kill $$", code=143).stderr
        assert unstarted.jsim("run", "--array", "1-3", "sh", "-c", "echo $JSIM_ARRAY_INDEX").stdout == "1\n2\n3\n"
    finally:
        unstarted.jsim("stop")
    assert not unstarted.folder.is_locked()
    assert "jsim serve" in unstarted.jsim("jobs", code=1).stderr


def test_ctrl_c_cancels_a_run(server):
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # tests run in the background ignore it
    with start(server, "run", "sh", "-c", "echo $JSIM_JOB_ID; sleep 600", preexec_fn=heed_ctrl_c) as run:
        job = run.stdout.readline().strip().decode()
        run.send_signal(signal.SIGINT)
    assert (run.returncode, server.finished(job).state) == (130, "cancelled")


def test_a_job_gets_the_submitter_s_folder_and_environment_but_no_credential(server, tmp_path):
    script = 'pwd; echo "$INHERITED $GIVEN [$PYWBEMCLI_PASSWORD]"; printf %s "$1"'
    env = {"INHERITED": "a", "PYWBEMCLI_PASSWORD": "secret"}
    done = server.jsim("run", "-e", "GIVEN=b=c", "sh", "-c", script, "sh", b"\xff", env=env, cwd=tmp_path, text=False)
    assert done.stdout == f"{tmp_path}\na b=c []\n".encode() + b"\xff"
    assert server.jsim("run", "--clean-env", "sh", "-c", "echo [$INHERITED]", env=env).stdout == "[]\n"


def test_options_reach_the_job(server):
    options = "--name n --priority 7 --hold --wall-time 2h --cpu-time 90s --memory 1G --cpus 2 --at +1h --retries 2"
    job = server.jsim("submit", *options.split(), "--", "true").stdout.strip()
    shown = json.loads(server.jsim("show", job, "--json").stdout)
    expected = {
        "name": "n",
        "priority": 7,
        "state": "held",
        "wall_time": 7200,
        "cpu_time": 90,
        "memory": 2**30,
        "cpus": 2,
    }
    assert expected.items() <= shown.items()
    server.jsim("release", job)
    assert "Waiting for its start time" in server.jsim("why", job).stdout
    assert job in [line.split()[0] for line in server.jsim("jobs", "--state", "scheduled").stdout.splitlines()]
    assert "not a duration" in server.jsim("submit", "--wall-time", "soon", "true", code=2).stderr


def test_logs_follow_shows_output_as_it_is_written(server, tmp_path):
    job = server.shell(f"echo first; {until_exists(tmp_path / 'go')}; echo second", hold=True)
    with start(server, "logs", "-f", job) as logs:
        server.jsim("release", job)
        assert logs.stdout.readline() == b"first\n"
        (tmp_path / "go").touch()
        assert logs.stdout.read() == b"second\n"
    assert logs.returncode == 0


def test_wait_tells_how_it_went(server):
    good, bad, held = server.shell("true"), server.shell("exit 3"), server.shell("true", hold=True)
    server.jsim("wait", good)
    assert "Exited with code 3" in server.jsim("wait", bad, code=1).stderr
    server.jsim("wait", good, held, "--timeout", "0.1s", code=124)
    assert "no job 99999" in server.jsim("wait", "99999", code=1).stderr


def test_wait_draws_a_bar_on_a_terminal(server, tmp_path):
    array = server.shell(until_exists(tmp_path / "go"), array="1-3")
    ours, theirs = pty.openpty()
    with start(server, "wait", array, stderr=theirs) as waiting:
        os.close(theirs)
        drawn = os.read(ours, 1)
        (tmp_path / "go").touch()
        with suppress(OSError):  # the end of a terminal's output
            while True:
                drawn += os.read(ours, 4096)
    os.close(ours)
    assert waiting.returncode == 0
    assert b"3/3" in drawn


def test_queues_and_the_control_verbs(server):
    def queue():
        return json.loads(server.jsim("queue", "show", "cli", "--json").stdout)

    server.jsim("queue", "create", "cli", "--max-running", "1", "--max-wall-time", "1h", "--disabled")
    assert (queue()["max_running"], queue()["max_wall_time"], queue()["enabled"]) == (1, 3600, False)
    job = server.shell("sleep 600", hold=True)
    for arguments, state in [
        (("move", job, "cli"), "held"),
        (("priority", job, "3"), "held"),
        (("release", job), "pending"),
        (("hold", job), "held"),
        (("release", job), "pending"),
        (("queue", "set", "cli", "--enabled", "--max-running", "none", "--not-from-service"), "running"),
        (("suspend", job), "suspended"),
        (("resume", job), "running"),
        (("cancel", job), "cancelled"),
    ]:
        server.jsim(*arguments)
        server.reaches(job, state)
    assert (queue()["max_running"], queue()["max_wall_time"]) == (None, 3600)
    assert "QueueAcceptingFromService" in server.jsim("submit", "-q", "cli", "true", code=1).stderr
    assert "no job 99999" in server.jsim("rm", "99999", job, code=1).stderr
    server.jsim("queue", "rm", "cli")
    assert "cli" not in server.jsim("queue").stdout
    assert f"cancel job {job}" in " ".join(server.jsim("audit").stdout.split())


def test_env_points_pywbemcli_at_the_server(server, tmp_path):
    script = f'eval "$({BIN}/jsim env)"; {BIN}/pywbemcli instance enumerate CIM_BatchQueue --names-only'
    printed = subprocess.check_output(["sh", "-c", script], env=server.environment | {"HOME": str(tmp_path)}, text=True)
    assert 'Name="default"' in printed


def test_a_saved_login_reaches_someone_else_s_server(server, tmp_path):
    token, guest = server.jsim("user", "add", "guest").stdout, Server(tmp_path / "guest")
    assert "wrong" in guest.jsim("login", server.address.url, "--user", "guest", input="nope\n", code=1).stderr
    guest.jsim("login", server.address.url, "--user", "guest", input=token)
    assert json.loads(guest.jsim("user", "list", "--json").stdout) == [{"name": "guest", "role": "viewer"}]
    assert "read-only" in guest.jsim("submit", "true", code=1).stderr
    guest.jsim("logout")
    guest.jsim("jobs", code=1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[resources]\nslots = 0", "resources.slots"),
        ("[resources]\nslot = 2", "unknown field `slot`"),
        ('[retention]\nmax_age = "a while"', "retention.max_age"),
        ("[resources]\ngpus = [0, 0]", "resources.gpus"),
        ("[jobs\n", "line 1"),
        ('[jobs]\ntime_zone = "Nowhere"', "jobs.time_zone"),
    ],
)
def test_configuration_errors_name_the_key(tmp_path, text, words):
    assert words in Server(tmp_path / "state", config=text).jsim("serve", "--port", "0", code=2).stderr


def test_a_configuration_saved_on_windows_is_read(start_server):
    assert start_server(config='\ufeff[resources]\r\nmemory = "1G"\r\n').client.service().total_memory == 2**30


def test_bash_completes_commands(server):
    press_tab = "COMP_WORDS=(jsim su); COMP_CWORD=1; _jsim_completion jsim"
    script = f'eval "$(jsim completion bash)"; {press_tab}; echo ${{COMPREPLY[@]}}'
    env = server.environment | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    assert subprocess.check_output([program("bash"), "-c", script], env=env, text=True).split() == ["submit", "suspend"]


def test_run_gives_an_array_s_output_in_turn_and_its_first_failure(server):
    script = "echo $JSIM_ARRAY_INDEX; exit $((JSIM_ARRAY_INDEX == 23 ? 3 : 0))"
    done = server.jsim("run", "--array", "1-25", "--", "sh", "-c", script, code=3)
    assert done.stdout.split() == list(map(str, range(1, 26)))


def test_the_default_state_folder_is_xdg_s(monkeypatch):
    monkeypatch.delenv("JSIM_STATE_DIR", raising=False)
    monkeypatch.setenv("HOME", "/home/ada")
    for base, expected in [("/var/state", "/var/state/jsim"), ("relative", "/home/ada/.local/state/jsim")]:
        monkeypatch.setenv("XDG_STATE_HOME", base)
        assert str(StateFolder().path) == expected


HEAVY = {
    *("asyncio", "pkgutil", "email", "http", "logging", "random", "sqlite3", "ssl", "subprocess"),
    *("tempfile", "tomllib", "cryptography", "jinja2", "lark", "lxml", "msgspec", "psutil", "pywbem", "rich"),
    *(f"jsim_provider.{name}" for name in ("backends", "batch", "config", "engine", "languages", "server", "store")),
}


@pytest.mark.parametrize("line", ["submit true", "run true", "show ID", "jobs --json ID", "rm ID", "status", "--help"])
def test_everyday_commands_import_nothing_heavy(server, line):
    words = line.replace("ID", server.finished(server.shell("true")).id).split()
    report = server.jsim(*words, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {each.rpartition("|")[2].strip() for each in report.splitlines()}
    assert "jsim_provider.client" in imported
    if "--json" in words:
        imported.remove("msgspec")
    assert not imported & HEAVY


def test_a_drain_shows_at_start_up_in_the_queues_and_in_a_run(start_server):
    server = start_server()
    server.client.drain()
    server.stop()
    assert "`jsim drain --off`" in server.start().log.read_text()
    assert "Not starting jobs while the server is draining" in server.jsim("queue").stdout
    with subprocess.Popen([BIN / "jsim", "run", "true"], stderr=subprocess.PIPE, env=server.environment) as run:
        first = run.stderr.readline()
        server.client.drain(False)
        assert (first, run.stderr.read()) == (b"jsim: job 1: Waiting: the server is draining\n", b"")
    assert run.returncode == 0


def test_a_run_that_waits_for_its_turn_says_nothing(start_server):
    server = start_server()
    server.shell("sleep 1.6", exclusive=True)
    assert server.jsim("run", "true").stderr == ""


def test_an_empty_id_is_not_all_jobs(server):
    server.jsim("wait", "", code=2)


def test_a_viewer_is_told_that_output_is_private(server):
    viewer = {"JSIM_URL": server.address.url, "JSIM_USER": "eve", "JSIM_PASSWORD": server.client.add_account("eve")}
    assert "such as output" in server.jsim("logs", server.shell("true"), env=viewer, code=1).stderr
