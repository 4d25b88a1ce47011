"""Signing in with the proxies that Globus's grid-proxy-init makes, and delegating them for its GridFTP server."""

import base64
import http.client
import json
import os
import secrets
import shutil
import ssl
import subprocess
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from jsim_provider.client import Client, UnreachableError, grid_address
from jsim_provider.errors import DeniedError, InvalidError, NotFoundError
from jsim_provider.formats.proxy_certificates import limited_proxy
from support import BIN, ROOT, eventually, file_servers, program, until_exists
from support.accounts import unix_account
from support.daemons import USER, Daemons
from support.jsdl import run, shell_job, staged
from support.servers import Server
from support.soap import Holder, Signer, Soap, fault

pytestmark = pytest.mark.xdist_group("grid-proxies")


@pytest.fixture(scope="module")
def site():
    """Root runs jsim over TLS. The GridFTP server takes ada's certificate and root's, and serves `site.files`."""
    program("grid-proxy-init")
    with tempfile.TemporaryDirectory(prefix="jsim-grid-") as scratch, unix_account() as ada:
        (top := Path(scratch)).chmod(0o755)
        (files := top / "files").mkdir()
        (files / "in").write_text("from the grid")
        shutil.chown(files, ada.name)
        daemons = Daemons(top, os.environ)
        try:
            url = f"gsiftp://127.0.0.1:{file_servers.start_gridftp(daemons, ada.name, [USER, ada.name])}{files}"
            mapfile, crl = top / "jsim-mapfile", top / "crl.pem"
            mapfile.touch()
            revoke(top)
            trust = f'[certificates]\nca_file = "{top}/ca.pem"\ngrid_mapfile = "{mapfile}"\ncrl_file = "{crl}"\n'
            config = f'{trust}[server]\ntls = true\n[staging]\nsandboxes = "{top}/spool"\nretries = 0\n'
            server = Server(top / "state", config=config).start()
            variables = {"X509_CERT_DIR": f"{top}/certificates"}
            yield SimpleNamespace(**locals())
            server.close()
        finally:
            daemons.kill()


