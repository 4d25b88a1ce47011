"""The object manager: which providers serve which class, and finding an instance by its path."""

from collections.abc import Callable
from typing import Any, cast

from jsim_provider.cim.provider import Context, MethodProvider, Provider, Reference, Request, Required, Scan, Values
from jsim_provider.cim.repository import SchemaEditor
from jsim_provider.cim.schema import CimClass, Schema
from jsim_provider.cim.static import StaticProvider
from jsim_provider.cim.statistics import Statistics
from jsim_provider.errors import InvalidError, NotFoundError
from jsim_provider.wire.status import CimError, Status
from jsim_provider.wire.values import ObjectPath, coerce


class Broker:
    """Holds the namespaces, each with its classes and their providers."""

    editor: SchemaEditor  # set by the server, once the providers are registered

    def __init__(self, schema: Schema) -> None:
        self.schema = schema  # the built-in one, which never changes
        self.providers: list[Provider[Any]] = []  # the registered ones
        self.static: dict[tuple[str, str], StaticProvider] = {}  # by namespace and lower-case class name
        self.on_schema_change: list[Callable[[], None]] = []
        self.method_providers: list[MethodProvider] = []
        self.statistics = Statistics()
        self.namespaces: dict[str, str] = {}  # by lower-case name
        self._schemas: dict[str, Schema] = {}
        self._serving: dict[tuple[str, str], list[Provider[Any]]] = {}

    def add(self, provider: Provider[Any]) -> None:
        """Serve a registered provider, making its namespace if need be. One that does not fit its class is refused."""
        _check_against_class(provider)
        provider.namespace = self.namespaces.setdefault(provider.namespace.lower(), provider.namespace)
        if provider.namespace not in self._schemas:
            self._schemas[provider.namespace] = self.schema.copy()
        if isinstance(provider, MethodProvider):
            self.method_providers.append(provider)
            return
        self.providers.append(provider)
        for ancestor in provider.cim_class.ancestry:
            self._serving.setdefault((provider.namespace, ancestor), []).append(provider)

    def add_namespace(self, name: str) -> str:
        """Make an empty one, unless it exists. Gives its proper spelling."""
        name = self.namespaces.setdefault(name.lower(), name)
        if name not in self._schemas:
            self._schemas[name] = self.schema.emptied()
        return name

    def remove_namespace(self, name: str) -> None:
        """One that has no class."""
        del self.namespaces[name.lower()]
        del self._schemas[name]

    def schema_of(self, namespace: str) -> Schema:
        """The namespace's qualifiers and classes, those that clients made included."""
        return self._schemas[self.namespace(namespace)]

    def set_static(self, namespace: str, class_name: str, provider: StaticProvider | None) -> None:
        """Give a class its static provider, or none, in place of any that it had."""
        earlier = self.static.pop((namespace, class_name.lower()), None)
        if earlier:
            earlier.is_retired = True
            if earlier.by_number:
                self.unlist_static(earlier)
        if provider:
            self.static[namespace, class_name.lower()] = provider

    def list_static(self, provider: Provider[Any]) -> None:
        """Have it asked for instances. Only those that hold some are, for a schema may have thousands of classes."""
        for ancestor in provider.cim_class.ancestry:
            serving = self._serving.setdefault((provider.namespace, ancestor), [])
            if ancestor == provider.cim_class.name.lower():
                serving.insert(0, provider)  # a path leads to its own class before a subclass with the same keys
            else:
                serving.append(provider)

    def unlist_static(self, provider: Provider[Any]) -> None:
        """It holds no instance any more."""
        for ancestor in provider.cim_class.ancestry:
            self._serving[provider.namespace, ancestor].remove(provider)

    def namespace(self, name: str) -> str:
        """Its proper spelling."""
        try:
            return self.namespaces[name.lower()]
        except KeyError:
            raise CimError(Status.INVALID_NAMESPACE, f"There is no namespace {name[:256]}") from None

    def serving(self, namespace: str, cim_class: CimClass) -> list[Provider[Any]]:
        """The providers of the class and of its subclasses."""
        return self._serving.get((namespace, cim_class.name.lower()), [])

    def registered(self, namespace: str, cim_class: CimClass) -> list[Provider[Any]]:
        """As `serving`, without the static ones."""
        return [each for each in self.serving(namespace, cim_class) if not isinstance(each, StaticProvider)]

    def first_registered(self, namespace: str, cim_class: CimClass) -> Provider[Any] | None:
        """The class's own registered provider, or else the first of a subclass."""
        registered = self.registered(namespace, cim_class)
        for provider in registered:
            if provider.cim_class is cim_class:
                return provider
        return next(iter(registered), None)

    def provider_of(self, namespace: str, class_name: str) -> Provider[Any]:
        """As `first_registered`, by the class's name. Refuses a class that has none."""
        cim_class = self.schema_of(namespace).require(class_name)
        provider = self.first_registered(self.namespace(namespace), cim_class)
        if provider:
            return provider
        if cim_class.qualifier("abstract"):
            raise CimError(Status.NOT_SUPPORTED, f"{cim_class.name} is abstract, so only its subclasses have instances")
        raise CimError(Status.NOT_SUPPORTED, f"No provider serves {cim_class.name} in {namespace}")

    def scans(self, request: Request, namespace: str, cim_class: CimClass) -> list[Scan]:
        """Every instance of the class and of its subclasses that the caller may see."""
        nothing_required: Required = {}
        return [scan for each in self.serving(namespace, cim_class) for scan in each.scans(request, nothing_required)]

    def require(self, request: Request, namespace: str, path: ObjectPath) -> Reference:
        """As `find`, but raises NotFoundError where there is no such instance."""
        found = self.find(request, namespace, path)
        if found is None:
            raise NotFoundError(f"There is no instance {describe_path(path)}")
        return found

    def find(self, request: Request, namespace: str, path: ObjectPath) -> Reference | None:
        """A path may use the name of a superclass, as its class and in its CreationClassName keys."""
        if path.namespace:
            namespace = self.namespace(path.namespace)
        cim_class = self._schemas[namespace].require(path.class_name)
        given = {name.lower(): value for name, value in (path.keys or {}).items()}
        if "" in given and len(cim_class.keys) == 1:  # the DTD lets a lone key go unnamed
            given = dict(zip(cim_class.keys, given.values(), strict=False))
        serving = self.serving(namespace, cim_class)
        has_suitable = False
        for provider in serving:
            if provider.cim_class.keys.keys() == given.keys():
                has_suitable = True
                found = self._find_in(request, provider, given)
                if found:
                    return found
        if serving and not has_suitable:
            names = ", ".join(each.name for each in serving[0].cim_class.keys.values())
            raise InvalidError(f"A path of {cim_class.name} has the keys {names}; this is {describe_path(path)}")
        return None

    def _find_in(self, request: Request, provider: Provider[Any], given: Values) -> Reference | None:
        if isinstance(provider, StaticProvider):
            held = provider.locate(request, given)
            if held is None:
                return None
            return Reference(provider, held)
        keys = self._typed_keys(request, provider, given)
        if keys is None:
            return None
        for row in provider.get(request, keys):
            if self._has_keys(provider, row, keys):
                return Reference(provider, row)
        return None

    def _has_keys(self, provider: Provider[Any], row: Any, keys: Values) -> bool:
        for name, given in keys.items():
            actual = provider.read(row, name)
            if actual != given and not self.same_key(name, actual, given):
                return False
        return True

    def _typed_keys(self, request: Request, provider: Provider[Any], given: Values) -> Values | None:
        keys = {}
        for lower_name, key in provider.cim_class.keys.items():
            value = given[lower_name]
            if key.type != "string" or type(value) is not str:
                value = coerce(key.name, value, key.type)
                if isinstance(value, ObjectPath):
                    value = self.find(request, provider.namespace, value)
                if value is None:
                    return None
            keys[key.name] = value
        return keys

    def same_key(self, name: str, actual: Any, given: Any) -> bool:
        """Whether a client's value means this key: a superclass will do for a class, and any case for a host name."""
        if isinstance(actual, Reference):
            return actual.provider is given.provider and actual.identity() == given.identity()
        if actual == given:
            return True
        if name.endswith("CreationClassName") and actual.lower() in self.schema.classes:
            return self.schema.classes[actual.lower()].isa(given)
        return name in ("SystemName", "CSName") and actual.lower() == given.lower()  # host names


