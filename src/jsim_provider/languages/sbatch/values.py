"""Slurm's ways of writing values. Each function takes an option's text, and raises InvalidError for a bad one."""

import os
import re
import signal
from typing import NamedTuple

from jsim_provider.batch.notation import Target, parse_array
from jsim_provider.batch.spec import Array, Condition, Dependency
from jsim_provider.errors import InvalidError

# `batch.output_names.with_output_names` fills these in, for each job's Order.
_PLACEHOLDERS = {"j": "JOB_ID", "A": "FIRST_JOB_ID", "a": "ARRAY_INDEX", "x": "JOB_NAME", "u": "OWNER"}
_MAX_PADDING = 10
_CONDITIONS: dict[str, Condition] = {"afterok": "success", "afternotok": "failure", "afterany": "any"}


class Export(NamedTuple):
    """What `--export` makes of the submitter's environment."""

    passes_all: bool
    names: frozenset[bytes]  # to pass on in any case
    assignments: tuple[bytes, ...]


def name(text: str) -> str:
    """Text that is shown to people, so bytes that are not UTF-8 are replaced."""
    return os.fsencode(text).decode(errors="replace")


def seconds(text: str) -> int:
    """A time limit, of which 0 is none."""
    if text.upper() in ("INFINITE", "UNLIMITED", "-1"):
        return 0
    match = re.fullmatch(r"(?:([0-9]{1,6})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})", text)
    if not match:
        raise InvalidError(f"{text[:80]!r} is not a time, such as 30 (minutes), 1:30:00 or 2-12")
    parts = [int(part) for part in match[2].split(":")]
    units = [60, 1]
    if match[1] or len(parts) == 3:
        units = [3600, 60, 1]
    return int(match[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))


def count(text: str) -> int:
    """A number from 1 up."""
    if not re.fullmatch(r"[0-9]{1,9}", text) or not int(text):
        raise InvalidError(f"{text[:80]!r} is not a positive whole number")
    return int(text)


def niceness(text: str) -> int:
    """How many steps less urgent than usual; 100 if no number is given."""
    if not re.fullmatch(r"([-+]?[0-9]{1,10})?", text):
        raise InvalidError(f"{text[:80]!r} is not a whole number")
    return int(text or 100)


def one_node(text: str) -> int:
    """A number of nodes, or a range of them, that one host satisfies."""
    if text.partition("-")[0] != "1":
        raise InvalidError("a job runs on one host")
    return 1


def one_partition(text: str) -> str:
    """The name of a queue."""
    if "," in text:
        raise InvalidError("a job waits in one queue")
    return name(text)


def size(text: str) -> int:
    """In bytes. A bare number is megabytes."""
    match = re.fullmatch(r"([0-9]{1,12})(?:([KMGT])B?)?", text.upper())
    if not match:
        raise InvalidError(f"{text[:80]!r} is not a size, such as 500 (megabytes) or 4G")
    power = "KMGT".index(match[2] or "M") + 1
    return int(match[1]) << (10 * power)


def array(text: str) -> Array:
    """Slurm writes an array as jsim does."""
    return parse_array(text)


def file_name(text: str) -> bytes:
    """With jsim's placeholders for Slurm's."""

    def placeholder(found: re.Match[str]) -> str:
        digits, letter = found.groups()
        if letter == "%":
            return "%"
        if letter not in _PLACEHOLDERS:
            raise InvalidError(f"{found[0]!r} is none of {', '.join(f'%{each}' for each in _PLACEHOLDERS)}")
        width = ""
        if digits and letter in "jAa":
            width = f":{min(int(digits), _MAX_PADDING)}"
        return f"${{JSIM_{_PLACEHOLDERS[letter]}{width}}}"

    return os.fsencode(re.sub(r"%([0-9]{0,4})(.)", placeholder, text))


def appends(text: str) -> bool:
    """Of `--open-mode`."""
    if text.lower() not in ("append", "truncate"):
        raise InvalidError(f"{text[:80]!r} is neither append nor truncate")
    return text.lower() == "append"


def gpu_count(text: str) -> int:
    """A number from 0 up, with no type of GPU."""
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise InvalidError(f"{text[:80]!r} is not a number; jsim can't choose GPUs by their type")
    return int(text)


def resources(text: str) -> dict[str, int]:
    """Counts by name, from a list such as `gpu:2,scratch`."""
    counts: dict[str, int] = {}
    if text.lower() == "none":
        return counts
    for entry in text.split(","):
        match = re.fullmatch(r"(?:gres[:/])?([\w.-]{1,80})(?::([0-9]{1,9}))?", entry)
        if not match:
            raise InvalidError(f"{entry[:80]!r} is not NAME or NAME:COUNT; jsim can't choose a resource by its type")
        counts[match[1]] = counts.get(match[1], 0) + int(match[2] or 1)
    return counts


def dependencies(text: str) -> tuple[Dependency, ...]:
    """Jobs that must all have ended, each in the way that is named before it."""
    if "?" in text:
        raise InvalidError("a job waits for all of its dependencies, so '?' can't be followed")
    found = []
    for clause in text.split(","):
        if clause.isdecimal():
            clause = f"afterany:{clause}"
        kind, _, targets = clause.partition(":")
        if kind.lower() not in _CONDITIONS:
            raise InvalidError(f"{kind[:80]!r} is none of {', '.join(_CONDITIONS)}")
        for target in map(Target.parse, targets.split(":")):
            found.append(Dependency(target.id, target.whole_array, _CONDITIONS[kind.lower()]))
    return tuple(found)


def warning(text: str) -> tuple[int, int]:
    """A signal for the script, and how many seconds before the time limit it is due."""
    match = re.fullmatch(r"(?:([BR]{1,2}):)?(?:SIG)?([A-Z0-9]{1,10})(?:@([0-9]{1,5}))?", text.upper())
    if not match:
        raise InvalidError(f"{text[:80]!r} is not a signal and a time, such as B:USR1@60")
    receivers, which, notice = match.groups("")
    if "B" not in receivers:
        raise InvalidError("without B: the signal is for job steps, which jsim lacks; B: sends it to the script")
    return _signal_number(which), int(notice or 60)


def _signal_number(text: str) -> int:
    if text.isdecimal():
        return int(text)
    if f"SIG{text}" not in signal.Signals.__members__:
        raise InvalidError(f"{text!r} is not a signal, such as USR1")
    return signal.Signals[f"SIG{text}"].value


def export(text: str) -> Export:
    """ALL, NONE, or a list of names and assignments that may begin with ALL."""
    entries = [entry for entry in os.fsencode(text).split(b",") if entry]
    words = {entry.upper() for entry in entries}
    if words & {b"NONE", b"NIL"} and len(entries) > 1:
        raise InvalidError("NONE can't be given with variables")
    names = frozenset(entry for entry in entries if b"=" not in entry)
    return Export(b"ALL" in words, names, tuple(entry for entry in entries if b"=" in entry))


def whole_host(text: str) -> bool:
    """Of `--exclusive`, which may name those with whom the host is shared all the same."""
    if text:
        raise InvalidError(f"jsim can't share a host by {text[:80]!r}; without a value, the job takes every slot")
    return True


def fails_if_never_met(text: str) -> bool:
    """Of `--kill-on-invalid-dep`."""
    if text.lower() != "yes":
        raise InvalidError("a job whose dependency can never be met always fails")
    return True
