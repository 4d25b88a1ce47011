"""MTOM's multipart/related packages (RFC 2387), read and written as streams. python-multipart parses them."""

import logging
import secrets
from collections import deque
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from python_multipart.exceptions import FormParserError, MultipartParseError
from python_multipart.multipart import MultipartParser

from jsim_provider.errors import InvalidError
from jsim_provider.server.exchange import Exchange, file_pieces
from jsim_provider.soap.writing import XOP

if TYPE_CHECKING:
    from python_multipart.multipart import MultipartCallbacks

MAX_HEAD_BYTES = 16 * 1024
MAX_HEAD_LINES = 64
INCLUDE_DATA = f'<xop:Include xmlns:xop="{XOP}" href="cid:data@jsim"/>'
_LONG_HEAD = (
    f"A MIME preamble, or the headers of a part, may have at most {MAX_HEAD_BYTES} bytes; "
    f"the headers at most {MAX_HEAD_LINES} lines"
)

# It logs each mistake that it raises, so anyone could fill the log.
logging.getLogger("python_multipart").setLevel(logging.ERROR)


async def gathered(pieces: AsyncIterator[bytes], limit: int, complaint: str) -> bytes:
    """All the pieces as one. Raises InvalidError with the complaint as soon as they pass `limit` bytes."""
    whole = bytearray()
    async for piece in pieces:
        whole += piece
        if len(whole) > limit:
            raise InvalidError(complaint)
    return bytes(whole)


class _Header:
    """One line of a part's headers."""

    name = b""
    value = b""


class _Parser:
    """python-multipart's, with our limits, and with headers that are folded over lines, as MIME allows.

    `found` gets each part's headers and then pieces of its content, and None after the last part.
    """

    def __init__(self, boundary: bytes) -> None:
        self.found: deque[dict[bytes, bytes] | bytes | None] = deque()
        self._boundary = boundary
        self._headers: list[_Header] = []
        self._has_begun = False
        self._preamble_room = MAX_HEAD_BYTES
        self._parser = self._new_parser()

    def feed(self, piece: bytes) -> None:
        """Parse more of the package. Raises InvalidError."""
        if not self._has_begun:
            first = piece[: self._preamble_room]
            piece = piece[self._preamble_room :]
            self._preamble_room -= len(first)
            self._write(first)
        if piece and not self._has_begun:
            raise InvalidError(_LONG_HEAD)
        self._write(piece)

    def _write(self, piece: bytes) -> None:
        try:
            self._parser.write(piece)
        except MultipartParseError as error:
            rest = piece[error.offset :]
            if not (self._is_at_later_header(piece[: error.offset]) and rest.startswith((b" ", b"\t"))):
                raise InvalidError(f"The MIME package is malformed: {error}") from None
            # The parser can't go on after a fold. A new one takes the line for a second header of the same name.
            self._headers.pop()
            self._parser = self._new_parser()
            self._write(b"--%b\r\n%b:%b" % (self._boundary, self._headers[-1].name, rest))

    def _is_at_later_header(self, parsed: bytes) -> bool:
        """Whether the parser stands at the start of a line that follows a header."""
        return len(self._headers) > 1 and not self._headers[-1].name and parsed[-1:] in (b"", b"\n")

    def _new_parser(self) -> MultipartParser:
        callbacks: MultipartCallbacks = {
            "on_part_begin": self._on_part_begin,
            "on_header_begin": lambda: self._headers.append(_Header()),
            "on_header_field": self._on_name,
            "on_header_value": self._on_value,
            "on_headers_finished": self._on_headers_finished,
            "on_part_data": lambda data, start, end: self.found.append(data[start:end]),
            "on_end": lambda: self.found.append(None),
        }
        # Its own limits are set past ours, whose message names the cause.
        return MultipartParser(
            self._boundary, callbacks, max_header_count=2 * MAX_HEAD_LINES, max_header_size=64 * MAX_HEAD_BYTES
        )

    def _on_part_begin(self) -> None:
        self._has_begun = True

    def _on_name(self, data: bytes, start: int, end: int) -> None:
        self._headers[-1].name += data[start:end].lower()
        self._check_head()

    def _on_value(self, data: bytes, start: int, end: int) -> None:
        self._headers[-1].value += data[start:end]
        self._check_head()

    def _check_head(self) -> None:
        size = sum(len(header.name) + len(header.value) for header in self._headers)
        if size > MAX_HEAD_BYTES or len(self._headers) > MAX_HEAD_LINES:
            raise InvalidError(_LONG_HEAD)

    def _on_headers_finished(self) -> None:
        by_name: dict[bytes, bytes] = {}
        for header in self._headers:
            by_name[header.name] = by_name.get(header.name, b"") + header.value.strip()
        self.found.append(by_name)
        self._headers = []


class Package:
    """Call `next_part`, read its `content` to the end, and so on."""

    def __init__(self, pieces: AsyncIterator[bytes], boundary: bytes) -> None:
        self._pieces = pieces
        try:
            self._parser = _Parser(boundary)
        except FormParserError as error:
            raise InvalidError(f"The MIME boundary can't be used: {error}") from None

    async def next_part(self) -> str | None:
        """Its Content-ID, without the brackets. None after the last."""
        headers = await self._peek()
        if not isinstance(headers, dict):
            return None
        self._parser.found.popleft()
        encoding = headers.get(b"content-transfer-encoding", b"binary").decode("latin-1").lower()
        if encoding not in ("binary", "8bit", "7bit"):
            raise InvalidError(f"A MIME part must be sent as binary, not as {encoding[:80]!r}")
        return headers.get(b"content-id", b"").decode("latin-1").strip("<>")

    async def content(self) -> AsyncIterator[bytes]:
        """The bytes of the present part, as they arrive."""
        piece = await self._peek()
        while isinstance(piece, bytes):
            self._parser.found.popleft()
            yield piece
            piece = await self._peek()

    async def _peek(self) -> dict[bytes, bytes] | bytes | None:
        while not self._parser.found:
            piece = await anext(self._pieces, None)
            if piece is None:
                raise InvalidError("The MIME package ends before its closing boundary")
            self._parser.feed(piece)
        return self._parser.found[0]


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
    await exchange.begin([(b"content-type", kind.encode())], len(head) + len(span) + len(tail))
    await exchange.write(head)
    async for piece in file_pieces(file, span):
        await exchange.write(piece)
    await exchange.end(tail)
