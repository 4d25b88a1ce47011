"""Making users' text safe to print."""

import sys


def printable(text: str) -> str:
    """The text with nothing in it that a terminal would obey, or that its encoding lacks."""
    if not text.isprintable():
        text = "".join(map(_escaped, text))
    if text.isascii():
        return text
    encoding = getattr(sys.stdout, "encoding", "utf-8")  # there is no stream if the descriptor was closed
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _escaped(character: str) -> str:
    if character.isprintable():
        return character
    if "\udc80" <= character <= "\udcff":  # a byte that is not UTF-8
        return f"\\x{ord(character) - 0xDC00:02x}"
    return ascii(character)[1:-1]
