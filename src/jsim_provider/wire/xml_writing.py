"""Values and paths as XML. No element is self-closed that sblim-wbemcli would reject so."""

import math
from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache
from typing import Any

from jsim_provider.wire.values import ObjectPath, TypedKeys, format_datetime
from jsim_provider.wire.xml_text import attribute, escape

DOCUMENT_START = '<?xml version="1.0" encoding="utf-8" ?>\n<CIM CIMVERSION="2.0" DTDVERSION="2.0">'
MESSAGE_END = "</MESSAGE></CIM>"


def _real(value: float) -> str:
    if math.isfinite(value):
        return f"{value:.16E}"
    return {"nan": "NaN", "inf": "INF", "-inf": "-INF"}[str(value)]


def _boolean(value: bool) -> str:
    if value:
        return "TRUE"
    return "FALSE"


_integer = "{:d}".format
_FORMATS: dict[str, Callable[[Any], str]] = {
    "string": escape,
    "char16": escape,
    "boolean": _boolean,
    "datetime": format_datetime,
    "real32": _real,
    "real64": _real,
}
_TYPES = {
    str: "string",
    bool: "boolean",
    int: "sint64",
    float: "datetime",
    timedelta: "datetime",
    ObjectPath: "reference",
}


def error_xml(status: int, description: str) -> str:
    """What a response holds in place of a result."""
    return f'<ERROR CODE="{status:d}" DESCRIPTION="{attribute(description)}"/>'


def formatter(cim_type: str) -> Callable[[Any], str]:
    """The function that turns a scalar of this type into element content, escaped."""
    return _FORMATS.get(cim_type, _integer)


def type_of(value: Any) -> str:
    """The widest CIM type for a value that comes without one."""
    if type(value) in _TYPES:
        return _TYPES[type(value)]
    for kind, name in _TYPES.items():
        if isinstance(value, kind):
            return name
    if value and isinstance(value, list | tuple):
        return type_of(value[0])
    return "string"


def message_start(message_id: str) -> str:
    """A document up to the content of its MESSAGE. MESSAGE_END closes it."""
    return f'{DOCUMENT_START}<MESSAGE ID="{attribute(message_id)}" PROTOCOLVERSION="1.0">'


def value_xml(value: Any, cim_type: str, is_array: bool = False) -> str:
    """The VALUE element that suits the type, or nothing for NULL. A reference is an ObjectPath."""
    if value is None:
        return ""
    if cim_type == "reference":
        if is_array:
            return f"<VALUE.REFARRAY>{''.join(map(_reference, value))}</VALUE.REFARRAY>"
        return _reference(value)
    to_text = formatter(cim_type)
    if is_array:
        return f"<VALUE.ARRAY>{''.join([f'<VALUE>{to_text(each)}</VALUE>' for each in value])}</VALUE.ARRAY>"
    return f"<VALUE>{to_text(value)}</VALUE>"


@lru_cache(maxsize=16)
def namespace_xml(namespace: str, host: str | None = None) -> str:
    """A LOCALNAMESPACEPATH, inside a NAMESPACEPATH if there is a host."""
    parts = "".join(f'<NAMESPACE NAME="{attribute(part)}"/>' for part in namespace.split("/"))
    local = f"<LOCALNAMESPACEPATH>{parts}</LOCALNAMESPACEPATH>"
    if host is None:
        return local
    return f"<NAMESPACEPATH><HOST>{escape(host)}</HOST>{local}</NAMESPACEPATH>"


def key_value_start(cim_type: str) -> str:
    """The start tag of a KEYVALUE, with both the DTD's coarse VALUETYPE and the exact TYPE."""
    if cim_type == "boolean":
        kind = "boolean"
    elif cim_type.startswith(("uint", "sint", "real")):
        kind = "numeric"
    else:
        kind = "string"
    return f'<KEYVALUE VALUETYPE="{kind}" TYPE="{cim_type}">'


def name_xml(path: ObjectPath) -> str:
    """A CLASSNAME or an INSTANCENAME. Keys are typed by their values, unless they are TypedKeys."""
    if path.keys is None:
        return f'<CLASSNAME NAME="{attribute(path.class_name)}"/>'
    bindings = []
    for name, value in path.keys.items():
        cim_type = type_of(value)
        if isinstance(path.keys, TypedKeys):
            cim_type = path.keys.types[name]
        if cim_type == "reference":
            content = value_xml(value, cim_type)
        else:
            content = f"{key_value_start(cim_type)}{formatter(cim_type)(value)}</KEYVALUE>"
        bindings.append(f'<KEYBINDING NAME="{attribute(name)}">{content}</KEYBINDING>')
    return f'<INSTANCENAME CLASSNAME="{attribute(path.class_name)}">{"".join(bindings)}</INSTANCENAME>'


def path_xml(path: ObjectPath, host: str | None = None) -> str:
    """The fullest path element that can be written: a bare name without a namespace, a local path without a host."""
    if path.namespace is None:
        return name_xml(path)
    tag = "INSTANCEPATH"
    if path.keys is None:
        tag = "CLASSPATH"
    if host is None:
        tag = f"LOCAL{tag}"
    return f"<{tag}>{namespace_xml(path.namespace, host)}{name_xml(path)}</{tag}>"


def _reference(path: ObjectPath) -> str:
    return f"<VALUE.REFERENCE>{path_xml(path)}</VALUE.REFERENCE>"
