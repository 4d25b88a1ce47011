"""CIM operations over one kept HTTP connection, in plain Python values."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

from jsim_provider.client.tables import Table, read_tables
from jsim_provider.client.transport import DENIALS, HttpSession, Response, UnreachableError
from jsim_provider.errors import DeniedError, InvalidError, JsimError
from jsim_provider.state_folder import Address, StateFolder
from jsim_provider.wire.status import error_for
from jsim_provider.wire.values import Instance, ObjectPath
from jsim_provider.wire.xml_reading import read_instance, read_named, read_path
from jsim_provider.wire.xml_writing import (
    MESSAGE_END,
    message_start,
    name_xml,
    namespace_xml,
    path_xml,
    type_of,
    value_xml,
)

NAMESPACE = "root/cimv2"
_MESSAGE_START = message_start("1")
_REFERENCE_OUTPUT = re.compile(rb'<PARAMVALUE NAME="\w+" PARAMTYPE="reference">.*?</PARAMVALUE>', re.DOTALL)
_TAIL_BYTES = 1 << 17
# For when the user has too many requests under way.
_BUSY_POLL_SECONDS = 2
_BUSY_PAUSE_SECONDS = 0.25
_BUSY_TRIES = 40
# A proxy answers for a server that is restarting.
_FAILURES = dict.fromkeys(DENIALS, DeniedError) | dict.fromkeys((502, 503, 504), UnreachableError)


class _BusyError(UnreachableError):
    """The server did not begin the request, and asks for it again later."""


class NoServerError(UnreachableError):
    """There is no address to try."""


def find_address(folder: StateFolder) -> Address:
    """From the environment, the folder's own server, a saved login, or the host's shared server, in that order."""
    url = os.environ.get("JSIM_URL")
    if url:
        if not {"JSIM_USER", "JSIM_PASSWORD"} <= os.environ.keys():
            raise InvalidError("JSIM_URL needs JSIM_USER and JSIM_PASSWORD")
        return Address(url, os.environ["JSIM_USER"], os.environ["JSIM_PASSWORD"], os.environ.get("JSIM_CA_FILE"))
    address = folder.address() or folder.saved_login()
    if not (address or _means_own_server(folder)):
        from jsim_provider.client.shared_server import shared_address

        address = shared_address()
    if address:
        return address
    raise NoServerError(f"No server is running for the state folder {folder.path}; start one with `jsim serve`")


def _means_own_server(folder: StateFolder) -> bool:
    """Then no other will do: `jsim stop --state-dir DIR` must not stop the shared one because DIR's is down."""
    return folder.is_named and (os.geteuid() == 0 or folder.database.exists())


@lru_cache(maxsize=32)
def _headers(method: str, target: str) -> Mapping[str, str]:
    return {
        "Content-Type": "application/xml; charset=utf-8",
        "CIMOperation": "MethodCall",
        "CIMMethod": quote(method),
        "CIMObject": quote(target),
    }


def any_value(value: Any) -> str:
    """As XML, for a server that takes types from the class."""
    return value_xml(value, type_of(value), isinstance(value, list))


def instance_xml(class_name: str, properties: Mapping[str, Any]) -> str:
    """An INSTANCE, typed as `any_value` is."""
    parts = []
    for name, value in properties.items():
        tag = "PROPERTY"
        if isinstance(value, list):
            tag = "PROPERTY.ARRAY"
        parts.append(f'<{tag} NAME="{name}" TYPE="{type_of(value)}">{any_value(value)}</{tag}>')
    return f'<INSTANCE CLASSNAME="{class_name}">{"".join(parts)}</INSTANCE>'


def read_reply(content: bytes) -> ElementTree.Element:
    """The element that answers the call. Raises the error that it holds, if any."""
    try:
        reply = ElementTree.fromstring(content)[0][0][0]
    except (ElementTree.ParseError, IndexError):
        raise UnreachableError("The server did not answer with a whole CIM-XML message") from None
    failure = reply.find("ERROR")
    if failure is not None:
        raise error_for(int(failure.attrib["CODE"]), failure.get("DESCRIPTION", ""))
    return reply


def method_call(target: ObjectPath, name: str, arguments: Mapping[str, Any]) -> str:
    """A METHODCALL, without the arguments that are None."""
    given = ""
    for key, value in arguments.items():
        if value is not None:
            given += f'<PARAMVALUE NAME="{key}">{any_value(value)}</PARAMVALUE>'
    path = path_xml(ObjectPath(target.class_name, target.keys, NAMESPACE))
    return f'<METHODCALL NAME="{name}">{path}{given}</METHODCALL>'


def _outputs(response: Response) -> dict[str, Any]:
    content = _REFERENCE_OUTPUT.sub(b"", response.read())  # before parsing, for one may be most of the reply
    return read_named(read_reply(content).findall("PARAMVALUE"), "PARAMTYPE")


def _with_paths(found: list[ElementTree.Element], class_name: str) -> list[Instance]:
    """Those of exactly this class, for a site's subclass may have static instances."""
    return [
        read_instance(instance, typed=True)._replace(path=read_path(name))
        for name, instance in found
        if instance.get("CLASSNAME") == class_name
    ]


