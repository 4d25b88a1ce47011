"""The mock's main provider, which adds the server's answer to that of a plain one.

The stores alone would do, but pywbem's mock reads a whole store for each operation, and has no queries or filters.
Classes, qualifiers and paging are left to it.
"""

import copy
from collections.abc import Callable
from typing import Any

import pywbem
from pywbem_mock import MainProvider

from jsim_provider.mock import internals, queries
from jsim_provider.mock.backing import collector_paused
from jsim_provider.mock.instances import OwnRepository
from jsim_provider.mock.namespaces import LiveNamespaces

# For each listing, the form of it that takes a filter.
_FILTERED_FORMS = {
    "EnumerateInstances": "IterEnumerateInstances",
    "EnumerateInstanceNames": "IterEnumerateInstancePaths",
    "Associators": "IterAssociatorInstances",
    "AssociatorNames": "IterAssociatorInstancePaths",
    "References": "IterReferenceInstances",
    "ReferenceNames": "IterReferenceInstancePaths",
}


def _path_of(found: Any) -> Any:
    """Of an instance or a path, as a store has it."""
    path = getattr(found, "path", found).copy()
    path.host = None
    return path


def _unhidden(live: list[Any], own: list[Any]) -> list[Any]:
    """The live instances or paths but for those that the mock has too."""
    if not own:
        return live
    own_paths = set(map(_path_of, own))
    return [each for each in live if _path_of(each) not in own_paths]


def _enumeration(operation: str) -> Callable[..., list[Any]]:
    def enumerate_class(self: "LiveMainProvider", namespace: str, ClassName: str, **options: Any) -> list[Any]:
        live = self.live.find(namespace)
        own = getattr(self.plain(), operation)(namespace, ClassName, **options)
        if live is None or not live.serves(ClassName):
            return list(own)
        return self.merged(own, operation, ClassName, namespace=namespace, **options)

    return enumerate_class


def _traversal(operation: str) -> Callable[..., list[Any]]:
    def traverse(self: "LiveMainProvider", namespace: str, ObjectName: Any, **options: Any) -> list[Any]:
        live = self.live.find(namespace)
        own = getattr(self.plain(), operation)(namespace, ObjectName, **options)
        if live is None or not isinstance(ObjectName, pywbem.CIMInstanceName):
            return list(own)
        if not live.serves(ObjectName.classname, options.get("AssocClass"), options.get("ResultClass")):
            return list(own)
        source = pywbem.CIMInstanceName(ObjectName.classname, ObjectName.keybindings, namespace=namespace)
        if live.is_only_mocks(source):
            return self.filtered(own)
        found = self.merged(own, operation, source, **options)
        if operation == "Associators":
            return [self.as_planted(each, options.get("PropertyList")) for each in found]
        return found

    return traverse


def _opening(operation: str) -> Callable[..., Any]:
    def open_enumeration(self: "LiveMainProvider", namespace: str, **options: Any) -> Any:
        """pywbem's mock opens an enumeration by calling the listing, to which it passes no filter."""
        live = self.live.find(namespace)
        class_name = options.get("ClassName") or options["InstanceName"].classname
        provider = self
        if live and live.serves(class_name) and options.get("FilterQuery") and options.get("FilterQueryLanguage"):
            provider = copy.copy(self)
            provider.filter = options.pop("FilterQueryLanguage"), options.pop("FilterQuery")
        return getattr(MainProvider, operation)(provider, namespace, **options)

    return open_enumeration


