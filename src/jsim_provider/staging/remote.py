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
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote, unquote_to_bytes, urlsplit

import pycurl  # type: ignore[import-untyped]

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
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_PASSING_ERRORS = (
    *(pycurl.E_COULDNT_RESOLVE_HOST, pycurl.E_COULDNT_CONNECT, pycurl.E_OPERATION_TIMEDOUT, pycurl.E_PARTIAL_FILE),
    *(pycurl.E_GOT_NOTHING, pycurl.E_SEND_ERROR, pycurl.E_RECV_ERROR, pycurl.E_SSH, pycurl.E_HTTP2),
)
_LASTING_IN_GLOBUS = re.compile(r"No such file|Permission denied|credential|authoriz|verif|\b53\d\b", re.IGNORECASE)


class PassingError(JsimError):
    """A failure that another try may not meet."""


class MissingError(JsimError):
    """The other host has no such file."""


class Terms(NamedTuple):
    """The site's, read while the server's rights last."""

    timeout: float
    authorities: bytes
    known_hosts: bytes
    network: Rules | None = None

    @classmethod
    def read(cls, timeout: float, ca_files: list[str], known_hosts: str | None) -> "Terms":
        try:
            hosts = _if_present("/etc/ssh/ssh_known_hosts") + (Path(known_hosts).read_bytes() if known_hosts else b"")
            return cls(timeout, b"\n".join(Path(each).read_bytes() for each in ca_files), hosts)
        except OSError as error:
            raise RefusedError(f"The server can't read {error.filename}: {error.strerror}") from None


def _if_present(path: str) -> bytes:
    with suppress(FileNotFoundError):
        return Path(path).read_bytes() + b"\n"
    return b""


class Remote:
    def __init__(self, uri: str, credential: Credential | None, terms: Terms, progress: Progress) -> None:
        self._scheme = scheme_of(uri)
        self._uri = quote(uri, safe=string.punctuation.replace('"', ""), errors="surrogateescape")
        self._credential = credential
        self._terms = terms
        self._progress = progress
        self._denied: str | None = None

    def get(self, file: BinaryIO) -> None:
        if file.seek(0, os.SEEK_END):  # ext4 writes all of a truncated file out as it is closed
            file.seek(0)
            file.truncate()
        if self._scheme == "gsiftp":
            self._globus(self._uri, "-", file)
        else:
            self._curl({pycurl.WRITEFUNCTION: file.write, pycurl.FOLLOWLOCATION: True})

    def put(self, file: BinaryIO, creation: Creation) -> None:
        file.seek(0)
        if self._scheme == "gsiftp":
            return self._globus("-", self._uri, file, "-create-dest")
        options = {
            pycurl.UPLOAD: True,
            pycurl.READFUNCTION: file.read,
            pycurl.INFILESIZE_LARGE: os.fstat(file.fileno()).st_size,
            pycurl.APPEND: creation == "append",
            pycurl.FTP_CREATE_MISSING_DIRS: True,
            pycurl.HTTPHEADER: ["If-None-Match: *"] * (creation == "dontOverwrite"),
        }
        try:
            return self._curl(options)
        except PassingError as error:
            if creation == "append" and file.tell():  # another try would add the same bytes again
                raise RefusedError(f"{error}; part of it may have been appended") from None
            raise

    def exists(self) -> bool:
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
        seconds = max(round(self._terms.timeout), 1)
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
            **({pycurl.CAINFO_BLOB: self._terms.authorities} if self._terms.authorities else {}),
            **options,
        }
        if self._terms.network is not None:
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
        host, port = peer.addr[:2] if isinstance(peer.addr, tuple) else (None, None)
        if host and port and permits_tcp(self._terms.network or (), host, port):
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
            known.write(_plain_host_keys(_if_present(f"{home}/.ssh/known_hosts") + self._terms.known_hosts))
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
                code, words, status = error.args[0], error.args[1], curl.getinfo(pycurl.RESPONSE_CODE)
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
        is_passing = 400 <= status < 500 if self._scheme == "ftp" else status in _PASSING_STATUSES
        return (PassingError if is_passing or code in _PASSING_ERRORS else RefusedError)(_without_secrets(words))

    def _globus(self, source: str, target: str, file: BinaryIO, *options: str) -> None:
        """The program works on our own open file, whose offset is its progress."""
        if self._terms.network is not None:
            self._check_grid_server(self._terms.network)
        program = shutil.which("globus-url-copy")
        if program is None:
            raise UnsupportedError("gsiftp needs globus-url-copy, which is not installed")
        is_upload = source == "-"
        size = os.fstat(file.fileno()).st_size
        # In a file, because any user can read a command line.
        with tempfile.NamedTemporaryFile("w") as pair, tempfile.TemporaryFile() as log:
            print(f'"{source}" "{target}"', file=pair, flush=True)
            process = subprocess.Popen(
                [program, *options, "-f", pair.name],
                stdin=file if is_upload else subprocess.DEVNULL,
                stdout=log if is_upload else file,
                stderr=log,
            )
            moved, moved_at = 0, time.monotonic()
            while process.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
                if (offset := os.lseek(file.fileno(), 0, os.SEEK_CUR)) != moved:
                    moved, moved_at = offset, time.monotonic()
                    self._progress(moved, size)
                elif process.returncode is None and time.monotonic() - moved_at > self._terms.timeout:
                    process.kill()
                    process.wait()
                    # It waits in silence when its data connection is refused.
                    hint = "; the queue's network policy must allow the server's data ports" * bool(self._terms.network)
                    raise PassingError(f"Nothing moved for {self._terms.timeout:g} seconds{hint}")
            log.seek(0)
            words = _without_secrets(" ".join(log.read(2000).decode(errors="replace").split()))
        if process.returncode:
            lasting = MissingError if "No such file" in words and "credential" not in words else RefusedError
            raise (lasting if _LASTING_IN_GLOBUS.search(words) else PassingError)(words)

    def _check_grid_server(self, rules: Rules) -> None:
        """The worker's firewall would refuse it too, but without saying why."""
        parts = urlsplit(self._uri)
        port = parts.port or _GRIDFTP_PORT
        try:
            hosts = [str(address[0]) for *_, address in socket.getaddrinfo(os.fsencode(parts.hostname or ""), port)]
        except socket.gaierror as error:
            raise PassingError(error.strerror) from None
        if not any(permits_tcp(rules, host, port) for host in hosts):
            raise _not_allowed(f"{hosts[0]} port {port}")


def _not_allowed(peer: str) -> DeniedError:
    return DeniedError(f"The queue's network policy does not allow {peer}")


class _LoginError(RefusedError):
    pass


def _plain_host_keys(text: bytes) -> bytes:
    """libssh2 stops reading at a line with a marker, such as @revoked."""
    lines = [line.split() for line in text.splitlines()]
    revoked = {words[3] for words in lines if len(words) > 3 and words[0] == b"@revoked"}
    usable = (words for words in lines if len(words) > 2 and words[0][:1] not in b"@#" and words[2] not in revoked)
    return b"".join(b" ".join(words[:3]) + b"\n" for words in usable)


def _without_secrets(words: str) -> str:
    return re.sub(r"\w+://\S+", lambda found: shown_uri(found[0]), words)
