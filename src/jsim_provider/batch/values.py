"""Text to values, by the type of a term. Each raises ValueError with what it expected."""

import ipaddress
import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

LARGEST_INTEGER = 2**63 - 1
_NUMBER = re.compile(r"[+-]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([eE][+-]?\d{1,3})?", re.ASCII)
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def real(text: str) -> float:
    """A finite decimal number, with an exponent if it likes. Python's `nan`, `inf` and `1_0` are refused."""
    if not _NUMBER.fullmatch(text) or math.isinf(float(text)):
        raise ValueError("must be a number")
    return float(text)


def integer(text: str) -> int:
    """A whole number that can be stored in 63 bits and a sign. It may be written as a real, such as `1.0e3`."""
    if len(text) < 19 and text.isascii() and text.isdigit():  # the usual case, which a sweep meets often
        return int(text)
    if not _NUMBER.fullmatch(text):
        raise ValueError("must be a whole number")
    exact = Decimal(text)
    value = int(exact)
    if value != exact:
        raise ValueError("must be a whole number")
    if abs(value) > LARGEST_INTEGER:
        raise ValueError("must fit in 63 bits")
    return value


def boolean(text: str) -> bool:
    """True for true, yes or 1, and False for false, no or 0, in any case."""
    if text.lower() not in _BOOLEANS:
        raise ValueError("must be true or false")
    return _BOOLEANS[text.lower()]


def choice(*names: str, **aliases: str) -> Callable[[str], str]:
    """A parser that takes these names in any case, and gives each as spelled here. An alias gives its name."""
    by_spelling = {name.lower(): name for name in names} | aliases

    def parse(text: str) -> str:
        if text.lower() not in by_spelling:
            raise ValueError(f"must be one of {', '.join(names)}")
        return by_spelling[text.lower()]

    return parse


def between(parse: Callable[[str], float], least: float, most: float = math.inf) -> Callable[[str], Any]:
    """A parser that also holds the number to these bounds, both included."""

    def parse_between(text: str) -> float:
        value = parse(text)
        if least <= value <= most:
            return value
        if most == math.inf:
            raise ValueError(f"must be {least} or more")
        raise ValueError(f"must be {least} to {most}")

    return parse_between


def _name(text: str) -> str:
    if not text:
        raise ValueError("must not be empty")
    return text


def _file_name(text: str) -> str:
    if not text or text[0] == "/" or "\0" in text or (".." in text and ".." in text.split("/")):
        raise ValueError("must be a relative file name that does not go through '..'")
    return text


def _netmask(text: str) -> str:
    try:
        if "%" not in text:  # an IPv6 zone may be any text, and means nothing to a firewall
            network = ipaddress.ip_network(text, strict=False)
            mapped = getattr(network.network_address, "ipv4_mapped", None)
            if mapped:  # its packets leave as IPv4
                network = ipaddress.IPv4Network((mapped, network.prefixlen - 96))
            return str(network)
    except ValueError:
        pass
    raise ValueError("must be an address or a network, such as 192.0.2.0/24")


_cpu_seconds = between(real, 0, LARGEST_INTEGER // 2000)

PARSERS: dict[str, Callable[[str], Any]] = {
    "string": str,
    "name": _name,
    "argument": str.encode,
    "path": lambda text: _name(text).encode(),
    "file name": _file_name,
    "URI": str,
    "boolean": boolean,
    "integer": integer,
    "real": real,
    "whole number": between(integer, 0),
    "count": between(integer, 1),
    "amount": between(real, 0),
    "fraction": between(real, 0, 1),
    "CPU time": lambda text: round(_cpu_seconds(text) * 1000),
    "netmask": _netmask,
    "creation flag": choice("overwrite", "append", "dontOverwrite"),
}
