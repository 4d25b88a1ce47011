"""Instance stores, by pywbem_mock's interface, that hold the server's instances beside the user's."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from functools import cached_property
from typing import Any

import pywbem
from pywbem_mock import BaseObjectStore

from jsim_provider.mock.implied import IMPLIED_CLASSES, implied_instances
from jsim_provider.mock.shared_namespace import SharedNamespace

is_planting = ContextVar("is_planting", default=False)


@contextmanager
def planting() -> Iterator[None]:
    """Meanwhile an implied instance is not in the way, and CreateInstance, which the MOF compiler uses, plants."""
    token = is_planting.set(True)
    try:
        yield
    finally:
        is_planting.reset(token)


def refuse_planting_over(path: Any) -> None:
    """The MOF compiler modifies an instance that exists already, which must not befall the server's."""
    if is_planting.get():
        message = f"{path} is a live instance, so it can't be planted: give other keys, or use ModifyInstance"
        raise pywbem.CIMError(pywbem.CIM_ERR_ALREADY_EXISTS, message)


def deep_copy_of(store: Any, memo: dict[int, Any]) -> Any:
    """A `__deepcopy__` for a store whose `__reduce__` leaves out the server."""
    twin = object.__new__(type(store))
    memo[id(store)] = twin
    vars(twin).update(deepcopy(vars(store), memo))
    return twin


class LiveInstanceStore(BaseObjectStore):  # type: ignore[misc]
    """The store in the mock's repository, as the user's providers see it. What is created in it is planted."""

    def __init__(self, namespace: SharedNamespace) -> None:
        super().__init__(pywbem.CIMInstance)
        self.namespace = namespace
        self._planted = namespace.planted

    def __reduce__(self) -> Any:
        """pywbemcli pickles the repository of a saved connection. Only what is planted can be kept."""
        return deepcopy, (self._planted,)

    __deepcopy__ = deep_copy_of

    def _implied(self) -> dict[Any, Any]:
        return implied_instances(self.namespace)

    def _live(self) -> Iterator[Any]:
        return self.namespace.live_instances()

    def _yields_to_planting(self) -> bool:
        return is_planting.get()

    def is_implied(self, name: Any) -> bool:
        """Whether the instance only follows from something that the user has put into the mock."""
        return name.classname.lower() in IMPLIED_CLASSES and name in self._implied()

    def is_mocks_own(self, name: Any) -> bool:
        """Whether the instance exists, and is none of the server's."""
        return self._planted.object_exists(name) or self.is_implied(name)

    def object_exists(self, name: Any) -> bool:
        """Whether the mock or the server has an instance with this path."""
        if self.is_implied(name):
            return not self._yields_to_planting()
        return self._planted.object_exists(name) or self.namespace.live_instance(name) is not None

    def get(self, name: Any, copy: bool = True) -> Any:
        """The instance. Raises KeyError if there is none."""
        if self._planted.object_exists(name):
            return self._planted.get(name, copy=copy)
        if self.is_implied(name):
            return deepcopy(self._implied()[name])
        instance = self.namespace.live_instance(name)
        if instance is None:
            raise KeyError(f"There is no instance {name}")
        return instance

    def create(self, name: Any, cim_object: Any) -> None:
        """Plant an instance. Raises ValueError if a planted or a live one has its path."""
        if self.namespace.live_instance(name) is not None:
            raise ValueError(f"The instance {name} already exists")
        self._planted.create(name, cim_object)

    def update(self, name: Any, cim_object: Any) -> None:
        """Replace a planted instance, or ask the server to change a live one."""
        if self._planted.object_exists(name):
            self._planted.update(name, cim_object)
        elif self.is_implied(name):
            self._planted.create(name, cim_object)
        else:
            refuse_planting_over(name)
            changed = self.get(name)
            changed.properties = cim_object.properties
            self.namespace.live.server.ModifyInstance(changed)

    def delete(self, name: Any) -> None:
        """Remove a planted instance, or ask the server to delete a live one."""
        if self._planted.object_exists(name):
            self._planted.delete(name)
        elif self.is_implied(name):
            raise pywbem.CIMError(pywbem.CIM_ERR_NOT_SUPPORTED, f"{name.classname} goes only with what it describes")
        else:
            self.namespace.live.server.DeleteInstance(self.get(name).path)

    def iter_values(self, copy: bool = True) -> Iterator[Any]:
        """Every instance. A planted one hides a live one that has come to have its path."""
        for instance in self._live():
            if not self._planted.object_exists(instance.path):
                yield instance
        yield from self._planted.iter_values(copy=copy)
        yield from map(deepcopy, self._implied().values())

    def iter_names(self) -> Iterator[Any]:
        """The path of every instance."""
        return (instance.path.copy() for instance in self.iter_values(copy=False))

    def len(self) -> int:
        """How many instances there are."""
        return sum(1 for _ in self.iter_values(copy=False))


class OwnInstanceStore(LiveInstanceStore):
    """For one operation. It lists only the mock's own instances, yet finds the live ones that those refer to."""

    @cached_property
    def _implied_now(self) -> dict[Any, Any]:
        return implied_instances(self.namespace)

    def _implied(self) -> dict[Any, Any]:
        return self._implied_now

    def _live(self) -> Iterator[Any]:
        return iter(())

    def _yields_to_planting(self) -> bool:
        return False  # what it lists must be found


class OwnRepository:
    """A mock's repository for one operation, with an OwnInstanceStore in each live namespace."""

    def __init__(self, repository: Any) -> None:
        self._repository = repository
        self._stores: dict[LiveInstanceStore, OwnInstanceStore] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._repository, name)

    def get_instance_store(self, namespace: str) -> Any:
        """As the repository's, but listing nothing of the server's."""
        store = self._repository.get_instance_store(namespace)
        if not isinstance(store, LiveInstanceStore):
            return store
        return self._stores.setdefault(store, OwnInstanceStore(store.namespace))
