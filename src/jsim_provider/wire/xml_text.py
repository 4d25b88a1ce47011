"""Any string through XML and back.

XML 1.0 can't hold most control characters, nor bytes that aren't UTF-8. Each such byte travels as
the private-use character U+10FE00 + byte, and so do the other characters that a terminal would obey.
"""

import re

_BYTE_BASE = 0x10FE00
_UNFIT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\U0010fe00-\U0010feff]")
_CARRIED = re.compile(r"[\U0010fe00-\U0010feff]+")


def _carry(match: re.Match[str]) -> str:
    errors = "surrogatepass"
    if "\udc80" <= match[0] <= "\udcff":
        errors = "surrogateescape"
    return "".join(chr(_BYTE_BASE + byte) for byte in match[0].encode(errors=errors))


def to_wire(text: str) -> str:
    """The text with each character that XML can't hold replaced by its carriers. Markup is not escaped."""
    return _UNFIT.sub(_carry, text)


def from_wire(text: str) -> str:
    """The text that `to_wire` was given."""
    if text.isascii():
        return text
    return _CARRIED.sub(_carried_text, text)


def _carried_text(carriers: re.Match[str]) -> str:
    data = bytes(ord(carrier) - _BYTE_BASE for carrier in carriers[0])
    return data.decode(errors="surrogateescape")


def markup_escape(text: str) -> str:
    """For text that is already fit for XML, such as an embedded instance."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\r", "&#13;")


def escape(text: str) -> str:
    """For element content."""
    if not text.isprintable():  # nothing that is unfit is printable
        return markup_escape(to_wire(text))
    if "&" in text or "<" in text or ">" in text:
        return markup_escape(text)
    return text


def attribute(text: str) -> str:
    """For a value in double quotes."""
    if text.isalnum():
        return text
    return escape(text).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;")
