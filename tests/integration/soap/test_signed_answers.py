"""Signed answers, checked by libxmlsec through zeep."""

import os
import subprocess
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from lxml import etree
from zeep.exceptions import SignatureVerificationFailed
from zeep.wsse.signature import verify_envelope
from zeep.wsse.username import UsernameToken

from jsim_provider.host.unix_users import own_name
from support import BIN, ROOT
from support.servers import Server
from support.soap import Holder, Signer, Soap, fault


class Verifier:
    """Sends as `inner` does, and takes only answers that the site has signed."""

    def __init__(self, inner, certificate):
        self.inner, self.certificate = inner, certificate

    def apply(self, envelope, headers):
        self.sent = envelope
        return self.inner.apply(envelope, headers)

    def verify(self, envelope):
        self.answer = envelope
        verify_envelope(envelope, self.certificate)
        return envelope


@pytest.fixture(scope="module", params=["RSA", "ECDSA"])
def site(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("signing")
    authority = Holder(folder, "Authority")
    key = ec.generate_private_key(ec.SECP521R1()) if request.param == "ECDSA" else None
    host, ann = Holder(folder, "Host", authority, key=key), Holder(folder, "Ann", authority)
    (mapfile := folder / "grid-mapfile").write_text(f'"/C=UK/O=Example Grid/CN=Ann" {own_name()}\n')
    config = f'[soap]\ncertificate = "{host.file}"\nkey = "{host.key_file}"\n'
    config += f'[certificates]\nca_file = "{authority.file}"\ngrid_mapfile = "{mapfile}"\n'
    server = Server(folder / "state", config=config).start()
    yield SimpleNamespace(**locals())
    server.close()


def test_answers_faults_sweeps_and_attachments_are_signed(site):
    soap = Soap(site.server, Verifier(Signer(site.ann), site.host.file))
    content = os.urandom(2_000_000)
    uri = soap.shell("cat in", inputFile=[{"name": "in", "content": content}]).jobURI
    soap.reaches(uri, "done")
    assert soap.monitoring.getOutput(uri).data == content
    assert soap.monitoring.getOutput(uri, offset=1, length=1_000_000).data == content[1:1_000_001]
    assert not soap.monitoring.getOutput(uri, stream="stderr").data
    sweep = (ROOT / "examples/jsdl/sweep.xml").read_text()
    assert len(soap.submission.submitJob(documentText=sweep, hold=True).sweep.jobURI) > 1
    with fault("no queue named .é<"):
        soap.monitoring.describeQueues("é<&\r")
    with fault("password is wrong", "wsse:FailedAuthentication"):
        Soap(site.server, Verifier(UsernameToken("x", "jsim_x"), site.host.file)).monitoring.describeQueues()


def test_the_signature_ties_the_body_to_a_time_and_to_its_request(site):
    verifier = Verifier(Signer(site.ann), site.host.file)
    Soap(site.server, verifier).monitoring.describeQueues()
    asked = "".join(verifier.sent.findtext(".//{*}SignatureValue").split())
    assert verifier.answer.find(".//{*}SignatureConfirmation").get("Value") == asked
    for name in ("backend", "Expires", "SignatureConfirmation"):
        altered = etree.fromstring(etree.tostring(verifier.answer))
        verify_envelope(altered, site.host.file)
        altered.find(f".//{{*}}{name}").text = "other"
        with pytest.raises(SignatureVerificationFailed):
            verify_envelope(altered, site.host.file)


def test_a_key_that_is_not_the_certificates_stops_the_start(site, tmp_path):
    (file := tmp_path / "jsim.toml").write_text(site.config.replace(str(site.host.key_file), str(site.ann.key_file)))
    command = [BIN / "jsim", "serve", "--port", "0", "--state-dir", tmp_path / "state", "--config", file]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode
    assert "the key is not the certificate's" in done.stderr
