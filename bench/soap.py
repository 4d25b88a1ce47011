"""WS-JDML beside CIM-XML on one server, signed messages, and a large attachment in each direction."""

import argparse
import hashlib
import itertools
import random
import re
import statistics
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote
from xml.sax.saxutils import escape

import xmlsec
from harness import report, scratch_server, seconds, submit_varied
from lxml import etree
from raw_http import RawConnection
from reads import instance_names
from zeep.wsse.signature import BinarySignature

from jsim_provider.cimxml.writing import MESSAGE_END, message_start, namespace_xml
from jsim_provider.soap.writing import SOAP, WSSE, WSU, XOP, ours
from jsim_provider.unix_users import own_name

ROUNDS = 9
JOBS = 192
PIECE = random.Random(1).randbytes(1_000_000)


def jdml(program, *arguments):
    listed = "".join(f"<StringValue>{argument}</StringValue>" for argument in arguments)
    return (
        '<SectionEquation xmlns="urn:jsim:jdml:1" attribute="JDML"><SectionEquation attribute="Job">'
        f'<StringEquation attribute="Executable"><StringValue>{program}</StringValue></StringEquation>'
        f'<StringListEquation attribute="Arguments"><StringListValue>{listed}</StringListValue></StringListEquation>'
        "</SectionEquation></SectionEquation>"
    )


def envelope(security, body):
    header = f'<s:Header><w:Security xmlns:w="{WSSE}" xmlns:u="{WSU}">{security}</w:Security></s:Header>'
    return f'<s:Envelope xmlns:s="{SOAP}">{header}<s:Body>{body}</s:Body></s:Envelope>'.encode()


def head(length, content_type="text/xml"):
    headers = f"Host: localhost\r\nContent-Type: {content_type}\r\nContent-Length: {length}"
    return f"POST /ws-jdml HTTP/1.1\r\n{headers}\r\n\r\n".encode()


def post(message):
    return head(len(message)) + message


def with_token(server, body):
    login = f"<w:Username>{server.address.user}</w:Username><w:Password>{server.address.password}</w:Password>"
    return envelope(f"<w:UsernameToken>{login}</w:UsernameToken>", body)


def signed(signer, body):
    stamp = f"<u:Timestamp><u:Created>{datetime.now(UTC).isoformat()}</u:Created></u:Timestamp>"
    return etree.tostring(signer.apply(etree.fromstring(envelope(stamp, body)), {})[0])


def cim_method(connection, name, parameters):
    path = f'<LOCALCLASSPATH>{namespace_xml("root/cimv2")}<CLASSNAME NAME="JSIM_BatchService"/></LOCALCLASSPATH>'
    given = "".join(f'<PARAMVALUE NAME="{key}">{xml}</PARAMVALUE>' for key, xml in parameters.items())
    call = f'<METHODCALL NAME="{name}">{path}{given}</METHODCALL>'
    body = f"{message_start('1')}<SIMPLEREQ>{call}</SIMPLEREQ>{MESSAGE_END}".encode()
    lines = connection.intrinsic(name).partition(b"\r\n\r\n")[0].decode()
    lines = re.sub(r"Content-Length: \d+", f"Content-Length: {len(body)}", lines) + quote(":JSIM_BatchService")
    return f"{lines}\r\n\r\n".encode() + body


def rate(connections, requests):
    """With one request in flight on each connection."""

    def run():
        for at in range(0, len(requests), len(connections)):
            turn = list(zip(connections, requests[at : at + len(connections)], strict=False))
            for connection, request in turn:
                connection.send(request)
            for connection, _ in turn:
                connection.receive()

    return len(requests) / seconds(run)


