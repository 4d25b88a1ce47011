"""Indications through crashes, bursts, and listeners that are dead, slow or wrong."""

import asyncio
import re
import socket
import sqlite3
from contextlib import closing

import pytest

from jsim_provider.config import Config
from jsim_provider.config.batch import UsersConfig
from jsim_provider.engine.access import Caller
from jsim_provider.engine.delivery.posting import Post
from jsim_provider.engine.engine import open_engine
from jsim_provider.host.unix_users import own_name
from jsim_provider.server.certificates import generate
from jsim_provider.state_folder import StateFolder
from support import eventually, until_exists
from support.accounts import unix_account
from support.listeners import Hook, Listener, delivery_status, subscribe

CREATED = "SELECT * FROM CIM_InstCreation WHERE SourceInstance ISA CIM_BatchJob"
CHANGED = "SELECT * FROM CIM_InstModification WHERE SourceInstance ISA CIM_BatchJob"
QUICK = "[indications]\nretry_interval = 0.1\n"
BUSY = (
    b'<CIM CIMVERSION="2.0" DTDVERSION="2.0"><MESSAGE ID="0" PROTOCOLVERSION="1.0"><SIMPLEEXPRSP>'
    b'<EXPMETHODRESPONSE NAME="ExportIndication"><ERROR CODE="1"/></EXPMETHODRESPONSE></SIMPLEEXPRSP></MESSAGE></CIM>'
)


@pytest.fixture
def down():
    with closing(Listener()) as listener:
        yield listener


def number_of(body):
    return int(re.search(rb'"SequenceNumber"[^>]*><VALUE>(\d+)', body)[1])


def stored_rows(server, table):
    with closing(sqlite3.connect(server.folder.database)) as store:
        return store.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_undelivered_indications_survive_kill_9_and_recovery_adds_its_own(start_server, down, tmp_path):
    server = start_server(config=QUICK)
    path, _ = subscribe(server.wbem(), down.url, CREATED, CHANGED)
    job = server.shell(f"echo up; {until_exists(tmp_path / 'go')}")
    server.first_output(job)
    eventually(lambda: server.wbem().GetInstance(path)["SubscriptionState"] == 3)
    server.kill()
    (tmp_path / "go").touch()
    server.start().finished(job)
    assert delivery_status(server.wbem())["Undelivered"] == 3
    states = [each["SourceInstance"]["State"] for each in down.start().wait_for(3)]
    assert states == ["pending", "running", "succeeded"]

    eventually(lambda: delivery_status(server.wbem())["Undelivered"] == 0)
    server.stop()
    server.start().shell("true", hold=True)
    down.wait_for(4)
    assert down.numbers == [0, 1, 2, 3]
    assert len({each["SequenceContext"] for each in down.received}) == 1
    eventually(lambda: stored_rows(server, "outbox") == 0)


def test_kill_9_in_mid_burst_loses_and_reorders_nothing(start_server):
    server, count = start_server(config=QUICK), 20_000
    chosen = "SourceInstance.Name LIKE '%00]' OR SourceInstance.Name = 'last'"
    with closing(Hook()) as hook:
        subscribe(server.wbem(), hook.url, f"{CREATED} AND ({chosen})")
        with closing(Listener()) as dead:
            subscribe(server.wbem(), dead.url, CREATED, name="all")
            server.shell("true", hold=True, array=f"1-{count}")
            server.shell("true", hold=True, name="last")
            server.kill()
            wbem = server.start().wbem()
            eventually(lambda: hook.bodies and b"VALUE&gt;last&lt;" in hook.bodies[-1], timeout=60)
            assert delivery_status(wbem, "all")["Undelivered"] == count + 1
    ids = {number_of(body): int(re.search(rb'JobID="(\d+)', body.replace(b"&quot;", b'"'))[1]) for body in hook.bodies}
    assert list(ids.items()) == list(enumerate([*range(100, count + 1, 100), count + 1]))
    assert stored_rows(server, "bursts") == 0


def test_a_full_backlog_drops_the_newest_and_the_numbers_show_it(start_server, down):
    server = start_server(config=QUICK + 'max_backlog = "16K"')
    wbem = server.wbem()
    subscribe(wbem, down.url, CREATED)
    server.shell("true", hold=True, array="1-500")
    status = eventually(lambda: (found := delivery_status(wbem))["NextSequenceNumber"] == 500 and found)
    kept = status["Undelivered"]
    assert 5 < kept < 40
    assert status["Dropped"] == 500 - kept
    down.start()
    eventually(lambda: delivery_status(wbem)["Undelivered"] == 0)
    server.shell("true", hold=True)
    down.wait_for(kept + 1)
    assert down.numbers == [*range(kept), 500]


