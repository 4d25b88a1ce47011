"""LDIF records (RFC 2849) with unfolded lines, and the names that we give entries."""

import base64
import hashlib
import re
from urllib.parse import quote

# What we add to the model: the class above every entry of ours, and its two attributes.
ENTRY = "jsim-entry"
KEYS = "jsim-keys"
DIGEST = "jsim-digest"
CONTAINER = "jsim-container"

DIGEST_LENGTH = 24
# As a DN escapes them (RFC 4514).
COMMA = r"\2C"
EQUALS = r"\3D"
_LINK = re.compile(rf"{KEYS}=[^.]+\.([0-9a-f]{{{DIGEST_LENGTH}}})\.([0-9a-f]{{{DIGEST_LENGTH}}}),")


def line(attribute: str, text: str) -> str:
    """One value of an attribute, in base64 unless it is plain enough to stand as it is. Any text is safe."""
    if text.isascii() and text.isprintable() and not text.startswith((" ", ":", "<")) and not text.endswith(" "):
        return f"{attribute}: {text}\n"
    return f"{attribute}:: {base64.b64encode(text.encode(errors='surrogateescape')).decode()}\n"


def digest(text: str) -> str:
    """A short hash, the same in every run, that can stand in a DN."""
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def name_part(text: str) -> str:
    """Text for an RDN, percent-encoded: directories trim spaces and normalize Unicode in names."""
    if text.isascii() and text.isalnum():
        return text
    return quote(text, safe="/:", errors="surrogateescape")


def ascii_dn(dn: str) -> str:
    """The same DN, in a form that LDIF takes as it is."""
    escaped = ""
    for byte in dn.replace("\\ ", "\\20").strip().encode():
        if byte < 0x7F:
            escaped += chr(byte)
        else:
            escaped += f"\\{byte:02X}"
    return escaped


def record(dn: str, lines: str, mark: str = "") -> str:
    """An entry's LDIF, from its DN and its attributes' lines.

    It ends in a digest of the lines and the mark, by which a directory's copy is known to be current without reading
    it.
    """
    name = dn[len(KEYS) + 1 : dn.index(",")].replace(COMMA, ",").replace(EQUALS, "=")
    return f"dn: {dn}\n{lines}{KEYS}: {name}\n{DIGEST}: {digest(lines + mark)}\n\n"


def dn_and_digest(text: str) -> tuple[str, str]:
    """The first and last values of a record that `record` made, found without parsing the rest."""
    return text[len("dn: ") : text.index("\n")], text[-DIGEST_LENGTH - 2 : -2]


def attributes_of(text: str) -> dict[str, list[bytes]]:
    """The values in a record that `record` made, decoded, by the attribute's name in lower case."""
    attributes: dict[str, list[bytes]] = {}
    for each in text.splitlines()[1:-1]:
        name, _, value = each.partition(":")
        if value.startswith(": "):
            decoded = base64.b64decode(value.removeprefix(": "))
        else:
            decoded = value.removeprefix(" ").encode()
        attributes.setdefault(name.lower(), []).append(decoded)
    return attributes


def link_name(class_name: str, first: str, second: str) -> str:
    """Two DNs would not fit in an RDN, so an association is named by the digests of its ends' DNs."""
    return f"{class_name}.{digest(first)}.{digest(second)}"


def link_ends(dn: str) -> tuple[str, ...]:
    """The digests in an association's name. Other entries have none."""
    match = _LINK.match(dn)
    if not match:
        return ()
    return match.groups()
