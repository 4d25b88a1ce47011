"""A WBEM server's requests, put to jsim in the name of the user whom that server has authenticated."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from typing import Any, NamedTuple
from xml.etree import ElementTree

from jsim_provider.client.connection import NAMESPACE, Connection, any_value, instance_xml, method_call, read_reply
from jsim_provider.client.transport import Response, UnreachableError
from jsim_provider.cmpi.modifying import Target, listed_changes, unlisted_changes
from jsim_provider.cmpi.replies import Path, Property, Series, read_path, read_property, read_series
from jsim_provider.errors import InvalidError, JsimError, RefusedError
from jsim_provider.host.unix_users import own_name
from jsim_provider.state_folder import Address, StateFolder
from jsim_provider.wire.gateways import principal_header
from jsim_provider.wire.status import Status, status_of
from jsim_provider.wire.values import ObjectPath
from jsim_provider.wire.xml_reading import read_instance
from jsim_provider.wire.xml_writing import name_xml

PropertyList = Sequence[str] | None

_MOST_IDLE_CONNECTIONS = 8


class NoLoginError(RefusedError):
    """The provider itself can't sign in to jsim, which is no fault of the user's."""


class Route(NamedTuple):
    """The filters of a traversal, beside its association."""

    role: str | None = None
    result_class: str | None = None
    result_role: str | None = None


def status_and_words(error: Exception) -> tuple[Status, str]:
    """What the WBEM server is to tell its client. CMPI has no number for the statuses after METHOD_NOT_FOUND."""
    if isinstance(error, UnreachableError):
        return Status.FAILED, f"jsim is down or out of reach. {error}"
    if not isinstance(error, JsimError):
        return Status.FAILED, f"jsim's provider failed: {type(error).__name__}: {error}"
    status = status_of(error)
    if status > Status.METHOD_NOT_FOUND:
        status = Status.FAILED
    return status, str(error)


def _optional(**parameters: Any) -> dict[str, str]:
    return {name: any_value(value) for name, value in parameters.items() if value is not None}


def _class_xml(class_name: str) -> str:
    return name_xml(ObjectPath(class_name))


def _only(class_name: str, found: Iterator[Series]) -> Iterator[Series]:
    """A server asks each subclass's own provider for the instances of that."""
    return (each for each in found if each.model.class_name == class_name.encode())


