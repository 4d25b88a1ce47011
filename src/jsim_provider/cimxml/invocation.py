"""The table of intrinsic operations, and what each is given."""

from collections.abc import Awaitable, Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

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


class Invocation(Struct, frozen=True):
    """One call of an intrinsic operation: who calls, its typed arguments, and what it needs to answer."""

    broker: Broker
    cache: Cache
    enumerations: Enumerations
    request: Request
    namespace: str
    host: str
    name: str  # in lower case, as the keys of `arguments` are
    arguments: dict[str, Any]

    @property
    def schema(self) -> Schema:
        """That of the namespace which is called."""
        return self.broker.schema_of(self.namespace)

    def get(self, name: str, default: Any = None) -> Any:
        """An argument by its lower-case name, or `default` if it is left out or NULL."""
        value = self.arguments.get(name)
        if value is None:
            return default
        return value

    def class_name(self, parameter: str) -> str | None:
        """The class that an optional parameter names, which need not exist."""
        path: ObjectPath | None = self.arguments.get(parameter)
        if path is None:
            return None
        return path.class_name

    def cim_class(self, status: Status = Status.INVALID_CLASS) -> CimClass:
        """The class that ClassName names. Raises CimError with `status` if there is none."""
        return self.schema.require(self.arguments["classname"].class_name, status)

    def instance(self, path: ObjectPath | None = None) -> Reference:
        """The instance at this path, or else at InstanceName. Raises NotFoundError if there is none."""
        return self.broker.require(self.request, self.namespace, path or self.arguments["instancename"])

    def property_list(self) -> frozenset[str] | None:
        """The names in PropertyList, in lower case. None asks for every property."""
        names = self.arguments.get("propertylist")
        if names is None:
            return None
        return frozenset(name.lower() for name in names)

    def shape(self, form: Form, within: CimClass | None = None) -> Shape:
        """LocalOnly and IncludeQualifiers are deprecated for instances, and change nothing."""
        properties = self.property_list()
        if properties:
            properties &= self.schema.property_names  # a shape is kept, so it must be of bounded size
        if within and not self.get("deepinheritance", True):
            serving = self.broker.serving(self.namespace, within)
            backed = frozenset(name.lower() for provider in serving for name in provider.backed)
            if properties is None:
                properties = backed
            properties &= frozenset(within.properties)
        host = None
        if form.path == "INSTANCEPATH":
            host = self.host
        return Shape(form, properties, bool(self.arguments.get("includeclassorigin")), host)

    def class_view(self, local_only: bool = True, qualifiers: bool = True) -> ClassView:
        """How much of a class is asked for. The arguments are the operation's defaults."""
        return ClassView(
            local_only=self.get("localonly", local_only),
            qualifiers=self.get("includequalifiers", qualifiers),
            class_origin=self.get("includeclassorigin", False),
            properties=self.property_list(),
        )

    def route(self, to_far_end: bool) -> Route:
        """The filters of a traversal. One that stops at the association names that in ResultClass."""
        if not to_far_end:
            return Route(association=self.class_name("resultclass"), role=self.get("role"))
        return Route(
            association=self.class_name("assocclass"),
            role=self.get("role"),
            result_class=self.class_name("resultclass"),
            result_role=self.get("resultrole"),
        )

    def listing(self, scans: list[Scan], shape: Shape) -> Reply:
        """A reply that streams every row of the scans."""
        return enclosed(Cursor(scans, shape, self.cache).read())


Handler = Callable[[Invocation], Awaitable[Reply]]


@dataclass(frozen=True)
class Operation:
    """An entry in the table: an intrinsic operation's handler and the parameters that it takes."""

    name: str
    handler: Handler
    required: dict[str, str]  # by lower-case name
    allowed: dict[str, str]


OPERATIONS: dict[str, Operation] = {}


def operation(name: str, required: str = "", optional: str = "") -> Callable[[Handler], Handler]:
    """Enter the decorated handler in the table. The names of parameters are separated by spaces."""

    def register(handler: Handler) -> Handler:
        needed = {each.lower(): each for each in required.split()}
        others = {each.lower(): each for each in optional.split()}
        OPERATIONS[name.lower()] = Operation(name=name, handler=handler, required=needed, allowed=needed | others)
        return handler

    return register


def find_operation(name: str) -> Operation:
    """The operation of this name, in any case. Raises UnsupportedError if there is none."""
    found = OPERATIONS.get(name.lower())
    if found is None:
        raise UnsupportedError(f"There is no operation {name[:256]}")
    return found


def counted_name(name: str, is_extrinsic: bool) -> str:
    """The name under which statistics count a call: one of a fixed few."""
    if is_extrinsic:
        return "InvokeMethod"
    found = OPERATIONS.get(name.lower())
    if found is None:
        return "Unsupported"
    return found.name


def typed_arguments(called: Operation, raw: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments by lower-case name. Refuses one that is unknown, missing or of the wrong type."""
    arguments = {}
    for name, value in raw.items():
        lower = name.lower()
        if lower not in called.allowed:
            raise UnsupportedError(f"{called.name} has no parameter {name[:256]}")
        if lower in _UNTYPED:
            arguments[lower] = value
        else:
            arguments[lower] = coerce(name, value, _TYPES.get(lower, "string"), is_array=lower == "propertylist")
    for lower, name in called.required.items():
        if arguments.get(lower) is None:
            raise InvalidError(f"{called.name} needs the parameter {name}")
    return arguments


def returning(content: str) -> str:
    """The reply of an operation whose whole result is this XML."""
    return f"<IRETURNVALUE>{content}</IRETURNVALUE>"


def enclosed(pieces: Iterable[bytes]) -> Generator[bytes, None, None]:
    """As `returning`, for a result that is sent piece by piece."""
    yield b"<IRETURNVALUE>"
    yield from pieces
    yield b"</IRETURNVALUE>"
