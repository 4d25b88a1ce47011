"""A stored message as a CIM-XML export request (DSP0200, 5.5.2), and the listener's reply."""

from functools import cache
from typing import Any, NamedTuple

from lxml import etree

from jsim_provider.cim.schema import Schema
from jsim_provider.engine import DeliveryError, Post, RejectedError
from jsim_provider.formats.safe_xml import parse_xml
from jsim_provider.indications.events import Field, fields_of, model_path
from jsim_provider.providers.base import SYSTEM_NAME
from jsim_provider.wire.status import Status
from jsim_provider.wire.values import ObjectPath
from jsim_provider.wire.xml_text import markup_escape
from jsim_provider.wire.xml_writing import MESSAGE_END, message_start, value_xml

_HEADERS = {
    "Content-Type": "application/xml; charset=utf-8",
    "CIMExport": "MethodRequest",
    "CIMExportMethod": "ExportIndication",
}
_START = '<SIMPLEEXPREQ><EXPMETHODCALL NAME="ExportIndication"><EXPPARAMVALUE NAME="NewIndication">'
_END = f"</EXPPARAMVALUE></EXPMETHODCALL></SIMPLEEXPREQ>{MESSAGE_END}"


class Message(NamedTuple):
    """Stored by position: add fields at the end, with defaults."""

    kind: str
    time: float
    filter_name: str
    selected: list[str] | None  # the indication's properties that the filter names, in lower case
    namespace: str
    class_name: str
    values: dict[str, Any]
    earlier: dict[str, Any] | None
    fields: list[Any] | None = None  # each a Field, where the class is not a built-in one with a provider


class Exporter:
    """Turns stored messages into XML when their turn to be sent has come."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._fields = cache(self._read_fields)

    def request(self, context: str, number: int, message: Message) -> Post:
        """The headers and body to post. `context` and `number` let a listener notice a gap or a repeat."""
        source, values = message.class_name, message.values
        fields = [Field(*each) for each in message.fields or ()] or self._fields(source)
        properties: dict[str, Any] = {
            "SourceInstance": _embedded(source, fields, values),
            "SourceInstanceModelPath": _model_path(message, fields),
            "SourceInstanceHost": SYSTEM_NAME,
        }
        if message.earlier is not None:
            properties["PreviousInstance"] = _embedded(source, fields, values | message.earlier)
            properties["ChangedPropertyNames"] = list(message.earlier)
        if message.selected is not None:
            properties = {name: value for name, value in properties.items() if name.lower() in message.selected}
        properties |= {
            "IndicationIdentifier": f"{context}#{number}",
            "IndicationTime": message.time,
            "IndicationFilterName": message.filter_name,
            "SequenceContext": context,
            "SequenceNumber": number,
        }
        indication = _instance(message.kind, self._fields(message.kind), properties)
        return Post(_HEADERS, f"{message_start(str(number))}{_START}{indication}{_END}".encode())

    def _read_fields(self, class_name: str) -> list[Field]:
        """Empty for a class whose provider was uninstalled while its messages waited."""
        cim_class = self._schema.classes.get(class_name.lower())
        if cim_class is None:
            return []
        return fields_of(cim_class)


def _instance(class_name: str, fields: list[Field], values: dict[str, Any]) -> str:
    parts = [
        f"{each.start_tag}{_value(values[each.name], each)}{each.end_tag}" for each in fields if each.name in values
    ]
    return f'<INSTANCE CLASSNAME="{class_name}">{"".join(parts)}</INSTANCE>'


def _embedded(class_name: str, fields: list[Field], values: dict[str, Any]) -> dict[str, str]:
    return {"xml": f"<VALUE>{markup_escape(_instance(class_name, fields, values))}</VALUE>"}


def _model_path(message: Message, fields: list[Field]) -> str:
    names = sorted((each.name for each in fields if each.is_key), key=str.lower)
    keys = {}
    for name in names:
        value = message.values.get(name)
        if isinstance(value, dict):
            value = value["path"]
        keys[name] = value
    return model_path(ObjectPath(message.class_name, keys, message.namespace))


def _value(value: Any, member: Field) -> str:
    if value is None:
        return ""
    if isinstance(value, dict):
        return str(value["xml"])
    sample = value
    if member.is_array and value:
        sample = value[0]
    if isinstance(sample, str):  # an interval, too, is stored as its text
        return value_xml(value, "string", member.is_array)
    return value_xml(value, member.type, member.is_array)


def check_reply(body: bytes) -> None:
    """Raise RejectedError if the listener will never take the message, and DeliveryError if it may later."""
    if not body.strip():
        return  # a plain web hook
    try:
        response = parse_xml(body).find("MESSAGE/SIMPLEEXPRSP/EXPMETHODRESPONSE")
    except etree.XMLSyntaxError:
        response = None
    if response is None:
        raise DeliveryError("The answer is not a CIM-XML export response")
    error = response.find("ERROR")
    if error is None:
        return
    code = error.get("CODE", "")
    message = f"CIM status {code[:10]}: {error.get('DESCRIPTION', '')[:200]}"
    if code == str(Status.INVALID_PARAMETER.value):
        raise RejectedError(message)
    raise DeliveryError(message)  # a listener that is too busy answers FAILED