def broker_of(context: Context) -> Broker:
    """The whole broker, for the built-in providers that describe or search the object manager itself."""
    return cast(Broker, context.broker)


def describe_path(path: ObjectPath) -> str:
    """The path on one line of bounded length, for an error message."""
    keys = []
    for name, value in (path.keys or {}).items():
        if isinstance(value, ObjectPath):
            value = describe_path(value)
        keys.append(f"{name}={value!r}")
    return f"{path.class_name}.{','.join(keys)}"[:2000]


def _check_against_class(provider: Provider[Any]) -> None:
    cim_class = provider.cim_class
    unknown_properties = set(provider.backed) - {each.name for each in cim_class.properties.values()}
    if unknown_properties:
        raise InvalidError(f"{cim_class.name} has no property {', '.join(sorted(unknown_properties))}")
    missing_keys = {each.name for each in cim_class.keys.values()} - set(provider.backed)
    if missing_keys:
        names = ", ".join(sorted(missing_keys))
        raise InvalidError(f"The provider of {cim_class.name} has no column for the key {names}")
    unknown_methods = set(provider.offered) - {each.name for each in cim_class.methods.values()}
    if unknown_methods:
        raise InvalidError(f"{cim_class.name} has no method {', '.join(sorted(unknown_methods))}")
