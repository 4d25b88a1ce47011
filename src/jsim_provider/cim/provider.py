"""What a provider is: the source of one class's instances, as rows of its own choosing."""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from jsim_provider.cim.schema import CimClass
from jsim_provider.errors import UnsupportedError
from jsim_provider.wire.values import ObjectPath

if TYPE_CHECKING:
    from jsim_provider.cim.broker import Broker

Row = TypeVar("Row")
Values = dict[str, Any]  # by the names that the MOF gives
Required = Mapping[str, frozenset[Any]]  # lower-case property name to the values that a query leaves possible


class Request(NamedTuple):
    """Who asks. The object manager passes `caller` on without looking into it."""

    caller: Any
    origin: str = ""


class Page(NamedTuple):
    """Some rows, under positions that rise through a scan and that a row keeps for life."""

    provider: "Provider[Any]"
    load: Callable[[], Mapping[Any, Any]]
    # A page with a version may be served from a cache for as long as its key comes with that version.
    key: Hashable = None
    version: Hashable = None
    # Given an earlier version: the rows that may differ from it, with None for those gone; or None if it can't tell.
    changes_since: Callable[[Any], Mapping[Any, Any] | None] | None = None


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
        provider = self.provider
        keys = {each.name: provider.read(self.row, each.name) for each in provider.cim_class.keys.values()}
        plain = {name: value.path() if isinstance(value, Reference) else value for name, value in keys.items()}
        return ObjectPath(provider.cim_class.name, plain, provider.namespace)

    def identity(self) -> tuple[Any, ...]:
        keys = (self.provider.read(self.row, each.name) for each in self.provider.cim_class.keys.values())
        return tuple(key.identity() if isinstance(key, Reference) else key for key in keys)


@dataclass(frozen=True)
class Context:
    """What a provider is made with."""

    broker: "Broker"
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
        raise NotImplementedError(f"{type(self).__name__} must define rows()")

    def scans(self, request: Request, required: Required) -> list[Scan]:
        """Every instance, or at least those with the required values."""
        return [self.scan_of(lambda: self.rows(request))]

    def get(self, request: Request, keys: Values) -> Iterable[Row]:
        """Rows among which is the one with these keys, if it exists. A reference key is a Reference."""
        return self.rows(request)

    def watch(self, row: Row) -> Callable[[], bool] | None:
        """A quick test of whether all that is shown of a row just got is still so. With one, answers are cached."""
        return None

    async def create(self, request: Request, values: Values) -> Row:
        raise UnsupportedError(f"Instances of {self.cim_class.name} can't be created")

    async def modify(self, request: Request, row: Row, changes: Values) -> None:
        """`changes` holds those of `writable` that differ from the row."""
        raise UnsupportedError(f"Instances of {self.cim_class.name} can't be modified")

    async def delete(self, request: Request, row: Row) -> None:
        raise UnsupportedError(f"Instances of {self.cim_class.name} can't be deleted")

    # For use, not for overriding

    @cached_property
    def own_columns(self) -> Mapping[str, Any]:
        """What `columns` gave."""
        return self.columns()

    @cached_property
    def backed(self) -> Mapping[str, Any]:
        """Its columns, and the default of each other property that has one."""
        members = self.cim_class.properties.values()
        defaults = {each.name: each.default for each in members if each.default is not None}
        return {**self.own_columns, **{name: defaults[name] for name in defaults if name not in self.own_columns}}

    @cached_property
    def offered(self) -> Mapping[str, Method[Row]]:
        return self.methods()

    def read(self, row: Row, name: str) -> Any:
        column = self.backed.get(name)
        return column(row) if callable(column) else column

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
    for scan in scans:
        for page in scan(None):
            yield from (Reference(page.provider, row) for row in page.load().values())