class UsersConnection(Connection):
    """Each request says whose it is. Values that go to jsim are text, for it takes their types from the class."""

    principal: str | None = None  # empty for someone who was not authenticated; None for the gateway itself

    def request(self, method: str, path: str, body: bytes = b"", headers: Mapping[str, str] | None = None) -> Response:
        """As that of any session, with the principal."""
        if self.principal is not None:
            headers = {**(headers or {}), **principal_header(self.principal)}
        response = super().request(method, path, body, headers)
        if response.status == HTTPStatus.UNAUTHORIZED:
            response.close()
            raise NoLoginError(f"jsim refuses the token of its provider's account, {self.address.user}; save a new one")
        return response

    def _listing(self, operation: str, **parameters: str) -> Iterator[Series]:
        with closing(self._post_intrinsic(operation, **parameters)) as response:
            yield from read_series(self._checked(response))

    def list_instances(self, class_name: str, properties: PropertyList) -> Iterator[Series]:
        """Those of exactly this class."""
        wanted = _optional(PropertyList=properties)
        return _only(class_name, self._listing("EnumerateInstances", ClassName=_class_xml(class_name), **wanted))

    def list_matches(self, class_name: str, language: str, query: str) -> Iterator[Series]:
        """What a query finds of exactly this class."""
        return _only(class_name, self._listing("ExecQuery", **_optional(QueryLanguage=language, Query=query)))

    def list_references(
        self, association: str, path: ObjectPath, role: str | None, properties: PropertyList
    ) -> Iterator[Series]:
        """The instances of exactly this association that refer to the path."""
        filters = _optional(Role=role, PropertyList=properties)
        found = self._listing("References", ObjectName=name_xml(path), ResultClass=_class_xml(association), **filters)
        return _only(association, found)

    def list_associators(
        self, association: str, path: ObjectPath, route: Route, properties: PropertyList
    ) -> Iterator[Series]:
        """The instances that this association leads to from the path."""
        filters = _optional(Role=route.role, ResultRole=route.result_role, PropertyList=properties)
        if route.result_class:
            filters["ResultClass"] = _class_xml(route.result_class)
        return self._listing("Associators", ObjectName=name_xml(path), AssocClass=_class_xml(association), **filters)

    def get_instance(self, path: ObjectPath, properties: PropertyList) -> Iterator[Series]:
        """A series of one. It has the keys too, from which a server makes its path."""
        if properties is not None:
            properties = [*properties, *(path.keys or ())]
        return self._listing("GetInstance", InstanceName=name_xml(path), **_optional(PropertyList=properties))

    def create_instance(self, class_name: str, properties: Mapping[str, Any]) -> Path:
        """Gives the new instance's path."""
        return read_path(self._intrinsic("CreateInstance", NewInstance=instance_xml(class_name, properties))[0])

    def modify_instance(
        self, path: ObjectPath, given: Mapping[str, Any], filled_in: Mapping[str, Any], properties: PropertyList
    ) -> None:
        """`filled_in` is what the server puts in place of the properties that its client left out."""
        (current,) = self._intrinsic("GetInstance", InstanceName=name_xml(path))
        target = Target(read_instance(current).properties, self._writable(path.class_name))
        if properties is None:
            self.modify(path, unlisted_changes(target, given, filled_in))
        else:
            self.modify(path, listed_changes(target, given, properties))

    def _writable(self, class_name: str) -> set[str]:
        (declared,) = self._intrinsic("GetClass", ClassName=_class_xml(class_name), LocalOnly=any_value(False))
        return {each.attrib["NAME"] for each in declared if _is_writable(each)}

    def invoke_method(
        self, path: ObjectPath, method: str, arguments: Mapping[str, Any]
    ) -> tuple[Property, list[Property]]:
        """Gives the return value and the output parameters."""
        response = self._post(method, f"{NAMESPACE}:{path.class_name}", method_call(path, method, arguments))
        returned, *outputs = read_reply(response.read())
        return read_property(returned), [read_property(each) for each in outputs]


def _is_writable(member: ElementTree.Element) -> bool:
    return member.findtext("QUALIFIER[@NAME='Write']/VALUE") == "TRUE"


class Gateway:
    """Connections to jsim for any number of threads, with the login that `jsim login` has saved in a folder."""

    def __init__(self, login_folder: str) -> None:
        self._folder = StateFolder(login_folder)
        self._idle: list[UsersConnection] = []

    def _address(self) -> Address:
        """Read for each request, so that a new token counts at once."""
        path = self._folder.path
        try:
            address = self._folder.saved_login()
        except PermissionError:
            raise NoLoginError(f"jsim's provider runs as {own_name()}, who can't read its login in {path}") from None
        except InvalidError as error:
            raise NoLoginError(f"The login of jsim's provider is damaged: {error}") from None
        if address is None:
            remedy = f"jsim login --state-dir {path} --user GATEWAY URL"
            raise NoLoginError(f"jsim's provider has no login; save one with `{remedy}`")
        return address

    def _take(self) -> UsersConnection:
        address = self._address()
        with suppress(IndexError):
            connection = self._idle.pop()
            if connection.address == address:
                return connection
            connection.close()
        return UsersConnection(address)

    @contextmanager
    def speaking_for(self, principal: str | None, namespace: str = NAMESPACE) -> Iterator[UsersConnection]:
        """With None it speaks for itself."""
        connection = self._take()
        connection.principal = principal
        connection.namespace = namespace
        try:
            yield connection
        finally:
            if len(self._idle) < _MOST_IDLE_CONNECTIONS:
                self._idle.append(connection)
            else:
                connection.close()

    def close(self) -> None:
        """Hang up the idle connections."""
        with suppress(IndexError):
            while True:
                self._idle.pop().close()
