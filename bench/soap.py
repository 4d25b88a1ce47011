"""WS-JDML beside CIM-XML, on one server."""

import hashlib
import itertools
import random
import re
import subprocess
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import stores
import xmlsec
from harness import expect, in_turns, scratch_folder, scratch_server, seconds, timed
from lxml import etree
from raw_http import value, values
from soap_messages import envelope, head, jdml, post, with_token
from staging import FLAT
from table import Peer, Row, ratio_at_least
from zeep.wsse.signature import BinarySignature

from jsim_provider.host.unix_users import own_name
from jsim_provider.soap.writing import XOP, ours

ROUNDS = 5
JOBS = 192
PIECE = random.Random(1).randbytes(1_000_000)


def signed(signer, body):
    stamp = f"<u:Timestamp><u:Created>{datetime.now(UTC).isoformat()}</u:Created></u:Timestamp>"
    return etree.tostring(signer.apply(etree.fromstring(envelope(stamp, body)), {})[0])


def rate(connections, requests):
    """With one request in flight on each connection."""

    def run():
        for at in range(0, len(requests), len(connections)):
            turn = list(zip(connections, requests[at : at + len(connections)], strict=False))
            for connection, request in turn:
                connection.socket.sendall(request)
            for connection, _ in turn:
                connection.receive().body()

    return len(requests) / seconds(run)


def compare(server, signer):
    connections = [server.connect() for _ in range(16)]
    first, numbers, held = connections[0], range(JOBS), value("true")
    documents = [jdml("true", f"sample-{number}.dat") for number in numbers]
    submissions = [ours("submitJob", f"<document>{each}</document><hold>true</hold>") for each in documents]
    statuses = [ours("getJobStatus", f"<jobURI>{number + 1}</jobURI>") for number in numbers]
    service = partial(first.method, "JSIM_BatchService", Hold=held)
    requests = {
        "GetInstance": [
            first.intrinsic("GetInstance", InstanceName=each) for each in first.instance_names("CIM_BatchJob")
        ],
        "getJobStatus": [post(with_token(server, each)) for each in statuses],
        "SubmitJob": [
            service("SubmitJob", Executable=value("true"), Arguments=values(f"sample-{each}.dat")) for each in numbers
        ],
        "SubmitDocument": [service("SubmitDocument", Document=value(each)) for each in documents],
        "submitJob": [post(with_token(server, each)) for each in submissions],
    }
    for count in (1, 16):
        for connection in connections:
            connection.reconnect()
        rates = in_turns({name: partial(rate, connections[:count], each) for name, each in requests.items()}, ROUNDS)
        on = "1 connection" if count == 1 else f"{count} connections"
        for soap, cim in (("getJobStatus", "GetInstance"), ("submitJob", "SubmitJob"), ("submitJob", "SubmitDocument")):
            yield Row(f"{soap}, {on}", rates[soap], "/s", ratio_at_least(0.5), Peer(f"our {cim}", rates[cim]))
        for name, bodies in (("getJobStatus", statuses), ("submitJob", submissions)):
            messages = [post(signed(signer, body)) for body in bodies]
            yield Row(f"{name}, {on}, signed with RSA-2048", rate(connections[:count], messages), "/s")


def peak_megabytes(server):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) * 1024 / 1e6


def attach(server, connection, megabytes):
    """Submits a job with this much input, and fetches it back. Gives the seconds that each took."""
    file = f'<name>big</name><content><x:Include xmlns:x="{XOP}" href="cid:big"/></content>'
    body = ours("submitJob", f"<document>{jdml('sha256sum', 'big')}</document><inputFile>{file}</inputFile>")
    before = b"--cut-here\r\n\r\n%b\r\n--cut-here\r\nContent-ID: <big>\r\n\r\n" % with_token(server, body)
    after, digest = b"\r\n--cut-here--\r\n", hashlib.sha256()
    began = time.perf_counter()
    connection.socket.sendall(
        head(len(before) + megabytes * len(PIECE) + len(after), "multipart/related; boundary=cut-here") + before
    )
    for piece in itertools.repeat(PIECE, megabytes):
        connection.socket.sendall(piece)
        digest.update(piece)
    job = etree.fromstring(connection.ask(after)).findtext(".//{*}jobID")
    up = time.perf_counter() - began
    server.client.wait(job)
    expect("The attachment's digest", server.client.output(job).split()[0].decode(), digest.hexdigest())
    request = post(with_token(server, ours("getOutput", f"<jobURI>{job}</jobURI><fileName>big</fileName>")))
    connection.reconnect()
    down, reply = timed(connection.exchange, request)
    expect("Megabytes in the reply", len(reply.wire) // len(PIECE), megabytes)
    return up, down


def large_attachment(megabytes=1000):
    with scratch_server() as server:
        connection = server.connect()
        attach(server, connection, 1)
        before = peak_megabytes(server)
        up, down = attach(server, connection, megabytes)
        yield Row("An attachment of 1 GB, in", megabytes / up, "MB/s")
        yield Row("An attachment of 1 GB, out", megabytes / down, "MB/s")
        yield Row("An attachment of 1 GB: memory added", peak_megabytes(server) - before, "MB", FLAT)


def rows(options):
    with scratch_folder() as folder:
        for name, *issuer in (["ca"], ["user", "-CA", "ca.pem", "-CAkey", "ca.key"]):
            files = "-keyout", f"{name}.key", "-out", f"{name}.pem"
            command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}", *files]
            subprocess.run([*command, *issuer], cwd=folder, check=True, capture_output=True)
        (folder / "users").write_text(f'"/CN=user" {own_name()}\n')
        algorithms = xmlsec.Transform.RSA_SHA256, xmlsec.Transform.SHA256
        signer = BinarySignature(f"{folder}/user.key", f"{folder}/user.pem", None, *algorithms)
        config = f'[soap]\nca_file = "{folder}/ca.pem"\ngrid_mapfile = "{folder}/users"'
        with scratch_server(config=config, store=stores.mixed(JOBS)) as server:
            yield from compare(server, signer)
    yield from large_attachment()
