"""The instances of a reply as columns of values, a batch at a time.

An XML parser spends its time on the tags, which are the same in every instance. So in a long reply a pattern made from
the first instance cuts out the values. A batch that does not fit the pattern goes to the parser.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import Any
from xml.etree import ElementTree

from jsim_provider.wire.values import parse_scalar, read_datetime
from jsim_provider.wire.xml_reading import read_instance, read_value
from jsim_provider.wire.xml_text import from_wire

Table = dict[str, list[Any]]  # by property; a point in time is a datetime

_START, _END = b"<INSTANCE ", b"</INSTANCE>"
_BATCH_BYTES = 1 << 19
_WORTH_A_PATTERN_BYTES = 1 << 15
_ITEM = re.compile(b"<VALUE>([^<]*+)</VALUE>")
_VALUES = {
    "PROPERTY": "(?:<VALUE>([^<]*+)</VALUE>|)",
    "PROPERTY.ARRAY": r"(?:<VALUE\.ARRAY>((?:<VALUE>[^<]*+</VALUE>)*)</VALUE\.ARRAY>|)",
}


def read_tables(pieces: Iterable[bytes], class_name: str) -> Iterator[Table]:
    """The instances of exactly this class. Those of a site's subclasses are its own data, and none of ours."""
    for batch in instance_batches(pieces):
        table = None
        if len(batch) >= _WORTH_A_PATTERN_BYTES:
            table = _cut(batch, class_name)
        if not table:
            table = _parsed(batch, class_name)
        if table:
            yield table


def instance_batches(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The pieces of a reply, joined and cut so that no instance is in two."""
    pending: list[bytes] = []
    size = 0
    for piece in pieces:
        size += len(piece)
        if size >= _BATCH_BYTES and _END in piece:
            cut = piece.rindex(_END) + len(_END)
            yield b"".join([*pending, memoryview(piece)[:cut]])
            pending = []
            piece = piece[cut:]
            size = 0
        pending.append(piece)
    rest = b"".join(pending)
    if _END in rest:
        yield rest


def _element(batch: bytes, end: int) -> ElementTree.Element:
    return ElementTree.fromstring(batch[batch.rindex(_START, 0, end) : end] + _END)


def _parsed(batch: bytes, class_name: str) -> Table:
    instances = [_element(batch, found.start()) for found in re.finditer(_END, batch)]
    instances = [each for each in instances if each.get("CLASSNAME") == class_name]
    types = {each.attrib["NAME"]: each.get("TYPE", "string") for instance in instances for each in instance}
    rows = [read_instance(instance).properties for instance in instances]
    return {name: [_typed(row.get(name), cim_type) for row in rows] for name, cim_type in types.items()}


def _cut(batch: bytes, class_name: str) -> Table | None:
    first = _element(batch, batch.index(_END))
    if first.get("CLASSNAME") != class_name or not all(each.tag in _VALUES for each in first):
        return None
    layout = tuple((each.tag, each.attrib["NAME"], each.attrib["TYPE"]) for each in first)
    # For each instance, the text before it and then its values.
    parts = _pattern(class_name, layout).split(batch)
    stride = len(layout) + 1
    if _END in b"".join(parts[::stride]):  # some instance did not fit
        return None
    table = {}
    for index, (tag, name, cim_type) in enumerate(layout, 1):
        if tag == "PROPERTY":
            table[name] = _scalars(parts[index::stride], cim_type)
        else:
            table[name] = _arrays(parts[index::stride], cim_type)
    return table


@lru_cache(maxsize=16)
def _pattern(class_name: str, layout: tuple[tuple[str, str, str], ...]) -> re.Pattern[bytes]:
    properties = (
        re.escape(f'<{tag} NAME="{name}" TYPE="{cim_type}">') + _VALUES[tag] + re.escape(f"</{tag}>")
        for tag, name, cim_type in layout
    )
    return re.compile(_START + (re.escape(f'CLASSNAME="{class_name}">') + "".join(properties)).encode() + _END)


def _decoded(contents: list[bytes]) -> list[str]:
    """The texts of VALUE elements."""
    if not contents:
        return []
    joined = b"<".join(contents)
    if b"&" in joined:
        array = b"<VALUE.ARRAY><VALUE>%b</VALUE></VALUE.ARRAY>" % b"</VALUE><VALUE>".join(contents)
        return list(read_value(ElementTree.fromstring(array)))
    texts = joined.decode().split("<")
    if joined.isascii():
        return texts
    return list(map(from_wire, texts))


def _values(contents: Iterable[Any], cim_type: str) -> Callable[[Any], Any]:
    """Looks up the value for each of these. Each different one is read once."""
    distinct = list({*contents} - {None})
    return dict(zip(distinct, map(_parser(cim_type), _decoded(distinct)), strict=True)).get


def _scalars(column: list[bytes | None], cim_type: str) -> list[Any]:
    return list(map(_values(column, cim_type), column))


def _items(content: bytes | None) -> list[bytes] | None:
    if content is None:
        return None
    return _ITEM.findall(content)


def _arrays(column: list[bytes | None], cim_type: str) -> list[Any]:
    arrays = [_items(content) for content in column]
    value = _values(chain.from_iterable(filter(None, arrays)), cim_type)
    return [array and list(map(value, array)) for array in arrays]


def _typed(value: Any, cim_type: str) -> Any:
    if isinstance(value, list):
        return [_typed(each, cim_type) for each in value]
    if isinstance(value, str):
        return _parser(cim_type)(value)
    return value


def _parser(cim_type: str) -> Callable[[str], Any]:
    if "int" in cim_type:
        return int
    if cim_type == "string":
        return str
    if cim_type == "datetime":
        return read_datetime
    return partial(parse_scalar, cim_type=cim_type)
