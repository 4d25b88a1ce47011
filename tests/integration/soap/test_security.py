"""WS-Security. zeep signs with libxmlsec, and the server verifies with signxml."""

import base64
import copy
import hashlib
import subprocess
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from lxml import etree
from zeep.wsse import utils
from zeep.wsse.signature import BinarySignature, Signature
from zeep.wsse.username import UsernameToken

from jsim_provider.host.unix_users import own_name
from support import BIN, ROOT, program
from support.accounts import unix_account
from support.servers import Server
from support.soap import OURS, Holder, Signer, Soap, add_timestamp, fault, jdml, optimise

GRID = "/C=UK/O=Example Grid/CN="
P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    authority, crl, mapfile = Holder(folder, "Authority"), folder / "crl.pem", folder / "grid-mapfile"
    crl.write_bytes(authority.revocations())
    mapfile.touch()
    config = f'[soap]\nca_file = "{authority.file}"\ngrid_mapfile = "{mapfile}"\ncrl_file = "{crl}"\n'
    server = Server(folder / "state", config=config).start()
    ann = Holder(folder, "Ann Lée", authority)
    yield SimpleNamespace(**locals())
    server.close()


@pytest.fixture(autouse=True)
def ann_runs_the_server(site):
    site.mapfile.write_text(f'# People\n"{GRID}Ann L\\xC3\\xA9e" {own_name()},nobody\n')
    site.crl.write_bytes(site.authority.revocations())


def refused(site, wsse, words, code, change=lambda message: None):
    soap, before = Soap(site.server, wsse), len(list(site.server.client.jobs()))
    change(message := soap.message("submitJob", documentText=jdml("echo signed")))
    with fault(words, code if ":" in code else f"wsse:{code}"):
        soap.post(message)
    assert len(list(site.server.client.jobs())) == before


@pytest.mark.parametrize("kind", [BinarySignature, Signature])
def test_a_signed_message_acts_as_the_mapped_user(site, kind):
    soap = Soap(site.server, Signer(site.ann, kind))
    document = etree.fromstring(jdml("echo signed"))
    uri = soap.submission.submitJob(document={"_value_1": document}).jobURI
    assert soap.reaches(uri, "done").owner == own_name()
    assert soap.monitoring.getOutput(uri).data == b"signed\n"


@pytest.mark.parametrize(
    "subject",
    [
        f"{GRID}Ann Lée",
        '/CN=Ann "Nan" Lee/O=The "Grid"',
        r"/O=A\+B, Inc./OU=host\/a.example.org/CN=GRID\\ann",
        "/DC=org/UID=ann+CN=Ann Lee",
        "/street=a/postalCode=b/businessCategory=c/organizationIdentifier=d/description=e/name=f/unstructuredName=g"
        "/title=Dr/GN=Ann/initials=B/SN=Lee/generationQualifier=Jr/pseudonym=h/dnQualifier=i/serialNumber=1",
    ],
    ids=["accents", "quotes", "escapes", "several values", "labels"],
)
def test_the_manuals_signer_and_its_line_for_the_grid_mapfile_work(site, tmp_path, subject):
    file, authority = tmp_path / "ann.pem", site.authority
    issue = ["req", "-x509", "-utf8", "-key", site.ann.key_file, "-CA", authority.file, "-CAkey", authority.key_file]
    issue += ["-config", "/dev/null", "-addext", "basicConstraints=CA:FALSE", "-subj", subject, "-out", file]
    subprocess.run([program("openssl"), *issue], check=True)
    command = [program("openssl"), "x509", "-in", file, "-noout", "-subject", "-nameopt", "compat"]
    subject = subprocess.check_output(command, text=True).strip().removeprefix("subject=")
    site.mapfile.write_text(f'"{subject}" {own_name()}')
    exec((ROOT / "docs/reference/soap.md").read_text().split("```python\n")[2].split("```")[0], manual := {})
    soap = Soap(site.server, manual["Signer"](site.ann.key_file, file))
    assert soap.reaches(soap.shell("true").jobURI, "done").owner == own_name()


def test_signing_over_tls_and_with_sha1_where_it_is_allowed(site, start_server):
    server = start_server(config=f"{site.config}allow_sha1 = true\n[server]\ntls = true")
    soap = Soap(server, Signer(site.ann, method="RSA_SHA1", digest="SHA1"))
    soap.reaches(soap.shell("true").jobURI, "done")


def test_a_signer_has_the_role_of_the_mapped_account_and_no_more(site):
    site.mapfile.write_text(f'"{GRID}Ann Lée" auditor\n')
    refused(site, Signer(site.ann), "'auditor', who may not", "FailedAuthentication")
    site.server.client.add_account("auditor")
    assert Soap(site.server, Signer(site.ann)).monitoring.describeQueues()
    refused(site, Signer(site.ann), "read-only", "soap:Client")


