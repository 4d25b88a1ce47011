"""Damaged requests through a real server: each is served or refused, and what was accepted can be read back.

The server is drained, so no damaged job ever starts. Closing it fails the test if its log has a traceback.
"""

from collections import Counter

import pytest
from fuzz import samples
from fuzz.calls import CONSOLE_REQUESTS, cim_requests, soap_envelopes, text_value
from fuzz.mutation import cases, mutate_bytes, mutate_text, mutate_xml
from lxml import etree
from zeep.wsse.username import UsernameToken

from jsim_provider.host.unix_users import own_name
from support.console import Visitor
from support.soap import PACKAGE, Holder, Signer, Soap, optimise, package
from support.wire import ask, connect, extrinsic, intrinsic, value

pytestmark = pytest.mark.timeout(0)
ANSWER_SECONDS = 60


@pytest.fixture
def authority(tmp_path):
    return Holder(tmp_path, "Authority")


@pytest.fixture
def server(start_server, authority, tmp_path):
    (mapfile := tmp_path / "grid-mapfile").write_text(f'"/C=UK/O=Example Grid/CN=Ann" {own_name()}\n')
    server = start_server(config=f'[soap]\nca_file = "{authority.file}"\ngrid_mapfile = "{mapfile}"')
    server.client.drain()
    server.client.submit(["true"], hold=True)
    yield server
    for name in ("CIM_BatchJob", "CIM_BatchQueue", "JSIM_RecurringBatchJob"):
        assert ask(server, intrinsic("EnumerateInstances", ClassName=f'<CLASSNAME NAME="{name}"/>')).cim_status == 0
    for page in ("jobs", "queues", "recurring"):
        Visitor(server).page(f"/console/{page}")
    assert not any(job.attempts for job in server.client.jobs())


def cim_outcome(server, raw):
    """The CIM status, or else HTTP's."""
    answer = ask(server, raw)
    outcome = answer.cim_status if answer.status == 200 else answer.status
    assert outcome != 500, raw
    if outcome == 1:  # CIM_ERR_FAILED, for a refusal and a fault alike
        assert "Traceback" not in server.log.read_text(), raw
    return outcome


def as_xml_text(data):
    return "".join(each for each in data.decode(errors="replace") if each.isprintable() or each in "\t\n")


def test_cim_xml_and_object_paths(server):
    requests, outcomes = cim_requests(server.wbem()), Counter()
    bodies = [raw.body.encode() for raw in requests]
    for chance in cases(1000):
        raw = chance.choice(requests)
        body = mutate_xml(chance, raw.body.encode(), bodies, within=".//SIMPLEREQ")
        outcomes[cim_outcome(server, raw._replace(body=body.decode(errors="replace")))] += 1
    assert outcomes.keys() >= {0, 4, 6, 400}


def test_http_heads(server):
    raw = intrinsic("GetQualifier", QualifierName=value("Key")).with_headers(CIMProtocolVersion="1.0")
    extended = {f"73-{name}": text for name, text in raw.headers.items()}
    declared = {"Man": "http://www.dmtf.org/cim/mapping/http/v1.0 ; ns=73", **extended}
    chunked = raw._replace(body=f"{len(raw.body):x};a=1\r\n{raw.body}\r\n0\r\nX: 1\r\n\r\n")
    requests = [
        raw.with_headers(Expect="100-continue", Accept="text/xml;q=0.5"),
        raw._replace(method="M-POST", headers=declared),
        chunked.with_headers(Content_Length=None, Transfer_Encoding="chunked"),
        raw._replace(method="GET", path="/console/jobs/1?attempt=1%30", body="", headers={"Cookie": "a=1; b=2"}),
    ]
    statuses = Counter()
    for chance in cases(400):
        raw = chance.choice(requests)
        # The login stays whole, for wrong ones are answered ever more slowly.
        first, login, rest = raw.head(server).partition(b"\r\n".join(raw.head(server).split(b"\r\n")[2:4]))
        pieces = [first, login, rest, raw.body.encode()]
        at = chance.choice([0, 2, 2, 3])
        pieces[at] = mutate_bytes(chance, pieces[at], [first, rest])
        with connect(server) as connection, connection.makefile("rb") as answer:
            try:
                connection.sendall(b"".join(pieces))
                connection.shutdown(1)
                status = answer.readline()[9:12]
            except ConnectionError:
                status = b""
        assert status != b"500", pieces
        statuses[status] += 1
    assert statuses[b"400"]


