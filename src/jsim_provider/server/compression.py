"""gzip for replies to clients on other hosts. On loopback it would cost more time than it saves."""

import re
import zlib
from collections.abc import Awaitable, Iterable, Iterator
from functools import lru_cache

from jsim_provider.host.socket_owner import plain_address
from jsim_provider.server.exchange import Exchange, Headers

_SMALLEST_BYTES = 1024
_SLICE_BYTES = 128 * 1024  # compressed in one go, while other requests wait
_FASTEST = 1
_GZIP_FRAMING = 16 + zlib.MAX_WBITS
_HEADERS = (b"content-encoding", b"gzip"), (b"vary", b"accept-encoding")
_REFUSAL = re.compile(rb"q=0(\.0*)?")


@lru_cache(maxsize=256)
def _is_loopback(address: str) -> bool:
    return plain_address(address).is_loopback


def _wants_gzip(exchange: Exchange) -> bool:
    """By Accept-Encoding (RFC 9110, 12.5.3). Behind a proxy, the client is whom the proxy names."""
    if _is_loopback(exchange.client[0]):
        return False
    accepted = {}
    for entry in exchange.headers.get(b"accept-encoding", b"").lower().split(b","):
        coding, _, weight = entry.partition(b";")
        accepted[coding.strip()] = not _REFUSAL.fullmatch(weight.strip())
    return accepted.get(b"gzip", accepted.get(b"*", False))


def _gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """At least one piece for each, even if empty, so that the sender can let others run in between."""
    compressor = zlib.compressobj(_FASTEST, wbits=_GZIP_FRAMING)
    for piece in pieces:
        for start in range(0, max(len(piece), 1), _SLICE_BYTES):
            yield compressor.compress(piece[start : start + _SLICE_BYTES])
    yield compressor.flush()


def send_whole(exchange: Exchange, headers: Headers, body: bytes) -> Awaitable[None]:
    """Answer 200, compressed if that is wanted and worth it."""
    if len(body) >= _SMALLEST_BYTES and _wants_gzip(exchange):
        return exchange.stream([*headers, *_HEADERS], _gzipped([body]))
    return exchange.respond(200, headers, body)


async def send_pieces(exchange: Exchange, headers: Headers, pieces: Iterable[bytes]) -> None:
    """As `Exchange.stream`, compressed if that is wanted."""
    if _wants_gzip(exchange):
        await exchange.stream([*headers, *_HEADERS], _gzipped(pieces))
    else:
        await exchange.stream(headers, pieces)
