"""Each limit of minutes or hours, on a real server whose clocks skip ahead: just within it, and just past it."""

import base64
import select

import pytest
import pywbem
import requests
from limits.test_slow_clients import waiting_for, whole

from support import eventually
from support.accounts import unix_account
from support.clock import Clock
from support.console import Visitor
from support.servers import Server
from support.wire import Raw, ask, connect, intrinsic, read_answer, value

HOUR = 3600
MARGIN = 20  # for the time that truly passes


@pytest.fixture(scope="module")
def clock(tmp_path_factory):
    return Clock(tmp_path_factory.mktemp("clock"), monotonic_too=True)


@pytest.fixture(scope="module")
def server(tmp_path_factory, clock):
    config = '[server]\nclient_timeout = "30d"'
    server = Server(tmp_path_factory.mktemp("skipping") / "state", config=config, prefix=clock.prefix).start()
    yield server
    server.close()


@pytest.mark.parametrize(("asked", "seconds"), [(None, 60), (HOUR, HOUR)])
def test_an_idle_enumeration(server, clock, asked, seconds):
    wbem = server.wbem()
    context = wbem.OpenEnumerateInstancePaths("CIM_BatchQueue", OperationTimeout=asked).context
    for _ in range(2):
        clock.skip(seconds - MARGIN)
        assert not wbem.PullInstancePaths(context, 0).eos
    clock.skip(seconds + 1)
    with pytest.raises(pywbem.CIMError, match=r"^21 "):
        wbem.PullInstancePaths(context, 0)


def test_a_call_that_would_wait_for_a_day(server, clock):
    raw = waiting_for(server.client.submit(["true"], hold=True).id).edited(value(300_000), value(86_400_000))
    with connect(server) as connection:
        connection.sendall(whole(server, raw))
        for seconds in (0, 300 - MARGIN, MARGIN + 1):
            assert not select.select([connection], [], [], 0.1)[0]
            clock.skip(seconds)
            server.client.service()  # wakes the server
        assert read_answer(connection).xml.xpath("string(//*[@NAME='Unfinished'])") == "1"


def test_an_upload_that_no_job_takes(start_server, tmp_path):
    """A server of its own, for files are dated by the true clock."""
    clock = Clock(tmp_path)
    server = start_server(prefix=[*clock.prefix, "NO_FAKE_STAT=1"])
    assert ask(server, Raw("text", {}, "PUT", "/files/uploads/left/a")).status == 201
    (upload,) = server.state.glob("incoming/*/*")
    clock.set(24 * HOUR - MARGIN)
    assert ask(server, Raw("text", {}, "PUT", "/files/uploads/other/a")).status == 201
    server.finished(server.shell("true"))
    assert upload.exists()
    clock.set(24 * HOUR + MARGIN)
    server.shell("true")  # any change has the server look at its clock, which it otherwise does every 5 s
    eventually(lambda: not upload.exists())


def test_a_session_with_no_page_open(server, clock):
    visitor = Visitor(server)
    for seconds, status in ((12 * HOUR - MARGIN, 200), (12 * HOUR - MARGIN, 200), (12 * HOUR + 1, 401)):
        clock.skip(seconds)
        assert visitor.get("/console/jobs").status_code == status


def test_a_session_begun_with_a_unix_password(server, clock):
    with unix_account() as account:
        visitor = Visitor(server, account.name, account.password)
        for seconds, status in ((12 * HOUR - MARGIN, 200), (MARGIN + 1, 401)):
            clock.skip(seconds)
            assert visitor.get("/console/jobs").status_code == status


def test_a_link_to_the_console(server, clock):
    links = [server.jsim("console").stdout.strip() for _ in range(2)]
    for link, seconds, status in zip(links, (300 - MARGIN, MARGIN + 1), (200, 401), strict=True):
        clock.skip(seconds)
        assert requests.get(link).status_code == status


def test_the_pause_after_failed_logins_and_how_long_they_count(server, clock):
    login = base64.b64encode(b"ann:jsim_wrong").decode()  # a token, for PAM has pauses of its own
    guess = intrinsic("EnumerateClassNames").with_headers(Authorization=f"Basic {login}")

    def is_paused():
        """A guess that must wait is let through by a skip of the longest pause."""
        with connect(server) as connection:
            connection.sendall(whole(server, guess))
            if paused := not select.select([connection], [], [], 1)[0]:
                clock.skip(4)
                server.client.service()
            assert read_answer(connection).status == 401
        return paused

    for _ in range(12):  # doubling without a bound, the pause would now outlast the connection's patience
        clock.skip(4)
        assert ask(server, guess).status == 401
    clock.skip(300 - MARGIN)
    assert [is_paused(), is_paused()] == [False, True]
    clock.skip(301)
    assert [is_paused(), is_paused(), is_paused()] == [False] * 3
