"""A job's conditions on its host, as ClassAd expressions for a submit file. Raises UnsupportedError where it can't."""

import fnmatch
import math
import re
from collections.abc import Iterable, Iterator

from jsim_provider.batch.classad import Special, evaluate
from jsim_provider.batch.expressions import Attribute, Call, Constant, Expression, parts_of
from jsim_provider.batch.matching import architecture_patterns, version_patterns
from jsim_provider.batch.requirements import Demand, Requirements, Span
from jsim_provider.errors import UnsupportedError

# Ours are of the whole host, and in uname's words. Any other attribute is the pool's own.
_ATTRIBUTES = {
    "opsys": "TARGET.UtsnameSysname",
    "opsysversion": "TARGET.UtsnameRelease",
    "arch": "TARGET.UtsnameMachine",
    "cpus": "int(TARGET.TotalCpus)",
    "memory": "TARGET.TotalMemory",
    "disk": "(TARGET.TotalDisk / 1024)",
    "virtualmemory": "(TARGET.TotalVirtualMemory / 1024)",
    "freememory": "TARGET.Memory",
    "freedisk": "(TARGET.Disk / 1024)",
    "loadavg": "TARGET.TotalLoadAvg",
    "currenttime": "time()",
}
_UNKNOWN_ATTRIBUTES = ("freevirtualmemory", "uptime", "idlepercentage")
# What a host has of a quantity, and what is free of that, in bytes.
_QUANTITIES = {
    "PhysicalMemory": ("TARGET.TotalMemory * 1048576.0", "TARGET.Memory * 1048576.0"),
    "DiskSpace": ("TARGET.TotalDisk * 1024.0", "TARGET.Disk * 1024.0"),
}
_SAME_FUNCTIONS = frozenset(
    {
        *("ifthenelse", "isundefined", "iserror", "int", "real", "string", "floor", "ceiling", "round"),
        *("strcat", "substr", "size", "toupper", "tolower", "strcmp", "stricmp", "stringlistmember", "regexp"),
    }
)
_TIME_PARTS = {
    "getyear": "splitTime(absTime(int({}), 0)).Year",
    "getmonth": "splitTime(absTime(int({}), 0)).Month",
    "getdayofmonth": "splitTime(absTime(int({}), 0)).Day",
    "getdayofweek": "((int({}) / 86400 + 4) % 7)",  # the epoch was a Thursday
    "gethours": "(int({}) / 3600 % 24)",
    "getminutes": "(int({}) / 60 % 60)",
}
_SHORT_NAME = 'split(TARGET.Machine, ".")[0]'


def conditions(wanted: Requirements) -> Iterator[str]:
    """All that must be true of the host."""
    if wanted.candidate_hosts:
        yield _matches(wanted.candidate_hosts, "TARGET.Machine", _SHORT_NAME)
    for name in wanted.excluded_hosts:
        yield f"TARGET.Machine != {_string(name)} && {_SHORT_NAME} != {_string(name)}"
    if wanted.operating_system:
        yield _matches([wanted.operating_system], _ATTRIBUTES["opsys"])
    if wanted.operating_system_version:
        yield _matches(version_patterns(wanted.operating_system_version), _ATTRIBUTES["opsysversion"])
    if wanted.architecture:
        yield _matches(architecture_patterns(wanted.architecture), _ATTRIBUTES["arch"])
    yield from map(_demand, wanted.demands)
    if wanted.condition is not None:
        yield as_classad(wanted.condition)


def _matches(patterns: Iterable[str], *subjects: str) -> str:
    regexes = [_string(_regex(pattern)) for pattern in patterns]
    return " || ".join(f'regexp({regex}, {subject}, "i")' for regex in regexes for subject in subjects)


def _regex(pattern: str) -> str:
    return f"^{fnmatch.translate(pattern)}"


def _demand(demand: Demand) -> str:
    quantity = demand.quantity.removeprefix("Individual").removeprefix("Total")
    if demand.file_system or quantity not in _QUANTITIES:
        raise UnsupportedError(f"HTCondor does not know the {demand.quantity} of its hosts")
    total, free = _QUANTITIES[quantity]
    return " || ".join(f"({' && '.join(_bounds(span, total, free))})" for span in demand.spans) or "true"


def _bounds(span: Span, total: str, free: str) -> Iterator[str]:
    yield "true"
    for relation, bound in ((">", span.lower), ("<", span.upper)):
        if bound is None:
            continue
        operator = relation
        if not bound.exclusive:
            operator += "="
        limit = bound.value - (span.epsilon or 0)
        yield f"{total} {operator} {_constant(limit)}"
        if bound.tolerance is not None:
            yield f"{free} {operator} {_constant(limit * bound.tolerance)}"


def as_classad(expression: Expression) -> str:
    """What does not depend on the host is worked out here."""
    if not any(isinstance(part, Attribute) for part in parts_of(expression)):
        return _constant(evaluate(expression, {}))
    if isinstance(expression, Attribute):
        return _attribute(expression.name)
    assert isinstance(expression, Call)
    function = expression.function
    if function == "glob" and isinstance(expression.arguments[0], Constant):
        pattern, text = expression.arguments
        return f"regexp({_string(_regex(str(evaluate(pattern, {}))))}, {as_classad(text)})"
    arguments = [as_classad(argument) for argument in expression.arguments]
    if function in _TIME_PARTS:
        return _TIME_PARTS[function].format(*arguments)
    if function in _SAME_FUNCTIONS:
        return f"{function}({', '.join(arguments)})"
    if not re.fullmatch(r"[-+*/%!&|=<>?]{1,3}", function):
        raise UnsupportedError(f"HTCondor can't apply {function[:80]} to an attribute of the host")
    if len(arguments) == 1 and function in ("!", "-"):
        return f"({function}{arguments[0]})"
    return f"({f' {function} '.join(arguments)})"


def _attribute(name: str) -> str:
    if name.lower() in _UNKNOWN_ATTRIBUTES:
        raise UnsupportedError(f"HTCondor does not know the {name} of its hosts")
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise UnsupportedError(f"HTCondor can't have an attribute named {name[:80]!r}")
    return _ATTRIBUTES.get(name.lower(), f"TARGET.{name}")


def _constant(value: bool | float | str | Special | None) -> str:
    if value is None:
        return "undefined"
    if isinstance(value, Special):
        return "error"
    if isinstance(value, str):
        return _string(value)
    if not math.isfinite(value):
        return f'real("{value}")'
    return f"({str(value).lower()})"


def _string(text: str) -> str:
    """A submit file has lines, macros that begin with $, and no escape but the one for a quote."""
    if not text.isprintable() or re.search(r'\\(["$]|$)', text):
        raise UnsupportedError(f"HTCondor can't be given the text {text[:80]!r} in a job's requirements")
    pieces = [f'"{piece}"' for piece in text.replace('"', '\\"').split("$")]
    if len(pieces) == 1:
        return pieces[0]
    dollar = ', "$(DOLLAR)", '
    return f"strcat({dollar.join(pieces)})"
