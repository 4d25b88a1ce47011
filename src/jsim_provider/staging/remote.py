"""One try at moving one file to or from another host: by libcurl, or by globus-url-copy."""

import os
import re
import shutil
import socket
import string
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast
from urllib.parse import quote, unquote_to_bytes, urlsplit

import pycurl

from jsim_provider.batch.network import Rules, permits_tcp
from jsim_provider.batch.transfers import Credential, scheme_of, shown_uri
from jsim_provider.errors import DeniedError, InvalidError, JsimError, RefusedError, UnsupportedError
from jsim_provider.formats.kept_files import Creation

Progress = Callable[[int, int], None]  # bytes so far, and in all (0 if unknown)

# Those that a transfer may use, through any redirects.
_PROTOCOLS = {
    "http": pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
    "https": pycurl.PROTO_HTTPS,
    "ftp": pycurl.PROTO_FTP,
    "sftp": pycurl.PROTO_SFTP,
}
_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")
_BUFFER_BYTES = 1 << 20
_GRIDFTP_PORT = 2811
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_TRANSIENT_ERRORS = (
    pycurl.E_COULDNT_RESOLVE_HOST,
    pycurl.E_COULDNT_CONNECT,
    pycurl.E_OPERATION_TIMEDOUT,
    pycurl.E_PARTIAL_FILE,
    pycurl.E_GOT_NOTHING,
    pycurl.E_SEND_ERROR,
    pycurl.E_RECV_ERROR,
    pycurl.E_SSH,
    pycurl.E_HTTP2,
)
_LASTING_IN_GLOBUS = re.compile(r"No such file|Permission denied|credential|authoriz|verif|\b53\d\b", re.IGNORECASE)


class TransientError(JsimError):
    """A failure that another try may not meet."""


class MissingError(JsimError):
    """The other host has no such file."""


class TransferSettings(NamedTuple):
    """The site's timeout, trusted certificates and host keys, and the queue's network policy."""

    timeout: float
    authorities: bytes
    known_hosts: bytes
    network: Rules | None = None

    @classmethod
    def read(cls, timeout: float, ca_files: list[str], known_hosts: str | None) -> "TransferSettings":
        """Load the files now, while the process has the server's rights. The owner may be unable to."""
        try:
            hosts = _if_present("/etc/ssh/ssh_known_hosts")
            if known_hosts:
                hosts += Path(known_hosts).read_bytes()
            authorities = b"\n".join(Path(each).read_bytes() for each in ca_files)
            return cls(timeout, authorities, hosts)
        except OSError as error:
            raise RefusedError(f"The server can't read {error.filename}: {error.strerror}") from None


def _if_present(path: str) -> bytes:
    with suppress(FileNotFoundError):
        return Path(path).read_bytes() + b"\n"
    return b""


