"""The one way to parse XML from outside: no entity is expanded, and no DTD or URL is loaded."""

from lxml import etree


def parse_xml(data: bytes | str) -> etree._Element:
    """Raises XMLSyntaxError, also past libxml2's depth of 256. A str's declared encoding is ignored."""
    parser = etree.XMLParser(
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        encoding="utf-8" if isinstance(data, str) else None,
    )
    return etree.fromstring(data.encode(errors="surrogatepass") if isinstance(data, str) else data, parser)
