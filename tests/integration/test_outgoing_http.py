"""The client behind prefixes, redirects and proxies, and the requests that it must not send."""

import select
import socket
import socketserver
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jsim_provider.client import Address, Client, UnreachableError
from jsim_provider.client.transport import HttpSession
from jsim_provider.errors import JsimError, RefusedError
from jsim_provider.server.certificates import generate


@contextmanager
def serving(listener):
    listener.daemon_threads = True
    listener.heard = []
    listener.url = f"http://127.0.0.1:{listener.server_address[1]}"
    with listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        try:
            yield listener
        finally:
            listener.shutdown()


def web_server(*answers):
    """Gives each raw answer in turn, and hangs up for an empty one. `heard` has the paths that were asked for."""
    remaining = list(answers)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.server.heard.append(self.path)
            reply = remaining.pop(0)
            self.wfile.write(reply)
            self.close_connection = not reply

        do_GET = do_POST = do_PUT = answer

    return serving(ThreadingHTTPServer(("127.0.0.1", 0), Handler))


def tunnel_to(port):
    """A proxy that leads every CONNECT to one loopback port. `heard` has the heads of the requests."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.server.heard.append(self.request.recv(65536).decode())
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(("127.0.0.1", port)) as far:
                other_end = {self.request: far, far: self.request}
                while True:
                    ready = select.select(list(other_end), [], [])[0][0]
                    data = ready.recv(65536)
                    if not data:
                        return
                    other_end[ready].sendall(data)

    return serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))


def port_of(server):
    return int(server.address.url.rpartition(":")[2])


EMPTY = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


@pytest.mark.parametrize(
    ("path", "asked"),
    [
        ("/", "/cimom"),
        ("/batch/a b/", "/batch/a%20b/cimom"),
        ("/cimom", "/cimom"),
        ("/batch/cimom", "/batch/cimom"),
    ],
)
def test_a_path_in_the_address_is_a_prefix(path, asked):
    with web_server(EMPTY) as web, closing(HttpSession(Address(web.url + path, "ada", "secret"))) as session:
        session.request("POST", "/cimom").read()
    assert web.heard == [asked]


def test_a_redirect_is_named_and_not_followed(shared_server):
    with web_server(EMPTY) as target:
        redirect = f"HTTP/1.1 308 Moved\r\nLocation: {target.url}/\x1b[2J\r\nContent-Length: 0\r\n\r\n".encode()
        with web_server(redirect) as web:
            login = {"JSIM_URL": web.url, "JSIM_USER": "ada", "JSIM_PASSWORD": "secret"}
            said = shared_server.jsim("jobs", env=login, code=1).stderr
    assert f"The server at {web.url} redirects to {target.url}/\\x1b[2J (HTTP 308)" in said
    assert target.heard == []


def test_a_request_is_not_repeated_when_the_kept_connection_breaks():
    with web_server(EMPTY, b"", EMPTY) as web, closing(HttpSession(Address(web.url, "ada", "secret"))) as session:
        session.request("POST", "/first").read()
        with pytest.raises(UnreachableError, match="closed"):
            session.request("POST", "/second")
        session.request("POST", "/third").read()
    assert web.heard == ["/first", "/second", "/third"]


def test_what_stops_an_upload_is_what_the_caller_hears():
    def read(most):
        raise RefusedError("The disk failed")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = Address(f"http://127.0.0.1:{listener.getsockname()[1]}", "ada", "secret")
        with pytest.raises(RefusedError, match="disk"):
            HttpSession(address).upload("/file", read, 10)


def test_silence_ends_a_request():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        session = HttpSession(Address(f"http://127.0.0.1:{listener.getsockname()[1]}", "ada", "secret"))
        session.silence_seconds = 0.05
        with pytest.raises(UnreachableError, match="timed out"):
            session.request("GET", "/")


def test_no_proxy_hears_of_a_server_on_loopback(shared_server):
    with tunnel_to(port_of(shared_server)) as proxy:
        names = ("http_proxy", "https_proxy", "all_proxy")
        variables = dict.fromkeys([*names, *map(str.upper, names)], proxy.url) | {"no_proxy": "", "NO_PROXY": ""}
        shared_server.jsim("run", "true", env=variables)
    assert proxy.heard == []


def test_https_goes_through_the_proxy_unless_no_proxy_names_the_host(start_server, tmp_path, monkeypatch):
    host = "batch.localhost"  # which libcurl resolves to loopback by itself, and we take for any other name
    certificate = tmp_path / "c.pem"
    generate([host, "127.0.0.1"], certificate, tmp_path / "k.pem")
    server = start_server(config=f'[server]\ncertificate = "{certificate}"\nkey = "{tmp_path}/k.pem"')
    port = port_of(server)
    address = server.address._replace(url=f"https://{host}:{port}", ca_file=str(certificate))
    with tunnel_to(port) as proxy:
        monkeypatch.setenv("https_proxy", proxy.url)
        for exempt in ("", host):
            monkeypatch.setenv("no_proxy", exempt)
            with Client(address) as client:
                assert client.queue("default").name == "default"
    (head,) = proxy.heard
    assert head.startswith(f"CONNECT {host}:{port} ")
    assert "authorization" not in head.lower()

    monkeypatch.setenv("no_proxy", "elsewhere.test")
    with pytest.raises(UnreachableError, match="proxy"):
        Client(address).queues()


def test_a_ca_file_takes_the_place_of_the_system_s_authorities(start_server, tmp_path, monkeypatch):
    server = start_server(config="[server]\ntls = true")
    monkeypatch.setenv("SSL_CERT_FILE", server.address.ca_file)
    with Client(server.address._replace(ca_file=None)) as client:
        client.service()
    generate(["127.0.0.1"], tmp_path / "c.pem", tmp_path / "k.pem")
    with pytest.raises(JsimError, match="is not trusted"):
        Client(server.address._replace(ca_file=str(tmp_path / "c.pem"))).service()