class Remote:
    """A file on another host. A call raises TransientError if trying again may help, and another JsimError if not."""

    def __init__(self, uri: str, credential: Credential | None, settings: TransferSettings, progress: Progress) -> None:
        self._scheme = scheme_of(uri)
        self._uri = quote(uri, safe=string.punctuation.replace('"', ""), errors="surrogateescape")
        self._credential = credential
        self._settings = settings
        self._progress = progress
        self._denied: str | None = None

    def get(self, file: BinaryIO) -> None:
        """Download it, in place of whatever an earlier try left in `file`."""
        if file.seek(0, os.SEEK_END):  # ext4 writes all of a truncated file out as it is closed
            file.seek(0)
            file.truncate()
        if self._scheme == "gsiftp":
            self._globus(self._uri, "-", file)
        else:
            self._curl({pycurl.WRITEFUNCTION: file.write, pycurl.FOLLOWLOCATION: True})

    def put(self, file: BinaryIO, creation: Creation) -> None:
        """Upload all of `file`. An append that failed part of the way is never a TransientError."""
        file.seek(0)
        if self._scheme == "gsiftp":
            return self._globus("-", self._uri, file, "-create-dest")
        headers = []
        if creation == "dontOverwrite":
            headers.append("If-None-Match: *")
        options = {
            pycurl.UPLOAD: True,
            pycurl.READFUNCTION: file.read,
            pycurl.INFILESIZE_LARGE: os.fstat(file.fileno()).st_size,
            pycurl.APPEND: creation == "append",
            pycurl.FTP_CREATE_MISSING_DIRS: True,
            pycurl.HTTPHEADER: headers,
        }
        try:
            return self._curl(options)
        except TransientError as error:
            if creation == "append" and file.tell():  # another try would add the same bytes again
                raise RefusedError(f"{error}; part of it may have been appended") from None
            raise

    def exists(self) -> bool:
        """False only if the host says that it has no such file. Any other failure is raised."""
        try:
            if self._scheme == "gsiftp":
                with tempfile.TemporaryFile() as first_byte:
                    self._globus(self._uri, "-", first_byte, "-partial-length", "1")
            else:
                self._curl({pycurl.NOBODY: True, pycurl.FOLLOWLOCATION: True})
        except MissingError:
            return False
        return True

    def _curl(self, options: dict[int, Any]) -> None:
        try:
            parts = urlsplit(self._uri)
        except ValueError:
            raise InvalidError("It is not a valid URI") from None
        seconds = max(round(self._settings.timeout), 1)
        options = {
            pycurl.URL: self._uri,
            pycurl.PROTOCOLS: _PROTOCOLS[self._scheme],
            pycurl.MAXREDIRS: 20,
            pycurl.FAILONERROR: True,
            pycurl.CONNECTTIMEOUT: seconds,
            pycurl.LOW_SPEED_LIMIT: 1,
            pycurl.LOW_SPEED_TIME: seconds,
            pycurl.BUFFERSIZE: _BUFFER_BYTES,
            pycurl.UPLOAD_BUFFERSIZE: _BUFFER_BYTES,
            pycurl.WRITEFUNCTION: len,
            pycurl.NOPROGRESS: False,
            pycurl.XFERINFOFUNCTION: lambda to_get, got, to_put, put: self._progress(put or got, to_put or to_get),
            **options,
        }
        if self._settings.authorities:
            options[pycurl.CAINFO_BLOB] = self._settings.authorities
        if self._settings.network is not None:
            options[pycurl.OPENSOCKETFUNCTION] = self._open_socket
        if self._credential:
            options |= {
                pycurl.USERNAME: self._credential.user.encode(),
                pycurl.PASSWORD: self._credential.password.encode(),
            }
        if self._scheme != "sftp":
            return self._perform(options)
        options.setdefault(pycurl.USERNAME, unquote_to_bytes(parts.username or os.environ["USER"]))
        if parts.password is not None:
            options.setdefault(pycurl.PASSWORD, unquote_to_bytes(parts.password))
        return self._sftp(options)

    def _open_socket(self, purpose: int, peer: Any) -> socket.socket | int:
        """Every connection comes through here with its address resolved: redirects, proxies and FTP's data too."""
        host = None
        port = None
        if isinstance(peer.addr, tuple):
            host, port = peer.addr[:2]
        if host and port and permits_tcp(self._settings.network or (), host, port):
            return socket.socket(peer.family, peer.socktype, peer.protocol)
        self._denied = f"{host} port {port}"
        return int(pycurl.SOCKET_BAD)

    def _sftp(self, options: dict[int, Any]) -> None:
        home = os.environ["HOME"]
        if pycurl.PASSWORD in options:
            logins: list[dict[int, Any]] = [
                {pycurl.SSH_AUTH_TYPES: pycurl.SSH_AUTH_PASSWORD | pycurl.SSH_AUTH_KEYBOARD}
            ]
        else:
            keys = filter(os.path.exists, (f"{home}/.ssh/{name}" for name in _KEYS))
            logins = [
                {pycurl.SSH_AUTH_TYPES: pycurl.SSH_AUTH_PUBLICKEY, pycurl.SSH_PRIVATE_KEYFILE: key} for key in keys
            ]
        if not logins:
            raise RefusedError(f"There is no password, and {home}/.ssh has none of {', '.join(_KEYS)}")
        with tempfile.NamedTemporaryFile(buffering=0) as known:
            known.write(_plain_host_keys(_if_present(f"{home}/.ssh/known_hosts") + self._settings.known_hosts))
            for login in logins:
                try:
                    return self._perform(options | login | {pycurl.SSH_KNOWNHOSTS: known.name})
                except _LoginError:
                    if login is logins[-1]:
                        raise
        return None

    def _perform(self, options: dict[int, Any]) -> None:
        with closing(pycurl.Curl()) as curl:
            try:
                for option, value in options.items():
                    curl.setopt(option, value)
                curl.perform()
            except pycurl.error as error:
                code, words = cast(tuple[int, str], error.args)
                status = curl.getinfo(pycurl.RESPONSE_CODE)
                # The status acknowledges an upload, however roughly the server then hangs up.
                is_web_upload = self._scheme.startswith("http") and pycurl.UPLOAD in options
                if not (is_web_upload and code == pycurl.E_RECV_ERROR and status in (200, 201, 204)):
                    raise self._failure(code, words, status) from None
            status = curl.getinfo(pycurl.RESPONSE_CODE)
        if self._scheme.startswith("http") and not 200 <= status < 300:
            raise RefusedError(f"The server answered with status {status}")

    def _failure(self, code: int, words: str, status: int) -> JsimError:
        if self._denied and code in (pycurl.E_COULDNT_CONNECT, pycurl.E_FTP_CANT_GET_HOST):
            return _not_allowed(self._denied)
        if code == pycurl.E_PEER_FAILED_VERIFICATION and self._scheme == "sftp":
            return RefusedError("Its host key is not in known_hosts, or differs from the one there")
        if code == pycurl.E_LOGIN_DENIED:
            return _LoginError(words)
        if code == pycurl.E_REMOTE_FILE_NOT_FOUND or status in (404, 410, 550):
            return MissingError(words)
        if code in _TRANSIENT_ERRORS or self._is_transient_status(status):
            return TransientError(_without_secrets(words))
        return RefusedError(_without_secrets(words))

    def _is_transient_status(self, status: int) -> bool:
        if self._scheme == "ftp":
            return 400 <= status < 500
        return status in _TRANSIENT_STATUSES

    def _globus(self, source: str, target: str, file: BinaryIO, *options: str) -> None:
        """The program works on our own open file, which "-" stands for."""
        if self._settings.network is not None:
            self._check_grid_server(self._settings.network)
        program = shutil.which("globus-url-copy")
        if program is None:
            raise UnsupportedError("gsiftp needs globus-url-copy, which is not installed")
        size = os.fstat(file.fileno()).st_size
        # In a file, because any user can read a command line.
        with tempfile.NamedTemporaryFile("w") as pair, tempfile.TemporaryFile() as log:
            print(f'"{source}" "{target}"', file=pair, flush=True)
            command = [program, *options, "-f", pair.name]
            if source == "-":
                process = subprocess.Popen(command, stdin=file, stdout=log, stderr=log)
            else:
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=log)
            self._await_globus(process, file, size)
            log.seek(0)
            words = _without_secrets(" ".join(log.read(2000).decode(errors="replace").split()))
        if process.returncode:
            raise _globus_failure(words)

    def _await_globus(self, process: subprocess.Popen[bytes], file: BinaryIO, size: int) -> None:
        """The file's offset is its progress. It is killed if that stands still for too long."""
        moved = 0
        moved_at = time.monotonic()
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
            offset = os.lseek(file.fileno(), 0, os.SEEK_CUR)
            if offset != moved:
                moved = offset
                moved_at = time.monotonic()
                self._progress(moved, size)
            elif process.returncode is None and time.monotonic() - moved_at > self._settings.timeout:
                process.kill()
                process.wait()
                problem = f"Nothing moved for {self._settings.timeout:g} seconds"
                if self._settings.network:  # it waits in silence when its data connection is refused
                    problem += "; the queue's network policy must allow the server's data ports"
                raise TransientError(problem)

    def _check_grid_server(self, rules: Rules) -> None:
        """The worker's firewall would refuse it too, but without saying why."""
        parts = urlsplit(self._uri)
        port = parts.port or _GRIDFTP_PORT
        try:
            hosts = [str(address[0]) for *_, address in socket.getaddrinfo(os.fsencode(parts.hostname or ""), port)]
        except socket.gaierror as error:
            raise TransientError(error.strerror) from None
        if not any(permits_tcp(rules, host, port) for host in hosts):
            raise _not_allowed(f"{hosts[0]} port {port}")


def _globus_failure(words: str) -> JsimError:
    """globus-url-copy tells its failures apart only in words."""
    if not _LASTING_IN_GLOBUS.search(words):
        return TransientError(words)
    if "No such file" in words and "credential" not in words:
        return MissingError(words)
    return RefusedError(words)


def _not_allowed(peer: str) -> DeniedError:
    return DeniedError(f"The queue's network policy does not allow {peer}")


class _LoginError(RefusedError):
    pass


def _plain_host_keys(text: bytes) -> bytes:
    """libssh2 stops reading at a line with a marker, such as @revoked."""
    lines = [line.split() for line in text.splitlines()]
    revoked = {words[3] for words in lines if len(words) > 3 and words[0] == b"@revoked"}
    usable = []
    for words in lines:
        if len(words) < 3:
            continue
        hosts, key_type, key = words[:3]
        if not hosts.startswith((b"@", b"#")) and key not in revoked:
            usable.append(b"%s %s %s\n" % (hosts, key_type, key))
    return b"".join(usable)


def _without_secrets(words: str) -> str:
    return re.sub(r"\w+://\S+", lambda found: shown_uri(found[0]), words)
