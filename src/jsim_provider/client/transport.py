"""HTTP to one server, as one user. A request is never sent twice, and its credential never to a stranger."""

import binascii
import os
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any
from urllib.parse import quote, urlsplit

import pycurl

from jsim_provider.client.identifying import is_own_server, listener_at, new_challenge
from jsim_provider.client.proxy_file import require_own, require_valid
from jsim_provider.client.transfers import Endpoints, Failure, Transfers
from jsim_provider.errors import DeniedError, InvalidError, JsimError, NotFoundError, RefusedError, UnsupportedError
from jsim_provider.state_folder import Address, SavedAddress, certificate_of
from jsim_provider.wire import proof
from jsim_provider.wire.curl import check_ca_file, header_lines, redirect_in_words
from jsim_provider.wire.urls import is_confidential, is_loopback

_IDENTIFY_SECONDS = 60
_MAX_STRANGER_BYTES = 1 << 16
_BUSY = (429, 503)
# How a refused certificate can show. Under TLS 1.3 the client has sent its request by then.
_HUNG_UP = (pycurl.E_SSL_CONNECT_ERROR, pycurl.E_SEND_ERROR, pycurl.E_RECV_ERROR, pycurl.E_GOT_NOTHING)
_UNKNOWN_ISSUER = (2, 18, 19, 20, 21)  # OpenSSL's X509_V_ERR codes
DENIALS = (401, 403, 429)
_REFUSALS = {400: InvalidError, 404: NotFoundError, 422: UnsupportedError, **dict.fromkeys(DENIALS, DeniedError)}

Options = dict[int, Any]  # for libcurl


class UnreachableError(JsimError):
    """The server did not answer. A request that was under way may or may not have been carried out."""


