"""A stored message as a CIM-XML export request (DSP0200, 5.5.2), and the listener's reply."""

from functools import cache
from typing import Any, NamedTuple

from lxml import etree

from jsim_provider.cim.errors import Status
from jsim_provider.cim.schema import Member, Schema
from jsim_provider.cim.values import ObjectPath
from jsim_provider.cimxml.classes import property_tags
from jsim_provider.cimxml.text import markup_escape
from jsim_provider.cimxml.writing import MESSAGE_END, message_start, value_xml
from jsim_provider.engine.delivery.posting import DeliveryError, Post, RejectedError
from jsim_provider.indications.events import model_path
from jsim_provider.providers.base import SYSTEM_NAME
from jsim_provider.safe_xml import parse_xml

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


class Exporter:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._members = cache(self._read_members)

    def request(self, context: str, number: int, message: Message) -> Post:
        source, values = message.class_name, message.values
        properties: dict[str, Any] = {
            "SourceInstance": self._embedded(source, values),
            "SourceInstanceModelPath": self._model_path(message),
            "SourceInstanceHost": SYSTEM_NAME,
        }
        if message.earlier is not None:
            properties["PreviousInstance"] = self._embedded(source, values | message.earlier)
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
        return Post(
            _HEADERS, f"{message_start(str(number))}{_START}{self._instance(message.kind, properties)}{_END}".encode()
        )

    def _read_members(self, class_name: str) -> dict[str, tuple[Member, str, str]]:
        """Empty for a class whose provider was uninstalled while its messages waited."""
        cim_class = self._schema.classes.get(class_name.lower())
        members = cim_class.properties.values() if cim_class else ()
        return {each.name: (each, *property_tags(each, False)) for each in members}

    def _instance(self, class_name: str, values: dict[str, Any]) -> str:
        parts = [
            f"{start}{_value(values[name], member)}{end}"
            for name, (member, start, end) in self._members(class_name).items()
            if name in values
        ]
        return f'<INSTANCE CLASSNAME="{class_name}">{"".join(parts)}</INSTANCE>'

    def _embedded(self, class_name: str, values: dict[str, Any]) -> dict[str, str]:
        return {"xml": f"<VALUE>{markup_escape(self._instance(class_name, values))}</VALUE>"}

    def _model_path(self, message: Message) -> str:
        cim_class = self._schema.classes.get(message.class_name.lower())
        keys = {key.name: message.values.get(key.name) for key in (cim_class.keys.values() if cim_class else ())}
        plain = {name: value["path"] if isinstance(value, dict) else value for name, value in keys.items()}
        return model_path(ObjectPath(message.class_name, plain, message.namespace))


def _value(value: Any, member: Member) -> str:
    if value is None:
        return ""
    if isinstance(value, dict):
        return str(value["xml"])
    is_text = isinstance(value[0] if member.is_array and value else value, str)  # as an interval is stored
    return value_xml(value, "string" if is_text else member.type, member.is_array)


def check_reply(body: bytes) -> None:
    if not body.strip():
        return  # a plain web hook
    try:
        response = parse_xml(body).find("MESSAGE/SIMPLEEXPRSP/EXPMETHODRESPONSE")
    except etree.XMLSyntaxError:
        response = None
    if response is None:
        raise DeliveryError("The answer is not a CIM-XML export response")
    if (error := response.find("ERROR")) is not None:
        # A listener that is too busy answers FAILED.
        refusal = RejectedError if error.get("CODE") == str(Status.INVALID_PARAMETER.value) else DeliveryError
        raise refusal(f"CIM status {error.get('CODE', '')[:10]}: {error.get('DESCRIPTION', '')[:200]}")
