"""XML on its way out, with the namespaces."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from jsim_provider.wire.envelopes import CONTENT_TYPE, SERVICE, SOAP, WSS, WSSE, WSU, XOP, fields, ours

__all__ = [
    "CONTENT_TYPE",
    "SERVICE",
    "SOAP",
    "WSS",
    "WSSE",
    "WSU",
    "XOP",
    "date_time",
    "envelope",
    "envelope_in_pieces",
    "fields",
    "ours",
]


def date_time(seconds: float) -> str:
    """Seconds since the epoch as an xsd:dateTime in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def envelope(body: str) -> bytes:
    """A whole SOAP 1.1 message with this XML as its Body, in UTF-8."""
    return (
        f'<?xml version="1.0" encoding="UTF-8"?><soap:Envelope xmlns:soap="{SOAP}">'
        f"<soap:Body>{body}</soap:Body></soap:Envelope>"
    ).encode()


def envelope_in_pieces(name: str, content: Iterable[str]) -> Iterator[bytes]:
    """The envelope of one of our elements, whose content is made as it is sent."""
    start, end = envelope(ours(name, "\0")).split(b"\0")
    yield start
    yield from map(str.encode, content)
    yield end
