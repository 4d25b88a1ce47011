"""NAME=value entries as the lines of a text field, such that any bytes come back as they were.

A value that one line can't show as it is, such as one with a line break, is quoted as in bash: `NAME=$'one\\ntwo'`.
"""

import re

from jsim_provider.errors import InvalidError

_QUOTED = re.compile(r"(?P<name>(?:[^=]*=)??)\$'(?P<value>(?:[^'\\]|\\.)*)'\s*")
_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{2}|.)")
_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", "\\": r"\\", "'": r"\'"}
_MEANINGS = {escape.encode(): character.encode() for character, escape in _ESCAPES.items()}


def to_line(entry: bytes) -> str:
    """One line of printable text, from which `from_line` gives the entry back."""
    text = entry.decode(errors="surrogateescape")
    if text.isprintable() and text.strip() and not _QUOTED.fullmatch(text):
        return text
    name, equals, value = text.partition("=")
    if equals and name.isprintable() and "$'" not in name:
        return f"{name}={_quote(value)}"
    return _quote(text)


def from_line(line: str) -> bytes:
    """The entry that a line stands for. Only a value that is wholly inside `$'…'` has escapes."""
    quoted = _QUOTED.fullmatch(line)
    if quoted is None:
        return line.encode()
    return quoted["name"].encode() + _ESCAPE.sub(_unescape, quoted["value"].encode())


def _quote(text: str) -> str:
    return "$'" + "".join(map(_escape, text)) + "'"


def _escape(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isprintable():
        return character
    return "".join(rf"\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))


def _unescape(escape: re.Match[bytes]) -> bytes:
    if escape[0] in _MEANINGS:
        return _MEANINGS[escape[0]]
    if len(escape[1]) == len(b"xff"):
        return bytes.fromhex(escape[1][1:].decode())
    raise InvalidError(r"Inside $'…', a backslash starts one of \n, \r, \t, \\, \' or \xHH")
