"""Slow, stalled and vanished clients, at real sockets: the server lets go of each, and serves others meanwhile."""

import socket
import ssl
import struct
import time
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import psutil
import pytest
from lxml import etree

from support import eventually, program
from support.servers import Server
from support.soap import Soap
from support.wire import Raw, basic, class_name, connect, extrinsic, intrinsic, read_answer, value

MANY = 40
QUICK = "[server]\nclient_timeout = 1\n"
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
LARGE = 30_000_000  # more than the kernel's buffers hold


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("slow") / "state", config=QUICK).start()
    server.finished(server.shell(f"head -c {LARGE} /dev/zero"))
    server.client.submit(["true"], array="1-10000", hold=True)
    yield server
    server.client.cancel("A2")
    server.close()


@pytest.fixture
def clients():
    """Opens connections that stay open on our side until the test ends."""
    with ExitStack() as stack:

        def open_each(server, sending=b"", count=MANY):
            opened = [stack.enter_context(connect(server)) for _ in range(count)]
            for each in opened:
                each.sendall(sending)
            return opened

        yield open_each


def held(server):
    """The connections and the files of jobs that the server has open."""
    process, port = psutil.Process(server.process.pid), urlsplit(server.address.url).port
    connections = [each for each in process.net_connections() if each.laddr.port == port and each.raddr]
    files = [each.path for each in process.open_files() if "/output/" in each.path or "/incoming/" in each.path]
    return connections + files


def lets_go(server):
    assert server.client.service().slots
    eventually(lambda: not held(server))


def whole(server, raw):
    return raw.head(server) + raw.body.encode()


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def post(path, method="POST", **headers):
    return Raw("", {"Content-Length": 100_000, **headers}, method, path)


BODIES = {
    "CIM-XML": post("/cimom"),
    "SOAP": post("/ws-jdml", Authorization=None).with_headers(Content_Type="text/xml"),
    "sign-in": post("/console/sign-in", Authorization=None).with_headers(Content_Length=8000),
    "upload": post("/files/uploads/slow/a", "PUT"),
    "refused": post("/nowhere", Authorization=None),
}


def waiting_for(job):
    jobs = f"<VALUE.ARRAY>{value(job)}</VALUE.ARRAY>"
    return extrinsic("WaitForJobs", "JSIM_BatchService", JobIDs=jobs, Timeout=value(300_000))


def large_reply(server, kind):
    if kind == "enumeration":
        return intrinsic("EnumerateInstances", ClassName=class_name("CIM_BatchJob"))
    if kind == "download":
        return Raw("", {}, "GET", "/console/jobs/1/output/download")
    envelope = etree.tostring(Soap(server).message("getOutput", jobURI="1"), encoding="unicode")
    return Raw(envelope, {"Content-Type": "text/xml"}, path="/ws-jdml")


def test_clients_that_fall_silent(server, clients):
    unfinished = [raw.head(server) + b"a" for raw in BODIES.values() if raw.method == "POST"]
    for sent in (b"", b"M-PO", HEALTH[:-2], HEALTH, HEALTH + HEALTH[:9], *unfinished):
        clients(server, sent)
    lets_go(server)


def test_clients_that_drip(server, clients):
    """A byte comes far more often than the time-out."""
    heads = [HEALTH[:-2] + b"X: ", b"\r\n", *(raw.head(server) for raw in BODIES.values())]
    dripping = [(each, b"\n" if head == b"\r\n" else b"a") for head in heads for each in clients(server, head, 10)]

    def all_are_cut():
        time.sleep(0.1)
        for connection, drop in dripping:
            with suppress(ConnectionError):
                connection.send(drop)
        return not held(server)

    eventually(all_are_cut)
    lets_go(server)
    eventually(lambda: not list(server.state.glob("incoming/*/*/*")))


def test_a_slow_but_steady_body_outlasts_the_time_out(start_server):
    server = start_server(config="[server]\nclient_timeout = 2")
    with connect(server) as connection:
        connection.sendall(post("/files/uploads/steady/a", "PUT").head(server))
        for _ in range(25):
            time.sleep(0.1)
            connection.sendall(bytes(4000))
        assert read_answer(connection).status == 201


