"""All that we use of pywbem's private parts. Each is here because its public ones offer no way.

The mock can't be given another store, main provider or dispatcher. Its registered providers can't answer reads, and see
a call only after checks that a real server does not make. And its queries were never finished.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from pywbem import CIMClassName, CIMInstanceName
from pywbem_mock import BaseObjectStore, InMemoryObjectStore

from jsim_provider.mock.instances import deep_copy_of, is_planting


class DeclarationStore(InMemoryObjectStore):  # type: ignore[misc]
    """A store of classes or qualifiers that gains the server's when first used. The user's win, whenever loaded."""

    def __init__(self, earlier: Any, load: Callable[[], Mapping[str, Any]], *, name_attribute: str) -> None:
        BaseObjectStore.__init__(self, earlier._cim_object_type)
        self._copy_names = False
        self._earlier = earlier
        self._load = load
        self._name_attribute = name_attribute

    @cached_property
    def _data(self) -> Any:
        # Not through create(), whose deep copies of our classes would take each fixture a second.
        data = self._earlier._data.copy()
        for declaration in self._load().values():
            data.setdefault(getattr(declaration, self._name_attribute), declaration)
        return data

    def gives_way(self, name: str) -> bool:
        """Whether the user is loading their own declaration, and only the server's has that name."""
        return is_planting.get() and name.lower() in self._load() and not self._earlier.object_exists(name)

    def create(self, name: str, cim_object: Any) -> None:
        """Raises ValueError if the name is taken by one that does not give way."""
        if self.gives_way(name):
            self._data.pop(name, None)
            self._earlier.create(name, cim_object)
        super().create(name, cim_object)

    @contextmanager
    def set_aside(self, name: str) -> Iterator[None]:
        """Free a name for a while. Its declaration comes back unless another has taken it."""
        declaration = self._data.pop(name)
        try:
            yield
        finally:
            self._data.setdefault(name, declaration)

    __deepcopy__ = deep_copy_of

    def __reduce__(self) -> tuple[Any, ...]:
        """pywbemcli pickles the repository of a saved connection."""
        return InMemoryObjectStore, (self._cim_object_type,), {"_data": self._data}


def replace_stores(repository: Any, namespace: str, *, qualifiers: Any, classes: Any, instances: Any) -> None:
    """In place, for the user's providers already hold the repository."""
    repository._repository[namespace] = {"qualifiers": qualifiers, "classes": classes, "instances": instances}


def provider_registry(mock: Any) -> Any:
    """Where `register_provider` puts the user's providers."""
    return mock._provider_registry


def replace_providers(mock: Any, main_provider: Any, dispatcher: Any) -> None:
    """The mock's operations go to these from now on. Enumerations that are open stay so."""
    main_provider.enumeration_contexts = mock._mainprovider.enumeration_contexts
    mock._mainprovider = main_provider
    mock._providerdispatcher = dispatcher


def mend_entry_points(mock: Any) -> None:
    """For a mock that has our providers, and for each copy of it."""
    mock._imeth_ExecQuery = partial(_exec_query, mock)
    mock._methodcall = partial(_invoke_method, mock)


def _exec_query(mock: Any, namespace: str, *, QueryLanguage: str, Query: str) -> list[Any]:
    instances = mock._mainprovider.ExecQuery(namespace, QueryLanguage, Query)
    return [("IRETURNVALUE", {}, [("VALUE.OBJECTWITHPATH", {}, each) for each in instances])]


def _invoke_method(mock: Any, name: str, target: Any, Params: Any = None, **parameters: Any) -> Any:
    """The mock's own entry point refuses an argument that is NULL or an empty array, which our methods take."""
    as_plain = partial(mock._mock_methodcall, name, target, Params, **parameters)
    if isinstance(target, str):
        target = CIMClassName(target)
    if not isinstance(target, CIMClassName | CIMInstanceName):
        return as_plain()
    path = target.copy()
    path.namespace = path.namespace or mock.default_namespace
    path.host = None

    def as_live(server: Any) -> Any:
        result = server.InvokeMethod(name, path, Params, **parameters)
        if mock.response_delay:
            time.sleep(mock.response_delay)
        return result

    return mock._providerdispatcher.route_method(path, as_plain, as_live)


def open_query(main_provider: Any, namespace: str, instances: list[Any], options: Mapping[str, Any]) -> Any:
    """The first page of a query's results, with a context that PullInstances takes."""
    main_provider._validate_open_params(None, None, options.get("OperationTimeout"))
    return main_provider._open_response(
        namespace,
        instances,
        pull_type="PullInstances",
        OperationTimeout=options.get("OperationTimeout"),
        MaxObjectCount=options.get("MaxObjectCount"),
        ContinueOnError=options.get("ContinueOnError"),
    )
