"""The value of `--dependency`."""

import re
from typing import NamedTuple

from jsim_provider.batch.spec import Condition
from jsim_provider.errors import InvalidError

_CONDITIONS: dict[str, Condition] = {"afterok": "success", "afternotok": "failure", "afterany": "any", "after": "start"}
_TARGET = re.compile(r"A?([0-9]{1,14})(?:_([0-9]{1,10}|\*))?")


class Awaited(NamedTuple):
    """A job to wait for, as Slurm names it. With no index, the ID of an array's first job means the whole array."""

    id: int
    array_index: int | None
    condition: Condition


class Wanted(NamedTuple):
    """All of these must be met."""

    jobs: list[Awaited]
    is_singleton: bool  # its owner's earlier jobs of the same name must have ended


def read_dependency(text: str) -> Wanted:
    """From a list such as `afterok:1:2_5,singleton`. Raises InvalidError."""
    if "?" in text:
        raise InvalidError("a job waits for all of its dependencies, so '?' can't be followed")
    clauses = [clause for clause in text.split(",") if clause.lower() != "singleton"]
    jobs = [awaited for clause in clauses for awaited in _of_clause(clause)]
    return Wanted(jobs, is_singleton="singleton" in text.lower().split(","))


def _of_clause(clause: str) -> list[Awaited]:
    if _TARGET.fullmatch(clause):
        clause = f"afterany:{clause}"
    kind, _, targets = clause.partition(":")
    if kind.lower() == "aftercorr":
        raise InvalidError("an array's jobs all wait for the same jobs, so aftercorr can't be followed; use afterok")
    if kind.lower() not in _CONDITIONS:
        raise InvalidError(f"{kind[:80]!r} is none of {', '.join(_CONDITIONS)}, singleton")
    return [_awaited(target, _CONDITIONS[kind.lower()]) for target in targets.split(":")]


def _awaited(target: str, condition: Condition) -> Awaited:
    if "+" in target:
        raise InvalidError("a job can't wait for a time after another's start; use --begin")
    match = _TARGET.fullmatch(target)
    if not match:
        raise InvalidError(f"{target[:80]!r} is not a job's ID, such as 12 or 12_3")
    if match[2] in (None, "*"):
        return Awaited(int(match[1]), None, condition)
    return Awaited(int(match[1]), int(match[2]), condition)