@pytest.mark.parametrize("kind", ["enumeration", "download", "attachment"])
def test_a_reply_that_is_never_read_or_is_reset(server, clients, kind):
    request, process = whole(server, large_reply(server, kind)), psutil.Process(server.process.pid)
    before = process.memory_info().rss
    connections = clients(server, request, 10)
    for each in connections:
        assert each.recv(12) == b"HTTP/1.1 200"
    for each in connections[::2]:
        reset(each)
    assert process.memory_info().rss - before < 5 * LARGE
    lets_go(server)


def test_pipelined_requests_whose_replies_are_never_read(server, clients):
    clients(server, whole(server, intrinsic("GetClass", ClassName=class_name("JSIM_BatchService"))) * 200, 5)
    lets_go(server)


def test_clients_that_vanish_while_they_wait_or_upload(server, clients):
    connections = clients(server, whole(server, waiting_for(2))) + clients(
        server, BODIES["upload"].head(server) + b"a", 1
    )
    assert server.client.service().slots
    connections[0].setblocking(False)
    with pytest.raises(BlockingIOError):
        connections[0].recv(1)
    for each in connections:
        reset(each)
    lets_go(server)
    eventually(lambda: not list(server.state.glob("incoming/*/*/*")))


def client_hello():
    outgoing = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="localhost").do_handshake()
    return outgoing.read()


def test_tls_handshakes_and_sessions_that_stall(start_server, clients):
    server, hello = start_server(config=QUICK + "tls = true"), client_hello()
    for sent in (b"", hello[:20], hello, HEALTH):
        clients(server, sent)
    context = ssl.create_default_context(cafile=server.address.ca_file)
    with ExitStack() as stack:
        for sent in (HEALTH, HEALTH[:-2], HEALTH[:-2] + b"Connection: close\r\n\r\n"):
            stack.enter_context(context.wrap_socket(connect(server), server_hostname="127.0.0.1")).sendall(sent)
        lets_go(server)


def test_idle_connections_give_way_and_busy_ones_are_capped(start_server, clients):
    server = start_server(config="[server]\nmax_connections = 20")
    clients(server, HEALTH[:-2], 200)
    assert server.client.service().slots
    assert len(held(server)) <= 20

    logins = [basic(name, server.client.add_account(name, "viewer")) for name in ("ada", "bob")]
    busy = []
    for login in logins * 10:
        busy += clients(server, post("/cimom", Expect="100-continue", Authorization=login).head(server), 1)
        assert busy[-1].recv(100).startswith(b"HTTP/1.1 100")
    (refused,) = clients(server, count=1)
    answer = read_answer(refused)
    assert (answer.status, b"server.max_connections" in answer.body) == (503, True)
    for each in busy:
        each.close()
    eventually(lambda: not held(server))
    assert server.client.service().slots


def test_logins_that_never_arrive_lock_nobody_out(start_server, clients):
    server = start_server(config="[server]\nmax_connections = 20")
    for name in ("SOAP", "sign-in"):
        for _ in range(20):
            (stranger,) = clients(server, BODIES[name].with_headers(Expect="100-continue").head(server), 1)
            assert stranger.recv(100).startswith(b"HTTP/1.1 100")
        assert server.client_as(server.address.user, server.address.password).service().slots


def test_unfinished_handshakes_do_not_take_every_descriptor(start_server, clients):
    server = start_server(config="[server]\ntls = true", prefix=[program("prlimit"), "--nofile=256"])
    clients(server, count=300)
    assert server.finished(server.shell("true")).state == "succeeded"


def test_clients_that_left_while_waiting_lock_nobody_out(start_server, clients):
    server = start_server(config="[server]\nmax_connections = 20")
    request = whole(server, waiting_for(server.client.submit(["true"], hold=True).id))
    for _ in range(25):
        (waiter,) = clients(server, request, 1)
        assert server.client.service().slots
        waiter.close()


def test_stalled_clients_do_not_keep_the_server_from_stopping_cleanly(start_server, clients):
    server = start_server()
    server.finished(server.shell(f"head -c {LARGE} /dev/zero"))
    (reader,) = clients(server, whole(server, large_reply(server, "download")) + HEALTH, 1)
    assert reader.recv(12) == b"HTTP/1.1 200"
    for name in ("CIM-XML", "sign-in"):
        (sender,) = clients(server, BODIES[name].with_headers(Expect="100-continue").head(server), 1)
        assert sender.recv(100).startswith(b"HTTP/1.1 100")
    server.process.terminate()
    assert server.process.wait(30) == 0
    assert "ERROR" not in server.log.read_text()
