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
    return f"{value:.16E}" if math.isfinite(value) else {"nan": "NaN", "inf": "INF", "-inf": "-INF"}[str(value)]


_FORMATS: dict[str, Callable[[Any], str]] = {
    "string": escape,
    "char16": escape,
    "boolean": lambda value: "TRUE" if value else "FALSE",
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


def formatter(cim_type: str) -> Callable[[Any], str]:
    return _FORMATS.get(cim_type, "{:d}".format)


def type_of(value: Any) -> str:
    """The widest CIM type for a value that comes without one."""
    for kind, name in _TYPES.items():
        if isinstance(value, kind):
            return name
    return type_of(value[0]) if value and isinstance(value, list | tuple) else "string"


def message_start(message_id: str) -> str:
    return f'{DOCUMENT_START}<MESSAGE ID="{attribute(message_id)}" PROTOCOLVERSION="1.0">'


def value_xml(value: Any, cim_type: str, is_array: bool = False) -> str:
    if value is None:
        return ""
    if cim_type == "reference":
        references = "".join(
            f"<VALUE.REFERENCE>{path_xml(each)}</VALUE.REFERENCE>" for each in (value if is_array else [value])
        )
        return f"<VALUE.REFARRAY>{references}</VALUE.REFARRAY>" if is_array else references
    to_text = formatter(cim_type)
    if is_array:
        return f"<VALUE.ARRAY>{''.join([f'<VALUE>{to_text(each)}</VALUE>' for each in value])}</VALUE.ARRAY>"
    return f"<VALUE>{to_text(value)}</VALUE>"


@lru_cache(maxsize=16)
def namespace_xml(namespace: str, host: str | None = None) -> str:
    parts = "".join(f'<NAMESPACE NAME="{attribute(part)}"/>' for part in namespace.split("/"))
    local = f"<LOCALNAMESPACEPATH>{parts}</LOCALNAMESPACEPATH>"
    return local if host is None else f"<NAMESPACEPATH><HOST>{escape(host)}</HOST>{local}</NAMESPACEPATH>"


def key_value_start(cim_type: str) -> str:
    kind = (
        "boolean"
        if cim_type == "boolean"
        else "numeric"
        if cim_type[-1].isdigit() and cim_type != "char16"
        else "string"
    )
    return f'<KEYVALUE VALUETYPE="{kind}" TYPE="{cim_type}">'


def name_xml(path: ObjectPath) -> str:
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
    if path.namespace is None:
        return name_xml(path)
    tag = f"{'LOCAL' * (host is None)}{'CLASS' if path.keys is None else 'INSTANCE'}PATH"
    return f"<{tag}>{namespace_xml(path.namespace, host)}{name_xml(path)}</{tag}>"
