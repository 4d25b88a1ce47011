"""Calling the operations of a WS-JDML service: envelopes, attachments and faults."""

import base64
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote

from lxml import etree

from jsim_provider.client.transport import HttpSession, Response, UnreachableError
from jsim_provider.errors import DeniedError, InvalidError, JsimError, NotFoundError, RefusedError, UnsupportedError
from jsim_provider.formats.safe_xml import parse_xml
from jsim_provider.languages.reading import Element
from jsim_provider.state_folder import Address
from jsim_provider.wire.envelopes import CONTENT_TYPE, SERVICE, SOAP, WSSE, XOP, fields, ours
from jsim_provider.wire.xml_text import escape

_PATH = "/ws-jdml"
_REFUSALS: dict[str | None, type[JsimError]] = {
    "invalid": InvalidError,
    "notFound": NotFoundError,
    "denied": DeniedError,
    "unsupported": UnsupportedError,
    "refused": RefusedError,
}


class Reply(NamedTuple):
    """An operation's response element, and the parts that came with it by their Content-IDs."""

    element: Element
    parts: dict[str, bytes]

    def binary(self, name: str) -> bytes:
        """The content of a child, which is an attachment or base64."""
        include = self.element.find(f"{{*}}{name}/{{{XOP}}}Include")
        try:
            if include is None:
                return base64.b64decode(self.element.findtext(f"{{*}}{name}") or "")
            return self.parts[unquote(include.get("href", "").removeprefix("cid:"))]
        except (KeyError, ValueError):
            raise UnreachableError(f"The {name} of its answer is missing or damaged") from None


def attachment(number: int) -> str:
    """What stands in a request for the content at this place among its attachments."""
    return f'<xop:Include xmlns:xop="{XOP}" href="cid:{number}@jsim"/>'


class SoapSession(HttpSession):
    """Each call raises the service's refusal as its class in `jsim_provider.errors`, or UnreachableError."""

    def __init__(self, address: Address) -> None:
        super().__init__(address._replace(url=address.url.rstrip("/").removesuffix(_PATH)))
        login = f"<Username>{escape(address.user)}</Username><Password>{escape(address.password)}</Password>"
        self._header = f'<Security xmlns="{WSSE}"><UsernameToken>{login}</UsernameToken></Security>'

    def _envelope(self, operation: str, content: str) -> bytes:
        parts = f"<soap:Header>{self._header}</soap:Header><soap:Body>{ours(operation, content)}</soap:Body>"
        return f'<soap:Envelope xmlns:soap="{SOAP}">{parts}</soap:Envelope>'.encode()

    def call(self, operation: str, **parameters: str | int | bool | None) -> Reply:
        """The parameters are in the order of the WSDL."""
        envelope = self._envelope(operation, fields(**parameters))
        return _reply(self.request("POST", _PATH, envelope, _headers(operation, CONTENT_TYPE)))

    def call_with(self, operation: str, content: str, attachments: Iterable[IO[bytes]], scratch: Path) -> Reply:
        """As an MTOM package, which is put together in the folder `scratch`. `content` is XML."""
        boundary = secrets.token_hex(16)
        kind = f'multipart/related; boundary="{boundary}"; type="application/xop+xml"; start-info="text/xml"'
        with tempfile.TemporaryFile(dir=scratch) as package:
            package.write(_part_head(boundary, "envelope", 'application/xop+xml; charset=utf-8; type="text/xml"'))
            package.write(self._envelope(operation, content) + b"\r\n")
            for number, file in enumerate(attachments):
                package.write(_part_head(boundary, str(number), "application/octet-stream"))
                shutil.copyfileobj(file, package)
                package.write(b"\r\n")
            package.write(f"--{boundary}--\r\n".encode())
            size = package.tell()
            package.seek(0)
            return _reply(self.upload(_PATH, package.read, size, method="POST", headers=_headers(operation, kind)))


def _headers(operation: str, content_type: str) -> dict[str, str]:
    return {"Content-Type": content_type, "SOAPAction": f'"{SERVICE}:{operation}"'}


def _part_head(boundary: str, name: str, media_type: str) -> bytes:
    headers = f"Content-Type: {media_type}\r\nContent-Transfer-Encoding: binary\r\nContent-ID: <{name}@jsim>"
    return f"--{boundary}\r\n{headers}\r\n\r\n".encode()


def _parts(response: Response) -> dict[str, bytes]:
    """The envelope first. No answer that we ask for is larger than a chunk of output."""
    body = response.read()
    boundary = re.search(rb'(?i)^multipart/.*boundary="?([^";]+)', response.headers.get(b"content-type", b""))
    if boundary is None:
        return {"": body}
    parts = {}
    for part in (b"\r\n" + body).split(b"\r\n--" + boundary[1])[1:-1]:
        head, _, content = part.partition(b"\r\n\r\n")
        content_id = re.search(rb"(?im)^content-id:\s*<(.*)>", head)
        if content_id:
            parts[content_id[1].decode("latin-1")] = content
    return parts


def _reply(response: Response) -> Reply:
    parts = _parts(response)
    try:
        element = parse_xml(next(iter(parts.values()), b"")).find(f"{{{SOAP}}}Body/*")
    except etree.XMLSyntaxError:
        element = None
    if element is None:
        raise UnreachableError(f"It did not answer with a SOAP message (HTTP {response.status})")
    if element.tag == f"{{{SOAP}}}Fault":
        raise _refusal(element)
    return Reply(element, parts)


def _refusal(fault: Element) -> JsimError:
    words = (fault.findtext("faultstring") or "")[:2000]
    prefix, _, code = (fault.findtext("faultcode") or "").strip().rpartition(":")
    if fault.nsmap.get(prefix) == WSSE:
        return DeniedError(words)
    if code == "Server":  # it may have done what was asked
        return UnreachableError(words)
    return _REFUSALS.get(fault.findtext("detail/{*}RequestFailed/{*}kind"), InvalidError)(words)
