"""MTOM's multipart/related packages (RFC 2387), read and written as streams."""

import re
import secrets
from collections.abc import AsyncIterator
from email.parser import BytesHeaderParser
from typing import BinaryIO, NamedTuple

from jsim_provider.errors import InvalidError
from jsim_provider.server.exchange import Exchange
from jsim_provider.soap.writing import XOP

MAX_HEAD_BYTES = 16 * 1024
INCLUDE_DATA = f'<xop:Include xmlns:xop="{XOP}" href="cid:data@jsim"/>'
_PARAMETER = re.compile(r';\s*+([^\s;="]++)\s*+=\s*+(?:"((?:[^"\\]|\\.)*+)"|([^\s;"]++))')


def media_parameters(content_type: bytes) -> dict[str, str]:
    """By HTTP's grammar (RFC 9110, 5.6.6). The email package's is mail's, and hangs or fails on some headers."""
    return {
        name.lower(): plain or re.sub(r"\\(.)", r"\1", quoted)
        for name, quoted, plain in _PARAMETER.findall(content_type.decode("latin-1"))
    }


async def gathered(pieces: AsyncIterator[bytes], limit: int, complaint: str) -> bytes:
    """All the pieces as one. Raises InvalidError with the complaint as soon as they pass `limit` bytes."""
    whole = bytearray()
    async for piece in pieces:
        whole += piece
        if len(whole) > limit:
            raise InvalidError(complaint)
    return bytes(whole)


class Package:
    """Call `next_part`, read its `content` to the end, and so on."""

    def __init__(self, pieces: AsyncIterator[bytes], boundary: str) -> None:
        self._pieces = pieces
        self._delimiter = b"\r\n--" + boundary.encode(errors="replace")
        self._buffer = b"\r\n"  # the first boundary needs no line before it
        self._has_begun = False

    async def next_part(self) -> str | None:
        """Its Content-ID, without the brackets. None after the last."""
        complaint = f"A MIME preamble, or the headers of a part, may have at most {MAX_HEAD_BYTES} bytes"
        if not self._has_begun:
            self._has_begun = True
            await gathered(self.content(), MAX_HEAD_BYTES, complaint)
        while len(self._buffer) < 2:
            await self._receive()
        if self._buffer.startswith(b"--"):
            return None
        head = await gathered(self._until(b"\r\n\r\n"), MAX_HEAD_BYTES, complaint)
        headers = BytesHeaderParser().parsebytes(head.lstrip())
        encoding = str(headers.get("Content-Transfer-Encoding", "binary")).strip().lower()
        if encoding not in ("binary", "8bit", "7bit"):
            raise InvalidError(f"A MIME part must be sent as binary, not as {encoding[:80]!r}")
        return str(headers.get("Content-ID", "")).strip().strip("<>")

    def content(self) -> AsyncIterator[bytes]:
        """The bytes of the present part, as they arrive."""
        return self._until(self._delimiter)

    async def _until(self, mark: bytes) -> AsyncIterator[bytes]:
        at = self._buffer.find(mark)
        while at < 0:
            piece = self._buffer[: -len(mark)]
            self._buffer = self._buffer[-len(mark) :]  # which may be the beginning of the mark
            yield piece
            await self._receive()
            at = self._buffer.find(mark)
        piece = self._buffer[:at]
        self._buffer = self._buffer[at + len(mark) :]
        yield piece

    async def _receive(self) -> None:
        piece = await anext(self._pieces, None)
        if piece is None:
            raise InvalidError("The MIME package ends before its closing boundary")
        self._buffer += piece


class Attached(NamedTuple):
    """An answer whose XML holds INCLUDE_DATA, which stands for these bytes of an open file."""

    xml: str
    file: BinaryIO
    span: range


async def send_package(exchange: Exchange, envelope: bytes, attached: Attached) -> None:
    """If the file shrinks meanwhile, the connection is cut."""
    boundary = secrets.token_hex(16)
    kind = (
        f'multipart/related; boundary="{boundary}"; type="application/xop+xml"; '
        'start="<envelope@jsim>"; start-info="text/xml"'
    )

    def part(name: str, media_type: str) -> bytes:
        # The capital is legal, and keeps zeep from stripping the line ends off a part that says "binary".
        headers = f"Content-Type: {media_type}\r\nContent-Transfer-Encoding: Binary\r\nContent-ID: <{name}@jsim>"
        return f"--{boundary}\r\n{headers}\r\n\r\n".encode()

    root = part("envelope", 'application/xop+xml; charset=utf-8; type="text/xml"') + envelope
    head = root + b"\r\n" + part("data", "application/octet-stream")
    tail = f"\r\n--{boundary}--\r\n".encode()
    _, file, span = attached
    exchange.begin([(b"content-type", kind.encode())], len(head) + len(span) + len(tail))
    await exchange.write(head)
    await exchange.write_file(file, span)
    await exchange.write(tail)
    exchange.end()
