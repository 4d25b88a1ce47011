"""One request, parsed and checked against its HTTP headers (DSP0200, 6.3 and 7.3)."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from lxml import etree
from msgspec import Struct

from jsim_provider.formats.safe_xml import parse_xml
from jsim_provider.wire.values import ObjectPath
from jsim_provider.wire.xml_reading import (
    Element,
    NotCimXmlError,
    children,
    expect,
    read_namespace,
    read_path,
    required,
)

_VALUE_WITH_RETURN = re.compile(rb"<(?:VALUE|KEYVALUE[^<>\r]*+)(?<!/)>[^<\r]*+\r[^<]*+")


class ProtocolError(Exception):
    """Answered with an HTTP status and a CIMError header, not with a CIM status."""

    def __init__(self, status: int, cim_error: str, detail: str) -> None:
        super().__init__(detail)
        self.status = status
        self.cim_error = cim_error


class Call(Struct, frozen=True):
    """The operation or method that a request names. Its parameters are still XML elements."""

    message_id: str
    name: str
    namespace: str
    target: ObjectPath | None  # of an extrinsic method
    parameters: list[Element]
    values: dict[str, Any] | None = None  # in place of those, if they have been read


def not_valid(detail: object) -> ProtocolError:
    """The refusal of XML that is well-formed, but is no CIM request."""
    return ProtocolError(400, "request-not-valid", str(detail))


def parse_call(headers: Mapping[bytes, bytes], body: bytes) -> Call:
    """Read a request whose header names are in lower case. Raises ProtocolError for one that DSP0200 forbids."""
    operation = headers.get(b"cimoperation", b"")
    if operation.lower() != b"methodcall":
        raise ProtocolError(400, "unsupported-operation", "The CIMOperation header must be MethodCall")
    _check_version(headers.get(b"cimprotocolversion", b"1.0").decode("latin-1"), "1", "protocol")
    if b"\r" in body:
        # pywbem sends a carriage return in a value bare, and XML would turn it into a line feed.
        body = _VALUE_WITH_RETURN.sub(lambda value: value[0].replace(b"\r", b"&#13;"), body)
    try:
        root = parse_xml(body)
        has_doctype = root.getroottree().docinfo.internalDTD is not None
    except etree.XMLSyntaxError as error:
        has_doctype = b"<!DOCTYPE" in body
        if not has_doctype:
            raise ProtocolError(400, "request-not-well-formed", str(error)) from None
    if has_doctype:
        raise not_valid("A request may not have a DOCTYPE")
    try:
        call = _read_call(root)
    except NotCimXmlError as error:
        raise not_valid(error) from None
    _check_headers(headers, call)
    return call


def _check_version(version: str, major: str, kind: str) -> None:
    if version.partition(".")[0] != major:
        raise ProtocolError(501, f"unsupported-{kind}-version", f"Only {kind} version {major}.x is supported")


def _read_call(root: Any) -> Call:
    expect(root, "CIM")
    _check_version(required(root, "CIMVERSION"), "2", "cim")
    _check_version(required(root, "DTDVERSION"), "2", "dtd")
    message = expect(children(root, 1)[0], "MESSAGE")
    _check_version(required(message, "PROTOCOLVERSION"), "1", "protocol")
    (request,) = children(message, 1)
    if request.tag == "MULTIREQ":
        raise ProtocolError(501, "multiple-requests-unsupported", "Send one request in each message")
    method = _method_of(expect(request, "SIMPLEREQ"))
    where, *parameters = method
    if method.tag == "METHODCALL":
        target = read_path(expect(where, "LOCALINSTANCEPATH", "LOCALCLASSPATH"))
        _expect_all(parameters, "PARAMVALUE")
        namespace = target.namespace or ""
    else:
        target = None
        _expect_all(parameters, "IPARAMVALUE")
        namespace = read_namespace(where)
    return Call(
        message_id=required(message, "ID"),
        name=required(method, "NAME"),
        namespace=namespace,
        target=target,
        parameters=parameters,
    )


def _method_of(request: Element) -> Element:
    if len(request):
        method = expect(request[-1], "IMETHODCALL", "METHODCALL")
        if len(method):
            return method
    raise NotCimXmlError("The request names no method and target")


def _expect_all(elements: list[Element], tag: str) -> None:
    for element in elements:
        expect(element, tag)


@lru_cache(maxsize=32)
def _plain(header: bytes) -> str:
    return unquote(header).lower()


def _check_headers(headers: Mapping[bytes, bytes], call: Call) -> None:
    """Clients escape CIMObject in three different ways, so its keys are not compared."""
    if _plain(headers.get(b"cimmethod", b"")) != call.name.lower():
        raise ProtocolError(400, "header-mismatch", "The CIMMethod header must name the method that is called")
    given = _plain(headers.get(b"cimobject", b"")).lstrip("/")
    expected = call.namespace.lower()
    if call.target:
        given = given.partition(".")[0]
        expected = f"{expected}:{call.target.class_name.lower()}".partition(".")[0]
    if b"cimobject" not in headers or given != expected:
        raise ProtocolError(400, "header-mismatch", "The CIMObject header must name the namespace or object called")
