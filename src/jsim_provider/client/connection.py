"""CIM operations over one kept HTTP connection, in plain Python values."""

import base64
import http.client
import ipaddress
import os
import select
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlsplit
from xml.etree import ElementTree

from jsim_provider.cim.errors import error_for
from jsim_provider.cim.values import Instance, ObjectPath
from jsim_provider.cimxml.reading import read_instance, read_named, read_path
from jsim_provider.cimxml.writing import (
    MESSAGE_END,
    message_start,
    name_xml,
    namespace_xml,
    path_xml,
    type_of,
    value_xml,
)
from jsim_provider.errors import DeniedError, InvalidError, JsimError
from jsim_provider.state_folder import Address, StateFolder

NAMESPACE = "root/cimv2"
_CONNECT_SECONDS = 10


class UnreachableError(JsimError):
    """The server did not answer. A request that was under way may or may not have been carried out."""


class NoServerError(UnreachableError):
    """There is no address to try."""


def find_address(folder: StateFolder) -> Address:
    """From the environment, the folder's own server, or a saved login, in that order."""
    if url := os.environ.get("JSIM_URL"):
        if not {"JSIM_USER", "JSIM_PASSWORD"} <= os.environ.keys():
            raise InvalidError("JSIM_URL needs JSIM_USER and JSIM_PASSWORD")
        return Address(url, os.environ["JSIM_USER"], os.environ["JSIM_PASSWORD"], os.environ.get("JSIM_CA_FILE"))
    if address := folder.address() or folder.saved_login():
        return address
    raise NoServerError(f"No server is running for the state folder {folder.path}; start one with `jsim serve`")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _any_value(value: Any) -> str:
    return value_xml(value, type_of(value), isinstance(value, list))


def _instance_xml(class_name: str, properties: Mapping[str, Any]) -> str:
    parts = []
    for name, value in properties.items():
        tag = "PROPERTY.ARRAY" if isinstance(value, list) else "PROPERTY"
        parts.append(f'<{tag} NAME="{name}" TYPE="{type_of(value)}">{_any_value(value)}</{tag}>')
    return f'<INSTANCE CLASSNAME="{class_name}">{"".join(parts)}</INSTANCE>'


