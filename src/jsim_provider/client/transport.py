"""HTTP to one server, over a kept connection. Importing `http.client` would take longer than most commands do."""

import binascii
import select
import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import httptools

from jsim_provider.client.identifying import listener_of, require_own_server
from jsim_provider.errors import DeniedError, InvalidError, JsimError, NotFoundError, RefusedError, UnsupportedError
from jsim_provider.state_folder import Address, SavedAddress
from jsim_provider.wire.urls import is_confidential, is_loopback

_CONNECT_SECONDS = 10
_IDENTIFY_SECONDS = 60
_FIRST_PIECE_BYTES = 1 << 16  # most responses are short, and a larger buffer is slow to allocate
_PIECE_BYTES = 1 << 19
_MAX_HEAD_BYTES = 1 << 20
_PORTS = {"http": 80, "https": 443}
_UNKNOWN_ISSUER = (2, 18, 19, 20, 21)  # OpenSSL's X509_V_ERR codes
DENIALS = (401, 403, 429)
_REFUSALS = {400: InvalidError, 404: NotFoundError, 422: UnsupportedError, **dict.fromkeys(DENIALS, DeniedError)}


class UnreachableError(JsimError):
    """The server did not answer. A request that was under way may or may not have been carried out."""


class HttpSession:
    silence_seconds: float | None = None  # long polls and large arrays take their time

    def __init__(self, address: Address) -> None:
        self.address = address
        try:
            url = urlsplit(address.url)
            host, port = url.hostname or "", url.port
            self._host = host.encode("ascii" if host.isascii() else "idna")
        except ValueError:
            host = ""
        if not host or " " in host or not host.isprintable() or url.scheme not in _PORTS:
            raise InvalidError(f"{address.url!r} is not an http or https address")
        self._port = _PORTS[url.scheme] if port is None else port
        self._tls = None
        if url.scheme == "https":
            import ssl

            try:
                self._tls = ssl.create_default_context(cafile=address.ca_file)
            except OSError as error:
                raise InvalidError(f"The CA file {address.ca_file} can't be used: {error.strerror}") from None
        elif not is_confidential(address.url):
            raise InvalidError(f"{host} is not a loopback address, and plain HTTP would show the password; use https")
        authority = (f"[{host}]" if ":" in host else self._host.decode()) + f":{port}" * (port is not None)
        self._authority = authority
        credentials = binascii.b2a_base64(f"{address.user}:{address.password}".encode(), newline=False).decode()
        self._head = f"Host: {authority}\r\nAccept-Encoding: identity\r\nAuthorization: Basic {credentials}\r\n"
        self._idle: socket.socket | None = None

    def close(self) -> None:
        self._keep(None)

    def _keep(self, line: socket.socket | None) -> None:
        if self._idle:
            self._idle.close()
        self._idle = line

    def _take(self) -> socket.socket:
        """A request is never sent twice, so an idle connection that the server closed must be noticed first."""
        line, self._idle = self._idle, None
        if line:
            poller = select.poll()
            poller.register(line, select.POLLIN)
            if not poller.poll(0):
                return line
            line.close()
        line = self._connect()
        try:
            if self._tls:
                line = self._tls.wrap_socket(line, server_hostname=self._host)
            elif isinstance(self.address, SavedAddress):
                line.settimeout(_IDENTIFY_SECONDS)
                require_own_server(line, self.address, self._authority)
        except BaseException:
            line.close()
            raise
        line.settimeout(self.silence_seconds)
        return line

    def _connect(self) -> socket.socket:
        line = socket.create_connection((self._host, self._port), _CONNECT_SECONDS)  # type: ignore[arg-type]
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return line

    def identify(self) -> None:
        """Raises UnreachableError unless the credential is safe to send. Ask before handing it to another client."""
        if not self._tls:
            with self._reaching():
                self._keep(self._take())

    def listener(self) -> int | None:
        """The user ID of whoever answers on the loopback port. None over HTTPS, where a certificate says who does."""
        if self._tls:
            return None
        with self._reaching(), self._connect() as line:
            return listener_of(line, self._authority)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            problem = f"did not answer: {error}"
            if getattr(error, "verify_code", None) in _UNKNOWN_ISSUER:
                remedy = "name its certificate or authority with `jsim login --ca-file`, JSIM_CA_FILE or ca_file"
                problem = f"is not trusted; {remedy}: {error}"
            raise UnreachableError(f"The server at {self.address.url} {problem}{self._advice()}") from error

    def _advice(self) -> str:
        """Where a saved loopback address does lead to its server."""
        address = self.address
        if not isinstance(address, SavedAddress) or not is_loopback(address.url):
            return ""
        if address.host not in (None, socket.gethostname()):
            return f". It is on the host {address.host}: run this there, or set JSIM_STATE_DIR to a folder on this host"
        if address.is_login:
            return ". If the server has changed, use `jsim login` again"
        return ""

    def request(
        self,
        method: str,
        path: str,
        body: bytes = b"",
        headers: Mapping[str, str] | None = None,
        more: Iterable[bytes] = (),
        more_bytes: int = 0,
    ) -> "Response":
        """`path` is already quoted. While a response is being read, further requests take another connection."""
        fields = "".join([f"{name}: {value}\r\n" for name, value in (headers or {}).items()])
        head = f"{method} {path} HTTP/1.1\r\n{self._head}{fields}Content-Length: {len(body) + more_bytes}\r\n\r\n"
        with self._reaching():
            line = self._take()
            try:
                with suppress(ConnectionError):  # a server that stopped reading may have said why
                    line.sendall(head.encode() + body)
                    for piece in more:
                        line.sendall(piece)
                return Response(self, line)
            except BaseException:
                line.close()
                raise


