"""LDIF records (RFC 2849) with unfolded lines, and the names that we give entries."""

import base64
import hashlib
import re
from urllib.parse import quote

# What we add to the model: the class above every entry of ours, and its two attributes.
ENTRY, KEYS, DIGEST = "jsim-entry", "jsim-keys", "jsim-digest"
CONTAINER = "jsim-container"

DIGEST_LENGTH = 24
COMMA, EQUALS = r"\2C", r"\3D"
_LINK = re.compile(rf"{KEYS}=[^.]+\.([0-9a-f]{{{DIGEST_LENGTH}}})\.([0-9a-f]{{{DIGEST_LENGTH}}}),")


def line(attribute: str, text: str) -> str:
    if text.isascii() and text.isprintable() and not text.startswith((" ", ":", "<")) and not text.endswith(" "):
        return f"{attribute}: {text}\n"
    return f"{attribute}:: {base64.b64encode(text.encode(errors='surrogateescape')).decode()}\n"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def name_part(text: str) -> str:
    """Directories trim spaces and normalize Unicode in names, so we leave them nothing to work on."""
    return text if text.isascii() and text.isalnum() else quote(text, safe="/:", errors="surrogateescape")


def ascii_dn(dn: str) -> str:
    """The same DN, in a form that LDIF takes as it is."""
    return "".join(chr(byte) if byte < 0x7F else f"\\{byte:02X}" for byte in dn.replace("\\ ", "\\20").strip().encode())


def record(dn: str, lines: str, mark: str = "") -> str:
    """With a digest of its content and mark, by which a directory's copy is known to be current without reading it."""
    name = dn[len(KEYS) + 1 : dn.index(",")].replace(COMMA, ",").replace(EQUALS, "=")
    return f"dn: {dn}\n{lines}{KEYS}: {name}\n{DIGEST}: {digest(lines + mark)}\n\n"


def dn_and_digest(text: str) -> tuple[str, str]:
    return text[len("dn: ") : text.index("\n")], text[-DIGEST_LENGTH - 2 : -2]


def attributes_of(text: str) -> dict[str, list[bytes]]:
    """Of a record that `record` made, by lower-case name."""
    attributes: dict[str, list[bytes]] = {}
    for each in text.splitlines()[1:-1]:
        name, _, value = each.partition(":")
        decoded = base64.b64decode(value[2:]) if value.startswith(":") else value[1:].encode()
        attributes.setdefault(name.lower(), []).append(decoded)
    return attributes


def link_name(class_name: str, first: str, second: str) -> str:
    """Two DNs would not fit in an RDN, so an association is named by the digests of its ends' DNs."""
    return f"{class_name}.{digest(first)}.{digest(second)}"


def link_ends(dn: str) -> tuple[str, ...]:
    """The digests in an association's name. Other entries have none."""
    return match.groups() if (match := _LINK.match(dn)) else ()
