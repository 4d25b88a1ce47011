"""CIM instances as the model browser names and shows them."""

import json
import shlex
from datetime import timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import pywbem

from jsim_provider.batch.calendar import format_time
from jsim_provider.cim.provider import Reference
from jsim_provider.cim.schema import Member
from jsim_provider.cim.static_values import as_requested, path_of
from jsim_provider.errors import InvalidError
from jsim_provider.formats.units import format_duration
from jsim_provider.wire.values import ObjectPath, WrittenTime, format_datetime

_MAX_SHOWN = 2000  # characters of one value


class Shown(NamedTuple):
    """A property and its value: text, or a reference that the page makes a link of."""

    member: Member
    value: Reference | str | None


def path_text(instance: Reference) -> str:
    """For a URL."""
    return json.dumps(as_requested(path_of(instance)), separators=(",", ":"))


def _path(parts: Any) -> ObjectPath:
    match parts:
        case [str(class_name), dict(keys), str(namespace)]:
            values = {name: _key(key) for name, key in keys.items()}
            return ObjectPath(class_name, values, namespace)
    raise ValueError


def _key(key: Any) -> ObjectPath | str:
    if isinstance(key, list):
        return _path(key)
    return str(key)


def parse_path(text: str) -> ObjectPath:
    """Read what `path_text` wrote. Any other text raises InvalidError."""
    try:
        return _path(json.loads(text))
    except (ValueError, RecursionError):
        raise InvalidError("This is not the path of an instance") from None


def _instance_name(path: ObjectPath) -> Any:
    keys = dict(path.keys or {})
    for name, key in keys.items():
        if isinstance(key, ObjectPath):
            keys[name] = _instance_name(key)
        elif isinstance(key, timedelta | WrittenTime):
            keys[name] = format_datetime(key)
    return pywbem.CIMInstanceName(path.class_name, keys, namespace=path.namespace)


def pywbemcli(operation: str, instance: Reference, *options: str) -> str:
    """The command line that does this operation on the instance, quoted for a shell."""
    return shlex.join(["pywbemcli", "instance", operation, _instance_name(path_of(instance)).to_wbem_uri(), *options])


def label(instance: Reference) -> str:
    """A short name for a link to the instance. An association is named by its ends."""
    provider, row = instance
    ends = [provider.read(row, each.name) for each in provider.cim_class.references]
    if ends:
        return " and ".join(label(end) for end in ends if isinstance(end, Reference)) or provider.cim_class.name
    name = _name(instance)
    job_id = provider.read(row, "JobID")
    if job_id:
        return f"{name} (job {job_id})"
    return name


def _name(instance: Reference) -> str:
    provider, row = instance
    keys = [key.name for key in provider.cim_class.keys.values()]
    for property_name in ("ElementName", "Name", *keys):
        value = provider.read(row, property_name)
        if value:
            return str(value)
    return provider.cim_class.name


def _scalar(member: Member, value: Any, zone: ZoneInfo) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, ObjectPath):
        return str(_instance_name(value).to_wbem_uri())
    if isinstance(value, WrittenTime):
        return value.text
    if isinstance(value, timedelta):
        return format_duration(value.total_seconds())
    if member.type == "datetime":
        return format_time(value, zone)
    meanings = dict(zip(member.qualifier("valuemap", ()), member.qualifier("values", ()), strict=False))
    if str(value) in meanings:
        return f"{value} ({meanings[str(value)]})"
    return str(value)


def _text(member: Member, value: Any, zone: ZoneInfo) -> str:
    if member.is_array:
        text = "\n".join(_scalar(member, each, zone) for each in value)
    else:
        text = _scalar(member, value, zone)
    if len(text) > _MAX_SHOWN:
        return f"{text[:_MAX_SHOWN]}…"
    return text


def properties(instance: Reference, zone: ZoneInfo) -> list[Shown]:
    """Keys first."""
    shown = []
    for member in sorted(
        instance.provider.cim_class.properties.values(), key=lambda each: (not each.qualifier("key"), each.name)
    ):
        value = instance.provider.read(instance.row, member.name)
        if value is not None and not isinstance(value, Reference):
            value = _text(member, value, zone)
        shown.append(Shown(member, value))
    return shown