class _Received:
    """What httptools has found so far."""

    def __init__(self) -> None:
        self.parser = httptools.HttpResponseParser(self)
        self.headers: dict[bytes, bytes] = {}
        self.pieces: list[bytes] = []
        self.status = 0
        self.is_complete = self.keeps_alive = False

    @property
    def is_framed(self) -> bool:
        """If not, the body ends when the connection does, whole or cut."""
        return b"content-length" in self.headers or b"transfer-encoding" in self.headers

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if (status := self.parser.get_status_code()) >= 200:  # a lower one is only a notice
            self.status, self.keeps_alive = status, self.parser.should_keep_alive()

    def on_body(self, piece: bytes) -> None:
        self.pieces.append(piece)

    def on_message_complete(self) -> None:
        self.is_complete = bool(self.status)


class Response:
    """It holds the connection until it has been read to its end, or is closed."""

    def __init__(self, session: HttpSession, line: socket.socket) -> None:
        self._session, self._line, self._received = session, line, _Received()
        self._holds_line = True
        size = 0
        while not self._received.status:
            if size > _MAX_HEAD_BYTES:
                raise ConnectionError("its headers do not end")
            size += self._receive(_FIRST_PIECE_BYTES)
        self.status, self.headers = self._received.status, self._received.headers

    def _receive(self, most: int) -> int:
        received = self._received
        if data := self._line.recv(most):
            received.parser.feed_data(data)
        elif received.status and not received.is_framed:
            received.is_complete = True
        else:
            raise ConnectionError("the connection was closed")
        return len(data)

    def pieces(self) -> Iterator[bytes]:
        """The body as it arrives. Raises UnreachableError if it falls short of its framing."""
        received = self._received
        try:
            while received.pieces or not received.is_complete:
                if received.pieces:
                    piece = b"".join(received.pieces)
                    received.pieces.clear()
                    yield piece
                else:
                    with self._session._reaching():
                        self._receive(_PIECE_BYTES)
        finally:
            self.close()

    def read(self) -> bytes:
        return b"".join(self.pieces())

    def complaint(self) -> str:
        return self.read().decode(errors="replace").strip()[:500]

    def accepted(self) -> "Response":
        """Raises the refusal that the status stands for, if any. Of a body that this passes, a cut is noticed."""
        url = self._session.address.url
        if self.status >= 500:
            raise UnreachableError(f"The server at {url} did not answer: {self.complaint()} (HTTP {self.status})")
        if self.status >= 300:
            raise _REFUSALS.get(self.status, RefusedError)(self.complaint())
        if not self._received.is_framed:
            self.close()
            raise UnreachableError(f"The answer from {url} does not say where it ends; a proxy must use chunks")
        return self

    def hang_up(self) -> None:
        """Wakes the thread that reads."""
        with suppress(OSError):
            socket.socket.shutdown(self._line, socket.SHUT_RDWR)  # beneath TLS, which that thread is using

    def close(self) -> None:
        if self._holds_line:
            self._holds_line = False
            del self._received.parser  # they refer to each other
            if self._received.is_complete and self._received.keeps_alive:
                self._session._keep(self._line)
            else:
                self._line.close()
