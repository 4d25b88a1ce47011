"""HTTPS, and what is refused without it. Addresses off loopback exist only in a namespace that the test makes."""

import json
import os
import subprocess
from contextlib import ExitStack

import pytest
import pywbem

from jsim_provider.client import Client, UnreachableError
from jsim_provider.errors import InvalidError
from jsim_provider.mock import mock_connection
from jsim_provider.server.certificates import generate
from jsim_provider.state_folder import Address
from support import BIN, ROOT, eventually, program
from support.listeners import let_pywbem_choose_whom_to_trust
from support.servers import Server

SERVER, PROXY, STRANGER = "192.0.2.1", "192.0.2.2", "192.0.2.3"


@pytest.fixture(autouse=True)
def _trust(monkeypatch):
    let_pywbem_choose_whom_to_trust(monkeypatch)


@pytest.fixture
def site(tmp_path):
    """A folder with an authority, and a certificate for localhost that it signed."""

    def make(name, *options):
        new = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={name}"]
        command = [program("openssl"), "req", "-x509", *new, "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*command, *options], cwd=tmp_path, check=True, capture_output=True)

    make("ca", "-addext", "keyUsage=keyCertSign")
    make("site", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=DNS:localhost")
    return tmp_path


def test_every_client_trusts_the_generated_certificate_which_is_kept(start_server):
    server = start_server(config="[server]\ntls = true")
    address = json.loads((server.state / "connection.json").read_text())
    assert address["url"].startswith("https://127.0.0.1:")
    assert (server.state / "tls-key.pem").stat().st_mode & 0o077 == 0
    assert server.jsim("run", "--", "echo", "hello").stdout == "hello\n"
    assert server.wbem().EnumerateInstances("CIM_BatchSAP")[0]["URL"] == f"{address['url']}/cimom"

    listing, home = ["instance", "enumerate", "CIM_BatchQueue", "--no"], {"HOME": str(server.state.parent)}
    script = f'eval "$({BIN}/jsim env)"; {BIN}/pywbemcli {" ".join(listing)}'
    assert "default" in server.run("/bin/sh", "-c", script, env=home).stdout
    assert "default" in server.run("pywbemcli", "-m", ROOT / "mock_env/jsim_mock.py", *listing, env=home).stdout

    with pytest.raises(UnreachableError, match=r"--ca-file.*self-signed"):
        Client(server.address._replace(ca_file=None)).service()
    with pytest.raises(UnreachableError):
        Client(server.address._replace(url=address["url"].replace("https", "http"))).service()

    certificate = server.state / "tls-certificate.pem"
    first = certificate.read_text()
    server.stop()
    server.start().stop()
    assert certificate.read_text() == first
    server.folder.config.write_text('[server]\ntls = true\npublic_url = "https://batch.test"')
    assert server.start().client.service()
    assert certificate.read_text() != first


def test_the_mocks_own_server_stays_on_plain_loopback(tmp_path):
    folder = Server(tmp_path / "state", config="[server]\ntls = true").folder
    with mock_connection(folder.path) as mock:
        assert mock.EnumerateInstances("CIM_BatchSAP")[0]["URL"].startswith("http://127.0.0.1:")


def test_the_sites_certificate_is_served_under_a_name_that_it_has(start_server, site):
    settings = f'certificate = "{site}/site.pem"\nkey = "{site}/site.key"\nca_file = "{site}/ca.pem"'
    server = start_server(config=f"[server]\n{settings}")
    assert server.address.url.startswith("https://localhost:")
    assert server.finished(server.shell("true")).state == "succeeded"
    assert server.wbem().EnumerateInstanceNames("CIM_BatchJob")
    with pytest.raises(pywbem.ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
        pywbem.WBEMConnection(server.address.url).EnumerateInstanceNames("CIM_BatchJob")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('certificate = "{}/none.pem"', "none.pem"),
        ('certificate = "{0}/site.pem"\nkey = "{0}/ca.key"', "can't be used"),
        ('certificate = "{0}/ca.pem"\nkey = "{0}/ca.key"', "valid for none of"),
        ('key = "{}/site.key"', "`certificate`"),
        ('tls_proxies = ["127.0.0.1"]', "public_url"),
        ('tls_proxies = ["proxy"]\npublic_url = "https://batch.test"', "tls_proxies"),
        ('public_url = "http://batch.test"', "public_url"),
        ('[indications]\nca_file = "{}/site.key"', "indications.ca_file"),
    ],
)
def test_bad_settings_name_their_cause(site, settings, cause):
    server = Server(site / "refused", config=f"[server]\n{settings.format(site)}")
    done = subprocess.run(
        [BIN / "jsim", "serve", "--port", "0"], env=server.environment, capture_output=True, timeout=60
    )
    assert done.returncode
    assert cause in done.stderr.decode()
    assert b"Traceback" not in done.stderr


@pytest.mark.parametrize("host", [SERVER, "batch.test", "127.0.0.1.test", "[2001:db8::1]"])
def test_the_client_sends_no_password_in_plain_http_off_loopback(host):
    with pytest.raises(InvalidError, match="plain HTTP"):
        Client(Address(f"http://{host}:5988", "me", "secret"))


class Island:
    """A network namespace with three addresses of its own, and no way out."""

    def __init__(self, stack, folder):
        self._stack = stack
        self.folder = folder
        self.environment = Server(folder / "state").environment
        self._enter = []
        ip = program("ip")
        script = f"{ip} link set lo up && for a in {SERVER} {PROXY} {STRANGER}; do {ip} addr add $a dev lo; done"
        as_root = ["--map-root-user"] * (os.geteuid() != 0)
        holder = self.start(program("unshare"), "--net", *as_root, "sh", "-c", f"{script} && echo && exec sleep 300")
        assert holder.stdout.readline()
        user = ["--user", "--preserve-credentials"] * len(as_root)
        self._enter = [program("nsenter"), "--target", str(holder.pid), "--net", *user]

    def start(self, *command):
        log = self._stack.enter_context((self.folder / "log").open("ab"))
        process = subprocess.Popen([*self._enter, *command], stdout=subprocess.PIPE, stderr=log, env=self.environment)
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        return process

    def serve(self, *options):
        assert self.start(BIN / "jsim", "serve", *options).stdout.readline(), (self.folder / "log").read_text()
        return json.loads((self.folder / "state/connection.json").read_text())

    def run(self, *command, **variables):
        environment = self.environment | variables
        return subprocess.run([*self._enter, *command], capture_output=True, text=True, env=environment, timeout=60)

    def curl(self, source, url, *options):
        command = [program("curl"), "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}"]
        return self.run(*command, "--interface", source, *options, url).stdout


@pytest.fixture
def island(tmp_path):
    with ExitStack() as stack:
        yield Island(stack, tmp_path)


@pytest.mark.parametrize("host", ["0.0.0.0", SERVER])
def test_off_loopback_needs_tls(island, host):
    refused = island.run(BIN / "jsim", "serve", "--host", host)
    assert refused.returncode
    assert "--tls" in refused.stderr

    address = island.serve("--host", host, "--tls")
    assert island.run(BIN / "jsim", "status").returncode == 0
    assert island.curl(STRANGER, f"https://{SERVER}:5988/healthz", "--cacert", address["ca_file"]) == "200"
    assert island.curl(STRANGER, f"http://{SERVER}:5988/healthz") == "000"


NGINX = """
daemon off; master_process off; user root; pid {folder}/nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}; proxy_temp_path {folder};
    fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{
        listen {proxy}:443 ssl; ssl_certificate {folder}/c.pem; ssl_certificate_key {folder}/k.pem;
        location / {{
            proxy_pass http://{server}:5988; proxy_bind {proxy}; proxy_http_version 1.1;
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
        }}
    }}
}}
"""


def test_behind_nginx_the_client_is_known_and_nobody_goes_round(island, tmp_path):
    generate([PROXY], tmp_path / "c.pem", tmp_path / "k.pem")
    (tmp_path / "nginx.conf").write_text(NGINX.format(folder=tmp_path, proxy=PROXY, server=SERVER))
    settings = f'[server]\nhost = "{SERVER}"\ntls_proxies = ["{PROXY}"]\npublic_url = "https://{PROXY}"\n'
    (tmp_path / "jsim.toml").write_text(settings + "[users]\npam = false")
    address = island.serve("--config", tmp_path / "jsim.toml")
    island.start(program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf")
    trust = "--cacert", tmp_path / "c.pem"
    eventually(lambda: island.curl(STRANGER, f"https://{PROXY}/healthz", *trust) == "200")

    assert address["url"].startswith("http://127.0.0.1:")
    assert island.run(BIN / "jsim", "status").returncode == 0
    login = "-u", address["user"], "-p", address["password"], "--ca-certs", tmp_path / "c.pem"
    listing = "-s", f"https://{PROXY}:443", *login, "instance", "enumerate", "JSIM_BatchSAP"
    assert (
        f'"https://{PROXY}/cimom"' in island.run(BIN / "pywbemcli", *listing, HOME=str(tmp_path), no_proxy="*").stdout
    )

    claim = "-H", "X-Forwarded-For: 192.0.2.99"
    assert island.curl(STRANGER, f"https://{PROXY}/cimom", *trust, "-u", "me:wrong", *claim) == "401"
    assert f"Failed login as 'me' from {STRANGER}" in (tmp_path / "log").read_text()
    direct = f"http://{SERVER}:5988/healthz"
    assert island.curl(STRANGER, direct, *claim) == "403"
    assert island.curl(PROXY, direct, "-H", "X-Forwarded-Proto: http") == "403"
    assert island.curl(PROXY, direct, "-H", "X-Forwarded-For: unknown") == "200"
