"""Reading a GetInstance without parsing it, where it differs from an earlier one only in its ID and its keys.

A client that fetches one instance after another sends such requests, and parsing was a third of the work on each.
"""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from jsim_provider.cimxml.cache import Cache
from jsim_provider.cimxml.call import Call, ProtocolError, parse_call
from jsim_provider.errors import InvalidError
from jsim_provider.wire.values import ObjectPath
from jsim_provider.wire.xml_reading import read_named

_BEFORE_ID = b'<MESSAGE ID="'
_AFTER_KEY = b"</KEYVALUE>"
_PLAIN = re.compile(rb"[\w.:-]*")  # text that XML takes as it stands
_CHECKED_HEADERS = (b"cimoperation", b"cimobject", b"cimprotocolversion")
_LARGEST_REQUEST_BYTES = 4096
_TEMPLATE_BYTES = 16 * _LARGEST_REQUEST_BYTES


def read_call(cache: Cache, headers: Mapping[bytes, bytes], body: bytes) -> Call:
    """What `parse_call` gives, or the same from a template in the cache."""
    if headers.get(b"cimmethod") != b"GetInstance" or len(body) > _LARGEST_REQUEST_BYTES:
        return parse_call(headers, body)
    fixed, blanks = _cut(body)
    if not _PLAIN.fullmatch(b"".join(blanks)):
        return parse_call(headers, body)
    message_id, *keys = map(bytes.decode, blanks)
    cache_key = (*fixed, *map(headers.get, _CHECKED_HEADERS))
    template: Call | None = cache.get(cache_key)
    if template:
        return _filled(template, message_id, keys)
    template = _template(headers, fixed)
    if template is None:
        return parse_call(headers, body)
    cache.put(cache_key, template, _TEMPLATE_BYTES)
    return _filled(template, message_id, keys)


def _cut(body: bytes) -> tuple[list[bytes], list[bytes]]:
    """The fixed parts, and between them the blanks: the message's ID, and then the value of each key."""
    start, _, rest = body.partition(_BEFORE_ID)
    message_id, _, rest = rest.partition(b'"')
    *up_to_keys, end = rest.split(_AFTER_KEY)
    fixed = [start, end]
    blanks = [message_id]
    for piece in up_to_keys:
        before, _, key = piece.rpartition(b">")
        fixed.append(before)
        blanks.append(key)
    return fixed, blanks


def _template(headers: Mapping[bytes, bytes], fixed: list[bytes]) -> Call | None:
    """Parse the request with a mark in each blank. None unless the marks come out as its ID and its keys."""
    start, end, *before_keys = fixed
    marks = [f"blank {number}" for number in range(len(before_keys))]
    keys = [b"%b>%b%b" % (before, mark.encode(), _AFTER_KEY) for before, mark in zip(before_keys, marks, strict=True)]
    marked = b"".join([start, _BEFORE_ID, b'blank"', *keys, end])
    try:
        call = parse_call(headers, marked)
        values = read_named(call.parameters)
    except (ProtocolError, InvalidError):
        return None
    path = values.get("InstanceName")
    if call.target or call.message_id != "blank" or not isinstance(path, ObjectPath):
        return None
    if path.keys is None or list(path.keys.values()) != marks:
        return None
    return replace(call, parameters=[], values=values)


def _filled(template: Call, message_id: str, keys: list[str]) -> Call:
    assert template.values
    earlier = template.values["InstanceName"]
    path = ObjectPath(earlier.class_name, dict(zip(earlier.keys, keys, strict=True)), earlier.namespace)
    return Call(message_id, template.name, template.namespace, None, [], template.values | {"InstanceName": path})
