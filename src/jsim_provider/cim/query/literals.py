"""The values of strings, numbers and datetimes as a query writes them."""

import re
import sys
from datetime import datetime, timedelta

from jsim_provider.cim.query.errors import BadQueryError, excerpt
from jsim_provider.wire import values

_ESCAPE = re.compile(r"""\\(?:([\\'"btnfr])|u([0-9A-Fa-f]{4,6}))""")
_CONTROLS = {"b": "\b", "t": "\t", "n": "\n", "f": "\f", "r": "\r"}

_INTEGERS = {
    10: re.compile(r"([+-]?[0-9]{1,20})"),
    16: re.compile(r"([+-]?0[xX][0-9A-Fa-f]{1,16})"),
    2: re.compile(r"([+-]?[01]{1,64})[bB]"),
}
_REAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def read_string(quoted: str) -> str:
    """The text between the quotes, with its escapes resolved.

    A backslash that starts no escape stays, so that a LIKE pattern need not double it.
    """
    return _ESCAPE.sub(_unescape, quoted[1:-1])


def _unescape(escape: re.Match[str]) -> str:
    letter, code = escape.groups()
    if letter:
        return _CONTROLS.get(letter, letter)
    if int(code, 16) > sys.maxunicode:
        raise BadQueryError(f"{escape[0]} is not a Unicode character")
    return chr(int(code, 16))


def read_number(text: str) -> int | float:
    """The value of a decimal, hexadecimal or binary integer, or of a real. Raises BadQueryError otherwise."""
    for base, form in _INTEGERS.items():
        found = form.fullmatch(text)
        if found:
            return int(found[1], base)
    if _REAL.fullmatch(text):
        return float(text)
    raise BadQueryError(f"{excerpt(text)} is not a number")


def read_datetime(text: str) -> datetime | timedelta:
    """The time or interval that a text in DSP0004's datetime format gives. Raises BadQueryError otherwise."""
    try:
        return values.read_datetime(text)
    except ValueError as error:
        raise BadQueryError(f"{excerpt(text)} is not a datetime: {error}") from None
