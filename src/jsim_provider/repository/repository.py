"""Creating, changing and deleting namespaces, qualifier declarations and classes."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from jsim_provider.cim.broker import Broker
from jsim_provider.cim.declaring import (
    check_namespace_name,
    checked_class,
    elements_of,
    named_classes,
    signature,
    suits,
    type_name,
)
from jsim_provider.cim.provider import Context, Provider, Request
from jsim_provider.cim.schema import CimClass, Qualifier, inheriting
from jsim_provider.cim.static import StaticProvider, StaticRow
from jsim_provider.cimxml.classes import ClassView, class_xml, declaration_xml
from jsim_provider.cimxml.declarations import read_class, read_declaration
from jsim_provider.engine import Update
from jsim_provider.errors import AlreadyExistsError, JsimError, NotFoundError, RefusedError, UnsupportedError
from jsim_provider.providers.assembly import base_class_names
from jsim_provider.providers.base import Services
from jsim_provider.repository.dependents import carried_over, require_no_reference_to
from jsim_provider.repository.loading import add_classes, add_instances
from jsim_provider.repository.storage import Document, Kind, Storage, instance_document
from jsim_provider.wire.status import CimError, Status

# A client takes the first of these that exists for the interop namespace.
_INTEROP_NAMES = ("root/interop", "root/pg_interop")


class Repository:
    """The broker's SchemaEditor. Make it after all providers are registered.

    A registered namespace starts with the built-in qualifiers and classes, and one that a client makes with none.
    """

    def __init__(self, broker: Broker, services: Services) -> None:
        self._broker = broker
        self._services = services
        self._storage = Storage(services)
        self._registered = frozenset(broker.namespaces.values())
        # The site's classes as they were declared, by namespace and lower-case name.
        self._declared: defaultdict[str, dict[str, CimClass]] = defaultdict(dict)
        self._load()

    def _load(self) -> None:
        broker = self._broker
        for document in self._storage.load("namespace"):
            broker.add_namespace(document.namespace)
        for document in self._storage.load("qualifier"):
            schema = broker.schema_of(broker.add_namespace(document.namespace))
            schema.qualifiers[document.name] = read_declaration(document.element())
        stored = defaultdict(list)
        for document in self._storage.load("class"):
            stored[broker.add_namespace(document.namespace)].append(read_class(document.element(), {}))
        for namespace in broker.namespaces.values():
            schema = broker.schema_of(namespace)
            self._declared[namespace] = add_classes(namespace, schema, stored[namespace])
            for cim_class in schema.classes.values():
                broker.set_static(namespace, cim_class.name, self._static_provider(namespace, cim_class))
        add_instances(broker, self._storage.load("instance"))

    def _static_provider(self, namespace: str, cim_class: CimClass) -> StaticProvider | None:
        if cim_class.qualifier("abstract") or cim_class.qualifier("indication"):
            return None
        if self._is_built_in(namespace, cim_class.name) and any(
            _covers(each, cim_class) for each in self._broker.providers
        ):
            return None
        return StaticProvider(Context(self._broker, namespace, cim_class, {}, self._services), self._storage)

    def _is_built_in(self, namespace: str, class_name: str) -> bool:
        return namespace in self._registered and class_name.lower() in self._broker.schema.classes

    @asynccontextmanager
    async def _changing(self, request: Request, verb: str, subject: str) -> AsyncIterator[Update]:
        async with self._storage.update(request, verb, subject) as update:
            yield update
            for observer in self._broker.on_schema_change:
                observer()

    # Namespaces

    async def create_namespace(self, request: Request, name: str) -> None:
        """It starts with no qualifier and no class."""
        self._storage.require_writer(request)
        check_namespace_name(name)
        if name.lower() in self._broker.namespaces:
            raise AlreadyExistsError(f"There is already a namespace {self._broker.namespace(name)}")
        if name.lower() in _INTEROP_NAMES:
            raise RefusedError(f"Clients would take {name} for the interop namespace, which is `interop`")
        async with self._changing(request, "create", f"namespace {name}") as update:
            self._storage.put(update, ("namespace", Document(name, "")))
            self._broker.add_namespace(name)

    async def delete_namespace(self, request: Request, name: str) -> None:
        """Only an empty one, which a client made."""
        self._storage.require_writer(request)
        if name in self._registered:
            raise UnsupportedError(f"The namespace {name} has providers, so it can't be deleted")
        schema = self._broker.schema_of(name)
        if schema.classes or schema.qualifiers:
            raise CimError(Status.NAMESPACE_NOT_EMPTY, f"The namespace {name} still has classes or qualifiers")
        async with self._changing(request, "delete", f"namespace {name}") as update:
            self._storage.delete(update, "namespace", Document(name, ""))
            self._broker.remove_namespace(name)
            self._declared.pop(name, None)

    # Qualifiers

    def _uses(self, namespace: str, lower_name: str) -> Iterator[tuple[CimClass, Qualifier]]:
        for declared in self._declared[namespace].values():
            for element in elements_of(declared):
                if lower_name in element.qualifiers:
                    yield declared, element.qualifiers[lower_name]

    def _built_in_qualifier(self, namespace: str, lower_name: str) -> Qualifier | None:
        if namespace not in self._registered:
            return None
        return self._broker.schema.qualifiers.get(lower_name)

    async def set_qualifier(self, request: Request, namespace: str, declaration: Qualifier) -> None:
        """Declare it, or replace its declaration. Classes keep the values and flavors that they were made with."""
        self._storage.require_writer(request)
        name = declaration.name.lower()
        built_in = self._built_in_qualifier(namespace, name)
        if built_in and type_name(built_in) != type_name(declaration):
            raise RefusedError(f"The server's own qualifier {built_in.name} must keep its type, {type_name(built_in)}")
        for user, qualifier in self._uses(namespace, name):
            if not suits(declaration, qualifier):
                raise RefusedError(f"{user.name} uses the qualifier {qualifier.name}, so its type can't be changed")
        async with self._changing(request, "set", f"qualifier {namespace}:{declaration.name}") as update:
            self._storage.put(update, ("qualifier", Document(namespace, name, declaration_xml(declaration))))
            self._broker.schema_of(namespace).qualifiers[name] = declaration

    async def delete_qualifier(self, request: Request, namespace: str, name: str) -> None:
        """Only one that no class uses."""
        self._storage.require_writer(request)
        qualifiers = self._broker.schema_of(namespace).qualifiers
        if name.lower() not in qualifiers:
            raise NotFoundError(f"There is no qualifier {name[:256]}")
        if self._built_in_qualifier(namespace, name.lower()):
            raise UnsupportedError(f"The qualifier {name} is the server's own, so it can't be deleted")
        for user, qualifier in self._uses(namespace, name.lower()):
            raise RefusedError(f"{user.name} uses the qualifier {qualifier.name}, so it can't be deleted")
        async with self._changing(
            request, "delete", f"qualifier {namespace}:{qualifiers[name.lower()].name}"
        ) as update:
            self._storage.delete(update, "qualifier", Document(namespace, name.lower()))
            del qualifiers[name.lower()]

    # Classes

    async def create_class(self, request: Request, namespace: str, declared: CimClass) -> None:
        """`declared` has only the class's own elements."""
        self._storage.require_writer(request)
        schema = self._broker.schema_of(namespace)
        if declared.name.lower() in schema.classes:
            raise AlreadyExistsError(f"There is already a class {schema.require(declared.name).name} in {namespace}")
        async with self._changing(request, "create", f"class {namespace}:{declared.name}") as update:
            self._install(update, namespace, declared, [checked_class(schema, declared)])

    async def modify_class(self, request: Request, namespace: str, declared: CimClass) -> None:
        """Subclasses and instances follow. A change that would lose a value is refused."""
        self._storage.require_writer(request)
        schema = self._broker.schema_of(namespace)
        current = schema.require(declared.name, Status.NOT_FOUND)
        if self._is_built_in(namespace, current.name):
            _require_same_base_class(
                current, inheriting(declared, schema.classes.get((declared.superclass or "").lower()))
            )
            return
        if (declared.superclass or "").lower() != (current.superclass or "").lower():
            raise CimError(Status.INVALID_SUPERCLASS, f"The superclass of {current.name} can't be changed")
        if declared == self._declared[namespace][current.name.lower()]:
            await self._storage.saved()
            return
        async with self._changing(request, "modify", f"class {namespace}:{declared.name}") as update:
            self._install(update, namespace, declared, self._with_subclasses(namespace, declared))

    def _with_subclasses(self, namespace: str, declared: CimClass) -> list[CimClass]:
        """A changed class and its subclasses, as they would then be."""
        trial = self._broker.schema_of(namespace).copy()
        changed = [checked_class(trial, declared)]
        subclasses = list(trial.subclasses(trial.require(declared.name), deep=True))
        trial.put(changed[0])
        for subclass in subclasses:
            try:
                changed.append(checked_class(trial, self._declared[namespace][subclass.name.lower()]))
            except JsimError as error:
                raise CimError(Status.CLASS_HAS_CHILDREN, f"The change does not suit a subclass: {error}") from None
            trial.put(changed[-1])
        return changed

    def _install(self, update: Update, namespace: str, declared: CimClass, changed: list[CimClass]) -> None:
        """Nothing changes unless every instance fits its changed class."""
        schema = self._broker.schema_of(namespace)
        document = Document(namespace, declared.name.lower(), class_xml(declared, ClassView()))
        documents: list[tuple[Kind, Document]] = [("class", document)]
        successors: list[tuple[CimClass, StaticProvider | None, list[StaticRow]]] = []
        for cim_class in changed:
            provider = self._static_provider(namespace, cim_class)
            rows = carried_over(self._broker, namespace, cim_class, provider)
            if provider:
                documents += [("instance", instance_document(provider, row)) for row in rows]
            successors.append((cim_class, provider, rows))
        self._storage.put(update, *documents)
        self._declared[namespace][declared.name.lower()] = declared
        for cim_class, provider, rows in successors:
            schema.put(cim_class)
            self._broker.set_static(namespace, cim_class.name, provider)
            if provider:
                for row in rows:
                    provider.hold(row)

    async def delete_class(self, request: Request, namespace: str, name: str) -> None:
        """Only one that has no subclass and no instance, and that nothing refers to."""
        self._storage.require_writer(request)
        schema = self._broker.schema_of(namespace)
        cim_class = schema.require(name, Status.NOT_FOUND)
        name = cim_class.name
        if self._is_built_in(namespace, name):
            raise UnsupportedError(f"{name} is one of the server's own classes, so it can't be deleted")
        for subclass in schema.subclasses(cim_class, deep=False):
            raise CimError(Status.CLASS_HAS_CHILDREN, f"{name} has the subclass {subclass.name}; delete that first")
        if self._broker.serving(namespace, cim_class):
            raise CimError(Status.CLASS_HAS_INSTANCES, f"{name} has instances; delete them first")
        for lower_name, other in self._declared[namespace].items():
            if lower_name != name.lower() and name.lower() in named_classes(other):
                raise RefusedError(f"The class {other.name} refers to {name}; delete or change that first")
        require_no_reference_to(self._broker, namespace, cim_class)
        async with self._changing(request, "delete", f"class {namespace}:{name}") as update:
            self._storage.delete(update, "class", Document(namespace, name.lower()))
            del self._declared[namespace][name.lower()]
            del schema.classes[name.lower()]
            self._broker.set_static(namespace, name, None)


def _covers(provider: Provider[object], cim_class: CimClass) -> bool:
    """Whether a static instance of this built-in class would be mistaken for one that the provider acts on."""
    if not provider.cim_class.isa(cim_class.name):
        return False
    if provider.cim_class is cim_class or not cim_class.qualifier("association"):
        return True
    # A general association, such as CIM_ConcreteDependency, may join a site's own things.
    return type(provider).create is not Provider.create


def _require_same_base_class(current: CimClass, given: CimClass) -> None:
    """A site's MOF may include DMTF's files for classes that the server has, which differ from ours only in prose."""
    if current.name not in base_class_names() or signature(current) != signature(given):
        raise UnsupportedError(f"{current.name} is one of the server's own classes: make a subclass to change it")