class LiveMainProvider(MainProvider):  # type: ignore[misc]
    """Answers for the user's classes as a plain one does, and for ours with live and planted instances together."""

    filter: tuple[str, str] | None = None  # its language and text, in the copy that serves one Open operation

    def __init__(self, live: LiveNamespaces, dispatcher: Any, disable_pull_operations: bool) -> None:
        super().__init__(live.host, disable_pull_operations, live.repository, providerdispatcher=dispatcher)
        self.live = live

    EnumerateInstances = _enumeration("EnumerateInstances")
    EnumerateInstanceNames = _enumeration("EnumerateInstanceNames")
    Associators = _traversal("Associators")
    AssociatorNames = _traversal("AssociatorNames")
    References = _traversal("References")
    ReferenceNames = _traversal("ReferenceNames")
    OpenEnumerateInstances = _opening("OpenEnumerateInstances")
    OpenEnumerateInstancePaths = _opening("OpenEnumerateInstancePaths")
    OpenAssociatorInstances = _opening("OpenAssociatorInstances")
    OpenAssociatorInstancePaths = _opening("OpenAssociatorInstancePaths")
    OpenReferenceInstances = _opening("OpenReferenceInstances")
    OpenReferenceInstancePaths = _opening("OpenReferenceInstancePaths")

    def plain(self) -> Any:
        """pywbem's own provider, for one operation on what is not the server's."""
        return MainProvider(
            host=self.host,
            disable_pull_operations=self.disable_pull_operations,
            cimrepository=OwnRepository(self.cimrepository),
            providerdispatcher=self.providerdispatcher,
        )

    @collector_paused()
    def merged(self, own: list[Any], operation: str, subject: Any, **options: Any) -> list[Any]:
        """The server's answer to a listing, then the mock's own. What both have is there once."""
        if self.filter:
            listing = getattr(self.live.server, _FILTERED_FORMS[operation])
            live = list(listing(subject, FilterQueryLanguage=self.filter[0], FilterQuery=self.filter[1], **options))
        else:
            live = getattr(self.live.server, operation)(subject, **options)
        return _unhidden(live, own) + self.filtered(own)

    def as_planted(self, instance: Any, property_list: Any) -> Any:
        """The planted instance that hides this one, or else this one."""
        path = _path_of(instance)
        live = self.live.find(path.namespace)
        if live and live.planted.object_exists(path):
            instance.properties = self.plain().GetInstance(path, PropertyList=property_list).properties
        return instance

    def filtered(self, own: list[Any]) -> list[Any]:
        """Those of the mock's own instances or paths that pass the filter, if there is one."""
        if self.filter is None:
            return own
        repository = OwnRepository(self.cimrepository)
        passing = []
        for found in own:
            path = _path_of(found)
            whole = repository.get_instance_store(path.namespace).get(path)
            if queries.passes(repository.get_class_store(path.namespace), whole, *self.filter):
                passing.append(found)
        return passing

    @property
    def namespaces(self) -> Any:
        """The mock's own and the server's."""
        self.live.refresh()
        return super().namespaces

    def validate_namespace(self, namespace: str) -> None:
        """Raise CIMError unless the mock or the server has it."""
        if namespace is not None:
            self.live.find(namespace)
        super().validate_namespace(namespace)

    def add_namespace(self, namespace: str, verbose: bool = False) -> None:
        """A set-up script may add, once, what it could add to a plain mock, though jsim has brought it already."""
        name = (namespace or "").strip("/")
        is_interop = self.is_interop_namespace(name)
        if is_interop and self._has_users_interop():
            super().add_namespace(namespace, verbose=verbose)  # which refuses a second one
        elif self.live.is_brought(name):
            self.live.adopt(name)
        elif is_interop:
            self.cimrepository.add_namespace(name)
        else:
            super().add_namespace(namespace, verbose=verbose)

    def _has_users_interop(self) -> bool:
        users = [name for name in self.cimrepository.namespaces if not self.live.is_brought(name)]
        return any(map(self.is_interop_namespace, users))

    def remove_namespace(self, namespace: str, verbose: bool = False) -> None:
        """Only one of the mock's own."""
        if namespace is not None and not self.is_interop_namespace(namespace):
            self.live.require_mocks_own(namespace)
        super().remove_namespace(namespace, verbose=verbose)

    def GetInstance(self, InstanceName: Any, **options: Any) -> Any:
        """A planted instance, or else the server's."""
        live = self.live.find(InstanceName.namespace)
        if live and live.is_for_server(InstanceName):
            return self.live.server.GetInstance(InstanceName, **options)
        return self.plain().GetInstance(InstanceName, **options)

    @collector_paused()
    def _query_results(self, namespace: str, language: str, text: str) -> list[Any]:
        live = self.live.server.ExecQuery(language, text, namespace)
        own = self.plain().EnumerateInstances(namespace, queries.queried_class(language, text))
        return _unhidden(live, own) + queries.select(self.cimrepository.get_class_store(namespace), own, language, text)

    def _is_live_query(self, namespace: str, language: str, text: str) -> bool:
        """All but those on the user's classes. The server says what is wrong with a bad one."""
        live = self.live.find(namespace)
        if live is None:
            return False
        class_name = queries.queried_class(language or "", text or "")
        return live.serves(class_name) or not live.classes.object_exists(class_name)

    def ExecQuery(self, namespace: str, QueryLanguage: str, Query: str) -> Any:
        """The live and the planted instances that match."""
        if not self._is_live_query(namespace, QueryLanguage, Query):
            return super().ExecQuery(namespace, QueryLanguage, Query)
        return self._query_results(namespace, QueryLanguage, Query)

    def OpenQueryInstances(self, namespace: str, FilterQueryLanguage: str, FilterQuery: str, **options: Any) -> Any:
        """As ExecQuery, in pages and without paths."""
        if self.disable_pull_operations or not self._is_live_query(namespace, FilterQueryLanguage, FilterQuery):
            return super().OpenQueryInstances(namespace, FilterQueryLanguage, FilterQuery, **options)
        result_class = None
        if options.get("ReturnQueryResultClass"):
            result_class = self._result_class(namespace, FilterQueryLanguage, FilterQuery)
        instances = self._query_results(namespace, FilterQueryLanguage, FilterQuery)
        for instance in instances:
            instance.path = None
        return *internals.open_query(self, namespace, instances, options), result_class

    def _result_class(self, namespace: str, language: str, text: str) -> Any:
        opened = self.live.server.OpenQueryInstances(
            language, text, namespace, ReturnQueryResultClass=True, MaxObjectCount=0
        )
        if not opened.eos:
            self.live.server.CloseEnumeration(opened.context)
        return opened.query_result_class

    def _refuse_if_live(self, namespace: str, class_name: str) -> None:
        live = self.live.find(namespace)
        if live and live.serves(class_name) and self.live.server.EnumerateInstanceNames(class_name, namespace):
            raise pywbem.CIMError(pywbem.CIM_ERR_CLASS_HAS_INSTANCES, f"The class {class_name} has live instances")

    def CreateClass(self, namespace: str, NewClass: Any) -> None:
        """In the mock alone. One that the user loads as MOF takes the place of the server's, as before `attach`."""
        live = self.live.find(namespace)
        name = NewClass.classname
        if live and live.classes.gives_way(name) and live.classes.object_exists(name):
            with live.classes.set_aside(name):
                super().CreateClass(namespace, NewClass)
        else:
            super().CreateClass(namespace, NewClass)

    def ModifyClass(self, namespace: str, ModifiedClass: Any) -> None:
        """In the mock alone, and not under live instances."""
        name = ModifiedClass.classname
        self.validate_namespace(namespace)
        if self.class_exists(namespace, name) and not self.EnumerateClassNames(namespace, name):
            self._refuse_if_live(namespace, name)  # subclasses are the first reason to refuse
        self.plain().ModifyClass(namespace, ModifiedClass)

    def DeleteClass(self, namespace: str, ClassName: str) -> None:
        """In the mock alone. A plain mock deletes the instances too, which must not befall real jobs."""
        self._refuse_if_live(namespace, ClassName)
        self.plain().DeleteClass(namespace, ClassName)