class CertificateError(UnreachableError):
    """The server's certificate is not trusted, so nothing was sent. `reason` says what is wrong with it."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class RedirectedError(JsimError):
    """The address leads to a redirect, which is not followed: the credential would go with it."""


class _HeldBackError(UnreachableError):
    """The request was not sent, because its connection was a new one that had not been verified."""


def base_url(url: str) -> str:
    """What a request's path is added to. Any path is a proxy's prefix, less the `/cimom` that CIM clients are given."""
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
        port = parts.port
        if not host.isascii():
            host = host.encode("idna").decode()
    except ValueError:
        host = ""
    if not host or " " in host or not host.isprintable() or parts.scheme not in ("http", "https"):
        raise InvalidError(f"{url!r} is not an http or https address")
    if not is_confidential(url):
        raise InvalidError(f"{host} is not a loopback address, and plain HTTP would show the password; use https")
    authority = host
    if ":" in host:
        authority = f"[{host}]"
    if port is not None:
        authority += f":{port}"
    prefix = parts.path.rstrip("/").removesuffix("/cimom")
    return f"{parts.scheme}://{authority}{quote(prefix, safe='/%:@+,=', errors='surrogateescape')}"


class HttpSession:
    """Requests over a kept connection, for one thread at a time. While a response is read, others take a second."""

    silence_seconds: float | None = None  # long polls and large arrays take their time

    def __init__(self, address: Address) -> None:
        self.address = address
        self.base_url = base_url(address.url)
        self._uses_tls = self.base_url.startswith("https:")
        if self._uses_tls and address.ca_file:
            try:
                check_ca_file(address.ca_file)
            except InvalidError as error:
                raise InvalidError(f"The CA file {error}") from None
        # Over HTTPS the certificate says who answers. An address that the caller gave is the caller's word.
        self._must_identify = isinstance(address, SavedAddress) and not self._uses_tls
        login = binascii.b2a_base64(f"{address.user}:{address.password}".encode(), newline=False)
        self._authorization = [b"Authorization: Basic " + login]
        self.certificate = certificate_of(address)
        if self.certificate:
            if not self._uses_tls:
                raise InvalidError("A certificate signs in only over https")
            require_own(self.certificate)
            self._authorization = []
        self._idle: Transfers | None = None

    def close(self) -> None:
        """Hang up. A later request connects again."""
        self.keep(None)

    def keep(self, transfers: Transfers | None) -> None:
        """Use this connection for the next request, in place of any other."""
        if self._idle:
            self._idle.close()
        self._idle = transfers

    def request(
        self, method: str, path: str, body: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> "Response":
        """Gives the response once its head has come. `path` is already quoted."""
        options: Options = {pycurl.HTTPGET: True}
        if method != "GET":
            options |= {pycurl.POSTFIELDS: body}
        return self._authorized(method, path, options, header_lines(headers or {}))

    def upload(
        self,
        path: str,
        read: Callable[[int], bytes],
        size: int,
        method: str = "PUT",
        headers: Mapping[str, str] | None = None,
    ) -> "Response":
        """Send so many bytes, which `read` gives a piece at a time. What it raises is raised here."""
        raised: list[Exception] = []

        def read_or_abort(most: int) -> bytes | int:
            try:
                return read(most)
            except Exception as error:  # libcurl can't pass it on
                raised.append(error)
                return pycurl.READFUNC_ABORT

        options: Options = {pycurl.UPLOAD: True, pycurl.READFUNCTION: read_or_abort, pycurl.INFILESIZE_LARGE: size}
        try:
            return self._authorized(method, path, options, header_lines(headers or {}))
        except UnreachableError:
            if raised:
                raise raised[0] from None
            raise

    def _authorized(self, method: str, path: str, options: Options, headers: list[bytes]) -> "Response":
        options = {**options, pycurl.CUSTOMREQUEST: method, pycurl.HTTPHEADER: [*headers, *self._authorization]}
        if self._idle and self._idle.gate.is_verified:
            with suppress(_HeldBackError):  # the kept connection has been closed, and anyone may have the port now
                return self._send(path, options, self.silence_seconds, needs_verified=True)
        self.identify()
        return self._send(path, options, self.silence_seconds, needs_verified=self._must_identify)

    def _send(self, path: str, options: Options, silence_seconds: float | None, *, needs_verified: bool) -> "Response":
        transfers = self._idle or Transfers(self.base_url, self.address.ca_file)
        self._idle = None
        try:
            transfers.handle.setopt(pycurl.URL, self.base_url + path)
            if self.certificate:
                transfers.handle.setopt(pycurl.SSLCERT, os.fsencode(self.certificate))
            for option, value in options.items():
                transfers.handle.setopt(option, value)
            transfers.start(needs_verified=needs_verified)
            response = Response(self, transfers, silence_seconds)
        except BaseException:
            transfers.close()
            raise
        return response

    def identify(self) -> None:
        """Raises UnreachableError unless the credential is safe to send. Ask before handing it to another client."""
        if not self._must_identify:
            return
        assert isinstance(self.address, SavedAddress)
        challenge = new_challenge()
        response = self._probe(challenge)
        if is_own_server(self.address, challenge, response.headers.get(proof.PROOF_HEADER), response.endpoints):
            if self._idle:
                self._idle.gate.is_verified = True
            return
        self.close()
        if response.status in _BUSY:
            raise self.unreachable(f"did not answer: it takes no more connections just now (HTTP {response.status})")
        raise self.unreachable(
            "did not answer: what listens there is not known to be that server, so it was sent no password"
        )

    def listener(self) -> int | None:
        """The user ID of whoever answers on the loopback port. None over HTTPS, where a certificate says who does."""
        if self._uses_tls:
            return None
        return listener_at(self._probe(new_challenge()).endpoints)

    def _probe(self, challenge: bytes) -> "Response":
        """A request with no credential, read to its end so that its connection is the kept one."""
        self.close()
        options = {pycurl.HTTPHEADER: [b"%b: %b" % (proof.CHALLENGE_HEADER, challenge)]}
        with closing(self._send(proof.PATH, options, _IDENTIFY_SECONDS, needs_verified=False)) as response:
            size = 0
            for piece in response.pieces():
                size += len(piece)
                if size > _MAX_STRANGER_BYTES:
                    raise self.unreachable("did not answer: its answer does not end")
        return response

    def unreachable(self, problem: str, kind: type[UnreachableError] = UnreachableError) -> UnreachableError:
        """The error to raise. It says where a saved loopback address does lead to its server."""
        message = f"The server at {self.address.url} {problem}"
        address = self.address
        if isinstance(address, SavedAddress) and is_loopback(address.url):
            if address.host not in (None, socket.gethostname()):
                message += f". It is on the host {address.host}: "
                message += "run this there, or set JSIM_STATE_DIR to a folder on this host"
            elif address.is_login:
                message += ". If the server has changed, use `jsim login` again"
        return kind(message)


class Response:
    """It holds the connection until it has been read to its end, or is closed."""

    def __init__(self, session: HttpSession, transfers: Transfers, silence_seconds: float | None) -> None:
        self._session = session
        self._transfers = transfers
        self.silence_seconds = silence_seconds
        self._is_closed = False
        self.status = 0
        self.headers: dict[bytes, bytes] = {}  # by their names in lower case
        self._wait_for_head()

    def _wait_for_head(self) -> None:
        transfers = self._transfers
        while not self._read_head():
            if not transfers.is_running:
                raise self._failure()
            transfers.advance(self.silence_seconds)
        if 300 <= self.status < 400:
            redirect = redirect_in_words(self.status, self.headers.get(b"location"))
            remedy = "jsim follows no redirect, so give it the server's own address"
            raise RedirectedError(f"The server at {self._session.address.url} {redirect}; {remedy}")

    def _read_head(self) -> bool:
        """Whether all of the final head has come. Notices, and a proxy's answer to CONNECT, come before it."""
        headers: dict[bytes, bytes] = {}
        is_whole = False
        for line in self._transfers.head:
            if line.startswith(b"HTTP/"):
                headers = {}
                is_whole = False
            elif line.isspace():
                is_whole = True
            else:
                name, _, value = line.partition(b":")
                headers[name.lower()] = value.strip()
        if not is_whole:
            return False
        self.status = int(self._transfers.handle.getinfo(pycurl.RESPONSE_CODE))
        self.headers = headers
        return self.status >= 200

    @property
    def endpoints(self) -> Endpoints:
        """Of the connection that it came over."""
        assert self._transfers.gate.endpoints
        return self._transfers.gate.endpoints

    def _failure(self) -> UnreachableError:
        transfers = self._transfers
        code, words = transfers.failure or Failure(pycurl.E_GOT_NOTHING, "the connection was closed")
        if code == pycurl.E_ABORTED_BY_CALLBACK and not transfers.gate.has_sent:
            return self._session.unreachable(f"did not answer: {words}", _HeldBackError)
        certificate = self._session.certificate
        if certificate and code in _HUNG_UP and not transfers.head:
            require_valid(certificate)
            words += f". It also hangs up if it does not trust the authority of {certificate}"
        if code != pycurl.E_PEER_FAILED_VERIFICATION:
            return self._session.unreachable(f"did not answer: {words}")
        problem = "is not trusted"
        if transfers.handle.getinfo(pycurl.SSL_VERIFYRESULT) in _UNKNOWN_ISSUER:
            problem += "; name its certificate or authority with `jsim login --ca-file`, JSIM_CA_FILE or ca_file"
        return CertificateError(f"The server at {self._session.address.url} {problem}: {words}", reason=words)

    def pieces(self) -> Iterator[bytes]:
        """The body as it arrives. Raises UnreachableError if it falls short of its framing."""
        transfers = self._transfers
        with closing(self):
            while transfers.body or transfers.is_running:
                if transfers.body:
                    piece = b"".join(transfers.body)
                    transfers.body.clear()
                    yield piece
                else:
                    transfers.advance(self.silence_seconds)
            if transfers.failure:
                raise self._failure()

    def read(self) -> bytes:
        """The whole body."""
        return b"".join(self.pieces())

    def complaint(self) -> str:
        """The beginning of the body, as the words of a refusal."""
        return self.read().decode(errors="replace").strip()[:500]

    def accepted(self) -> "Response":
        """Raises the refusal that the status stands for, if any. Of a body that this passes, a cut is noticed."""
        url = self._session.address.url
        if self.status >= 500:
            raise UnreachableError(f"The server at {url} did not answer: {self.complaint()} (HTTP {self.status})")
        if self.status >= 400:
            raise _REFUSALS.get(self.status, RefusedError)(self.complaint())
        if not self.headers.keys() & {b"content-length", b"transfer-encoding"}:
            self.close()
            raise UnreachableError(f"The answer from {url} does not say where it ends; a proxy must use chunks")
        return self

    def hang_up(self) -> None:
        """From any thread. The one that reads gets UnreachableError within a second."""
        self._transfers.is_abandoned = True

    def close(self) -> None:
        """Give the connection back to the session, or hang up if the body has not all come."""
        if self._is_closed:
            return
        self._is_closed = True
        transfers = self._transfers
        if transfers.is_running or transfers.failure or transfers.is_abandoned:
            transfers.close()
        else:
            self._session.keep(transfers)