def compare(server, signer):
    submit_varied(server.client, JOBS)
    connections = [RawConnection(*server.address[:3]) for _ in range(16)]
    first, numbers, held = connections[0], range(JOBS), "<VALUE>true</VALUE>"
    documents = [jdml("true", f"sample-{number}.dat") for number in numbers]
    submissions = [ours("submitJob", f"<document>{each}</document><hold>true</hold>") for each in documents]
    statuses = [ours("getJobStatus", f"<jobURI>{number + 1}</jobURI>") for number in numbers]
    commands = (
        {
            "Executable": "<VALUE>true</VALUE>",
            "Arguments": f"<VALUE.ARRAY><VALUE>sample-{number}.dat</VALUE></VALUE.ARRAY>",
        }
        for number in numbers
    )
    requests = {
        "GetInstance": [
            first.intrinsic("GetInstance", InstanceName=each) for each in instance_names(first, "CIM_BatchJob")
        ],
        "getJobStatus": [post(with_token(server, each)) for each in statuses],
        "SubmitJob": [cim_method(first, "SubmitJob", each | {"Hold": held}) for each in commands],
        "SubmitDocument": [
            cim_method(first, "SubmitDocument", {"Document": f"<VALUE>{escape(each)}</VALUE>", "Hold": held})
            for each in documents
        ],
        "submitJob": [post(with_token(server, each)) for each in submissions],
    }
    for count in (1, 16):
        # In turns, so that other work on the machine weighs on all alike.
        rounds = [{name: rate(connections[:count], each) for name, each in requests.items()} for _ in range(ROUNDS)]
        for soap, cim in (("getJobStatus", "GetInstance"), ("submitJob", "SubmitJob"), ("submitJob", "SubmitDocument")):
            over_soap, over_cim = (statistics.median(each[name] for each in rounds) for name in (soap, cim))
            share = statistics.median(each[soap] / each[cim] for each in rounds)
            report(
                f"{soap} on {count}, beside {cim} at {over_cim:,.0f}/s",
                f"{over_soap:,.0f}/s, {share:.0%}",
                "50% or more",
            )
        for name, bodies in (("getJobStatus", statuses), ("submitJob", submissions)):
            messages = [post(signed(signer, body)) for body in bodies]
            report(f"{name} on {count}, signed with RSA-2048", f"{rate(connections[:count], messages):,.0f}/s")


def peak_megabytes(server):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) * 1024 / 1e6


def attach(server, connection, megabytes):
    """Submits a job with this much input, and fetches it back. Gives the seconds that each took."""
    file = f'<name>big</name><content><x:Include xmlns:x="{XOP}" href="cid:big"/></content>'
    body = ours("submitJob", f"<document>{jdml('sha256sum', 'big')}</document><inputFile>{file}</inputFile>")
    before = b"--cut-here\r\n\r\n%b\r\n--cut-here\r\nContent-ID: <big>\r\n\r\n" % with_token(server, body)
    after, digest = b"\r\n--cut-here--\r\n", hashlib.sha256()
    began = time.perf_counter()
    connection.send(
        head(len(before) + megabytes * len(PIECE) + len(after), "multipart/related; boundary=cut-here") + before
    )
    for piece in itertools.repeat(PIECE, megabytes):
        connection.socket.sendall(piece)
        digest.update(piece)
    job = etree.fromstring(connection.ask(after)).findtext(".//{*}jobID")
    up = time.perf_counter() - began
    server.client.wait(job)
    assert server.client.output(job).split()[0].decode() == digest.hexdigest()
    began = time.perf_counter()
    ends = connection.ask(
        post(with_token(server, ours("getOutput", f"<jobURI>{job}</jobURI><fileName>big</fileName>")))
    )
    assert b"<length>%d</length>" % (megabytes * len(PIECE)) in ends
    return up, time.perf_counter() - began


def large_attachment(megabytes):
    with scratch_server() as server:
        connection = RawConnection(server.address.url)
        attach(server, connection, 1)
        before = peak_megabytes(server)
        up, down = attach(server, connection, megabytes)
        report(f"An attachment of {megabytes:,} MB, in", f"{megabytes / up:,.0f} MB/s")
        report(f"An attachment of {megabytes:,} MB, out", f"{megabytes / down:,.0f} MB/s")
        report(
            f"Growth of the server's peak memory, from {before:.0f} MB",
            f"{peak_megabytes(server) - before:.0f} MB",
            "flat",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="jsim-bench-") as folder:
        for name, *issuer in (["ca"], ["user", "-CA", "ca.pem", "-CAkey", "ca.key"]):
            files = "-keyout", f"{name}.key", "-out", f"{name}.pem"
            command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}", *files]
            subprocess.run([*command, *issuer], cwd=folder, check=True, capture_output=True)
        Path(folder, "users").write_text(f'"/CN=user" {own_name()}\n')
        algorithms = xmlsec.Transform.RSA_SHA256, xmlsec.Transform.SHA256
        signer = BinarySignature(f"{folder}/user.key", f"{folder}/user.pem", None, *algorithms)
        with scratch_server(config=f'[soap]\nca_file = "{folder}/ca.pem"\ngrid_mapfile = "{folder}/users"') as server:
            compare(server, signer)
    large_attachment(given.megabytes)


if __name__ == "__main__":
    main()