def test_queries(server):
    outcomes = Counter()
    for chance in cases(400):
        language, texts = chance.choice(list(samples.QUERIES.items()))
        query = text_value(as_xml_text(mutate_text(chance, chance.choice(texts), texts).encode()))
        if language == "DMTF:FQL":
            terms = {"FilterQueryLanguage": value(language), "FilterQuery": query, "MaxObjectCount": value(9)}
            raw = intrinsic("OpenEnumerateInstances", ClassName='<CLASSNAME NAME="JSIM_BatchJob"/>', **terms)
        else:
            raw = intrinsic("ExecQuery", QueryLanguage=value(language), Query=query)
        outcomes[cim_outcome(server, raw)] += 1
    assert outcomes.keys() >= {0, 15}


def test_job_documents(server):
    outcomes = Counter()
    for chance in cases(250):
        documents = chance.choice([samples.JSDL, samples.JDML])
        document = text_value(as_xml_text(mutate_xml(chance, chance.choice(documents), documents)))
        raw = extrinsic("SubmitDocument", "JSIM_BatchService", Document=document, Hold=value("TRUE"))
        outcomes[cim_outcome(server, raw)] += 1
    assert outcomes.keys() >= {0, 4}


def soap_outcome(soap, data, content_type="text/xml"):
    """SOAP 1.1 sends every fault with HTTP 500, so here the code tells a refusal from a failure."""
    response = soap.session.post(soap.url, data, headers={"Content-Type": content_type}, timeout=ANSWER_SECONDS)
    code = "served" if response.ok else etree.fromstring(response.content).findtext(".//faultcode")
    assert code != "soap:Server", (content_type, data)
    return code


def test_soap_bodies(server):
    soap, outcomes = Soap(server), Counter()
    envelopes = soap_envelopes(soap, "1")
    for chance in cases(400):
        sound = chance.choice(envelopes)
        data = mutate_xml(chance, sound, envelopes, within="{*}Body")
        if server.address.password.encode() in data:
            outcomes[soap_outcome(soap, data)] += 1
    assert outcomes.keys() >= {"served", "soap:Client"}


def test_soap_security_headers(server, authority, tmp_path):
    signing, outcomes = Soap(server, Signer(Holder(tmp_path, "Ann", authority))), Counter()
    plain = Soap(server, UsernameToken(server.address.user, server.address.password))
    login = plain.message("describeQueues").find(".//{*}UsernameToken")
    login_text = b"".join(etree.tostring(each).partition(b">")[2] for each in login)
    for chance in cases(300):
        message = signing.message("describeQueues")
        if with_token := chance.random() < 0.3:
            message.find(".//{*}Signature").tag = "Unsigned"
            message.find(".//{*}Security").append(etree.fromstring(etree.tostring(login)))
        data = mutate_xml(chance, etree.tostring(message), within="{*}Header")
        # A wrong password is answered ever more slowly.
        if not with_token or all(b">" + piece + b">" in data for piece in login_text.split(b">") if piece):
            outcomes[soap_outcome(signing, data)] += 1
    assert outcomes.keys() >= {"served", "wsse:FailedCheck", "wsse:InvalidSecurity"}


def test_mime_packages(server):
    soap, outcomes = Soap(server), Counter()
    message = etree.fromstring(soap_envelopes(soap, "1")[0])
    parts = optimise(message)
    head, envelope, tail = package(message, parts).partition(etree.tostring(message))
    head = head.replace(b"Content-ID", b"Content-Transfer-Encoding: binary\r\nContent-ID")
    kinds = [PACKAGE, PACKAGE.replace('boundary="=_cut"', "boundary*0*=utf-8'en'%3D_; boundary*1=cut")]
    for chance in cases(400):
        pieces = [chance.choice(kinds).encode(), head, tail]
        at = chance.randrange(3)
        pieces[at] = mutate_bytes(chance, pieces[at], pieces)
        kind = bytes(each for each in pieces[0] if each >= 32 and each != 127).strip()[:30_000]
        outcomes[soap_outcome(soap, pieces[1] + envelope + pieces[2], kind)] += 1
    assert outcomes.keys() >= {"served", "soap:Client"}


def test_console_forms_and_addresses(server):
    visitor, statuses = Visitor(server), Counter()
    for chance in cases(400):
        method, path, fields = chance.choice(CONSOLE_REQUESTS)
        if method == "POST":
            fields = fields | {"name": f"n{chance.getrandbits(60)}"}
        name = chance.choice(list(fields))
        fields = fields | {name: mutate_text(chance, fields[name], list(fields.values()))[:6000]}
        response = (visitor.get if method == "GET" else visitor.post)(path, **fields)
        assert response.status_code < 500, (path, fields)
        statuses[response.status_code] += 1
    assert statuses.keys() >= {200, 404}