def test_a_signer_who_is_mapped_to_a_unix_user_runs_as_that_user(site):
    with unix_account() as account:
        site.mapfile.write_text(f'"{GRID}Ann Lée" {account.name}\n')
        soap = Soap(site.server, Signer(site.ann))
        job = soap.shell("id -un; cat in", inputFile=[{"name": "in", "content": b"mine"}])
        soap.reaches(job.jobURI, "done")
        assert soap.monitoring.getOutput(job.jobURI).data == f"{account.name}\nmine".encode()
        with fault("belongs to"):
            soap.monitoring.getOutput(site.server.shell("true"))
        site.server.client.delete(job.jobID)


def test_certificates_that_are_not_accepted(site, tmp_path):
    def refuse(holder, words):
        refused(site, Signer(holder), words, "FailedAuthentication")

    key = site.ann.key
    refuse(Holder(tmp_path, "Ann Lée", key=key), "not trusted")
    refuse(Holder(tmp_path, "Ann Lée", Holder(tmp_path, "Authority"), key=key), "not trusted")
    refuse(Holder(tmp_path, "Ann Lée", site.authority, days=-1, key=key), "not trusted")
    refuse(Holder(tmp_path, "Ann Lée", site.authority, key=rsa.generate_private_key(65537, 1024)), "2048 bits")
    refuse(Holder(tmp_path, "Bob", site.authority, key=key), f"{GRID}Bob is not in the grid-mapfile")
    for name in ("Bob/CN=Ann", r"Bob\+UID=ann"):
        refuse(Holder(tmp_path, name, site.authority, key=key), "would read as several")

    def add_her_issuer(message):
        (own := message.find(".//{*}X509Certificate")).addnext(issuer := copy.copy(own))
        issuer.text = "".join(bob.file.read_text().splitlines()[1:-1])

    bob = Holder(tmp_path, "Bob", site.authority, key=key)
    by_bob = Signer(Holder(tmp_path, "Ann Lée", bob, key=key), Signature)
    refused(site, by_bob, "not trusted", "FailedAuthentication", add_her_issuer)

    site.crl.write_bytes(site.authority.revocations(site.ann))
    refuse(site.ann, "is revoked")
    site.crl.write_bytes(site.authority.revocations(days=-1))
    refuse(site.ann, "out of date")
    site.mapfile.write_text("nonsense")
    refused(site, Signer(site.ann), "log says why", "soap:Server")


@pytest.mark.parametrize(
    ("options", "words", "code"),
    [
        ({"age": 70}, "expired", "MessageExpired"),
        ({"age": 400, "lifetime": 86400}, "expired", "MessageExpired"),
        ({"age": -600}, "ahead of the server", "InvalidSecurity"),
        ({"dated": False}, "Body and a Timestamp", "InvalidSecurity"),
        ({"method": "RSA_SHA1"}, "SHA-1", "UnsupportedAlgorithm"),
        ({"digest": "SHA1"}, "SHA-1", "UnsupportedAlgorithm"),
    ],
)
def test_signatures_that_are_stale_or_weak(site, options, words, code):
    refused(site, Signer(site.ann, **options), words, code)


def remove(message, name):
    (element := message.find(f".//{{*}}{name}")).getparent().remove(element)


def test_unsigned_and_altered_messages(site):
    def set_text(name, text):
        return lambda message: setattr(message.find(f".//{{*}}{name}"), "text", text)

    def move_the_signed_body(message, keep_id=False):
        other = copy.deepcopy(signed := message.find("{*}Body"))
        other.find(f".//{OURS}documentText").text = jdml("echo unsigned")
        if not keep_id:
            other.attrib.clear()
        message.find("{*}Header").append(signed)
        message.append(other)

    ann = Signer(site.ann)
    refused(site, ann, "needs a WS-Security", "InvalidSecurity", lambda message: remove(message, "Header"))
    refused(site, ann, "needs a WS-Security", "InvalidSecurity", lambda message: remove(message, "Signature"))
    refused(site, ann, "altered", "FailedCheck", set_text("documentText", jdml("echo altered")))
    refused(site, ann, "altered", "FailedCheck", set_text("Expires", "2999-01-01T00:00:00Z"))
    for text in ("AAAA", None):
        refused(site, ann, "not valid", "FailedCheck", set_text("SignatureValue", text))
    refused(site, ann, "not an X.509", "InvalidSecurityToken", set_text("BinarySecurityToken", "AAAA"))
    refused(site, ann, "must cover the Body", "InvalidSecurity", move_the_signed_body)
    refused(site, ann, "Ambiguous", "FailedCheck", lambda message: move_the_signed_body(message, keep_id=True))
    refused(site, ann, "more than one Timestamp", "InvalidSecurity", add_timestamp)
    refused(site, Signer(site.ann, dated=False), "Body and a Timestamp", "InvalidSecurity", add_timestamp)


