"""The way in: a job document in either language."""

import codecs
import re
import time
from datetime import tzinfo
from typing import Literal

from lxml import etree
from msgspec import Struct

from jsim_provider.batch.spec import JobSpec
from jsim_provider.formats.safe_xml import parse_xml
from jsim_provider.languages.errors import DocumentError
from jsim_provider.languages.jdml.reader import read_jdml
from jsim_provider.languages.jsdl.reader import read_jsdl
from jsim_provider.languages.limits import check_limits
from jsim_provider.languages.reading import Element, Reading, local_name
from jsim_provider.languages.sbatch.directives import is_script

LARGEST_DOCUMENT = 8 << 20
_LATE_DECLARATION = r"\A([ \t\r\n]++)(<\?xml [^>]*+>)"


class Document(Struct, frozen=True):
    """A job document that has been read. Its warnings are in the order of their lines."""

    language: Literal["JSDL", "JDML", "script"]
    spec: JobSpec
    warnings: tuple[str, ...]

    @property
    def count(self) -> int:
        """How many jobs it makes."""
        if self.spec.array is None:
            return 1
        return len(self.spec.array.indexes)


def read_document(data: bytes | str, *, now: float | None = None, zone: tzinfo | None = None) -> Document:
    """Read JSDL or JDML, or raise DocumentError. `zone` is that of times that name none, by default this host's."""
    return read_element(_parsed(data), now=now, zone=zone)


def decoded(data: bytes) -> str:
    """A file's text, for a protocol that carries text. Lines keep their numbers."""
    if is_script(data):
        return data.decode(errors="surrogateescape")
    encoding = _parsed(data).getroottree().docinfo.encoding
    if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        encoding = "utf-16"
    elif data[:1] == b"\0":
        encoding = "utf-16-be"
    elif data[1:2] == b"\0":
        encoding = "utf-16-le"
    elif data.startswith(codecs.BOM_UTF8):
        encoding = "utf-8-sig"
    try:
        return data.decode(encoding or "utf-8")
    except (LookupError, UnicodeError):
        raise DocumentError(f"the encoding {encoding} is not supported", 1) from None


def _parsed(data: bytes | str) -> Element:
    if len(data) > LARGEST_DOCUMENT:
        raise DocumentError(f"the document is larger than {LARGEST_DOCUMENT >> 20} MiB")
    try:
        root = parse_xml(_declaration_first(data))
    except etree.XMLSyntaxError as error:
        if not _has_markup(data):
            raise DocumentError("it is neither XML nor a script, whose first line is like #!/bin/sh", 1) from None
        raise DocumentError(f"the XML is not well-formed: {error.msg}", error.lineno) from None
    if root.getroottree().docinfo.doctype:
        raise DocumentError("a job document may not have a DOCTYPE or entities", root.sourceline, "DOCTYPE")
    return root


def _has_markup(data: bytes | str) -> bool:
    """Whether it begins as XML does, after any byte order mark and in any encoding that has ASCII's letters."""
    start = data[:4096]
    if isinstance(start, bytes):
        start = start.decode("latin-1")
    return re.match(r"[^!-~]*+<", start) is not None


def _declaration_first(data: bytes | str) -> bytes | str:
    """XML allows no blank line before its declaration. Behind it, they keep the numbers of the other lines."""
    if isinstance(data, str):
        return re.sub(_LATE_DECLARATION, r"\2\1", data, count=1)
    return re.sub(_LATE_DECLARATION.encode(), rb"\2\1", data, count=1)


def read_element(root: Element, *, now: float | None = None, zone: tzinfo | None = None) -> Document:
    """Read a document that is part of another, such as a SOAP message. A sweep changes the element."""
    if now is None:
        now = time.time()
    reading = Reading(now, zone)
    name = local_name(root)
    language: Literal["JSDL", "JDML"]
    if name == "JobDefinition":
        language = "JSDL"
        spec = read_jsdl(root, reading)
    elif name == "SectionEquation":
        language = "JDML"
        spec = read_jdml(root, reading)
    else:
        cause = f"{name} is neither JSDL's JobDefinition nor JDML's SectionEquation"
        raise DocumentError(cause, root.sourceline, name)
    check_limits(spec)
    warnings = tuple(f"line {line}: {message}" for line, message in sorted(reading.warnings))
    return Document(language, spec, warnings)
