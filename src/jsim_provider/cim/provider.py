"""What a provider is: the source of one class's instances, as rows of its own choosing."""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from jsim_provider.cim.schema import CimClass, Schema
from jsim_provider.errors import UnsupportedError
from jsim_provider.wire.values import ObjectPath

Row = TypeVar("Row")
Values = dict[str, Any]  # by the names that the MOF gives
Required = Mapping[str, frozenset[Any]]  # lower-case property name to the values that a query leaves possible


class Request(Struct, frozen=True):
    """Who asks. The object manager passes `caller` on without looking into it."""

    caller: Any
    origin: str = ""


class Shortcut(Protocol):
    """A quicker way to a page's XML than encoding each of its rows."""

    @property
    def positions(self) -> Sequence[Any]:
        """Those of the page's rows, in order."""

    def xml(self, shape: Any, positions: Sequence[Any]) -> list[bytes]:
        """The XML of each of these rows, which is empty for those that it does not have at hand."""

    def load(self, positions: Sequence[Any]) -> Mapping[Any, Any]:
        """Just these rows, less any that have gone."""


class Page(NamedTuple):
    """Some rows, under positions that rise through a scan and that a row keeps for life."""

    provider: "Provider[Any]"
    load: Callable[[], Mapping[Any, Any]]
    # A page with a version may be served from a cache for as long as its key comes with that version.
    key: Hashable = None
    version: Hashable = None
    shortcut: Shortcut | None = None
    # Quicker still: it gives the rows' positions and the XML of each, or None for a shape that shows too much for that.
    write_from_keys: Callable[[Any], tuple[Sequence[Any], list[bytes]] | None] | None = None


class SlowPageError(Exception):
    """From the `load` of a query's page that would keep others waiting. Read these smaller pages in its place."""

    def __init__(self, parts: Iterable[Page]) -> None:
        self.parts = parts


# The pages from a position on, or from the start (None). The first may also hold earlier rows.
Scan = Callable[[Any], Iterable[Page]]


class Reference(NamedTuple):
    """The value of a reference property or parameter."""

    provider: "Provider[Any]"
    row: Any

    def path(self) -> ObjectPath:
        """The instance's path, with its namespace. A key that is a reference is a path too."""
        provider = self.provider
        keys = {}
        for key in provider.cim_class.keys.values():
            value = provider.read(self.row, key.name)
            if isinstance(value, Reference):
                value = value.path()
            keys[key.name] = value
        return ObjectPath(provider.cim_class.name, keys, provider.namespace)

    def identity(self) -> tuple[Any, ...]:
        """The values of its keys, which tell it from its provider's other instances and put them in order."""
        values = []
        for key in self.provider.cim_class.keys.values():
            value = self.provider.read(self.row, key.name)
            if isinstance(value, Reference):
                value = value.identity()
            values.append(value)
        return tuple(values)


class ObjectManager(Protocol):
    """What a provider may ask of the broker that serves it."""

    def namespace(self, name: str) -> str:
        """The proper spelling of a namespace. Refuses one that does not exist."""

    def schema_of(self, namespace: str) -> Schema:
        """The namespace's qualifiers and classes."""

    def provider_of(self, namespace: str, class_name: str) -> "Provider[Any]":
        """The class's own registered provider, or else the first of a subclass."""

    def find(self, request: Request, namespace: str, path: ObjectPath) -> Reference | None:
        """The instance that a path leads this caller to, if any."""

    def list_static(self, provider: "Provider[Any]") -> None:
        """Start asking a static provider for instances."""

    def unlist_static(self, provider: "Provider[Any]") -> None:
        """Stop asking a static provider, which has no instance left."""


@dataclass(frozen=True)
class Context:
    """What a provider is made with."""

    broker: ObjectManager
    namespace: str
    cim_class: CimClass
    options: Mapping[str, Any]  # from its registration
    services: Any  # what the server offers to providers

    def provider(self, class_name: str) -> "Provider[Any]":
        """One that was registered earlier: `Class`, or `namespace:Class`."""
        namespace, _, name = class_name.rpartition(":")
        return self.broker.provider_of(namespace or self.namespace, name)


