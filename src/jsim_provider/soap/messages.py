"""From an HTTP request to a SOAP envelope, and from its body to a call that fits the schema."""

import asyncio
import base64
from collections.abc import AsyncIterator
from typing import NamedTuple
from urllib.parse import unquote

from lxml import etree
from python_multipart.multipart import parse_options_header

from jsim_provider.engine import Caller
from jsim_provider.errors import InvalidError
from jsim_provider.formats.safe_xml import parse_xml
from jsim_provider.languages.reading import Element, local_name
from jsim_provider.soap.faults import FaultError
from jsim_provider.soap.mime import Package, gathered
from jsim_provider.soap.writing import SERVICE, SOAP, WSSE, WSU, XOP
from jsim_provider.soap.wsdl import SCHEMA

MAX_ENVELOPE_BYTES = 9 << 20  # room for the largest job document, and below libxml2's limit on a text
BODY = f"{{{SOAP}}}Body"
HEADER = f"{{{SOAP}}}Header"
INCLUDE = f"{{{XOP}}}Include"
TIMESTAMP = f"{{{WSU}}}Timestamp"
_QUICK_BYTES = 32 << 10
_TOO_LARGE = f"An envelope may have at most {MAX_ENVELOPE_BYTES >> 20} MiB; send large files as MTOM attachments"
_FOR_US = (None, "http://schemas.xmlsoap.org/soap/actor/next")
_schema = etree.XMLSchema(parse_xml(SCHEMA))


class Message(NamedTuple):
    """A parsed envelope whose sender is not yet known. `security` is its WS-Security header."""

    envelope: Element
    security: Element | None
    body: Element
    package: Package | None  # read as far as the end of the envelope


class Call(NamedTuple):
    """An authenticated request for one operation. `element` is valid by the service's schema."""

    caller: Caller
    origin: str
    element: Element
    attached: dict[Element, str]  # the Content-ID of each element whose content is still to come
    package: Package | None

    def text(self, name: str) -> str | None:
        """The text of a parameter, or None if it is left out."""
        return text_in(self.element, name)

    def number(self, name: str) -> int | None:
        """A parameter that the schema declares as a whole number from 0 up, or None if it is left out."""
        text = self.text(name)
        if text is None:
            return None
        digits = text.strip().lstrip("+-0")  # int() has a limit on digits, and counts leading zeros
        return int(digits or "0")

    def all(self, name: str) -> list[Element]:
        """Each occurrence of a parameter, in order."""
        return list(self.element.iterchildren(f"{{{SERVICE}}}{name}"))


def text_in(parent: Element, name: str) -> str | None:
    """The text of the first child of this name in the service's namespace, or None if there is none."""
    for child in parent.iterchildren(f"{{{SERVICE}}}{name}"):
        return child.text or ""
    return None


def is_true(text: str | None) -> bool:
    """The value of an xsd:boolean. One that is left out is false."""
    return text is not None and text.strip() in ("true", "1")


async def receive(content_type: bytes, pieces: AsyncIterator[bytes]) -> Message:
    """Read and parse a request's envelope. Any attachments are left unread in the message's package."""
    media_type, parameters = parse_options_header(content_type)
    package = None
    if media_type == b"multipart/related":
        boundary = parameters.get(b"boundary")
        if not boundary:
            raise InvalidError("The Content-Type names no boundary")
        package = Package(pieces, boundary)
        first = await package.next_part()
        start = parameters.get(b"start", b"").decode("latin-1")
        if first is None or (start and start.strip("<>") != first):
            raise InvalidError("The envelope must be the first part of the MIME package")
        data = await gathered(package.content(), MAX_ENVELOPE_BYTES, _TOO_LARGE)
    elif media_type in (b"text/xml", b"application/xml", b"application/soap+xml"):
        data = await gathered(pieces, MAX_ENVELOPE_BYTES, _TOO_LARGE)
    else:
        raise InvalidError("The Content-Type must be text/xml, or multipart/related for MTOM")
    if len(data) < _QUICK_BYTES:
        return _parse(data, package)
    return await asyncio.to_thread(_parse, data, package)


