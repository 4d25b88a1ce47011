"""zeep, knowing only the served WSDL; job documents; and certificates to sign with."""

import base64
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from xml.sax.saxutils import escape

import pytest
import requests
import xmlsec
import zeep
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from lxml import etree
from zeep.wsse import utils
from zeep.wsse.signature import BinarySignature
from zeep.wsse.username import UsernameToken

from support import eventually

OURS = "{urn:jsim:ws-jdml:1}"
STATE = "urn:jsim:ws-jdml:1:state:"
PEM = serialization.Encoding.PEM


class _Checked(zeep.Plugin):
    """zeep forgives much, so every answer is also validated against the WSDL's schema."""

    def __init__(self, wsdl):
        self.schema = etree.XMLSchema(etree.fromstring(etree.tostring(etree.fromstring(wsdl).find(".//{*}schema"))))

    def ingress(self, envelope, http_headers, operation):
        answer = envelope.find("{*}Body")[0]
        for element in answer.iterfind("detail/*") if answer.tag.endswith("}Fault") else [answer]:
            self.schema.assertValid(element)
        return envelope, http_headers


class Soap:
    def __init__(self, server, wsse=None):
        url, user, password, ca_file = server.address
        self.url = f"{url}/ws-jdml"
        self.session = requests.Session()
        self.session.trust_env, self.session.verify, self.session.auth = False, ca_file or True, (user, password)
        self.checked = _Checked(self.session.get(f"{self.url}?wsdl").content)
        self.client = zeep.Client(
            f"{self.url}?wsdl",
            transport=zeep.Transport(session=self.session),
            wsse=wsse or UsernameToken(user, password),
            plugins=[self.checked],
        )
        self.submission = self.client.bind("WSJDML", "JobSubmission")
        self.monitoring = self.client.bind("WSJDML", "JobMonitoring")

    def shell(self, script, terms="", sections="", **options):
        return self.submission.submitJob(documentText=jdml(script, terms, sections), **options)

    def reaches(self, uri, state):
        return eventually(lambda: (status := self.monitoring.getJobStatus(uri)).state == STATE + state and status)

    def message(self, operation, **arguments):
        """The envelope that zeep would send."""
        port = self.submission if operation in ("submitJob", "getJobTerms") else self.monitoring
        return self.client.create_message(port, operation, **arguments)

    def post(self, data, content_type="text/xml"):
        """The answer's element. Raises zeep's Fault."""
        data = etree.tostring(data) if etree.iselement(data) else data
        response = self.session.post(self.url, data, headers={"Content-Type": content_type})
        answer = self.checked.ingress(etree.fromstring(response.content), {}, None)[0].find("{*}Body")[0]
        assert response.status_code == (500 if answer.tag.endswith("}Fault") else 200)
        if response.ok:
            return answer
        raise zeep.exceptions.Fault(answer.findtext("faultstring"), answer.findtext("faultcode"))

    def post_mtom(self, envelope, parts):
        return self.post(package(envelope, parts), PACKAGE)


PACKAGE = 'multipart/related; boundary="=_cut"; type="application/xop+xml"; start="<root>"; start-info="text/xml"'


def package(envelope, parts):
    every = {"root": etree.tostring(envelope), **parts}
    pieces = (b"--=_cut\r\nContent-ID: <%b>\r\n\r\n%b\r\n" % (name.encode(), data) for name, data in every.items())
    return b"".join(pieces) + b"--=_cut--\r\n"


def optimise(envelope):
    """Moves the content of each input file out to an attachment, as an MTOM sender does."""
    parts = {}
    for number, content in enumerate(envelope.iter(f"{OURS}content")):
        parts[f"{number}@test"], content.text = base64.b64decode(content.text or ""), None
        etree.SubElement(content, "{http://www.w3.org/2004/08/xop/include}Include", href=f"cid:{number}%40test")
    return parts


@contextmanager
def fault(words, code="soap:Client"):
    with pytest.raises(zeep.exceptions.Fault, match=words) as caught:
        yield caught
    assert caught.value.code == code


def strings(name, *values):
    items = "".join(f"<StringValue>{escape(value)}</StringValue>" for value in values)
    return f'<StringListEquation attribute="{name}"><StringListValue>{items}</StringListValue></StringListEquation>'


def string(name, value):
    return f'<StringEquation attribute="{name}"><StringValue>{escape(value)}</StringValue></StringEquation>'


def section(name, content):
    return f'<SectionEquation xmlns="urn:jsim:jdml:1" attribute="{name}">{content}</SectionEquation>'


def jdml(script, terms="", sections=""):
    job = string("Executable", "sh") + strings("Arguments", "-c", script) + terms
    return section("JDML", section("Job", job) + sections)


class Holder:
    """Of a certificate, which is an authority's if it has no issuer."""

    def __init__(self, folder, name, issuer=None, days=1, key=None):
        self.key = key or rsa.generate_private_key(65537, 2048)
        self.subject = x509.Name.from_rfc4514_string(f"CN={name},O=Example Grid,C=UK")
        signer, now = issuer or self, datetime.now(UTC)
        self.certificate = (
            x509.CertificateBuilder(signer.subject, self.subject, self.key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(days=9))
            .not_valid_after(now + timedelta(days=days))
            .add_extension(x509.BasicConstraints(issuer is None, None), critical=True)
            .sign(signer.key, hashes.SHA256())
        )
        self.file, self.key_file = (folder / f"{self.certificate.serial_number}.{kind}" for kind in ("pem", "key"))
        self.file.write_bytes(self.certificate.public_bytes(PEM))
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        self.key_file.write_bytes(self.key.private_bytes(PEM, *plain))

    def revocations(self, *holders, days=1):
        now = datetime.now(UTC)
        entries = [x509.RevokedCertificateBuilder(each.certificate.serial_number, now).build() for each in holders]
        period = now - timedelta(days=9), now + timedelta(days=days)
        builder = x509.CertificateRevocationListBuilder(self.subject, *period, [], entries)
        return builder.sign(self.key, hashes.SHA256()).public_bytes(PEM)


def add_timestamp(envelope, age=0, lifetime=60):
    created = datetime.now(UTC) - timedelta(seconds=age)
    expires = created + timedelta(seconds=lifetime)
    stamp = utils.WSU.Timestamp(utils.WSU.Created(created.isoformat()), utils.WSU.Expires(expires.isoformat()))
    utils.get_security_header(envelope).append(stamp)


class Signer:
    """zeep's signature, with a Timestamp, and with no demand that the answer be signed."""

    def __init__(self, holder, kind=BinarySignature, method="RSA_SHA256", digest="SHA256", dated=True, **times):
        algorithms = getattr(xmlsec.Transform, method), getattr(xmlsec.Transform, digest)
        self.signature = kind(holder.key_file, holder.file, None, *algorithms)
        self.dated, self.times = dated, times

    def apply(self, envelope, headers):
        if self.dated:
            add_timestamp(envelope, **self.times)
        return self.signature.apply(envelope, headers)

    def verify(self, envelope):
        return envelope