def revoke(top, *names):
    authority, now = x509.load_pem_x509_certificate((top / "ca.pem").read_bytes()), datetime.now(UTC)
    serials = [x509.load_pem_x509_certificate((top / f"{name}.pem").read_bytes()).serial_number for name in names]
    entries = [x509.RevokedCertificateBuilder(serial, now).build() for serial in serials]
    builder = x509.CertificateRevocationListBuilder(authority.subject, now, now + timedelta(days=1), [], entries)
    key = serialization.load_pem_private_key((top / "ca.key").read_bytes(), None, unsafe_skip_rsa_key_validation=True)
    (top / "crl.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))


@pytest.fixture(autouse=True)
def ada_is_mapped(site):
    site.mapfile.write_text(f'"/O=Grid/CN={site.ada.name}" {site.ada.name}\n')
    revoke(site.top)


def proxy_init(site, *options, of=None):
    """A proxy of ada's certificate, or of another proxy."""
    path = site.top / f"proxy-{secrets.token_hex(4)}"
    if of is None:  # Globus takes only a key that is its caller's
        of = site.top / "ada-whole.pem"
        of.touch(0o600)
        of.write_text("".join((site.top / f"{site.ada.name}.{kind}").read_text() for kind in ("pem", "key")))
    command = [program("grid-proxy-init"), "-q", "-cert", of, "-key", of, "-out", path, *options]
    subprocess.run(command, env=os.environ | site.variables, check=True)
    return path


@pytest.fixture(scope="module")
def proxy(site):
    return proxy_init(site)


def signed_in(site, file):
    return Client(grid_address(site.server.address.url, file, site.server.address.ca_file))


def signer(file):
    """The manual's."""
    exec((ROOT / "docs/reference/soap.md").read_text().split("```python\n")[2].split("```")[0], manual := {})
    return manual["Signer"](file, file)


def https(site, file, version=ssl.TLSVersion.TLSv1_3):
    context = ssl.create_default_context(cafile=site.server.address.ca_file)
    context.maximum_version = version
    context.load_cert_chain(file)
    return closing(http.client.HTTPSConnection(urlsplit(site.server.address.url).netloc, context=context))


def get(connection, path="/metrics", headers=None):
    connection.request("GET", path, headers=headers or {})
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_the_command_line_and_pywbemcli_sign_in_with_a_proxy(site, proxy, tmp_path):
    server, env = site.server, {"JSIM_STATE_DIR": str(tmp_path / "mine"), "X509_USER_PROXY": str(proxy)}
    env |= {"HOME": str(tmp_path), "REQUESTS_CA_BUNDLE": server.address.ca_file}
    server.jsim("login", server.address.url, "--grid-proxy", "--ca-file", server.address.ca_file, env=env)
    assert server.jsim("run", "-C", "/", "--", "id", "-un", env=env).stdout == f"{site.ada.name}\n"
    assert [job["owner"] for job in json.loads(server.jsim("jobs", "--json", env=env).stdout)][-1] == site.ada.name
    script = 'eval "$(jsim env)"; pywbemcli class invokemethod JSIM_BatchService GetCaller'
    shell = server.environment | env | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    assert site.ada.name in subprocess.check_output(["sh", "-c", script], env=shell, text=True)
    assert "/O=Grid/CN=" in server.jsim("grid-proxy", "delegate", "--lifetime", "1h", env=env).stdout
    shown = json.loads(server.jsim("grid-proxy", "show", "--json", env=env).stdout)
    assert datetime.fromisoformat(shown["expires_at"]) <= datetime.now(UTC) + timedelta(hours=1)
    server.jsim("grid-proxy", "rm", env=env)
    assert not list(site.top.glob("s*/**/x509up_*"))


def test_a_certificate_its_proxy_and_a_proxy_of_that_sign_in_both_ways(site, proxy):
    for file in (site.top / "ada-whole.pem", proxy, proxy_init(site, of=proxy)):
        with signed_in(site, file) as client:
            assert client.address.user == site.ada.name
            with pytest.raises(DeniedError):
                client.drain()
        soap = Soap(site.server, signer(file))
        assert soap.reaches(soap.shell("true").jobURI, "done").owner == site.ada.name


def test_a_proxy_comes_as_a_pki_path(site, proxy):
    certificates = x509.load_pem_x509_certificates(proxy.read_bytes())
    soap = Soap(site.server, Signer(SimpleNamespace(key_file=proxy, file=proxy)))

    def send(*chain, more=b""):
        message = soap.message("describeQueues")
        token = message.find(".//{*}BinarySecurityToken")
        path = b"".join(each.public_bytes(serialization.Encoding.DER) for each in chain)
        token.text = base64.b64encode(b"\x30\x82" + len(path).to_bytes(2) + path + more)
        token.set("ValueType", token.get("ValueType").replace("X509v3", "X509PKIPathv1"))
        soap.post(message)

    send(*reversed(certificates))
    with fault("must come with the certificate that signed it", "wsse:FailedAuthentication"):
        send(certificates[0])
    with fault("not an X.509", "wsse:InvalidSecurityToken"):
        send(*reversed(certificates), more=b"\0")
    with fault("at most 64 KiB", "wsse:InvalidSecurity"):
        send(more=bytes(64 << 10))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["-limited"], "limited proxy"),
        (["-independent"], "independent or restricted"),
        (["-policy", str(ROOT / ".gitignore"), "-pl", "1.2.3.4"], "independent or restricted"),
        (["-bits", "1024"], "2048 bits"),
        (["-old"], "before RFC 3820"),
        (["-draft"], "before RFC 3820"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_proxies_that_do_not_sign_in(site, options, words):
    file = proxy_init(site, *options)
    with fault(words, "wsse:FailedAuthentication"):
        Soap(site.server, signer(file)).monitoring.describeQueues()
    command = ["curl", "-sS", "--fail", "--noproxy", "*", "--cacert", site.server.address.ca_file, "--cert", file]
    assert subprocess.run([*command, f"{site.server.address.url}/metrics"], capture_output=True).returncode


def test_a_path_length_is_kept(site):
    last = proxy_init(site, of=proxy_init(site, "-path-length", "1"))  # to grid-proxy-init, 0 is no limit
    with signed_in(site, last) as client, pytest.raises(InvalidError, match="path length"):
        client.delegate_grid_proxy()


def backdated(site, proxy):
    """The same proxy, as if ada had made it two days ago."""
    old, now = x509.load_pem_x509_certificate(proxy.read_bytes()), datetime.now(UTC)
    period = now - timedelta(days=2), now - timedelta(days=1)
    builder = x509.CertificateBuilder(old.issuer, old.subject, old.public_key(), 1, *period, list(old.extensions))
    key = serialization.load_pem_private_key((site.top / f"{site.ada.name}.key").read_bytes(), None)
    new = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    return new + proxy.read_bytes().partition(b"-----END CERTIFICATE-----\n")[2]


def test_an_expired_proxy_and_a_foreign_certificate_are_refused_with_the_cause(site, proxy, tmp_path):
    file = shutil.copy(proxy, tmp_path / "proxy")
    with signed_in(site, file) as client:
        file.write_bytes(backdated(site, proxy))
        with pytest.raises(DeniedError, match="expired at"):
            client.service()
    with fault("expired at", "wsse:FailedAuthentication"):
        Soap(site.server, signer(file)).monitoring.describeQueues()
    stranger = Holder(tmp_path, "Ann", Holder(tmp_path, "Authority"))
    file.write_bytes(stranger.file.read_bytes() + stranger.key_file.read_bytes())
    with pytest.raises(UnreachableError, match="does not trust the authority"):
        signed_in(site, file)
    file.chmod(0o644)
    with pytest.raises(InvalidError, match="closed to others"):
        signed_in(site, file)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=lambda each: each.name)
