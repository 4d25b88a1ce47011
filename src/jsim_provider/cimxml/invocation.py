"""The table of intrinsic operations, and what each is given."""

from collections.abc import Awaitable, Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any

from jsim_provider.cim.broker import Broker
from jsim_provider.cim.provider import Reference, Request, Scan
from jsim_provider.cim.schema import CimClass, Schema
from jsim_provider.cim.traversal import Route
from jsim_provider.cimxml.cache import Cache
from jsim_provider.cimxml.classes import ClassView
from jsim_provider.cimxml.cursor import Cursor
from jsim_provider.cimxml.enumerations import Enumerations
from jsim_provider.cimxml.instances import Form, Shape
from jsim_provider.errors import InvalidError, UnsupportedError
from jsim_provider.wire.status import Status
from jsim_provider.wire.values import ObjectPath, coerce

# What goes inside IMETHODRESPONSE: all at once, or piece by piece.
Reply = str | Generator[bytes, None, None]

_TYPES = {
    **dict.fromkeys(
        [
            "localonly",
            "deepinheritance",
            "includequalifiers",
            "includeclassorigin",
            "continueonerror",
            "returnqueryresultclass",
        ],
        "boolean",
    ),
    **dict.fromkeys(["classname", "assocclass", "resultclass", "instancename", "objectname"], "reference"),
    **dict.fromkeys(["newinstance", "modifiedinstance"], "instance"),
    **dict.fromkeys(["operationtimeout", "maxobjectcount"], "uint32"),
}
# Their operations read these: a value by its property's type, and a declaration from its element.
_UNTYPED = {"newvalue", "newclass", "modifiedclass", "qualifierdeclaration"}


@dataclass(slots=True)
class Invocation:
    broker: Broker
    cache: Cache
    enumerations: Enumerations
    request: Request
    namespace: str
    host: str
    name: str  # in lower case, as the keys of `arguments` are
    arguments: dict[str, Any]
    # An operation sets this where its reply may be given again, for as long as this says so.
    is_current: Callable[[], bool] | None = None

    @property
    def schema(self) -> Schema:
        """That of the namespace which is called."""
        return self.broker.schema_of(self.namespace)

    def get(self, name: str, default: Any = None) -> Any:
        value = self.arguments.get(name)
        return default if value is None else value

    def class_name(self, parameter: str) -> str | None:
        path: ObjectPath | None = self.arguments.get(parameter)
        return path.class_name if path else None

    def cim_class(self, status: Status = Status.INVALID_CLASS) -> CimClass:
        return self.schema.require(self.arguments["classname"].class_name, status)

    def instance(self, path: ObjectPath | None = None) -> Reference:
        return self.broker.require(self.request, self.namespace, path or self.arguments["instancename"])

    def property_list(self) -> frozenset[str] | None:
        names = self.arguments.get("propertylist")
        return None if names is None else frozenset(name.lower() for name in names)

    def shape(self, form: Form, within: CimClass | None = None) -> Shape:
        """LocalOnly and IncludeQualifiers are deprecated for instances, and change nothing."""
        properties = self.property_list()
        if properties:
            properties &= self.schema.property_names  # a shape is kept, so it must be of bounded size
        if within and not self.get("deepinheritance", True):
            serving = self.broker.serving(self.namespace, within)
            backed = frozenset(name.lower() for provider in serving for name in provider.backed)
            properties = (backed if properties is None else properties) & frozenset(within.properties)
        host = self.host if form.value[1] == "INSTANCEPATH" else None
        return Shape(form, properties, self.get("includeclassorigin", False), host)

    def class_view(self, local_only: bool = True, qualifiers: bool = True) -> ClassView:
        return ClassView(
            self.get("localonly", local_only),
            self.get("includequalifiers", qualifiers),
            self.get("includeclassorigin", False),
            self.property_list(),
        )

    def route(self, to_far_end: bool) -> Route:
        if not to_far_end:
            return Route(self.class_name("resultclass"), self.get("role"))
        return Route(
            self.class_name("assocclass"),
            self.get("role"),
            self.class_name("resultclass"),
            self.get("resultrole"),
        )

    def listing(self, scans: list[Scan], shape: Shape) -> Reply:
        return enclosed(Cursor(scans, shape, self.cache).read())


Handler = Callable[[Invocation], Awaitable[Reply]]


@dataclass(frozen=True)
class Operation:
    name: str
    handler: Handler
    required: dict[str, str]  # by lower-case name
    allowed: dict[str, str]


OPERATIONS: dict[str, Operation] = {}


def operation(name: str, required: str = "", optional: str = "") -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        needed, others = ({each.lower(): each for each in names.split()} for names in (required, optional))
        OPERATIONS[name.lower()] = Operation(name, handler, needed, needed | others)
        return handler

    return register


def find_operation(name: str) -> Operation:
    if found := OPERATIONS.get(name.lower()):
        return found
    raise UnsupportedError(f"There is no operation {name[:256]}")


def counted_name(name: str, is_extrinsic: bool) -> str:
    """The name under which statistics count a call: one of a fixed few."""
    if is_extrinsic:
        return "InvokeMethod"
    return found.name if (found := OPERATIONS.get(name.lower())) else "Unsupported"


def typed_arguments(called: Operation, raw: dict[str, Any]) -> dict[str, Any]:
    arguments = {}
    for name, value in raw.items():
        lower = name.lower()
        if lower not in called.allowed:
            raise UnsupportedError(f"{called.name} has no parameter {name[:256]}")
        if lower in _UNTYPED:
            arguments[lower] = value
        else:
            arguments[lower] = coerce(name, value, _TYPES.get(lower, "string"), lower == "propertylist")
    for lower, name in called.required.items():
        if arguments.get(lower) is None:
            raise InvalidError(f"{called.name} needs the parameter {name}")
    return arguments


def returning(content: str) -> str:
    return f"<IRETURNVALUE>{content}</IRETURNVALUE>"


def enclosed(pieces: Iterable[bytes]) -> Generator[bytes, None, None]:
    yield b"<IRETURNVALUE>"
    yield from pieces
    yield b"</IRETURNVALUE>"
