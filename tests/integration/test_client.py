"""The Python client's long listings and its HTTP."""

import json
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import msgspec
import pytest

from jsim_provider.client import Address, Client, UnreachableError, tables
from jsim_provider.client.ldif import LdifConnection
from jsim_provider.client.transport import HttpSession
from jsim_provider.errors import DeniedError, InvalidError, JsimError, NotFoundError, RefusedError
from jsim_provider.state_folder import StateFolder
from support import BIN

WORDS = ["", " ", "R&D <b>", "</INSTANCE>", "&amp;", "índice", "a\r\nb\t", "\x1b[2J", "\udcff", "\U0010fe41", "100%s"]
LATER = datetime(2099, 1, 2, 3, 4, 5, 678000, UTC)


@pytest.fixture(scope="module")
def server(shared_server):
    """Enough jobs for several batches, which hold every awkward kind of value."""
    client = shared_server.client
    client.wait(client.submit(["false"]).id)
    for word in WORDS:
        client.submit(["echo", word, "x"], name=word.replace("\udcff", "é") or None, hold=True, array="1-100")
    client.submit(["true"], start_at=LATER, cpu_time=1.5)
    return shared_server


def test_a_long_listing_is_cut_by_pattern_into_what_the_parser_reads(server, monkeypatch):
    cut, results = tables._cut, []
    monkeypatch.setattr(tables, "_cut", lambda *batch: results.append(cut(*batch)) or results[-1])
    jobs = server.client.jobs()
    assert len(results) > 1
    assert all(results)
    assert [job.arguments for job in jobs[1:-1:100]] == [[word, "x"] for word in WORDS]
    assert jobs[1].arguments is not jobs[2].arguments
    assert (jobs[0].exit_code, jobs[-1].arguments, jobs[-1].start_at, jobs[-1].cpu_time) == (1, [], LATER, 1.5)
    monkeypatch.setattr(tables, "_cut", lambda *batch: None)
    assert server.client.jobs() == jobs


def test_instances_that_differ_in_layout_are_all_read():
    number = '<PROPERTY NAME="N" TYPE="uint8"><VALUE>1</VALUE></PROPERTY>'
    time = '<PROPERTY NAME="T" TYPE="datetime"><VALUE>20990102040405.678000+060</VALUE></PROPERTY>'
    reply = "".join(f'<INSTANCE CLASSNAME="C">{each}</INSTANCE>' for each in [number] * 500 + [time]).encode()
    assert list(tables.read_tables([reply], "C")) == [{"N": [1] * 500 + [None], "T": [None] * 500 + [LATER]}]


def test_named_jobs_come_in_the_order_given(server):
    ids = [*map(str, range(250, 0, -1)), "7", "7"]
    assert [job.id for job in server.client.jobs(*ids, "999999", "a2", "1")] == [*ids, *map(str, range(2, 102)), "1"]
    assert [(job.id, job.state) for job in server.client.jobs("1", fields=["state"])] == [(None, "failed")]
    with pytest.raises(JsimError, match="colour"):
        server.client.jobs(fields=["colour"])


def test_calls_can_be_made_during_a_listing_and_after_one_is_abandoned(server):
    client = server.client
    listing = client.iter_jobs()
    assert next(listing) == client.job("1")
    assert len(list(listing)) == 1 + 100 * len(WORDS)
    next(client.iter_jobs())
    assert client.job("2").state == "held"


def test_jsim_jobs_prints_every_job_as_json_and_in_straight_columns(server):
    jobs = server.client.jobs()
    expected = json.dumps([job._asdict() for job in jobs], default=msgspec.to_builtins)
    assert server.jsim("jobs", "--json").stdout.split(", ") == f"{expected}\n".split(", ")
    heading, *lines = server.jsim("jobs").stdout.splitlines()
    assert [line[heading.index("STATE") :].split()[0] for line in lines] == [job.state for job in jobs]
    assert all(map(str.isprintable, lines))
    assert server.jsim("jobs", "--json", "--owner", "nobody").stdout == "[]\n"


