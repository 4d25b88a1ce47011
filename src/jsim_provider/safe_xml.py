"""The one way to parse XML from outside: no entity is expanded, and no DTD or URL is loaded."""

import threading

from lxml import etree


class _Parsers(threading.local):
    """Making a parser takes as long as parsing a small request, and one parses for one thread at a time."""

    def __init__(self) -> None:
        self.of_bytes, self.of_text = (
            etree.XMLParser(
                resolve_entities=False,
                load_dtd=False,
                no_network=True,
                remove_comments=True,
                remove_pis=True,
                encoding=encoding,
            )
            for encoding in (None, "utf-8")
        )


_parsers = _Parsers()


def parse_xml(data: bytes | str) -> etree._Element:
    """Raises XMLSyntaxError, also past libxml2's depth of 256. A str's declared encoding is ignored."""
    if isinstance(data, str):
        return etree.fromstring(data.encode(errors="surrogatepass"), _parsers.of_text)
    return etree.fromstring(data, _parsers.of_bytes)
