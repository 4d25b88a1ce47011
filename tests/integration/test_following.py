"""`run`, `logs --follow` and `wait` while the server comes and goes."""

import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import psutil
import pytest

from support import BIN, eventually, until_exists
from support.faulty_proxy import FaultyProxy

HASTY = """from jsim_provider.cli import main, reconnecting
reconnecting.AWAITED_SECONDS, reconnecting.UNMENTIONED_SECONDS = 1, 0.1
main.main()"""


@pytest.fixture
def server(start_server):
    return start_server(slots=3)


@pytest.fixture
def start(server):
    with ExitStack() as stack:

        def start(*arguments, command=(BIN / "jsim",)):
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = subprocess.Popen([*command, *arguments], env=server.environment, text=True, **streams)
            stack.callback(stack.enter_context(process).kill)
            return process

        yield start


def until_waiting(process):
    """Until it has had its first answer, and has sent its long poll."""
    watched = psutil.Process(process.pid)
    eventually(lambda: watched.net_connections() and not watched.cpu_percent(0.2))


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_they_ride_out_a_restart_on_another_port(server, start, tmp_path, end):
    script = f"seq 3; echo one >&2; {until_exists(tmp_path / 'go')}; seq 4 6; {until_exists(tmp_path / 'end')}; exit 7"
    run = start("run", "--", "sh", "-c", script)
    assert run.stdout.read(6) == "1\n2\n3\n"
    logs, wait = start("logs", "-f", "1"), start("wait", "1")
    assert logs.stdout.read(6) == "1\n2\n3\n"
    until_waiting(wait)
    getattr(server, end)()
    (tmp_path / "go").touch()
    with socket.create_server(("127.0.0.1", urlsplit(server.address.url).port)):
        server.start()
        (tmp_path / "end").touch()
        assert [each.wait(30) for each in (run, logs, wait)] == [7, 0, 1]
    for follower in (run, logs):
        assert follower.stdout.read() == "4\n5\n6\n"
        assert [line for line in follower.stderr if not line.startswith("jsim: ")] == ["one\n"]
    assert "Exited with code 7" in wait.stderr.read()


@pytest.mark.parametrize("command", [["logs", "-f", "A1"], ["logs", "-f", "--name", "sh"], ["wait", "--name", "sh"]])
def test_they_ask_again_if_their_first_listing_is_lost(server, start, command):
    server.client.wait(server.shell("echo $JSIM_ARRAY_INDEX", array="1-3"))
    with closing(FaultyProxy(urlsplit(server.address.url).port)) as proxy, pytest.MonkeyPatch.context() as patch:
        login = {"JSIM_URL": proxy.url, "JSIM_USER": server.address.user, "JSIM_PASSWORD": server.address.password}
        patch.setattr(server, "environment", server.environment | login)
        proxy.delayed_requests = [b"ExecQuery"]
        follower = start(*command)
        eventually(lambda: proxy.delayed)
        proxy.delayed_requests = []
        assert follower.wait(30) == 0
    assert follower.stdout.read() == {"logs": "1\n2\n3\n", "wait": ""}[command[0]]


def test_giving_up_names_the_job_and_the_way_back(server, start):
    hasty, script = (sys.executable, "-c", HASTY), ("--", "sh", "-c", "echo up; sleep 600")
    followers = []
    for arguments in (("run", *script), ("run", "--raw", *script), ("logs", "-f", "1"), ("run", *script)):
        followers.append(start(*arguments, command=hasty))
        assert followers[-1].stdout.readline() == "up\n"
    run, attached, logs, interrupted = followers
    wait, timed = start("wait", "1", command=hasty), start("wait", "1", "--timeout", "2")
    until_waiting(wait)
    until_waiting(timed)
    server.kill()
    interrupted.send_signal(signal.SIGINT)
    for follower, code, words in (
        (run, 125, "Job 1 goes on; `jsim logs -f 1`"),
        (attached, 125, "Job 2 goes on; `jsim attach 2`"),
        (logs, 125, "waiting up to 1s"),
        (wait, 125, "Job 1 goes on; `jsim wait 1`"),
        (timed, 124, "Job 1 goes on"),
        (interrupted, 130, "`jsim cancel 3`"),
    ):
        assert (follower.wait(30), words in (said := follower.stderr.read())) == (code, True), said
