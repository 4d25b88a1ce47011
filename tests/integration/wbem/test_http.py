"""HTTP as clients other than ours speak it."""

import http.client
import re
from contextlib import suppress
from pathlib import Path

import pytest

from support import eventually
from support.wire import Raw, ask, class_name, connect, extrinsic, intrinsic, read_answer, value

QUEUES = intrinsic("EnumerateInstanceNames", ClassName=class_name("CIM_BatchQueue"))
LONG = intrinsic("EnumerateClasses", DeepInheritance="<VALUE>true</VALUE>")


def until_closed(server, data):
    with connect(server) as connection, connection.makefile("rb") as reader:
        connection.sendall(data)
        return reader.read()


def sent(server, raw):
    return raw.head(server) + raw.body.encode()


def test_pipelined_requests_are_answered_in_order(shared_server):
    requests = [(LONG if number == 2 else QUEUES).edited("0042", f"n{number}") for number in range(200)]
    requests[-1] = requests[-1].with_headers(Connection="close")
    answers = until_closed(shared_server, b"".join(sent(shared_server, each) for each in requests))
    assert re.findall(rb'<MESSAGE ID="n(\d+)"', answers) == [b"%d" % number for number in range(200)]


def test_http_1_0_gets_a_long_answer_without_chunks(shared_server):
    answer = until_closed(shared_server, sent(shared_server, LONG).replace(b"HTTP/1.1", b"HTTP/1.0"))
    assert answer.partition(b"\r\n\r\n")[2] == ask(shared_server, LONG).body
    assert ask(shared_server, LONG).headers["Transfer-Encoding"] == "chunked"


def test_an_offer_of_http_2_is_passed_over(shared_server):
    offering = QUEUES.with_headers(Connection="Upgrade, HTTP2-Settings", Upgrade="h2c", HTTP2_Settings="AAEAAEAA")
    with connect(shared_server) as connection:
        for _ in range(2):
            connection.sendall(sent(shared_server, offering))
            assert b"default" in read_answer(connection).body


def test_head_has_no_body_and_a_whole_url_is_a_path(shared_server):
    connection = http.client.HTTPConnection(shared_server.address.url.removeprefix("http://"))
    for method, body in (("HEAD", b""), ("GET", b"ok\n")):
        connection.request(method, f"{shared_server.address.url}/healthz")
        answer = connection.getresponse()
        assert (answer.status, answer.headers["Content-Length"], answer.read()) == (200, "3", body)
    connection.close()


def test_a_body_that_was_not_read_is_not_taken_for_a_request(shared_server):
    refused = QUEUES._replace(body=sent(shared_server, QUEUES).decode() * 500).with_headers(Authorization=None)
    last = QUEUES._replace(method="GET", path="/healthz", body="").with_headers(Connection="close")
    answers = until_closed(shared_server, sent(shared_server, refused) + sent(shared_server, last))
    assert re.findall(rb"HTTP/1.1 (\d+)", answers) == [b"401", b"200"]


@pytest.mark.parametrize(
    "data",
    [
        b"\x16\x03\x01 hello",
        b"CONNECT localhost:22 HTTP/1.1\r\n\r\n",
        b"GET http://[/ HTTP/1.1\r\nHost: a\r\n\r\n",
        b"POST /cimom HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        b"POST /cimom HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    ],
)
def test_what_is_no_request_gets_400_and_a_closed_connection(shared_server, data):
    assert re.findall(rb"HTTP/1.1 (\d+)", until_closed(shared_server, data)) == [b"400"]


def statuses(answers):
    return [int(each) for each in re.findall(rb"HTTP/1.1 (\d+)", answers)]


@pytest.mark.parametrize(
    ("head", "status"),
    [
        (b"HTTP/1.1", 400),
        (b"HTTP/1.1\r\nHost: a\r\nhost: a", 400),
        (b"HTTP/1.0\r\nHost: a\r\nHost: b", 400),
        (b"HTTP/1.1\r\nHost: a b", 400),
        (b"HTTP/1.1\r\nHost: a/b", 400),
        (b"HTTP/1.1\r\nHost: [::1]:5988", 200),
        (b"HTTP/1.1\r\nHost:", 200),
        (b"HTTP/1.0", 200),
    ],
)
def test_a_request_has_one_host(shared_server, head, status):
    answer = until_closed(shared_server, b"GET /healthz %b\r\nConnection: close\r\n\r\n" % head)
    assert (statuses(answer), b"Host header" in answer) == ([status], status == 400)
    assert b"\r\ndate: " in answer


def test_space_after_a_header_s_value_is_no_part_of_it(shared_server):
    padded = QUEUES._replace(headers={name: f"{text} \t" for name, text in QUEUES.headers.items()})
    assert ask(shared_server, padded.with_headers(Host="localhost ")).cim_status == 0