def test_jobs_run_while_a_listener_hangs(start_server):
    server = start_server(config=QUICK + "timeout = 0.2")
    with socket.create_server(("127.0.0.1", 0)) as hanging:
        subscribe(server.wbem(), f"http://127.0.0.1:{hanging.getsockname()[1]}", CREATED)
        assert server.finished(server.shell("true")).state == "succeeded"
        assert eventually(lambda: delivery_status(server.wbem())["LastError"]) == "No answer within 0.2 s"


def test_failures_are_retried_in_order_and_a_rejected_one_does_not_block_the_rest(start_server):
    server = start_server(config=QUICK)
    with closing(Hook()) as elsewhere:
        answers = [(503, {}, b""), (307, {"Location": elsewhere.url}, b""), (200, {}, BUSY), (200, {}, b"<html/>")]
        answers += [(200, {}, b" " * 100_000), (200, {}, b""), *[(400, {}, b"")] * 3, (204, {}, b"")]
        with closing(Hook(lambda body: answers.pop(0))) as hook:
            subscribe(server.wbem(), hook.url, CREATED)
            server.shell("true", hold=True, array="1-3")
            eventually(lambda: delivery_status(server.wbem())["Undelivered"] == 0)
    assert list(map(number_of, hook.bodies)) == [0] * 6 + [1] * 3 + [2]
    assert elsewhere.bodies == []
    assert delivery_status(server.wbem())["Dropped"] == 1


def test_the_environment_s_proxy_is_used_but_never_for_loopback(start_server, down, monkeypatch):
    with closing(Hook()) as proxy:
        with monkeypatch.context() as patch:
            patch.setenv("http_proxy", proxy.url)
            patch.setenv("no_proxy", "")
            server = start_server()
        subscribe(server.wbem(), down.start().url, CREATED)
        subscribe(server.wbem(), "http://far.localhost:1", CREATED, name="far")  # to libcurl, loopback by another name
        server.shell("true", hold=True)
        down.wait_for(1)
        eventually(lambda: proxy.bodies)
    assert len(proxy.bodies) == 1


@pytest.mark.parametrize(
    ("host", "is_trusted", "error"),
    [
        ("127.0.0.1", True, None),
        ("127.0.0.1", False, "self-signed"),
        ("elsewhere.test", True, "no alternative certificate subject name"),
    ],
)
def test_a_listeners_certificate_is_verified(start_server, tmp_path, host, is_trusted, error):
    certificate, key = tmp_path / "c.pem", tmp_path / "k.pem"
    generate([host], certificate, key)
    server = start_server(config=QUICK + f'ca_file = "{certificate}"' * is_trusted)
    with closing(Listener(certificate, key).start()) as listener:
        subscribe(server.wbem(), listener.url, CREATED)
        server.shell("true", hold=True)
        if error:
            assert error in eventually(lambda: delivery_status(server.wbem())["LastError"])
            assert listener.received == []
        else:
            assert listener.wait_for(1)[0]["SourceInstance"]["State"] == "held"


class PlainText:
    """A courier that knows nothing of CIM."""

    def __init__(self):
        self.revocations = 0

    def wrap(self, channel, number, message):
        return Post({"Content-Type": "text/plain"}, f"{number} {message}".encode())

    def check_reply(self, body):
        pass

    def revoked(self, channel):
        self.revocations += 1


def with_outbox(folder, config, action):
    async def run():
        async with open_engine(StateFolder(folder), config) as engine:
            outbox, courier = engine.outbox, PlainText()
            outbox.serve("text", courier)
            await engine.start()
            await action(outbox)
            return len(outbox.channels), courier.revocations

    return asyncio.run(run())


def test_another_format_is_delivered_and_a_message_that_fails_leaves_a_gap(tmp_path):
    async def send(outbox):
        outbox.open(Caller(own_name(), "administrator"), "text", hook.url).post(
            [lambda: "a", lambda: 1 / 0, lambda: "c"]
        )
        assert outbox.undelivered == 3
        while outbox.undelivered:
            await asyncio.sleep(0.01)

    with closing(Hook()) as hook:
        with_outbox(tmp_path / "state", Config(), send)
    assert hook.bodies == [b"0 a", b"2 c"]


def test_a_unix_user_keeps_a_channel_while_named_as_an_administrator(tmp_path, down):
    async def subscribe(outbox):
        outbox.open(Caller(account.name, "administrator"), "text", down.url)

    with unix_account() as account:
        folder, named = tmp_path / "state", Config(users=UsersConfig(administrators=(account.name,)))
        with_outbox(folder, named, subscribe)
        assert with_outbox(folder, named, lambda _: asyncio.sleep(0)) == (1, 0)
        assert with_outbox(folder, Config(), lambda _: asyncio.sleep(0)) == (0, 1)