class Connection:
    def __init__(self, address: Address) -> None:
        self.address = address
        try:
            url = urlsplit(address.url)
            host, port = url.hostname or "", url.port
        except ValueError:
            host = ""
        if not host or url.scheme not in ("http", "https"):
            raise InvalidError(f"{address.url!r} is not an http or https address")
        self._http: http.client.HTTPConnection
        if url.scheme == "https":
            import ssl

            try:
                context = ssl.create_default_context(cafile=address.ca_file)
            except OSError as error:
                raise InvalidError(f"The CA file {address.ca_file} can't be used: {error.strerror}") from None
            self._http = http.client.HTTPSConnection(host, port, timeout=_CONNECT_SECONDS, context=context)
        elif _is_loopback(host):
            self._http = http.client.HTTPConnection(host, port, timeout=_CONNECT_SECONDS)
        else:
            raise InvalidError(f"{host} is not a loopback address, and plain HTTP would show the password; use https")
        self._authorization = b"Basic " + base64.b64encode(f"{address.user}:{address.password}".encode())

    def close(self) -> None:
        self._http.close()

    def _post(self, method: str, target: str, call: str) -> ElementTree.Element:
        body = f"{message_start('1')}<SIMPLEREQ>{call}</SIMPLEREQ>{MESSAGE_END}".encode()
        headers: dict[str, str | bytes] = {
            "Authorization": self._authorization,
            "Content-Type": "application/xml; charset=utf-8",
            "CIMOperation": "MethodCall",
            "CIMMethod": method,
            "CIMObject": quote(target),
        }
        try:
            self._ensure_open()
            self._http.request("POST", "/cimom", body, headers)
            response = self._http.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException) as error:
            self.close()
            raise UnreachableError(f"The server at {self.address.url} did not answer: {error}") from error
        except BaseException:
            self.close()  # interrupted in mid-request
            raise
        if response.status != 200:
            refusal = DeniedError if response.status in (401, 403, 429) else JsimError
            raise refusal(f"{content.decode(errors='replace').strip()[:500]} (HTTP {response.status})")
        reply = ElementTree.fromstring(content)[0][0][0]
        if (failure := reply.find("ERROR")) is not None:
            raise error_for(int(failure.attrib["CODE"]), failure.get("DESCRIPTION", ""))
        return reply

    def _ensure_open(self) -> None:
        """A request is never sent twice, so an idle connection that the server closed must be noticed first."""
        if self._http.sock:
            poller = select.poll()
            poller.register(self._http.sock, select.POLLIN)
            if poller.poll(0):
                self.close()
        if not self._http.sock:
            self._http.connect()
            self._http.sock.settimeout(None)  # long polls and large arrays take their time

    def _intrinsic(self, name: str, **parameters: str) -> list[ElementTree.Element]:
        given = "".join(f'<IPARAMVALUE NAME="{key}">{xml}</IPARAMVALUE>' for key, xml in parameters.items())
        reply = self._post(
            name, NAMESPACE, f'<IMETHODCALL NAME="{name}">{namespace_xml(NAMESPACE)}{given}</IMETHODCALL>'
        )
        return reply.findall("IRETURNVALUE/*")

    def invoke(self, target: ObjectPath, name: str, **arguments: Any) -> dict[str, Any]:
        """The output parameters."""
        given = "".join(
            f'<PARAMVALUE NAME="{key}">{_any_value(value)}</PARAMVALUE>'
            for key, value in arguments.items()
            if value is not None
        )
        call = f'<METHODCALL NAME="{name}">{path_xml(target._replace(namespace=NAMESPACE))}{given}</METHODCALL>'
        return read_named(self._post(name, f"{NAMESPACE}:{target.class_name}", call).findall("PARAMVALUE"), "PARAMTYPE")

    def instances(self, class_name: str) -> list[Instance]:
        found = self._intrinsic("EnumerateInstances", ClassName=name_xml(ObjectPath(class_name)))
        return [read_instance(instance, typed=True)._replace(path=read_path(name)) for name, instance in found]

    def query(self, text: str) -> Iterator[dict[str, Any]]:
        """The properties of each instance that a WQL query finds."""
        for _, instance in self._intrinsic("ExecQuery", QueryLanguage=_any_value("WQL"), Query=_any_value(text)):
            yield read_instance(instance, typed=True).properties

    def references(self, path: ObjectPath, association: str) -> list[Instance]:
        found = self._intrinsic("References", ObjectName=name_xml(path), ResultClass=name_xml(ObjectPath(association)))
        return [read_instance(instance, typed=True)._replace(path=read_path(name)) for name, instance in found]

    def create(self, class_name: str, properties: Mapping[str, Any]) -> ObjectPath:
        return read_path(self._intrinsic("CreateInstance", NewInstance=_instance_xml(class_name, properties))[0])

    def modify(self, path: ObjectPath, properties: Mapping[str, Any]) -> None:
        named = (
            f"<VALUE.NAMEDINSTANCE>{name_xml(path)}{_instance_xml(path.class_name, properties)}</VALUE.NAMEDINSTANCE>"
        )
        self._intrinsic("ModifyInstance", ModifiedInstance=named, PropertyList=_any_value(list(properties)))

    def delete(self, path: ObjectPath) -> None:
        self._intrinsic("DeleteInstance", InstanceName=name_xml(path))


def any_of(name: str, values: Sequence[str]) -> str:
    """A WQL condition."""
    quoted = (value.replace("\\", "\\\\").replace("'", "\\'") for value in values)
    return "(" + " OR ".join(f"{name} = '{value}'" for value in quoted) + ")"
