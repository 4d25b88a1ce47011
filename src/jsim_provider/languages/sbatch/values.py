"""Slurm's ways of writing values. Each function takes an option's text, and raises InvalidError for a bad one."""

import math
import os
import re
import signal
from itertools import product
from typing import NamedTuple

from jsim_provider.errors import InvalidError

CLUSTER_NAME = "jsim"
MAX_HOST_NAMES = 10_000
MAX_CLUSTERS = 20
MEBIBYTE = 1 << 20
_UNITS = "KMGTP"
_COUNT = r"([0-9]{1,9})(?:([KMGTP])(?:I?B)?)?"
_NAME = r"[\w.@+-]{1,80}"
_MAIL_TYPES = {
    "ALL": ("begin", "end", "fail", "requeue", "invalid_depend"),
    "STAGE_OUT": (),  # of burst buffers, which no job here has
    **{word.upper(): (word,) for word in ("begin", "end", "fail", "requeue", "invalid_depend", "array_tasks")},
    **{word.upper(): (word,) for word in ("time_limit", "time_limit_50", "time_limit_80", "time_limit_90")},
}


class Export(NamedTuple):
    """What `--export` makes of the submitter's environment."""

    passes_all: bool
    names: frozenset[bytes]  # to pass on in any case
    assignments: tuple[bytes, ...]


class Resource(NamedTuple):
    """So many of a generic resource or a licence. The type narrows it down, as a100 does gpu."""

    name: str
    type: str | None
    amount: int


class TimeSignal(NamedTuple):
    """A signal that is due so many seconds before the time limit."""

    number: int
    notice: int
    is_for_script: bool  # and not for the steps


def name(text: str) -> str:
    """Text that is shown to people, so bytes that are not UTF-8 are replaced."""
    return os.fsencode(text).decode(errors="replace")


def names(text: str) -> list[str]:
    """A list with commas between."""
    return [name(each) for each in text.split(",") if each]


def addresses(text: str) -> list[str]:
    """A list of mail addresses, each of which may stand in angle brackets."""
    return [re.sub(r"^<([^<>]*)>$", r"\1", each.strip()) for each in names(text)]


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


def time_limit(text: str) -> int:
    """A job's time limit in seconds, which Slurm rounds up to whole minutes."""
    return math.ceil(seconds(text) / 60) * 60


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


def fewest_nodes(text: str) -> int:
    """The least of a number of nodes, or of a range or a list of numbers."""
    match = re.fullmatch(r"([0-9]{1,9})(?:[-,:][0-9]{1,9})*", text)
    if not match:
        raise InvalidError(f"{text[:80]!r} is not a number of nodes, such as 1 or 1-4")
    return count(match[1])


def size(text: str) -> int:
    """In bytes, rounded up to whole megabytes. A bare number is megabytes."""
    match = re.fullmatch(r"([0-9]{1,12})(?:([KMGT])(?:I?B)?)?", text.upper())
    if not match:
        raise InvalidError(f"{text[:80]!r} is not a size, such as 500 (megabytes) or 4G")
    exact = _scaled(match[1], match[2] or "M")
    return exact + -exact % MEBIBYTE


def _scaled(digits: str, unit: str | None) -> int:
    if unit is None:
        return int(digits)
    return int(digits) << 10 * (_UNITS.index(unit.upper()) + 1)


def appends(text: str) -> bool:
    """Of `--open-mode`."""
    if not text or not ("append".startswith(text.lower()) or "truncate".startswith(text.lower())):
        raise InvalidError(f"{text[:80]!r} is neither append nor truncate")
    return text.lower().startswith("a")


def resources(text: str) -> list[Resource]:
    """From a list such as `gpu:a100:2,scratch:10G,matlab`."""
    if text.lower() in ("", "none"):
        return []
    return [_resource(entry) for entry in text.split(",")]


def _resource(entry: str) -> Resource:
    # The type is tried last, so that the 2 of gpu:2 is its count.
    pattern = rf"(?:gres[:/])?({_NAME})(?::({_NAME}))??(?:[:=]{_COUNT})?"
    match = re.fullmatch(pattern, entry, re.IGNORECASE)
    if not match:
        raise InvalidError(f"{entry[:80]!r} is not NAME[:TYPE][:COUNT], such as gpu:2 or gpu:a100:2")
    return Resource(match[1], match[2], _scaled(match[3] or "1", match[4]))


