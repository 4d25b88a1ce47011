"""Interactive jobs, with real pseudo-terminals and a real X server."""

import base64
import http.client
import json
import os
import random
import secrets
import signal
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import pytest

from jsim_provider.errors import InvalidError
from support import BIN, ROOT, eventually, is_alive, program, until_exists
from support.accounts import unix_account
from support.jsdl import shell_job
from support.terminals import Terminal

SHELL = ["env", "PS1=ready> ", "bash", "--norc"]
DETACH = "\x1d"


@pytest.fixture
def terminal():
    with ExitStack() as stack:
        yield lambda server, *arguments, **options: stack.enter_context(
            closing(Terminal(server.environment | {"TERM": "vt100"}, *arguments, **options))
        )


@pytest.fixture
def background():
    with ExitStack() as stack:

        def start(server, *arguments, **options):
            options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": server.environment} | options
            process = stack.enter_context(subprocess.Popen([BIN / "jsim", *arguments], **options))
            stack.callback(process.kill)
            return process

        yield start


def test_a_shell_has_the_terminal_s_size_type_and_keys(shared_server, terminal):
    screen = terminal(shared_server, "run", "--tty", "--", *SHELL)
    screen.expect("ready> ")
    screen.type("echo $TERM $(stty size)\r")
    screen.expect("vt100 30 100")
    screen.resize(41, 120)
    screen.type("until stty size | grep 41; do sleep 0.02; done\r")
    screen.expect("41 120")
    screen.type("sh -c 'echo $((6*7)); exec sleep 1000'\r")
    screen.expect("42")
    screen.type("\x03")
    screen.expect("ready> ")
    screen.type("echo status $?; exit 7\r")
    screen.expect("status 130")
    assert screen.exit_code() == 7


def test_a_program_waits_for_its_user_also_across_a_restart(server, terminal, tmp_path):
    script = f"touch {tmp_path}/began; echo $TERM $(stty size); exit 3"
    job = server.shell(script, inout="tty", start_on_attach=True, open_session=True)
    # This one has waited out the time that any job gives its first terminal.
    assert server.finished(server.shell("true", inout="tty")).state == "succeeded"
    server.jsim("exec", job, "--", "true", stdin=subprocess.DEVNULL)
    server.kill()
    server.start()
    assert not (tmp_path / "began").exists()
    screen = terminal(server, "attach", job)
    screen.expect("vt100 30 100")
    assert screen.exit_code() == 3


def test_a_program_that_nobody_asks_for_never_runs(shared_server, tmp_path):
    server, script = shared_server, f"touch {tmp_path}/began"
    overdue = server.shell(script, inout="raw", start_on_attach=True, wall_time=1)
    cancelled = server.shell(script, inout="raw", start_on_attach=True)
    assert server.finished(overdue).status_code == "wall_time_limit"
    server.client.cancel(cancelled)
    assert server.finished(cancelled).state == "cancelled"
    assert not (tmp_path / "began").exists()
    assert server.jsim("run", "--raw", "--start-on-attach", "--", "cat", input="fed").stdout == "fed"
    with pytest.raises(InvalidError, match="needs --tty, --raw or --x11"):
        server.shell("true", start_on_attach=True)


def test_a_shell_outlives_its_terminals_and_the_server(server, terminal):
    first = terminal(server, "run", "--tty", "--", *SHELL)
    first.expect("ready> ")
    first.type("x=5; echo kept $x\r")
    first.expect("kept 5")
    first.type(DETACH)
    first.expect("jsim attach 1")
    assert first.exit_code() == 0

    second = terminal(server, "attach", "1", size=(20, 70))
    second.expect("kept 5")
    server.kill()
    second.type("x=$((x+1)); echo now $x $(stty size)\r")
    server.start()
    second.expect("now 6 20 70")

    third = terminal(server, "attach", "1")
    second.expect("another terminal attached")
    assert second.exit_code() == 1
    server.stop()
    server.start()
    third.type("exit $x\r")
    assert third.exit_code() == 6
    assert b"now 6" in server.client.output("1")
    eventually(lambda: not list(server.folder.runners.glob("*.daemon")))


