"""The namespaces, and XML on its way out."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from jsim_provider.wire.xml_text import escape

SERVICE = "urn:jsim:ws-jdml:1"
SOAP = "http://schemas.xmlsoap.org/soap/envelope/"
XOP = "http://www.w3.org/2004/08/xop/include"
WSS = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-"
WSSE = f"{WSS}wssecurity-secext-1.0.xsd"
WSU = f"{WSS}wssecurity-utility-1.0.xsd"
CONTENT_TYPE = "text/xml; charset=utf-8"


def fields(**values: str | int | bool | None) -> str:
    """An element for each value that is not None."""
    elements = []
    for name, value in values.items():
        if isinstance(value, str):
            elements.append(f"<{name}>{escape(value)}</{name}>")
        elif value is not None:
            elements.append(f"<{name}>{str(value).lower()}</{name}>")
    return "".join(elements)


def date_time(seconds: float) -> str:
    """Seconds since the epoch as an xsd:dateTime in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def ours(name: str, content: str) -> str:
    """An element in the service's namespace, which its content inherits. `content` is XML already."""
    return f'<{name} xmlns="{SERVICE}">{content}</{name}>'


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
