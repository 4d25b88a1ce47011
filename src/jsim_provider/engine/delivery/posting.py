"""HTTP POSTs to one URL, over a connection that is kept if the listener allows. No redirect, no proxy."""

import asyncio
import re
import ssl
from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

import httptools

from jsim_provider.errors import InvalidError

MAX_URL_LENGTH = 2048
MAX_REPLY_BYTES = 64 * 1024


class DeliveryError(Exception):
    """The listener did not take the message, but may later."""


class RejectedError(DeliveryError):
    """The listener finds fault with this very message."""


class Post(NamedTuple):
    headers: Mapping[str, str]
    body: bytes


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and (parts.hostname or "").encode("idna") and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or len(url) > MAX_URL_LENGTH or not re.fullmatch("[!-~]+", url):
        raise InvalidError(
            f"A destination must be an http or https URL of at most {MAX_URL_LENGTH} ASCII characters, "
            f"not {url[:200]!r}"
        )
    if "@" in parts.netloc:
        raise InvalidError("A destination's URL can't hold a user name or a password")


class _Reply:
    """Filled in by httptools."""

    def __init__(self) -> None:
        self.parser = httptools.HttpResponseParser(self)
        self.status = 0
        self.body = b""
        self.has_length = self.is_complete = self.keeps_alive = False

    def on_header(self, name: bytes, value: bytes) -> None:
        self.has_length |= name.lower() in (b"content-length", b"transfer-encoding")

    def on_headers_complete(self) -> None:
        self.status = self.parser.get_status_code()

    def on_body(self, data: bytes) -> None:
        self.body += data

    def on_message_complete(self) -> None:
        self.is_complete, self.keeps_alive = self.status >= 200, self.parser.should_keep_alive()


class Poster:
    def __init__(self, url: str, trust: Callable[[], ssl.SSLContext], timeout: float) -> None:
        self._url = urlsplit(url)
        self._trust = trust
        self._timeout = timeout
        target = (self._url.path or "/") + (self._url.query and f"?{self._url.query}")
        self._head = f"POST {target} HTTP/1.1\r\nHost: {self._url.netloc}\r\n"
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, post: Post) -> bytes:
        """The body of a 2xx reply."""
        try:
            async with asyncio.timeout(self._timeout):
                reply = await self._exchange(post)
        except TimeoutError:
            raise DeliveryError(f"No answer within {self._timeout:g} s") from None
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            raise DeliveryError("The answer is not HTTP") from None
        except OSError as error:
            raise DeliveryError(str(error) or type(error).__name__) from None
        if not reply.keeps_alive:
            self.close()
        if reply.status >= 300:
            raise (RejectedError if reply.status in (400, 413, 422) else DeliveryError)(f"HTTP status {reply.status}")
        return reply.body

    async def _exchange(self, post: Post) -> _Reply:
        reader, writer = await self._connected()
        headers = "".join(f"{name}: {value}\r\n" for name, value in post.headers.items())
        writer.write(f"{self._head}{headers}Content-Length: {len(post.body)}\r\n\r\n".encode() + post.body)
        reply, size = _Reply(), 0
        while not reply.is_complete:
            data = await reader.read(MAX_REPLY_BYTES)
            if not data and reply.status >= 200 and not reply.has_length:
                break
            if not data:
                raise DeliveryError("The listener closed the connection without an answer")
            if (size := size + len(data)) > MAX_REPLY_BYTES:
                raise DeliveryError(f"The answer has more than {MAX_REPLY_BYTES} bytes")
            reply.parser.feed_data(data)
        return reply

    async def _connected(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        if self._streams is None or self._streams[0].at_eof() or self._streams[1].is_closing():
            self.close()
            tls = self._trust() if self._url.scheme == "https" else None
            port = self._url.port or (443 if tls else 80)
            self._streams = await asyncio.open_connection(self._url.hostname, port, ssl=tls)
        return self._streams

    def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
            self._streams = None