def test_http_1_0_is_not_told_to_continue(shared_server):
    with connect(shared_server) as connection, connection.makefile("rb") as reader:
        head = QUEUES.with_headers(Expect="100-continue").head(shared_server)
        connection.sendall(head.replace(b"HTTP/1.1", b"HTTP/1.0"))
        assert ask(shared_server, QUEUES).status == 200  # so the server has seen the head alone
        connection.sendall(QUEUES.body.encode())
        assert statuses(reader.read()) == [200]


def test_a_trailer_is_not_taken_for_a_header(shared_server):
    body = f"{len(QUEUES.body):x}\r\n{QUEUES.body}\r\n0\r\nCIMMethod: GetClass\r\n\r\n"
    chunked = QUEUES._replace(body=body).with_headers(Content_Length=None, Transfer_Encoding="chunked")
    assert ask(shared_server, chunked).cim_status == 0


def test_what_follows_a_request_does_not_take_its_answer(shared_server):
    """The client would be told 400 of a request that was carried out."""
    with connect(shared_server) as connection:
        job = shared_server.shell("true", hold=True)
        jobs = f"<VALUE.ARRAY>{value(job)}</VALUE.ARRAY>"
        waiting = extrinsic("WaitForJobs", "JSIM_BatchService", JobIDs=jobs, Timeout=value(300))
        connection.sendall(sent(shared_server, waiting) + b"\x00 nonsense")
        assert read_answer(connection).status == 200
        assert connection.recv(1) == b""
    shared_server.client.delete(job)


def as_m_post(raw):
    numbered = {f"73-{name}": text for name, text in raw.headers.items()}
    return Raw(raw.body, {"Man": "http://www.dmtf.org/cim/mapping/http/v1.0;ns=73", **numbered}, "M-POST")


def test_m_posts_that_arrive_together(shared_server):
    m_post = as_m_post(QUEUES.edited("0042", "M-POST 1"))
    together = sent(shared_server, m_post) * 2 + b"\r\n" + sent(shared_server, m_post.with_headers(Connection="close"))
    answers = until_closed(shared_server, together)
    assert (statuses(answers), answers.count(b'ID="M-POST 1"')) == ([200] * 3, 3)


def test_an_m_post_s_number_renames_only_cim_headers(shared_server):
    m_post = as_m_post(QUEUES.with_headers(Content_Length="many")).with_headers(Expect="100-continue")
    with connect(shared_server) as connection:
        connection.sendall(m_post.head(shared_server))
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(m_post.body.encode())
        assert read_answer(connection).status == 200


def test_only_so_many_requests_may_wait_on_a_connection(shared_server):
    answers = until_closed(shared_server, b"GET /x HTTP/1.1\r\nHost: a\r\n\r\n" * 1500 + b"GET /x HTTP/1.0\r\n\r\n")
    assert statuses(answers) == [404] * 1000


def test_nothing_more_is_read_while_requests_wait(start_server):
    """Or each small one that is answered would let several large ones into memory."""
    server = start_server()
    status = Path(f"/proc/{server.process.pid}/status")

    def peak_kib():
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1])

    before = peak_kib()
    small = b"GET /x HTTP/1.1\r\nHost: a\r\n\r\n"
    large = small.replace(b"Host", b"X: %b\r\nHost" % (b"x" * 60_000))
    answers = until_closed(server, small * 200 + large * 700 + b"GET /x HTTP/1.0\r\n\r\n")
    assert statuses(answers) == [404] * 901
    assert peak_kib() - before < 10_000


def test_a_cut_answer_does_not_look_whole_in_http_1_0(start_server):
    """Where only the end of the connection ends it. nginx speaks so to the servers behind it."""
    server = start_server()
    server.client.submit(["/" * 4000 + "bin/true"], array="1-2000", hold=True)  # more than the kernel's buffers hold
    with connect(server) as connection, connection.makefile("rb") as reader:
        connection.sendall(Raw("", {}, "GET", "/ldif").head(server).replace(b"HTTP/1.1", b"HTTP/1.0"))
        assert reader.read(12) == b"HTTP/1.1 200"
        server.kill()
        with pytest.raises(ConnectionResetError):
            reader.read()


def test_strangers_who_never_read_lock_nobody_out(start_server):
    server = start_server(config="[server]\nmax_connections = 1")
    server.client.close()
    with connect(server) as stranger:
        stranger.settimeout(0.3)
        with suppress(TimeoutError):  # once the server can write no more, it reads no more
            while True:
                stranger.sendall(b"GET /console/sign-in HTTP/1.1\r\nHost: %b\r\n\r\n" % (b"x" * 1000))
        assert eventually(lambda: ask(server, QUEUES).status == 200, timeout=10)
