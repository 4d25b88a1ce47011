"""The namespaces that a mock has in common with its server."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pywbem

from jsim_provider.mock import internals
from jsim_provider.mock.backing import Backing
from jsim_provider.mock.declarations import Declarations, read_declarations
from jsim_provider.mock.implied import BATCH, INTEROP
from jsim_provider.mock.instances import LiveInstanceStore

_NO_SUCH_INSTANCE = (pywbem.CIM_ERR_NOT_FOUND, pywbem.CIM_ERR_INVALID_PARAMETER)  # the second is for other keys


class LiveNamespace:
    """One namespace: what the server has in it, and what the user has planted beside that."""

    def __init__(self, live: "LiveNamespaces", name: str) -> None:
        self.live = live
        self.name = name
        self.planted = live.repository.get_instance_store(name)
        self.earlier_classes = live.repository.get_class_store(name)  # the user's, from before jsim was attached

    @cached_property
    def declarations(self) -> Declarations:
        """The server's, as they were when first needed."""
        return self.live.known.get(self.name) or read_declarations(self.live.server, self.name)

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
        return not self.live.repository.get_instance_store(self.name).is_mocks_own(path)

    def live_instance(self, path: Any) -> Any:
        """The server's instance, or None."""
        if not self.serves(path.classname):
            return None
        path = path.copy()
        path.namespace = self.name
        try:
            return self.live.server.GetInstance(path)
        except pywbem.CIMError as error:
            if error.status_code in _NO_SUCH_INSTANCE:
                return None
            raise

    def live_instances(self) -> Iterator[Any]:
        """Every one, of every class."""
        for cim_class in self.declarations.classes.values():
            if cim_class.superclass is None:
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
        """Take in the namespaces that the server has gained."""
        for path in self.server.EnumerateInstanceNames("CIM_Namespace", INTEROP):
            if path["Name"].lower() not in self._joined:
                self._join(path["Name"])

    def mocks_own(self) -> list[str]:
        """The names of the namespaces that the server knows nothing of."""
        return [name for name in self.repository.namespaces if name.lower() not in self._joined]

    def _join(self, name: str) -> None:
        if name not in self.repository.namespaces:
            self.repository.add_namespace(name)
        namespace = LiveNamespace(self, name)
        if isinstance(namespace.planted, LiveInstanceStore):  # attached before
            namespace.planted = namespace.planted.namespace.planted
        internals.replace_stores(
            self.repository,
            name,
            qualifiers=internals.DeclarationStore(
                self.repository.get_qualifier_store(name),
                lambda: namespace.declarations.qualifiers,
                name_attribute="name",
            ),
            classes=internals.DeclarationStore(
                namespace.earlier_classes, lambda: namespace.declarations.classes, name_attribute="classname"
            ),
            instances=LiveInstanceStore(namespace),
        )
        self._joined[name.lower()] = namespace
