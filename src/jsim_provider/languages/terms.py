"""The form of the tables of job terms, from which the readers work."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple


class Term(NamedTuple):
    name: str
    type: str  # of a value, or the name of the section that lists its parts
    meaning: str
    unit: str | None = None
    field: str | None = None  # where the value goes in the JobSpec, with * for an index
    repeats: bool = False
    attributes: tuple[str, ...] = ()  # of the XML element, in lower case


TermTable = dict[str, tuple[Term, ...]]  # by section


def by_lower_name(table: TermTable) -> dict[str, dict[str, Term]]:
    return {section: {term.name.lower(): term for term in terms} for section, terms in table.items()}


def suggestion(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name[:100], list(known), n=1, cutoff=0.8)
    return f" (did you mean {close[0]}?)" if close else ""
