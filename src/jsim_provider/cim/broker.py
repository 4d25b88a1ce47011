"""The object manager: which providers serve which class, and finding an instance by its path."""

from typing import Any

from jsim_provider.cim.errors import CimError, Status
from jsim_provider.cim.provider import MethodProvider, Provider, Reference, Request, Required, Scan, Values
from jsim_provider.cim.schema import CimClass, Schema
from jsim_provider.cim.statistics import Statistics
from jsim_provider.cim.values import ObjectPath, coerce
from jsim_provider.errors import InvalidError, NotFoundError


class Broker:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.providers: list[Provider[Any]] = []
        self.method_providers: list[MethodProvider] = []
        self.statistics = Statistics()
        self.namespaces: dict[str, str] = {}  # by lower-case name
        self._serving: dict[tuple[str, str], list[Provider[Any]]] = {}

    def add(self, provider: Provider[Any]) -> None:
        cim_class = provider.cim_class
        declared = {each.name for each in cim_class.properties.values()}
        if unknown := set(provider.backed) - declared:
            raise InvalidError(f"{cim_class.name} has no property {', '.join(sorted(unknown))}")
        if missing := {each.name for each in cim_class.keys.values()} - set(provider.backed):
            raise InvalidError(
                f"The provider of {cim_class.name} has no column for the key {', '.join(sorted(missing))}"
            )
        if unknown := set(provider.offered) - {each.name for each in cim_class.methods.values()}:
            raise InvalidError(f"{cim_class.name} has no method {', '.join(sorted(unknown))}")
        provider.namespace = self.namespaces.setdefault(provider.namespace.lower(), provider.namespace)
        if isinstance(provider, MethodProvider):
            self.method_providers.append(provider)
            return
        self.providers.append(provider)
        for ancestor in cim_class.ancestry:
            self._serving.setdefault((provider.namespace, ancestor), []).append(provider)

    def namespace(self, name: str) -> str:
        """Its proper spelling."""
        try:
            return self.namespaces[name.lower()]
        except KeyError:
            raise CimError(Status.INVALID_NAMESPACE, f"There is no namespace {name[:256]}") from None

    def serving(self, namespace: str, cim_class: CimClass) -> list[Provider[Any]]:
        """The providers of the class and of its subclasses."""
        return self._serving.get((namespace, cim_class.name.lower()), [])

    def provider_of(self, namespace: str, class_name: str) -> Provider[Any]:
        """The class's own provider, or else the first of a subclass."""
        cim_class = self.schema.require(class_name)
        serving = self.serving(self.namespace(namespace), cim_class)
        if not serving:
            raise CimError(Status.NOT_SUPPORTED, f"No provider serves {cim_class.name} in {namespace}")
        return next((each for each in serving if each.cim_class is cim_class), serving[0])

    def scans(self, request: Request, namespace: str, cim_class: CimClass) -> list[Scan]:
        nothing_required: Required = {}
        return [scan for each in self.serving(namespace, cim_class) for scan in each.scans(request, nothing_required)]

    def require(self, request: Request, namespace: str, path: ObjectPath) -> Reference:
        if found := self.find(request, namespace, path):
            return found
        raise NotFoundError(f"There is no instance {describe_path(path)}")

    def find(self, request: Request, namespace: str, path: ObjectPath) -> Reference | None:
        """A path may use the name of a superclass, as its class and in its CreationClassName keys."""
        cim_class = self.schema.require(path.class_name)
        given = {name.lower(): value for name, value in (path.keys or {}).items()}
        if "" in given and len(cim_class.keys) == 1:  # the DTD lets a lone key go unnamed
            given = dict(zip(cim_class.keys, given.values(), strict=False))
        namespace = self.namespace(path.namespace) if path.namespace else namespace
        serving = self.serving(namespace, cim_class)
        suitable = [each for each in serving if each.cim_class.keys.keys() == given.keys()]
        if serving and not suitable:
            names = ", ".join(each.name for each in serving[0].cim_class.keys.values())
            raise InvalidError(f"A path of {cim_class.name} has the keys {names}; this is {describe_path(path)}")
        for provider in suitable:
            keys = self._typed_keys(request, provider, given)
            for row in provider.get(request, keys) if keys is not None else ():
                for name, value in (keys or {}).items():
                    if not self.same_key(name, provider.read(row, name), value):
                        break
                else:
                    return Reference(provider, row)
        return None

    def _typed_keys(self, request: Request, provider: Provider[Any], given: Values) -> Values | None:
        keys = {}
        for lower_name, key in provider.cim_class.keys.items():
            value = coerce(key.name, given[lower_name], key.type)
            if isinstance(value, ObjectPath):
                value = self.find(request, provider.namespace, value)
            if value is None:
                return None
            keys[key.name] = value
        return keys

    def same_key(self, name: str, actual: Any, given: Any) -> bool:
        if isinstance(actual, Reference):
            return actual.provider is given.provider and actual.identity() == given.identity()
        if actual == given:
            return True
        if name.endswith("CreationClassName") and actual.lower() in self.schema.classes:
            return self.schema.classes[actual.lower()].isa(given)
        return name in ("SystemName", "CSName") and actual.lower() == given.lower()  # host names


def describe_path(path: ObjectPath) -> str:
    keys = (
        f"{name}={describe_path(value) if isinstance(value, ObjectPath) else value!r}"
        for name, value in (path.keys or {}).items()
    )
    return f"{path.class_name}.{','.join(keys)}"[:2000]
