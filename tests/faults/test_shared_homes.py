"""A state folder that several hosts see. Another host is another UTS namespace, and NFS is a FUSE mount."""

import http.client
import json
import os
import socket
import sqlite3
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jsim_provider.client import Client, UnreachableError
from jsim_provider.host.mounts import Mount
from support import BIN, program, until_exists
from support.servers import Server

ON_SECOND_HOST = ["unshare", "--uts", "sh", "-c", 'hostname second-node && exec "$@"', "sh"]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="namespaces and mounts need root")


@contextmanager
def stranger(port=0, relay_to=None):
    """A web server that keeps the head of each request in `heard`. It may pass challenges on to a true server."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def answer(self):
            listener.heard.append(str(self.headers).lower())
            self.send_response(200)
            if relay_to:
                with closing(http.client.HTTPConnection(relay_to.removeprefix("http://"))) as true_server:
                    true_server.request("GET", self.path, headers=dict(self.headers))
                    self.send_header("Jsim-Proof", true_server.getresponse().headers["Jsim-Proof"])
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as listener:
        listener.heard, listener.url = [], f"http://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        try:
            yield listener
        finally:
            listener.shutdown()
    assert listener.heard
    assert not any("authorization" in head for head in listener.heard)


@contextmanager
def rewritten(path, **changes):
    original = path.read_text()
    path.write_text(json.dumps(json.loads(original) | changes))
    try:
        yield
    finally:
        path.write_text(original)


def on_second_host(server, *arguments, **options):
    command = [*ON_SECOND_HOST, BIN / "jsim", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=server.environment, timeout=60, **options)


@pytest.mark.parametrize("command", ["jobs", "run -- true", "env", "console", "stop", "backup copy"])
def test_on_another_host_no_command_sends_the_password_and_each_names_the_host(shared_server, tmp_path, command):
    with stranger() as other, rewritten(shared_server.state / "connection.json", url=other.url, host="first-node"):
        done = shared_server.jsim(*command.split(), code=1, cwd=tmp_path)
    assert "the host first-node" in done.stderr
    assert shared_server.address.password not in done.stdout


def test_a_stranger_cannot_borrow_the_server_s_proof(shared_server):
    file = shared_server.state / "connection.json"
    with stranger(relay_to=shared_server.address.url) as other, rewritten(file, url=other.url):
        assert "sent no password" in shared_server.jsim("jobs", code=1).stderr


def test_a_client_that_outlives_its_server_does_not_trust_the_port(server):
    with Client(state_dir=server.state) as client:
        client.service()
        server.kill()
        with stranger(int(server.address.url.rpartition(":")[2])), pytest.raises(UnreachableError, match="no password"):
            client.service()


def test_an_address_that_names_no_host_is_used_if_its_owner_listens_there(shared_server, tmp_path):
    """As a server of the earlier release wrote it."""
    url, user, password, _ = shared_server.address
    file = tmp_path / "connection.json"
    file.write_text(json.dumps({"url": url, "user": user, "password": password}))
    shared_server.jsim("jobs", "--state-dir", tmp_path)


@needs_root
def test_a_saved_login_goes_only_to_its_host_and_to_the_account_that_listened(shared_server, tmp_path):
    folder = ["--state-dir", tmp_path]
    shared_server.jsim("login", shared_server.address.url, *folder, input=shared_server.address.password)
    shared_server.jsim("jobs", *folder)
    with stranger() as other:
        with rewritten(tmp_path / "login.json", url=other.url):
            assert f"the host {socket.gethostname()}" in on_second_host(shared_server, "jobs", *folder).stderr
        with rewritten(tmp_path / "login.json", url=other.url, listener=12345):
            assert "jsim login" in shared_server.jsim("jobs", *folder, code=1).stderr


@needs_root
def test_a_second_server_is_told_where_the_first_is(shared_server):
    refusal = on_second_host(shared_server, "serve", "--port", "0").stderr
    assert f"on the host {socket.gethostname()}" in refusal


@pytest.fixture
def shared_home(tmp_path):
    disk, home = tmp_path / "disk", tmp_path / "home"
    disk.mkdir()
    home.mkdir()
    subprocess.run([program("bindfs"), disk, home], check=True)
    yield home
    subprocess.run(["umount", "--lazy", home], check=True)


@needs_root
def test_on_a_shared_file_system_the_store_maps_no_file_and_is_the_server_s_alone(shared_home, tmp_path):
    with closing(Server(shared_home / "state").start()) as server:
        job = server.finished(server.shell("echo kept")).id
        assert not (server.state / "jsim.db-shm").exists()
        other = sqlite3.connect(server.folder.database, timeout=0)
        with closing(other), pytest.raises(sqlite3.OperationalError, match="locked"):
            other.execute("SELECT count(*) FROM jobs")
        server.client.back_up(tmp_path / "backup")
        server.kill()
        assert server.start().client.output(job) == b"kept\n"
        assert not server.client.service().draining


@needs_root
def test_no_server_starts_on_another_host_while_jobs_run_on_the_first(shared_home, tmp_path):
    with closing(Server(shared_home / "state").start()) as server:
        job = server.shell(f"echo up; {until_exists(tmp_path / 'go')}")
        server.first_output(job)
        server.stop()
        assert f"still run on the host {socket.gethostname()}" in on_second_host(server, "serve", "--port", "0").stderr
        (tmp_path / "go").touch()
        assert server.start().finished(job).state == "succeeded"
        server.stop()
        server.prefix = ON_SECOND_HOST
        assert server.start().finished(server.shell("true")).id == "2"


def test_a_mount_that_keeps_its_locks_to_itself_is_known():
    mount = Mount("nfs", frozenset(["rw", "vers=3", "nolock", "local_lock=all"]))
    assert (mount.is_shared, mount.local_lock_options) == (True, ["local_lock=all", "nolock"])
    assert Mount("nfs4", frozenset(["rw", "local_lock=none"])).local_lock_options == []
    assert not Mount("ext4", frozenset()).is_shared
