"""A change of a row as one subscriber sees it, and the message that is stored for it."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

from jsim_provider.cim.provider import Provider, Reference
from jsim_provider.cim.schema import CimClass, Member
from jsim_provider.cim.static import StaticProvider
from jsim_provider.cimxml.classes import property_tags
from jsim_provider.cimxml.instances import member_xml
from jsim_provider.wire.values import ObjectPath, WrittenTime, format_datetime

CREATION = "CIM_InstCreation"
MODIFICATION = "CIM_InstModification"
DELETION = "CIM_InstDeletion"
KINDS = (CREATION, MODIFICATION, DELETION)


def kind_of(before: Any, after: Any) -> str:
    """The class of the indication that reports this change of a row. None stands for no row."""
    if before is None:
        return CREATION
    if after is None:
        return DELETION
    return MODIFICATION


class Field(NamedTuple):
    """What it takes to write a property. Stored by position."""

    name: str
    type: str
    is_array: bool
    is_key: bool
    start_tag: str
    end_tag: str


def fields_of(cim_class: CimClass) -> list[Field]:
    """One for each property."""
    fields = []
    for member in cim_class.properties.values():
        start, end = property_tags(member, class_origin=False)
        is_key = bool(member.qualifier("key"))
        fields.append(
            Field(
                name=member.name,
                type=member.type,
                is_array=member.is_array,
                is_key=is_key,
                start_tag=start,
                end_tag=end,
            )
        )
    return fields


class Source:
    """Reads a provider's rows as JSON data. XML is ten times the size and the work, so it waits for the sending."""

    def __init__(self, provider: Provider[Any]) -> None:
        self.provider = provider
        members = provider.cim_class.properties
        self.columns = [(name, _storable(members[name.lower()], column)) for name, column in provider.backed.items()]
        # A site's class may be changed or deleted while a message waits, so each message describes it.
        self.fields = None
        if isinstance(provider, StaticProvider):
            self.fields = fields_of(provider.cim_class)


def _storable(member: Member, column: Any) -> Callable[[Any], Any]:
    """A function that reads the column from a row, in a form that JSON can hold."""
    if not callable(column):
        return _storable(member, lambda row: column)
    read: Callable[[Any], Any] = column
    if member.type == "reference" or member.embedded:
        return lambda row: _stored_object(read(row), member)
    if member.type.startswith("real"):  # JSON has no NaN and no infinity
        return lambda row: {"xml": member_xml(read(row), member), "path": str(read(row))}
    if member.is_array:
        return lambda row: _plain_array(read(row))
    if member.type == "datetime":
        return lambda row: _plain(read(row))
    return read


def _stored_object(value: Any, member: Member) -> dict[str, str | None]:
    return {"xml": member_xml(value, member), "path": _path_text(value)}


def _plain_array(values: Any) -> list[Any] | None:
    if values is None:
        return None
    return [_plain(each) for each in values]


def _plain(value: Any) -> Any:
    if isinstance(value, timedelta | WrittenTime):
        return format_datetime(value)
    return value


def _path_text(value: Any) -> str | None:
    if isinstance(value, Reference):
        return model_path(value.path())
    if isinstance(value, ObjectPath):
        return model_path(value)
    return None


def model_path(path: ObjectPath) -> str:
    """As a WBEM URI (DSP0207)."""
    keys = ",".join(f"{name}={_key_text(value)}" for name, value in (path.keys or {}).items())
    return f"/{path.namespace or ''}:{path.class_name}.{keys}"


def _key_text(value: Any) -> str:
    if isinstance(value, ObjectPath):
        text = model_path(value)
    else:
        text = _plain(value)
    if not isinstance(text, str):
        return str(text).upper()
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


class Event:
    """The row that a filter judges. Columns are read only when something asks for them."""

    __slots__ = ("_values", "previous", "row", "source", "time")

    def __init__(self, source: Source, before: Any, after: Any, time: float) -> None:
        self.source = source
        if after is None:  # a deletion shows the row as it last was
            self.row = before
            self.previous = None
        else:
            self.row = after
            self.previous = before
        self.time = time
        self._values: tuple[dict[str, Any], dict[str, Any] | None] | None = None

    def shows_no_change(self) -> bool:
        """Whether this is a modification in which no property that the subscriber sees has changed."""
        row, previous = self.row, self.previous
        return previous is not None and all(read(row) == read(previous) for _, read in self.source.columns)

    def values(self) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """Those of the instance, and the earlier ones of those that changed."""
        if self._values is None:
            row, previous, columns = self.row, self.previous, self.source.columns
            now = {name: read(row) for name, read in columns}
            earlier = None
            if previous is not None:
                earlier = {}
                for name, read in columns:
                    value = read(previous)
                    if value != now[name]:
                        earlier[name] = value
            self._values = now, earlier
        return self._values

    def changed_names(self) -> list[str]:
        """The value of ChangedPropertyNames. It is empty for a creation or a deletion."""
        _, earlier = self.values()
        return list(earlier or ())

    def model_path(self) -> str:
        """The value of SourceInstanceModelPath."""
        return model_path(Reference(self.source.provider, self.row).path())
