"""The server that root runs for a whole host. JSIM_SHARED_DIR keeps it away from this machine's own /run."""

import json
import shlex
import socket
import stat
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from jsim_provider.client import UnreachableError
from jsim_provider.client.shared_server import shared_address
from jsim_provider.errors import DeniedError
from support import BIN, program
from support.accounts import administer, unix_account
from support.daemons import free_ports
from support.servers import Server

SHARED = "[server]\nshared = true\n"


@pytest.fixture(scope="module")
def ada():
    with unix_account() as account:
        yield account


@pytest.fixture
def shared(ada):
    """A short path, as a socket needs, and one that every account can reach."""
    with tempfile.TemporaryDirectory(prefix="jsim-run-") as run:
        Path(run).chmod(0o755)
        yield Path(run, "jsim")


@pytest.fixture
def serve(shared, tmp_path):
    with ExitStack() as stack:

        def start(config=SHARED, name="state"):
            server = stack.enter_context(closing(Server(tmp_path / name, config=config)))
            server.environment["JSIM_SHARED_DIR"] = str(shared)
            return server.start()

        yield start


def as_user(account):
    # The capability only lets the account read a checkout and a Python that lie under root's home.
    may_read = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return [program("setpriv"), f"--reuid={account.uid}", "--regid=100", "--clear-groups", *may_read]


@pytest.fixture
def jsim(ada, shared):
    def run(*arguments, code=0, account=ada):
        environment = {"PATH": "/usr/bin:/bin", "HOME": str(account.home), "JSIM_SHARED_DIR": str(shared)}
        command = [*as_user(account), BIN / "jsim", *arguments]
        done = subprocess.run(command, env=environment, cwd=account.home, capture_output=True, text=True)
        assert done.returncode == code, done
        assert not (account.home / ".local").exists(), "a private server was started, or a login was saved"
        return done.stdout + done.stderr

    return run


def token_from(jsim):
    return dict(shlex.split(line)[1].split("=") for line in jsim("env").splitlines())["PYWBEMCLI_PASSWORD"]


@pytest.mark.parametrize("settings", ["", "tls = true"])
def test_a_user_finds_it_and_is_known_with_nothing_set_up(serve, jsim, ada, shared, settings):
    server = serve(SHARED + settings)
    assert jsim("run", "--", "id", "-un") == f"{ada.name}\n"
    assert [job.owner for job in server.client.jobs()] == [ada.name]
    assert "Only an administrator" in jsim("stop", code=1)
    assert jsim("console").startswith(server.address.url)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [shared, *shared.iterdir()]}
    assert modes.pop("ca.pem", 0o644) == 0o644
    assert modes == {"jsim": 0o755, "socket": 0o666, "lock": 0o600}


def test_while_it_is_down_no_private_server_starts(serve, jsim):
    server = serve()
    token = token_from(jsim)
    server.stop()
    assert "shared server" in jsim("run", "--", "true", code=1)
    server.start()
    assert token_from(jsim) == token  # or `jsim run` would not take it for the server that it had


def test_the_role_is_the_one_that_the_name_has(serve, jsim, ada):
    server = serve()
    token = token_from(jsim)
    server.client.set_role(ada.name, "viewer")
    assert json.loads(jsim("jobs", "--json")) == []
    assert "read-only" in jsim("run", "--", "true", code=1)
    server.client.remove_account(ada.name)
    assert f"does not admit {ada.name}" in jsim("run", "--", "true", code=1)
    with pytest.raises(DeniedError):
        server.client_as(ada.name, token).service()


def test_the_token_is_one_users_and_ends_with_their_password(serve, jsim, ada):
    server = serve()
    token = token_from(jsim)
    assert server.client_as(ada.name, token).service()
    with pytest.raises(DeniedError):
        server.client_as("root", token).service()
    administer("chpasswd", input=f"{ada.name}:another-{ada.password}\n")
    with pytest.raises(DeniedError):
        server.client_as(ada.name, token).service()
    jsim("status")


def test_the_token_is_no_good_from_another_host(serve, jsim, ada):
    server = serve(SHARED + 'tls_proxies = ["127.0.0.1"]\npublic_url = "https://batch.test"')
    connection = server.client_as(ada.name, token_from(jsim)).connection
    for client, status in (("127.0.0.1", 200), ("198.51.100.7", 401)):
        with closing(connection.request("GET", "/metrics", headers={"X-Forwarded-For": client})) as response:
            assert response.status == status


def test_by_default_it_is_shared_unless_any_port_will_do(serve, jsim, shared, tmp_path):
    private = serve(config="")
    assert not shared.exists()
    assert "No server is running" in jsim("status", code=1)
    (port,) = free_ports(1)
    command = [BIN / "jsim", "serve", "--port", str(port), "--state-dir", tmp_path / "fixed"]
    with subprocess.Popen(command, env=private.environment, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            assert f":{port}" in jsim("status")
            assert "No server is running" in private.jsim("stop", "--state-dir", tmp_path / "none", code=1).stderr
            (tmp_path / "second.toml").write_text(SHARED)
            second = ["--port", "0", "--state-dir", tmp_path / "second", "--config", tmp_path / "second.toml"]
            assert "another server is shared there" in private.jsim("serve", *second, code=1).stderr
        finally:
            process.terminate()


def test_a_listener_that_is_not_roots_is_not_taken_for_it(ada, shared, monkeypatch):
    shared.mkdir()
    (shared / "lock").touch()
    monkeypatch.setenv("JSIM_SHARED_DIR", str(shared))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(shared / "socket"))
        listen = f"import socket; socket.socket(fileno={listener.fileno()}).listen()"
        subprocess.run([*as_user(ada), sys.executable, "-c", listen], pass_fds=[listener.fileno()], check=True)
        with pytest.raises(UnreachableError, match="not run by root"):
            shared_address()