def gpus(text: str) -> list[Resource]:
    """From a list such as `2` or `a100:1,v100:1`."""
    if not re.fullmatch(rf"{_NAME}(?:[:,]{_NAME})*", text):
        raise InvalidError(f"{text[:80]!r} is not [TYPE:]COUNT, such as 2 or a100:2")
    return [_resource(f"gpu:{entry}") for entry in text.split(",")]


def warning(text: str) -> TimeSignal:
    """Of `--signal`."""
    match = re.fullmatch(r"(?:([BR]{1,2}):)?(?:SIG)?([A-Z0-9]{1,10})(?:@([0-9]{1,5}))?", text.upper())
    if not match:
        raise InvalidError(f"{text[:80]!r} is not a signal and a time, such as B:USR1@60")
    receivers, which, notice = match.groups("")
    return TimeSignal(_signal_number(which), int(notice or 60), is_for_script="B" in receivers)


def _signal_number(text: str) -> int:
    if text.isdecimal() and 0 < int(text) < signal.NSIG:
        return int(text)
    if f"SIG{text}" not in signal.Signals.__members__:
        raise InvalidError(f"{text!r} is not a signal, such as USR1")
    return signal.Signals[f"SIG{text}"].value


def export(text: str) -> Export:
    """ALL, NONE, or a list of names and assignments that may begin with ALL. Quotes protect a value's commas."""
    entries = re.findall(rb"""(?:"[^"]*"|'[^']*'|[^,])+""", os.fsencode(text))
    words = {entry.upper() for entry in entries}
    passed = frozenset(entry for entry in entries if b"=" not in entry)
    return Export(b"ALL" in words or not entries, passed, tuple(entry for entry in entries if b"=" in entry))


def fails_if_never_met(text: str) -> bool:
    """Of `--kill-on-invalid-dep`."""
    if text.lower() != "yes":
        raise InvalidError("a job whose dependency can never be met always fails")
    return True


def mail_events(text: str) -> tuple[str, ...]:
    """Of `--mail-type`, in the words of jsim's `--mail-on`. Like Slurm, it passes over a word among known ones."""
    words = text.upper().split(",")
    if "NONE" in words:
        return ()
    known = [word for word in words if word in _MAIL_TYPES]
    if not known:
        raise InvalidError(f"{text[:80]!r} is none of NONE, {', '.join(_MAIL_TYPES)}")
    return tuple(dict.fromkeys(event for word in known for event in _MAIL_TYPES[word]))


def other_clusters(text: str) -> list[str]:
    """Of `--clusters`, those that a job must run in one of. None of them if this one will do."""
    listed = [each for each in text.split(",") if each]
    if CLUSTER_NAME in listed or "all" in listed:
        return []
    if len(listed) > MAX_CLUSTERS:
        raise InvalidError(f"it may name at most {MAX_CLUSTERS} clusters")
    return listed


def this_cluster(text: str) -> str:
    """Of `--clusters`, a list that must include this one."""
    if other_clusters(text):
        raise InvalidError(f"the only cluster here is {CLUSTER_NAME}; queues stand for the places where jobs run")
    return CLUSTER_NAME


def host_names(text: str) -> list[str]:
    """Every name of a list such as `n[01-03,7],login`, in its order."""
    if not re.fullmatch(r"(?:[\w.,\s-]|\[[0-9,-]+\])*+", text):
        raise InvalidError(f"{text[:80]!r} is not a list of hosts, such as n[1-3],login")
    found: list[str] = []
    for entry in re.findall(r"(?:[\w.-]|\[[^]]*\])+", text):
        parts = [_alternatives(part) for part in re.split(r"(\[[^]]*\])", entry)]
        _check_host_count(len(found) + math.prod(map(len, parts)))
        found += map("".join, product(*parts))
    return found


def _alternatives(part: str) -> list[str]:
    if not part.startswith("["):
        return [part]
    numbers: list[str] = []
    for stretch in part[1:-1].split(","):
        match = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", stretch)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise InvalidError(f"{part[:80]!r} is not a list of numbers and rising ranges")
        covered = range(int(match[1]), int(match[2] or match[1]) + 1)
        _check_host_count(len(numbers) + len(covered))
        numbers += (str(number).zfill(len(match[1])) for number in covered)
    return numbers


def _check_host_count(total: int) -> None:
    if total > MAX_HOST_NAMES:
        raise InvalidError(f"a list may name at most {MAX_HOST_NAMES:,} hosts")