def test_many_jobs_are_controlled_at_once_and_each_refusal_is_told(server):
    client = server.client
    array = client.submit(["true"], hold=True, array="1-1001")
    refusals = client.control("reprioritize", ["1", "x", *array.job_ids, "999999"], priority=7)
    assert list(map(type, refusals)) == [RefusedError, InvalidError, NotFoundError]
    assert {job.priority for job in client.jobs(array.id, fields=["priority"])} == {7}
    assert server.jsim("rm", "999999", *array.job_ids, code=1).stderr == "jsim: There is no job 999999\n"
    assert not client.jobs(array.id)


@contextmanager
def answering(response):
    """What a proxy in between might send."""

    def answer():
        with listener.accept()[0] as line:
            line.recv(65536)
            line.sendall(response)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=answer)
        thread.start()
        yield Address(f"http://127.0.0.1:{listener.getsockname()[1]}", "user", "password")
        thread.join()


@pytest.mark.parametrize(
    "response",
    [
        b"HTTP/1.0 200 OK\r\n\r\nbody",
        b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 4\r\n\r\nbody",
    ],
)
def test_other_framings_are_read(response):
    with answering(response) as address:
        assert HttpSession(address).request("GET", "/").read() == b"body"


@pytest.mark.parametrize(
    "response",
    [
        b"",
        b"SSH-2.0-OpenSSH\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n<CIM>",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\n<CIM>\r\n",
        b'HTTP/1.0 200 OK\r\n\r\n<CIM><INSTANCE CLASSNAME="C"><PROPERTY NAME="JobID"></PROPERTY></INSTANCE>',
    ],
)
def test_an_answer_that_is_cut_short_is_never_taken_for_a_whole_one(response):
    with answering(response) as address, pytest.raises(UnreachableError, match="did not answer"):
        Client(address).jobs()


def test_bulk_bytes_need_a_stated_end():
    with answering(b"HTTP/1.0 200 OK\r\n\r\ndn: dc=exam") as address, pytest.raises(UnreachableError, match="ends"):
        list(LdifConnection(address).ldif())


@pytest.mark.parametrize("body", [b"<CIM><MESSAGE>", b"<html/>", b"Hello"])
def test_a_short_answer_that_is_not_whole_cim_xml(body):
    with answering(b"HTTP/1.0 200 OK\r\n\r\n" + body) as address, pytest.raises(UnreachableError, match="CIM-XML"):
        Client(address).submit(["true"])


def test_a_proxy_s_failure_is_no_refusal():
    """A server that forwards would give up the job's files, rather than try again."""
    with (
        answering(b"HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\nContent-Length: 0\r\n\r\n") as address,
        pytest.raises(UnreachableError, match="502"),
    ):
        Client(address).files("1")


def test_a_long_upload_and_a_slow_pager_meet_the_client_timeout(start_server):
    server = start_server(config="[server]\nclient_timeout = 1")
    with closing(HttpSession(server.address._replace(password="wrong"))) as session, pytest.raises(DeniedError):
        session.upload("/files/uploads/u/a", bytes, 1 << 60).accepted()

    server.client.submit(["/" * 4000 + "bin/true"], array="1-2000", hold=True)  # more than the kernel's buffers hold
    with subprocess.Popen([BIN / "jsim", "export", "ldif"], stdout=subprocess.PIPE, env=server.environment) as export:
        first = export.stdout.read(1)
        time.sleep(2)
        assert len(first + export.stdout.read()) > 8_000_000
    assert export.returncode == 0


def test_a_saved_login_with_a_null_is_named_as_the_fault(tmp_path):
    (tmp_path / "login.json").write_text('{"url": "http://127.0.0.1:1", "user": null, "password": "p"}')
    with pytest.raises(InvalidError, match="each a string"):
        StateFolder(tmp_path).saved_login()