def test_raw_streams_lose_and_double_nothing_when_the_server_dies(server, background, tmp_path):
    sent = random.Random(1).randbytes(6 << 20)
    (tmp_path / "in").write_bytes(sent)
    script = f"head -c 1000000; echo half >&2; {until_exists(tmp_path / 'go')}; cat; exit 3"
    with (tmp_path / "in").open("rb") as source:
        run = background(server, "run", "--raw", "--", "sh", "-c", script, stdin=source, stderr=subprocess.PIPE)
    assert run.stderr.readline() == b"half\n"
    server.kill()
    (tmp_path / "go").touch()
    server.start()
    assert run.stdout.read() == sent
    assert run.wait(30) == 3


def test_an_interrupt_during_an_outage_reaches_the_job(server, background):
    command = ("run", "--raw", "--", "sh", "-c", "echo up; exec sleep 100")
    run = background(server, *command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    assert run.stdout.readline() == b"up\n"
    server.kill()
    assert any(b"does not answer" in line for line in run.stderr)
    run.send_signal(signal.SIGINT)
    assert server.start().finished("1").exit_signal == signal.SIGINT
    assert run.wait(30) == 130


def test_a_terminal_follows_a_retry_over_tls(start_server, terminal):
    server = start_server(config="[server]\ntls = true")
    script = "echo attempt $JSIM_ATTEMPT; read code; exit $code"
    screen = terminal(server, "attach", server.shell(script, inout="tty", retries=1, retry_delay=0))
    screen.expect("attempt 1")
    screen.type("5\r")
    screen.expect("attempt 2")
    screen.type("6\r")
    assert screen.exit_code() == 6


def test_a_terminal_that_waits_for_its_job_says_so_and_can_detach(shared_server, terminal):
    screen = terminal(shared_server, "run", "--tty", "--hold", "--", "sh", "-c", "read word; echo heard $word")
    job = screen.expect(" is held").split()[2]
    screen.type(DETACH)
    screen.expect(f"jsim attach {job}")
    assert screen.exit_code() == 0
    screen = terminal(shared_server, "attach", job)
    screen.expect("is held")
    screen.type(DETACH)
    assert screen.exit_code() == 0
    screen = terminal(shared_server, "attach", job)
    screen.expect("is held")
    screen.type("early\r")
    shared_server.client.release(job)
    screen.expect("heard early")
    assert screen.exit_code() == 0


def test_ctrl_c_cancels_a_job_that_run_still_waits_for(shared_server, terminal):
    screen = terminal(shared_server, "run", "--tty", "--hold", "--", "true")
    job = screen.expect(" is held").split()[2]
    eventually(lambda: screen.mode() != screen.first_mode)
    screen.type("\x03")
    assert screen.exit_code() == 130
    assert shared_server.client.job(job).state == "cancelled"


def test_run_refuses_to_attach_to_an_array(shared_server, tmp_path):
    (script := tmp_path / "script").write_text("#!/bin/sh\n#SBATCH --array=1-2\n")
    script.chmod(0o755)
    (document := tmp_path / "job.xml").write_text(shell_job("true"))
    before = len(shared_server.client.jobs())
    for words in (["--tty", "--array=1-2", "true"], ["--x11", "-f", script], ["--raw", "--array=1-2", "-f", document]):
        assert "not an array" in shared_server.jsim("run", *words, code=2).stderr
    assert len(shared_server.client.jobs()) == before


def test_show_says_how_a_job_is_interactive(shared_server):
    job = shared_server.shell("true", hold=True, inout="tty", x11=True, open_session=True)
    shown = {" ".join(line.split()) for line in shared_server.jsim("show", job).stdout.splitlines()}
    assert shown >= {"Terminal: tty", "X11: yes", "Open session: yes"}
    facts = json.loads(shared_server.jsim("show", job, "--json").stdout)
    assert (facts["inout"], facts["x11"], facts["open_session"]) == ("tty", True, True)


def test_piped_input_ends_at_a_job_s_terminal_too(shared_server):
    assert shared_server.jsim("run", "--tty", "--", "wc", "-c", input="abc").stdout.endswith("3\n")


def test_exec_runs_in_the_job_s_environment_and_ends_with_it(shared_server, terminal, background, tmp_path):
    server = shared_server
    job = server.shell("sleep 1000", open_session=True, working_directory=tmp_path, environment={"COLOUR": "teal"})
    script = 'echo $COLOUR $JSIM_JOB_ID $PWD "$0"; cat >&2; exit 9'
    done = server.jsim("exec", job, "--", "sh", "-c", script, b"\xff\xc3\xa9", input=b"typed", text=False, code=9)
    assert (done.stdout, done.stderr) == (f"teal {job} {tmp_path} ".encode() + b"\xff\xc3\xa9\n", b"typed")
    assert "No such file" in server.jsim("exec", job, "--", "no-such-program", input="", code=127).stderr
    assert len(server.jsim("exec", job, "--", "head", "-c", "5000000", "/dev/zero", input="").stdout) == 5_000_000

    # Neither a reader that leaves nor a command that stops reading harms the job.
    endless = background(server, "exec", job, "--", "yes")
    endless.stdout.readline()
    endless.stdout.close()
    assert endless.wait(30) == 128 + signal.SIGPIPE
    server.jsim("exec", job, "--", "sh", "-c", "exec <&-; sleep 0.2", input="x" * 1_000_000)

    screen = terminal(server, "exec", job, "--", "sh", "-c", "stty size; exec sleep 1000")
    screen.expect("30 100")
    screen.type("\x03")
    assert screen.exit_code() == 130

    interrupted, dropped, cancelled = commands = [
        background(server, "exec", job, "--", "sh", "-c", "echo $$; exec sleep 1000") for _ in range(3)
    ]
    pids = [int(each.stdout.readline()) for each in commands]
    interrupted.send_signal(signal.SIGINT)
    dropped.kill()
    eventually(lambda: list(map(is_alive, pids)) == [False, False, True])
    server.client.cancel(job)
    assert server.finished(job).exit_signal == signal.SIGTERM
    assert cancelled.wait(30) != 0
    assert not is_alive(pids[2])
    assert server.client.output(job) == b""


def test_the_server_stops_cleanly_under_a_reader_that_has_stalled(server, background):
    job = server.shell("sleep 1000", open_session=True)
    stalled = background(server, "exec", job, "--", "sh", "-c", "echo $$; exec yes")
    writer = psutil.Process(int(stalled.stdout.readline()))
    eventually(lambda: not writer.cpu_percent(0.5))
    server.stop()
    eventually(lambda: not is_alive(writer.pid))
    assert server.start().client.job(job).state == "running"


def test_the_daemon_is_transparent_to_signals_and_statuses(shared_server):
    server = shared_server
    crashed = server.shell("kill -USR2 $$", open_session=True)
    unattended = server.shell("test -t 0 && echo alone", inout="tty")
    script = "trap 'echo warned; exit 4' USR1; sleep 1000 & wait"
    warned = server.shell(script, open_session=True, wall_time=600, warning_signal=signal.SIGUSR1, warning_time=597)
    assert server.finished(crashed).exit_signal == signal.SIGUSR2
    assert (server.finished(warned).exit_code, server.client.output(warned)) == (4, b"warned\n")
    assert (server.finished(unattended).state, server.client.output(unattended)) == ("succeeded", b"alone\r\n")


def post(server, path, body=b'["t"]', signed=True, **headers):
    url, user, password, _ = server.address
    if signed:
        headers["Authorization"] = b"Basic " + base64.b64encode(f"{user}:{password}".encode())
    with closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request("POST", f"/terminal/{path}", body, headers)
        return connection.getresponse().status


def test_what_a_job_did_not_ask_for_is_refused(shared_server):
    server = shared_server
    plain, raw = server.shell("sleep 1000"), server.shell("cat", inout="raw")
    assert "--open-session" in server.jsim("exec", raw, "--", "true", code=1).stderr
    assert "not interactive" in server.jsim("attach", plain, code=1).stderr
    assert post(server, f"jobs/{raw}/attach", signed=False) == 401
    assert post(server, f"jobs/{raw}/attach", Origin="http://127.0.0.1") == 403
    assert post(server, f"jobs/{raw}/attach", b"{") == 400
    assert post(server, f"jobs/{raw}/attach", b'["t", [70000, 1]]') == 400
    assert post(server, f"lines/{'0' * 32}") == 404
    assert server.jsim("attach", raw, input="still here").stdout == "still here"
    assert "has finished" in server.jsim("attach", raw, code=1).stderr
    with pytest.raises(InvalidError, match="can't name files"):
        server.client.submit_document(shell_job("cat", posix="<Output>out</Output>"), inout="tty")
    server.client.cancel(plain)


def test_only_the_owner_enters_a_job_and_does_so_with_their_own_rights(server):
    with unix_account() as ada, unix_account() as bob:
        logins = {
            each: {
                "JSIM_URL": server.address.url,
                "JSIM_USER": each.name,
                "JSIM_PASSWORD": server.client.add_account(each.name, "user"),
            }
            for each in (ada, bob)
        }
        client = server.client_as(ada.name, logins[ada]["JSIM_PASSWORD"])
        job = client.submit(["cat"], open_session=True, inout="tty", x11=True).id
        script = 'id -u; stat -c %u "$(tty)" $XAUTHORITY; ls -1 /proc/$$/fd; stat -c %u /proc/$PPID/mem'
        seen = server.jsim("exec", "-t", job, "--", "sh", "-c", script, env=logins[ada], input="").stdout
        assert seen.split() == [str(ada.uid)] * 3 + ["0", "1", "2"] + ["0"]  # the daemon has its runner's memory
        for words in (["attach", job], ["exec", job, "--", "true"]):
            assert f"belongs to {ada.name}" in server.jsim(*words, env=logins[bob], code=1).stderr
            assert f"Only {ada.name}" in server.jsim(*words, code=1).stderr
        assert (ada.name, "run a command in") in [(each.user, each.action) for each in server.client.audit_log()]
        client.cancel(job)
        server.finished(job)


@pytest.fixture
def display(tmp_path):
    """The variables that reach an X server, which asks for a cookie."""
    cookie, authority = secrets.token_hex(16), tmp_path / "Xauthority"
    add = [program("xauth"), "-f", authority, "add"]
    subprocess.run([*add, ":0", ".", cookie], check=True, capture_output=True)  # the server ignores the number
    command = [program("Xvfb"), "-displayfd", "1", "-auth", authority, "-screen", "0", "321x123x24", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as xvfb:
        name = f":{xvfb.stdout.readline().strip()}"
        subprocess.run([*add, name, ".", cookie], check=True)
        yield {"DISPLAY": name, "XAUTHORITY": str(authority)}, cookie
        xvfb.terminate()


def test_x_clients_reach_the_user_s_display_with_the_job_s_cookie_alone(shared_server, display):
    server, (variables, real_cookie), look = shared_server, display, program("xdpyinfo")
    script = f"{look} | grep dimensions; echo $XAUTHORITY; xauth list"
    size, authority, entry = server.jsim(
        "run", "--x11", "--raw", "--", "sh", "-c", script, env=variables, input=""
    ).stdout.splitlines()
    assert "321x123" in size
    assert not Path(authority).exists()
    cookie = entry.split()[-1]
    assert len(cookie) == 32
    assert cookie != real_cookie

    job = server.shell("sleep 1000", x11=True, open_session=True)
    assert "321x123" in server.jsim("exec", job, "--", look, env=variables, input="").stdout
    for wrong in (f"XAUTHORITY={os.devnull} {look}", f"xauth add $DISPLAY . {cookie}; {look}"):
        refused = server.jsim("exec", job, "--", "sh", "-c", wrong, env=variables, input="", code=1)
        assert "only its job's cookie" in refused.stderr
    server.client.cancel(job)


def test_commands_terminals_and_windows_are_inside_the_job_s_container(shared_server, display):
    server, kinds = shared_server, "readlink /proc/self/ns/pid /proc/self/ns/net /proc/self/ns/ipc"
    options = {"namespaces": ["pid", "network", "ipc"], "inout": "tty", "open_session": True, "x11": True}
    job = server.shell(f"{kinds}; read word; echo heard $word", **options)
    script = f"{kinds}; {program('xdpyinfo')} | grep dimensions"
    *inside, size = server.jsim("exec", job, "--", "sh", "-c", script, env=display[0], input="").stdout.splitlines()
    assert "321x123" in size
    assert os.readlink("/proc/self/ns/pid") not in inside
    shown = server.jsim("attach", job, env=display[0], input="this\n").stdout.splitlines()
    assert {*inside, "heard this"} <= set(shown)


def test_the_jsdl_example_gets_a_terminal(shared_server):
    job = shared_server.jsim("submit", "-f", ROOT / "examples/jsdl/interactive.xml").stdout.strip()
    assert shared_server.first_output(job).startswith(b"/dev/pts/")


def test_windows_wait_for_a_terminal(shared_server, display):
    script = f"echo opening; {program('xdpyinfo')} | grep dimensions"
    job = shared_server.shell(script, x11=True)
    shared_server.first_output(job)
    assert "321x123" in shared_server.jsim("attach", job, env=display[0]).stdout