class Connection(HttpSession):
    """CIM operations in the namespace of jobs. A CIM error is raised as its class in `jsim_provider.errors`."""

    namespace = NAMESPACE  # of intrinsic operations

    def _post(self, method: str, target: str, call: str) -> Response:
        """Rides out a burst of the user's own requests. One that was turned away was not begun, so it may go again."""
        for _ in range(_BUSY_TRIES - 1):
            try:
                return self._post_once(method, target, call)
            except _BusyError:
                time.sleep(_BUSY_PAUSE_SECONDS)
        return self._post_once(method, target, call)

    def _post_once(self, method: str, target: str, call: str) -> Response:
        body = f"{_MESSAGE_START}<SIMPLEREQ>{call}</SIMPLEREQ>{MESSAGE_END}".encode()
        response = self.request("POST", "/cimom", body, _headers(method, target))
        if response.status == 503 and b"retry-after" in response.headers:
            raise _BusyError(f"{response.complaint()} (HTTP {response.status})")
        if response.status != 200:
            raise _FAILURES.get(response.status, JsimError)(f"{response.complaint()} (HTTP {response.status})")
        return response

    def _post_intrinsic(self, name: str, **parameters: str) -> Response:
        given = "".join(f'<IPARAMVALUE NAME="{key}">{xml}</IPARAMVALUE>' for key, xml in parameters.items())
        call = f'<IMETHODCALL NAME="{name}">{namespace_xml(self.namespace)}{given}</IMETHODCALL>'
        return self._post(name, self.namespace, call)

    def _intrinsic(self, name: str, **parameters: str) -> list[ElementTree.Element]:
        return read_reply(self._post_intrinsic(name, **parameters).read()).findall("IRETURNVALUE/*")

    def _checked(self, response: Response) -> Iterator[bytes]:
        """The pieces of a reply that may be too long to parse whole. An error is short, and comes alone."""
        tail = b""
        for piece in response.pieces():
            tail = (tail + piece[-_TAIL_BYTES:])[-_TAIL_BYTES:]
            yield piece
        if not tail.rstrip().endswith(b"</CIM>"):
            raise UnreachableError(f"The server at {self.address.url} did not answer in full")
        if b"</IRETURNVALUE>" not in tail:
            read_reply(tail)

    def invoke(self, target: ObjectPath, name: str, **arguments: Any) -> dict[str, Any]:
        """The output parameters, less references: an ID comes beside each.

        Where the server has no room for a call to wait out its `Timeout`, some of that time passes here instead.
        """
        cim_object = f"{NAMESPACE}:{target.class_name}"
        if arguments.get("Timeout"):
            try:
                return _outputs(self._post_once(name, cim_object, method_call(target, name, arguments)))
            except _BusyError:
                self.close()
                time.sleep(min(arguments["Timeout"] / 1000, _BUSY_POLL_SECONDS))
                arguments["Timeout"] = 0
        return _outputs(self._post(name, cim_object, method_call(target, name, arguments)))

    def instances(self, class_name: str) -> list[Instance]:
        """Those of exactly this class, each with its path. For a class with many, use `enumerate`."""
        found = self._intrinsic("EnumerateInstances", ClassName=name_xml(ObjectPath(class_name)))
        return _with_paths(found, class_name)

    def enumerate(self, class_name: str) -> Iterator[Table]:
        """The instances of exactly this class as they arrive, in batches of columns."""
        response = self._post_intrinsic("EnumerateInstances", ClassName=name_xml(ObjectPath(class_name)))
        return read_tables(self._checked(response), class_name)

    def query(self, text: str, class_name: str) -> Iterator[Table]:
        """What a WQL query finds of exactly this class."""
        response = self._post_intrinsic("ExecQuery", QueryLanguage=any_value("WQL"), Query=any_value(text))
        return read_tables(self._checked(response), class_name)

    def references(self, path: ObjectPath, association: str) -> list[Instance]:
        """The instances of an association that refer to this object."""
        found = self._intrinsic("References", ObjectName=name_xml(path), ResultClass=name_xml(ObjectPath(association)))
        return _with_paths(found, association)

    def create(self, class_name: str, properties: Mapping[str, Any]) -> ObjectPath:
        """CreateInstance. Gives the new instance's path."""
        return read_path(self._intrinsic("CreateInstance", NewInstance=instance_xml(class_name, properties))[0])

    def modify(self, path: ObjectPath, properties: Mapping[str, Any]) -> None:
        """ModifyInstance, of these properties alone."""
        named = (
            f"<VALUE.NAMEDINSTANCE>{name_xml(path)}{instance_xml(path.class_name, properties)}</VALUE.NAMEDINSTANCE>"
        )
        self._intrinsic("ModifyInstance", ModifiedInstance=named, PropertyList=any_value(list(properties)))

    def delete(self, path: ObjectPath) -> None:
        """DeleteInstance."""
        self._intrinsic("DeleteInstance", InstanceName=name_xml(path))


def any_of(name: str, values: Sequence[str]) -> str:
    """A WQL condition."""
    quoted = (value.replace("\\", "\\\\").replace("'", "\\'") for value in values)
    return "(" + " OR ".join(f"{name} = '{value}'" for value in quoted) + ")"