Method = Callable[[Request, Row, Values], Awaitable[Values | None]]


class Provider(Generic[Row]):
    """Override `rows`, and `columns` unless rows are mappings. The rest is for speed and for writing."""

    writable: ClassVar[frozenset[str]] = frozenset()
    # Whether a method may be invoked on the class, meaning its one instance.
    is_singleton: ClassVar[bool] = False
    # The properties, in lower case, for which `scans` gives no row without one of the required values.
    exactly_indexed: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, context: Context) -> None:
        self.context = context
        self.namespace = context.namespace
        self.cim_class = context.cim_class

    def columns(self) -> Mapping[str, Any]:
        """Each property that is backed: a function of the row, or a constant."""
        return {each.name: _getter(each.name, each.default) for each in self.cim_class.properties.values()}

    def methods(self) -> Mapping[str, Method[Row]]:
        """Each gets the input parameters that are not NULL, and gives the output ones, with any `ReturnValue`."""
        return {}

    def rows(self, request: Request) -> Iterable[Row]:
        """One row for each instance that the caller may see, in any order."""
        raise NotImplementedError(f"{type(self).__name__} must define rows()")

    def scans(self, request: Request, required: Required) -> list[Scan]:
        """Every instance, or at least those with the required values."""
        return [self.scan_of(lambda: self.rows(request))]

    def get(self, request: Request, keys: Values) -> Iterable[Row]:
        """Rows among which is the one with these keys, if it exists. A reference key is a Reference."""
        return self.rows(request)

    async def create(self, request: Request, values: Values) -> Row:
        """Make an instance from the properties that a client set, and give its row. By default, refuse."""
        raise UnsupportedError(f"Instances of {self.cim_class.name} can't be created")

    async def modify(self, request: Request, row: Row, changes: Values) -> None:
        """`changes` holds those of `writable` that differ from the row."""
        raise UnsupportedError(f"Instances of {self.cim_class.name} can't be modified")

    async def delete(self, request: Request, row: Row) -> None:
        """Remove the instance, if the caller may. By default, refuse."""
        raise UnsupportedError(f"Instances of {self.cim_class.name} can't be deleted")

    # For use, not for overriding

    @cached_property
    def own_columns(self) -> Mapping[str, Any]:
        """What `columns` gave."""
        return self.columns()

    @cached_property
    def backed(self) -> Mapping[str, Any]:
        """Its columns, and the default of each other property that has one."""
        columns = dict(self.own_columns)
        for member in self.cim_class.properties.values():
            if member.default is not None:
                columns.setdefault(member.name, member.default)
        return columns

    @cached_property
    def offered(self) -> Mapping[str, Method[Row]]:
        """What `methods` gave."""
        return self.methods()

    def read(self, row: Row, name: str) -> Any:
        """One property of a row, by the name that the MOF gives. None if it is not backed."""
        column = self.backed.get(name)
        if callable(column):
            return column(row)
        return column

    def scan_of(self, rows: Callable[[], Iterable[Row]]) -> Scan:
        """A scan of few rows: one page, in the order of their keys."""

        def load() -> dict[Any, Row]:
            by_identity = {Reference(self, row).identity(): row for row in rows()}
            return {identity: by_identity[identity] for identity in sorted(by_identity)}

        return lambda after: [Page(self, load)]


class MethodProvider(Provider[Reference | None]):
    """Only `methods`, for a class and its subclasses whose instances, if any, come from other providers.

    In place of a row each gets the Reference that it is invoked on, or None when invoked on the class.
    """


def _getter(name: str, default: Any) -> Callable[[Any], Any]:
    return lambda row: row.get(name, default)


def rows_of(scans: Iterable[Scan]) -> Iterator[Reference]:
    """Every instance in the scans, loading one page at a time."""
    for scan in scans:
        for page in scan(None):
            yield from (Reference(page.provider, row) for row in page.load().values())
