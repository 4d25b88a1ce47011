"""Any string through XML and back.

XML 1.0 can't hold most control characters, nor bytes that aren't UTF-8. Each such byte travels as
the private-use character U+10FE00 + byte, and so do the other characters that a terminal would obey.
"""

import re

_BYTE_BASE = 0x10FE00
_UNFIT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\U0010fe00-\U0010feff]")
_CARRIED = re.compile(r"[\U0010fe00-\U0010feff]+")


def _carry(match: re.Match[str]) -> str:
    errors = "surrogateescape" if "\udc80" <= match[0] <= "\udcff" else "surrogatepass"
    return "".join(chr(_BYTE_BASE + byte) for byte in match[0].encode(errors=errors))


def to_wire(text: str) -> str:
    return _UNFIT.sub(_carry, text)


def from_wire(text: str) -> str:
    if text.isascii():
        return text
    return _CARRIED.sub(lambda run: bytes(ord(c) - _BYTE_BASE for c in run[0]).decode(errors="surrogateescape"), text)


def markup_escape(text: str) -> str:
    """For text that is already fit for XML, such as an embedded instance."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\r", "&#13;")


def escape(text: str) -> str:
    """For element content."""
    if not text.isprintable():  # nothing that is unfit is printable
        return markup_escape(to_wire(text))
    return markup_escape(text) if "&" in text or "<" in text or ">" in text else text


def attribute(text: str) -> str:
    """For a value in double quotes."""
    return escape(text).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;")
