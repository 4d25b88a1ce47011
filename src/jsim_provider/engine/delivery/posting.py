"""HTTP POSTs from the event loop, over connections that are kept if the listener allows."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

import pycurl

from jsim_provider.errors import InvalidError
from jsim_provider.wire.curl import failure_in_words, handle_for, header_lines, redirect_in_words

MAX_URL_LENGTH = 2048
MAX_REPLY_BYTES = 64 * 1024
_REJECTIONS = (400, 413, 422)
_IDLE_CONNECTIONS = 64
_LONGEST_TIMEOUT_SECONDS = 2_000_000  # that libcurl takes


class DeliveryError(Exception):
    """The listener did not take the message, but may later."""


class RejectedError(DeliveryError):
    """The listener finds fault with this very message."""


class Post(NamedTuple):
    """One message, as its courier has wrapped it."""

    headers: Mapping[str, str]
    body: bytes


def check_url(url: str) -> None:
    """Raises InvalidError unless messages can be posted there."""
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


class Poster:
    """Posts to one URL, one message at a time."""

    def __init__(self, pool: pycurl.AsyncCurlMulti, url: str, ca_file: str | None, timeout: float) -> None:
        self._pool = pool
        self._timeout = timeout
        self._reply: list[bytes] = []
        self._reply_size = 0
        self._handle = handle_for(url, ca_file)
        self._handle.setopt(pycurl.TIMEOUT_MS, math.ceil(min(timeout, _LONGEST_TIMEOUT_SECONDS) * 1000))
        self._handle.setopt(pycurl.HEADERFUNCTION, self._count)
        self._handle.setopt(pycurl.WRITEFUNCTION, self._keep)

    def _count(self, piece: bytes) -> int:
        """libcurl gives up unless it is told that the whole piece was taken. Its own limit leaves out the headers."""
        self._reply_size += len(piece)
        if self._reply_size > MAX_REPLY_BYTES:
            return 0
        return len(piece)

    def _keep(self, piece: bytes) -> int:
        self._reply.append(piece)
        return self._count(piece)

    async def send(self, post: Post) -> bytes:
        """The body of a 2xx reply. Raises DeliveryError or RejectedError."""
        handle = self._handle
        handle.setopt(pycurl.HTTPHEADER, header_lines(post.headers))
        handle.setopt(pycurl.POSTFIELDS, post.body)
        self._reply.clear()
        self._reply_size = 0
        try:
            await self._pool.perform(handle)
        except pycurl.error as error:
            raise DeliveryError(self._failure(*error.args)) from None
        status = handle.getinfo(pycurl.RESPONSE_CODE)
        if status in _REJECTIONS:
            raise RejectedError(f"HTTP status {status}")
        if status >= 400:
            raise DeliveryError(f"HTTP status {status}")
        if status >= 300:
            redirect = redirect_in_words(status, handle.getinfo_raw(pycurl.REDIRECT_URL))
            raise DeliveryError(f"The listener {redirect}, and no redirect is followed")
        return b"".join(self._reply)

    def _failure(self, code: int, message: str) -> str:
        if code == pycurl.E_OPERATION_TIMEDOUT:
            return f"No answer within {self._timeout:g} s"
        if self._reply_size > MAX_REPLY_BYTES:
            return f"The answer has more than {MAX_REPLY_BYTES} bytes"
        if code == pycurl.E_UNSUPPORTED_PROTOCOL:
            return "The answer is not HTTP"
        return failure_in_words(self._handle, code, message)

    def close(self) -> None:
        """Call it once no `send` is under way."""
        self._handle.close()


def connection_pool() -> pycurl.AsyncCurlMulti:
    """The connections that all posters share. Close it with `aclose`."""
    pool = pycurl.AsyncCurlMulti()
    pool.setopt(pycurl.M_MAXCONNECTS, _IDLE_CONNECTIONS)
    return pool