def test_a_replay_is_refused_also_after_a_crash_and_in_another_form(site, tmp_path):
    holder = Holder(tmp_path, "Ann Lée", site.authority, key=ec.generate_private_key(ec.SECP256R1()))
    soap = Soap(site.server, Signer(holder, method="ECDSA_SHA256"))
    soap.post(message := soap.message("submitJob", documentText=jdml("true")))
    with fault("replay", "wsse:InvalidSecurity"):
        soap.post(message)
    site.server.kill()
    soap = Soap(site.server.start())
    value = message.find(".//{*}SignatureValue")
    raw = base64.b64decode(value.text)
    value.text = base64.b64encode(raw[:32] + (P256_ORDER - int.from_bytes(raw[32:])).to_bytes(32))
    with fault("replay", "wsse:InvalidSecurity"):
        soap.post(message)


@pytest.mark.parametrize("by_digest", [False, True], ids=["as base64", "by its digest"])
def test_an_attachment_is_covered_by_the_signature(site, by_digest):
    soap = Soap(site.server)

    def send(content):
        file = {"name": "in", "content": b"genuine", "sha256": hashlib.sha256(b"genuine").hexdigest()}
        files = [file if by_digest else file | {"sha256": None}]
        remove(message := soap.message("submitJob", documentText=jdml("cat in"), inputFile=files), "Header")
        if by_digest:
            optimise(message)
        Signer(site.ann).apply(message, {})
        if not by_digest:
            optimise(message)
        return soap.post_mtom(message, {"0@test": content}).findtext(f"{OURS}jobURI")

    assert soap.monitoring.getOutput(soap.reaches(send(b"genuine"), "done").jobURI).data == b"genuine"
    with fault("sha256") if by_digest else fault("altered", "wsse:FailedCheck"):
        send(b"swapped")


@pytest.mark.parametrize("is_signed", [False, True])
def test_no_mangled_message_makes_the_server_fail(site, is_signed):
    soap = Soap(site.server, Signer(site.ann, Signature) if is_signed else None)
    sound = soap.message("getOutput", jobURI=site.server.shell("true"), attempt=1, offset=0)
    manglings = [
        lambda element: element.getparent().remove(element),
        lambda element: element.addnext(copy.deepcopy(element)),
        lambda element: element.clear(),
        lambda element: setattr(element, "text", "é"),
        lambda element: setattr(element, "text", "0" * 5000),
        lambda element: element.attrib.update(dict.fromkeys(element.attrib, "#é")),
    ]
    for index in range(len(sound.findall(".//*"))):
        for mangle in manglings:
            mangle((message := copy.deepcopy(sound)).findall(".//*")[index])
            answer = soap.session.post(soap.url, etree.tostring(message), headers={"Content-Type": "text/xml"})
            assert b"soap:Server" not in answer.content, etree.tostring(message)


def test_username_tokens(site):
    _, user, password, _ = site.server.address
    refused(site, UsernameToken(user, "jsim_wrong"), "password is wrong", "FailedAuthentication")
    refused(site, UsernameToken(user), "needs a Username and a Password", "InvalidSecurityToken")
    refused(site, UsernameToken(user, password, use_digest=True), "send PasswordText", "UnsupportedSecurityToken")
    refused(site, None, "expired", "MessageExpired", lambda message: add_timestamp(message, age=70))

    soap = Soap(site.server)
    message = soap.message("describeQueues")
    message.find(".//{*}UsernameToken").extend([utils.WSSE.Nonce("bm9uY2U="), utils.WSU.Created(utils.get_timestamp())])
    soap.post(message)
    with fault("replay", "wsse:InvalidSecurity"):
        soap.post(message)


def test_signatures_need_settings_and_a_mistake_in_them_stops_the_start(site, server):
    with fault("soap.ca_file", "wsse:UnsupportedSecurityToken"):
        Soap(server, Signer(site.ann)).shell("true")
    site.mapfile.write_text("\nnonsense")
    state = server.state.with_name("broken")
    command = [BIN / "jsim", "serve", "--port", "0", "--state-dir", state, "--config", site.server.folder.config]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode
    assert f"soap.grid_mapfile: {site.mapfile} can't be used: line 2" in done.stderr
