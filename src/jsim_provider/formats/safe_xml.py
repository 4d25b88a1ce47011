"""The one way to parse XML from outside: no entity is expanded, and no DTD or URL is loaded."""

import threading

from lxml import etree

MAX_MARKUP = 1_000_000  # tags and attributes, for a tree takes many times the memory of its text


class _Parsers(threading.local):
    """Making a parser takes as long as parsing a small request, and one parses for one thread at a time."""

    def __init__(self) -> None:
        self.of_bytes = _parser(encoding=None)
        self.of_text = _parser(encoding="utf-8")


def _parser(encoding: str | None) -> etree.XMLParser:
    return etree.XMLParser(
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        encoding=encoding,
    )


_parsers = _Parsers()


def markup_in(data: bytes) -> int:
    """No fewer than the tags and attributes."""
    return data.count(b"<") + data.count(b"=")


def parse_xml(data: bytes | str) -> etree._Element:
    """Raises XMLSyntaxError, also past MAX_MARKUP or libxml2's depth of 256. A str's declared encoding is ignored."""
    parser = _parsers.of_bytes
    if isinstance(data, str):
        data = data.encode(errors="surrogatepass")
        parser = _parsers.of_text
    if len(data) > MAX_MARKUP and markup_in(data) > MAX_MARKUP:
        raise etree.XMLSyntaxError(f"it has more than {MAX_MARKUP:,} tags and attributes", 0, 1, 1)
    return etree.fromstring(data, parser)