def _parse(data: bytes, package: Package | None) -> Message:
    try:
        envelope = parse_xml(data)
    except etree.XMLSyntaxError as error:
        raise InvalidError(f"The message is not well-formed XML: {error.msg}") from None
    if envelope.getroottree().docinfo.doctype:
        raise InvalidError("A SOAP message may not have a DOCTYPE")
    if local_name(envelope) != "Envelope":
        raise InvalidError(f"The message must be a SOAP Envelope, not {local_name(envelope)[:80]}")
    if envelope.tag != f"{{{SOAP}}}Envelope":
        raise FaultError("soap:VersionMismatch", f"This service speaks SOAP 1.1, whose namespace is {SOAP}")
    parts = envelope[:3]
    if [part.tag for part in parts] not in ([HEADER, BODY], [BODY]):
        raise InvalidError("An Envelope holds a Header and then one Body, and nothing else")
    security = None
    if parts[0].tag == HEADER:
        security = _security(parts[0])
    return Message(envelope=envelope, security=security, body=parts[-1], package=package)


def _security(header: Element) -> Element | None:
    security = None
    for entry in header:
        if entry.get(f"{{{SOAP}}}actor") not in _FOR_US:
            continue
        if entry.tag == f"{{{WSSE}}}Security":
            if security is not None:
                raise FaultError("wsse:InvalidSecurity", "The message has more than one Security header")
            security = entry
        elif is_true(entry.get(f"{{{SOAP}}}mustUnderstand")):
            raise FaultError("soap:MustUnderstand", f"The header {str(entry.tag)[:200]} is not understood")
    return security


def take_includes(root: Element) -> dict[Element, str]:
    """Empties each element that holds an xop:Include, and gives the Content-ID that it named."""
    attached = {}
    for include in list(root.iterdescendants(INCLUDE)):
        holder = include.getparent()
        href = include.get("href", "")
        if holder is None or len(holder) > 1 or not href.startswith("cid:"):
            raise InvalidError("An xop:Include must be alone in its element, and have an href that begins with cid:")
        holder.remove(include)
        attached[holder] = unquote(href.removeprefix("cid:"))
    if len(set(attached.values())) < len(attached):
        raise InvalidError("Two xop:Include elements name the same attachment")
    return attached


class Attachments:
    """What is awaited under each Content-ID, in the order in which the parts arrive."""

    def __init__(self, package: Package | None, awaited: dict[Element, str]) -> None:
        self._package = package
        self._awaited = {content_id: holder for holder, content_id in awaited.items()}

    def __aiter__(self) -> "Attachments":
        return self

    async def __anext__(self) -> tuple[Element, Package]:
        content_id = None
        if self._package is not None:
            content_id = await self._package.next_part()
        if self._package is None or content_id is None:
            if self._awaited:
                raise InvalidError(f"The attachment {next(iter(self._awaited))[:200]!r} is missing")
            raise StopAsyncIteration
        if content_id not in self._awaited:
            raise InvalidError(f"No xop:Include names the attachment {content_id[:200]!r}, or it came twice")
        return self._awaited.pop(content_id), self._package


async def inlined(message: Message) -> Message:
    """With the attachments back in the envelope as base64, which is the form that an MTOM sender signs."""
    room = MAX_ENVELOPE_BYTES * 3 // 4
    complaint = f"A signed message's attachments may have {room} bytes in all, unless each has its sha256 in the body"
    async for holder, package in Attachments(message.package, take_includes(message.envelope)):
        content = await gathered(package.content(), room, complaint)
        holder.text = base64.b64encode(content).decode()
        room -= len(content)
    return message._replace(package=None)


def call_in(body: Element, caller: Caller, origin: str, package: Package | None) -> Call:
    """The call that an authenticated Body holds. Raises InvalidError unless it fits the WSDL."""
    if len(body) != 1:
        raise InvalidError("The Body must hold exactly one element")
    element = body[0]
    attached = take_includes(element)
    if not _schema.validate(element):
        complaint = str(_schema.error_log[0].message).replace(f"{{{SERVICE}}}", "")
        raise InvalidError(f"The request does not fit the WSDL: {complaint[:500]}")
    if attached and not set(element.iterfind(f"{{{SERVICE}}}inputFile/{{{SERVICE}}}content")).issuperset(attached):
        raise InvalidError("Only the content of an inputFile can be an attachment")
    return Call(caller=caller, origin=origin, element=element, attached=attached, package=package)
