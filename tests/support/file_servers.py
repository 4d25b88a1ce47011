"""Real file servers on loopback, for staging."""

import base64
import os
import shutil
import socket
import ssl
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support import eventually, program
from support.daemons import free_ports

PASSWORD = "s3cr3t"


class _Handler(SimpleHTTPRequestHandler):
    """`server.script` lists what to do with the next requests: a status, "cut", or an event to stall on."""

    def log_message(self, *_):
        pass

    def _is_served(self):
        self.server.requests.append((self.command, self.path))
        step = self.server.script.pop(0) if self.server.script else None
        login = "Basic " + base64.b64encode(f"ada:{PASSWORD}".encode()).decode()
        if self.server.needs_login and self.headers["Authorization"] != login:
            step = 401
        if isinstance(step, int):
            self.send_error(step)
        elif isinstance(step, str) and step != "cut":
            self.send_response(302)
            self.send_header("Location", step)
            self.end_headers()
        elif step:
            if self.command == "GET":
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 1000\r\n\r\n" + b"x" * 500)
            if step != "cut":
                step.wait(60)
        return step is None

    def do_GET(self):
        if self._is_served():
            super().do_GET()

    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self._is_served():
            (path := Path(self.translate_path(self.path))).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(body)
            self.send_response(201)
            self.end_headers()


@contextmanager
def web_server(folder, identity=None, needs_login=False):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*identity)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.script, server.requests, server.needs_login = [], [], needs_login
        server.url = f"http{'s' * bool(identity)}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()


def _await_greeting(port):
    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0 and probe.recv(1)

    eventually(answers)
    return port


def start_ftp(daemons, folder):
    (port,) = free_ports(1)
    login = ["-u", "ada", "-P", PASSWORD]
    daemons.start(
        "ftp", sys.executable, "-m", "pyftpdlib", "-i", "127.0.0.1", "-p", str(port), "-w", "-d", folder, *login
    )
    return _await_greeting(port)


def start_sshd(daemons):
    """Gives its port and its line for known_hosts."""
    (port,) = free_ports(1)
    daemons.run(program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", "host_key")
    os.makedirs("/run/sshd", exist_ok=True)
    settings = [f"ListenAddress=127.0.0.1:{port}", "PidFile=none", "Subsystem=sftp internal-sftp", "MaxStartups=100"]
    options = [f"-o{each}" for each in settings]
    daemons.start("sshd", program("sshd"), "-De", "-f", os.devnull, "-h", daemons.folder / "host_key", *options)
    return _await_greeting(port), f"[127.0.0.1]:{port} {(daemons.folder / 'host_key.pub').read_text()}"


def make_grid(daemons, users):
    """An authority as Globus's tools want it, and certificates for the host and for each of `users`."""
    openssl, folder = program("openssl"), daemons.folder

    def issue(name, common_name, *options):
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        daemons.run(
            openssl,
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-subj",
            f"/O=Grid/CN={common_name}",
            *files,
            *options,
        )

    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    issue("ca", "Authority")
    issue(
        "host", "localhost", *signed, "-addext", f"subjectAltName=DNS:localhost,DNS:{socket.gethostname()},IP:127.0.0.1"
    )
    for user in users:
        issue(user, user, *signed)
        for suffix in ("key", "pem"):
            shutil.chown(folder / f"{user}.{suffix}", user)
    (trusted := folder / "certificates").mkdir()
    digest = daemons.run(openssl, "x509", "-in", "ca.pem", "-noout", "-hash").strip()
    shutil.copy(folder / "ca.pem", trusted / f"{digest}.0")
    policy = (
        "access_id_CA X509 '/O=Grid/CN=Authority'\npos_rights globus CA:sign\ncond_subjects globus '\"/O=Grid/*\"'\n"
    )
    (trusted / f"{digest}.signing_policy").write_text(policy)


def start_gridftp(daemons, login, users):
    """Maps a certificate for each of `users` to `login`. Gives its port; a user's variables are `grid_variables`."""
    program("globus-url-copy")
    folder, (port,) = daemons.folder, free_ports(1)
    make_grid(daemons, users)
    (folder / "grid-mapfile").write_text("".join(f'"/O=Grid/CN={user}" {login}\n' for user in users))
    variables = [f"{name}={value}" for name, value in grid_variables(folder, "host").items()]
    loopback = ["-control-interface", "127.0.0.1", "-data-interface", "127.0.0.1", "-disable-usage-stats"]
    server = [program("globus-gridftp-server"), "-daemon", "-p", str(port), *loopback]
    daemons.start("gridftp", "env", f"GRIDMAP={folder}/grid-mapfile", *variables, *server)
    return _await_greeting(port)


def grid_variables(folder, user):
    return {
        "X509_CERT_DIR": f"{folder}/certificates",
        "X509_USER_CERT": f"{folder}/{user}.pem",
        "X509_USER_KEY": f"{folder}/{user}.key",
    }
