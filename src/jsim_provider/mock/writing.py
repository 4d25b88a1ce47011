"""The mock's dispatcher, which decides whether a change or a method is the server's affair or the mock's own."""

from collections.abc import Callable
from typing import Any

import pywbem
from pywbem_mock import ProviderDispatcher

from jsim_provider.mock.declarations import has_keys_of
from jsim_provider.mock.implied import INTEROP, NAMESPACE_CLASS
from jsim_provider.mock.instances import is_planting, refuse_planting_over
from jsim_provider.mock.namespaces import LiveNamespace, LiveNamespaces

_NOT_TAKEN = (pywbem.CIM_ERR_NOT_SUPPORTED, pywbem.CIM_ERR_INVALID_PARAMETER)


def _fits_users_class(live: LiveNamespace, instance: Any) -> bool:
    """A user who has declared CIM_ComputerSystem, say, and gives all its keys, has a system of their own in mind."""
    if not live.earlier_classes.object_exists(instance.classname):
        return False
    return has_keys_of(live.earlier_classes.get(instance.classname, copy=False), instance)


class LiveDispatcher(ProviderDispatcher):  # type: ignore[misc]
    """A provider that the user has registered comes first, then a planted instance, and then the server."""

    def __init__(self, live: LiveNamespaces, provider_registry: Any) -> None:
        super().__init__(live.repository, provider_registry)
        self._live = live

    def _has_provider(self, namespace: str, class_name: str, kind: str = "instance-write") -> bool:
        return self.provider_registry.get_registered_provider(namespace, kind, class_name) is not None

    def _is_for_server(self, path: Any) -> bool:
        live = self._live.find(path.namespace)
        return live is not None and live.is_for_server(path)

    def _is_namespace(self, namespace: str, class_name: str) -> bool:
        return (namespace.lower(), class_name.lower()) == (INTEROP, NAMESPACE_CLASS.lower())

    def CreateInstance(self, namespace: str, NewInstance: Any) -> Any:
        """An instance of one of our classes is created by the server, so a new job runs."""
        live = self._live.find(namespace)
        if live is None or self._has_provider(namespace, NewInstance.classname):
            return super().CreateInstance(namespace, NewInstance)
        if self._is_namespace(namespace, NewInstance.classname):
            return self._create_namespace(NewInstance)
        if self._is_mocks_own(live, NewInstance):
            return super().CreateInstance(namespace, NewInstance)
        try:
            return self._live.server.CreateInstance(NewInstance, namespace)
        except pywbem.CIMError as error:
            if error.status_code not in _NOT_TAKEN or not _fits_users_class(live, NewInstance):
                raise
        return super().CreateInstance(namespace, NewInstance)

    def _is_mocks_own(self, live: LiveNamespace, instance: Any) -> bool:
        if is_planting.get() or not live.serves(instance.classname):
            return True
        ends = [each for each in instance.values() if isinstance(each, pywbem.CIMInstanceName) and each.namespace]
        return not all(map(self._is_for_server, ends))

    def _create_namespace(self, instance: Any) -> Any:
        """In the mock alone. `add_namespace` comes this way."""
        if not instance.get("Name"):
            raise pywbem.CIMError(pywbem.CIM_ERR_INVALID_PARAMETER, "A new namespace needs a Name")
        self._live.refresh()
        self.add_namespace(instance["Name"])
        path = self._live.server.EnumerateInstanceNames(NAMESPACE_CLASS, INTEROP)[0]
        path["Name"] = instance["Name"].strip("/")
        return path

    def ModifyInstance(self, ModifiedInstance: Any, **options: Any) -> None:
        """Change a live instance in the server, and any other in the mock."""
        path = ModifiedInstance.path
        if self._is_for_server(path) and not self._has_provider(path.namespace, path.classname):
            refuse_planting_over(path)
            self._live.server.ModifyInstance(ModifiedInstance, **options)
        else:
            super().ModifyInstance(ModifiedInstance, **options)

    def DeleteInstance(self, InstanceName: Any) -> None:
        """Delete a live instance in the server, and any other in the mock."""
        namespace, class_name = InstanceName.namespace, InstanceName.classname
        if self._is_namespace(namespace, class_name) and self._is_for_server(InstanceName):
            self._live.require_mocks_own(InstanceName["Name"])
        if self._has_provider(namespace, class_name):
            super().DeleteInstance(InstanceName)
        elif self._is_for_server(InstanceName):
            self._live.server.DeleteInstance(InstanceName)
        elif self._is_namespace(namespace, class_name) and self._is_implied(InstanceName):
            self.remove_namespace(InstanceName["Name"])
        else:
            super().DeleteInstance(InstanceName)

    def _is_implied(self, path: Any) -> bool:
        return bool(self.cimrepository.get_instance_store(path.namespace).is_implied(path))

    def route_method(self, target: Any, as_plain: Callable[[], Any], as_live: Callable[[Any], Any]) -> Any:
        """Invoke a method in one of two ways. What the user's provider does not implement is left to the server."""
        if not self._is_for_server(target):
            return as_plain()
        if self._has_provider(target.namespace, target.classname, "method"):
            try:
                return as_plain()
            except pywbem.CIMError as error:
                if error.status_code != pywbem.CIM_ERR_METHOD_NOT_FOUND:
                    raise
        return as_live(self._live.server)
