"""Malformed and oversized messages get a fault, and leave nothing behind."""

import pytest
import requests
from lxml import etree

from support import eventually
from support.soap import PACKAGE, Soap, fault, jdml, optimise, package, strings


@pytest.fixture
def soap(shared_server):
    yield Soap(shared_server)
    assert not list(shared_server.client.jobs())
    eventually(lambda: not [*shared_server.state.glob("incoming/*/*"), *shared_server.state.glob("uploads/*")])


@pytest.mark.parametrize(
    ("old", "new", "words", "code"),
    [
        (b"</soap-env:Envelope>", b"", "not well-formed", "Client"),
        (b"<soap-env:Envelope", b'<!DOCTYPE e [<!ENTITY a "b">]><soap-env:Envelope', "DOCTYPE", "Client"),
        (b"schemas.xmlsoap.org/soap/envelope/", b"www.w3.org/2003/05/soap-envelope", "SOAP 1.1", "VersionMismatch"),
        (b":Envelope", b":Letter", "must be a SOAP Envelope", "Client"),
        (b"</soap-env:Body>", b"</soap-env:Body><soap-env:Body/>", "one Body", "Client"),
        (b"</soap-env:Body>", b"<more/></soap-env:Body>", "exactly one element", "Client"),
        (b"</soap-env:Header>", b'<a soap-env:mustUnderstand="1"/></soap-env:Header>', "a is not", "MustUnderstand"),
        (b":submitJob", b":launch", "'launch'", "Client"),
        (b">true<", b">perhaps<", "'hold': 'perhaps'", "Client"),
        (b"&lt;/SectionEquation&gt;<", b"<", "line 1: the XML is not well-formed", "Client"),
        (b">true<", b">" + b" " * (10 << 20) + b"<", "at most 9 MiB", "Client"),
        (b">true<", b">" + b"<a/>" * 1_000_000 + b"<", "1,000,000 tags", "Client"),
        (b">true<", b">" + b"<a>" * 300 + b"</a>" * 300 + b"<", "depth", "Client"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_envelope(soap, old, new, words, code):
    sound = etree.tostring(soap.message("submitJob", documentText=jdml("true"), hold=True))
    with fault(words, f"soap:{code}"):
        soap.post(sound.replace(old, new))


def with_files(soap, terms="", name="b", **options):
    files = [{"name": "a", "content": b"first"}, {"name": name, "content": b"second", **options}]
    message = soap.message("submitJob", documentText=jdml("true", terms), inputFile=files)
    return package(message, optimise(message))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b"\r\n--=_cut--\r\n", b"", "before its closing boundary"),
        (b"<1@test>", b"<other>", "No xop:Include names"),
        (b"\r\n--=_cut\r\nContent-ID: <1@test>", b"", "'1@test' is missing"),
        (b"cid:1%40test", b"cid:0%40test", "the same attachment"),
        (b"cid:1%40test", b"file:///dev/null", "begins with cid:"),
        (b"<root>", b"<late>", "first part"),
        (b"<1@test>", b"<1@test>\r\nContent-Transfer-Encoding: quoted-printable", "sent as binary"),
        (b"<1@test>", b"<1@test>\r\nX: " + b"x" * 20_000, "headers of a part"),
        (b"<root>\r\n\r\n", b"<root>\r\n\r\n" + b" " * (10 << 20), "at most 9 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_package(soap, old, new, words):
    with fault(words):
        soap.post(with_files(soap).replace(old, new), PACKAGE)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sha256": "0" * 64}, "does not match its sha256"),
        ({"name": "a"}, "the same name"),
        ({"name": "../b"}, r"\.\./b"),
        ({"terms": strings("InputSandbox", "c")}, "'c', which was not uploaded"),
    ],
)
def test_files_that_do_not_fit_the_job(soap, options, words):
    with fault(words):
        soap.post(with_files(soap, **options), PACKAGE)


def test_a_sender_that_stops_halfway(shared_server, soap):
    def pieces():
        yield with_files(soap)[:-20]
        eventually(lambda: list(shared_server.state.glob("incoming/*/*/*")))
        raise InterruptedError

    with pytest.raises(requests.ConnectionError):
        soap.post(pieces(), PACKAGE)


def test_an_attachment_past_the_upload_limit(start_server):
    server = start_server(config='[staging]\nmax_upload = "1M"')
    soap = Soap(server)
    with fault("at most 1"):
        soap.post(with_files(soap).replace(b"second", bytes(20 << 20)), PACKAGE)
    assert not list(server.state.glob("incoming/*/*"))


def test_nothing_is_served_without_a_login_or_to_a_web_page(soap):
    assert soap.session.get(f"{soap.url}?wsdl", auth=("nobody", "wrong")).status_code == 401
    message = etree.tostring(soap.message("submitJob", documentText=jdml("true")))
    from_page = {"Content-Type": "text/xml", "Origin": "http://localhost"}
    assert soap.session.post(soap.url, message, headers=from_page).status_code == 403
    with fault("Content-Type"):
        soap.post(message, "text/plain")
