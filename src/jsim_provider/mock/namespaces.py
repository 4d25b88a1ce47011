"""The namespaces that a mock has in common with its server."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import pywbem

from jsim_provider.mock import internals
from jsim_provider.mock.backing import Backing
from jsim_provider.mock.declarations import Declarations, has_keys_of, read_declarations
from jsim_provider.mock.implied import BATCH, INTEROP
from jsim_provider.mock.instances import LiveInstanceStore

_NO_SUCH_INSTANCE = (pywbem.CIM_ERR_NOT_FOUND, pywbem.CIM_ERR_INVALID_PARAMETER)  # the second is for other keys
_DELETED_SINCE = (pywbem.CIM_ERR_INVALID_CLASS, pywbem.CIM_ERR_INVALID_NAMESPACE)  # by the server's administrator


@contextmanager
def _unless_status(*statuses: int) -> Iterator[None]:
    try:
        yield
    except pywbem.CIMError as error:
        if error.status_code not in statuses:
            raise


class LiveNamespace:
    """One namespace: what the server has in it, and what the user has planted beside that."""

    def __init__(self, live: "LiveNamespaces", name: str) -> None:
        self.live = live
        self.name = name
        self.planted = live.repository.get_instance_store(name)
        self.earlier_classes = live.repository.get_class_store(name)  # the user's, that stand in place of the server's

    @cached_property
    def declarations(self) -> Declarations:
        """The server's, as they were when first needed."""
        with _unless_status(*_DELETED_SINCE):
            return self.live.known.get(self.name) or read_declarations(self.live.server, self.name)
        return Declarations(qualifiers={}, classes={})

    def servers_qualifiers(self) -> dict[str, Any]:
        """By lower-case name."""
        return self.declarations.qualifiers

    def servers_classes(self) -> dict[str, Any]:
        """By lower-case name."""
        return self.declarations.classes

    @property
    def classes(self) -> Any:
        """The mock's store, with the user's classes and the server's."""
        return self.live.repository.get_class_store(self.name)

    def serves(self, *class_names: str | None) -> bool:
        """Whether the server has each class that is named."""
        return all(name.lower() in self.declarations.classes for name in class_names if name)

    def is_for_server(self, path: Any) -> bool:
        """Whether the server answers for the path of a class or an instance, whether or not that exists."""
        if not self.serves(path.classname):
            return False
        if isinstance(path, pywbem.CIMClassName):
            return True
        if not has_keys_of(self.declarations.classes[path.classname.lower()], path):
            return False  # only a planted instance can have such a path
        return not self.live.repository.get_instance_store(self.name).is_mocks_own(path)

    def is_only_mocks(self, path: Any) -> bool:
        """Whether the mock has the instance, and the server has none with that path."""
        return self.live.repository.get_instance_store(self.name).is_mocks_own(path) and not self.live_instance(path)

    def live_instance(self, path: Any) -> Any:
        """The server's instance, or None."""
        if not self.serves(path.classname):
            return None
        path = path.copy()
        path.namespace = self.name
        with _unless_status(*_NO_SUCH_INSTANCE, *_DELETED_SINCE):
            return self.live.server.GetInstance(path)
        return None

    def live_instances(self) -> Iterator[Any]:
        """Every one, of every class."""
        for cim_class in self.declarations.classes.values():
            if cim_class.superclass is None:
                with _unless_status(*_DELETED_SINCE):
                    yield from self.live.server.EnumerateInstances(cim_class.classname, self.name)


class LiveNamespaces:
    """Puts the server's namespaces into a mock's repository. The server is not asked before something is needed."""

    def __init__(self, mock: Any, backing: Backing, known: dict[str, Declarations]) -> None:
        """`known` has the declarations that need not be read from the server."""
        self.repository = mock.cimrepository
        self.host: str = mock.host
        self.known = known
        self._backing = backing
        self._joined: dict[str, LiveNamespace] = {}
        self._brought: set[str] = set()  # those that a plain mock would lack so far, in lower case
        for name in (BATCH, INTEROP):
            self._join(name)

    @property
    def server(self) -> Any:
        """A WBEMConnection to it."""
        return self._backing.connection(self.host)

    def find(self, name: str) -> LiveNamespace | None:
        """None for a namespace that is the mock's alone, or that does not exist."""
        name = name.strip("/")
        if name not in self.repository.namespaces:
            self.refresh()
        return self._joined.get(name.lower())

    def refresh(self) -> None:
        """Take in the namespaces that the server has gained, and let go of those that it has lost."""
        names = [path["Name"] for path in self.server.EnumerateInstanceNames("CIM_Namespace", INTEROP)]
        for name in names:
            if name.lower() not in self._joined:
                self._join(name)
        for lost in self._joined.keys() - map(str.lower, names):
            self._leave(self._joined.pop(lost))

    def is_brought(self, name: str) -> bool:
        """Whether the mock has the namespace only because the server has it."""
        return name.lower() in self._brought

    def adopt(self, name: str) -> None:
        """From now on the user counts as having added it."""
        self._brought.discard(name.lower())

    def require_mocks_own(self, name: str) -> None:
        """Raise CIMError for a namespace of the server's, which the mock must not remove."""
        if self.find(name):
            message = f"The namespace {name} is the server's, so the mock can't remove it"
            raise pywbem.CIMError(pywbem.CIM_ERR_NAMESPACE_NOT_EMPTY, message)

    def mocks_own(self) -> list[str]:
        """The names of the namespaces that the server knows nothing of."""
        return [name for name in self.repository.namespaces if name.lower() not in self._joined]

    def _join(self, name: str) -> None:
        if name not in self.repository.namespaces:
            self.repository.add_namespace(name)
            self._brought.add(name.lower())
        namespace = LiveNamespace(self, name)
        if isinstance(namespace.planted, LiveInstanceStore):  # attached before
            namespace.planted = namespace.planted.namespace.planted
        internals.replace_stores(
            self.repository,
            name,
            qualifiers=internals.DeclarationStore(
                self.repository.get_qualifier_store(name),
                namespace.servers_qualifiers,
                name_attribute="name",
            ),
            classes=internals.DeclarationStore(
                namespace.earlier_classes, namespace.servers_classes, name_attribute="classname"
            ),
            instances=LiveInstanceStore(namespace),
        )
        self._joined[name.lower()] = namespace

    def _leave(self, namespace: LiveNamespace) -> None:
        """It stays as the mock's own if the mock has anything in it."""
        internals.replace_stores(
            self.repository,
            namespace.name,
            qualifiers=self.repository.get_qualifier_store(namespace.name),
            classes=namespace.classes,
            instances=namespace.planted,
        )
        if self.is_brought(namespace.name):
            self.adopt(namespace.name)
            with suppress(ValueError):
                self.repository.remove_namespace(namespace.name)