def test_a_right_that_is_taken_away_counts_on_an_open_connection(site, proxy, version):
    with https(site, proxy, version) as connection:
        assert get(connection)[0] == 200
        first_socket = connection.sock
        assert get(connection, headers={"Authorization": "Basic eDpqc2ltX3g="})[0] == 401
        revoke(site.top, site.ada.name)
        assert get(connection) == (403, f"The certificate of /O=Grid/CN={site.ada.name} is revoked\n")
        revoke(site.top)
        for line, status in ((f'"/O=Grid/CN={site.ada.name}" no-such-user', 403), ("", 403), ("nonsense", 503)):
            site.mapfile.write_text(line)
            assert get(connection)[0] == status
        assert connection.sock is first_socket


@pytest.mark.parametrize("version", ["--tls-max 1.2", "--tlsv1.3"])
def test_a_client_that_would_resume_its_session_stays_signed_in(site, proxy, version):
    url = f"{site.server.address.url}/metrics"
    command = [program("curl"), "-sS", "--fail", "--noproxy", "*", "--cacert", site.server.address.ca_file]
    options = ["--cert", proxy, *version.split(), "-H", "Connection: close", "--fail-early"]
    subprocess.run([*command, *options, url, url, url], check=True, capture_output=True)


def test_a_certificate_does_not_open_the_console_or_pass_through_a_tls_proxy(site, proxy, start_server):
    with https(site, proxy) as connection:
        assert get(connection, "/console/jobs")[0] == 401
    behind = '[server]\ntls = true\ntls_proxies = ["127.0.0.1"]\npublic_url = "https://localhost"'
    with pytest.raises(DeniedError, match="needs a user name"):
        signed_in(SimpleNamespace(server=start_server(config=site.trust + behind)), proxy)


def copy_job(site, client, script="cp a b"):
    name = secrets.token_hex(4)
    files = staged("a", f"{site.url}/in"), staged("b", target=f"{site.url}/{name}")
    return client.submit_document(shell_job(script, *files), environment=site.variables).id, site.files / name


@pytest.mark.parametrize("is_other", [False, True], ids=["own", "other"])
def test_a_delegated_proxy_moves_a_jobs_files_also_after_a_crash(site, proxy, is_other):
    server = site.server

    def client():
        return server.client_as(site.ada.name, site.ada.password) if is_other else server.client

    assert server.finished(copy_job(site, client())[0]).status_code == "stage_in_failed"
    assert client().delegate_grid_proxy(proxy).subject == f"/O=Grid/CN={site.ada.name}"
    server.kill()
    server.start()
    job, copy = copy_job(site, client())
    assert server.finished(job).status == "Completed"
    assert copy.read_text() == "from the grid"
    client().delete_grid_proxy()
    with pytest.raises(NotFoundError):
        client().grid_proxy()
    assert server.finished(copy_job(site, client())[0]).status_code == "stage_in_failed"
    assert not list(site.top.glob("s*/**/x509up_*"))


def test_a_new_proxy_replaces_an_expired_one_for_a_job_under_way(site, proxy):
    with signed_in(site, proxy) as client:
        client.delegate_grid_proxy()
        go = site.top / "go"
        job, copy = copy_job(site, client, f"echo started; {until_exists(go)}; cp a b")
        site.server.first_output(job)
        ends_at = client.delegate_grid_proxy(lifetime=2).expires_at
        eventually(lambda: datetime.now(UTC) > ends_at + timedelta(seconds=1))
        go.touch()
        assert "expired" in site.server.finished(job).status
        client.delegate_grid_proxy()
        client.stage_out(job)
        assert copy.read_text() == "from the grid"
        client.delete_grid_proxy()


def test_a_job_with_delegation_has_a_limited_proxy_of_its_own(site, proxy, tmp_path):
    script = f'grid-proxy-info -type; globus-url-copy {site.url}/in -; echo; echo "$X509_USER_PROXY"'
    with signed_in(site, proxy) as client:
        client.delegate_grid_proxy()
        job = run(site.server, script, client=client, environment=site.variables, delegation=True)
        kind, content, path = client.output(job.id).decode().splitlines()
        assert (kind, content) == ("RFC 3820 compliant limited proxy", "from the grid")
        assert (os.stat(path).st_uid, os.stat(path).st_mode & 0o777) == (site.ada.uid, 0o600)
        with pytest.raises(DeniedError, match="limited proxy"):
            signed_in(site, shutil.copy(path, tmp_path / "taken"))
        plain = run(site.server, 'echo "[$X509_USER_PROXY]"', client=client)
        assert client.output(plain.id) == b"[]\n"
        with pytest.raises(NotFoundError):
            site.server.client.grid_proxy()
        client.delete_grid_proxy()


def test_delegation_over_soap_and_what_it_refuses(site, proxy):
    port = Soap(site.server, signer(proxy)).submission
    chain = limited_proxy(proxy.read_bytes(), port.requestGridProxy().encode(), 600).decode()
    for wrong, words in (("nonsense", "no X.509"), (proxy.read_text(), "key of the open"), (" " * 70000, "64 KiB")):
        with fault(words):
            port.putGridProxy(wrong)
    assert port.putGridProxy(chain).subject == f"/O=Grid/CN={site.ada.name}"
    with fault("No request"):
        port.putGridProxy(chain)
    with signed_in(site, proxy) as client:
        assert site.server.finished(copy_job(site, client)[0]).status == "Completed"
        port.deleteGridProxy()
        with pytest.raises(NotFoundError):
            client.grid_proxy()
    assert (site.ada.name, "delegate", "a grid proxy") in [entry[1:] for entry in site.server.client.audit_log()]


def test_a_viewer_and_a_jobs_credential_delegate_nothing(site, proxy):
    server = site.server
    job = server.shell("echo $JSIM_PASSWORD; sleep 600", delegation=True)
    logins = ("auditor", server.client.add_account("auditor")), (USER, server.first_output(job).decode().strip())
    for client in (server.client_as(*login) for login in logins):
        for attempt in (lambda: client.delegate_grid_proxy(proxy), client.grid_proxy, client.delete_grid_proxy):  # noqa: B023
            with pytest.raises(DeniedError):
                attempt()
    server.client.cancel(job)
