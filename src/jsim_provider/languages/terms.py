"""The form of the tables of job terms, from which the readers work."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple


class Term(NamedTuple):
    """One thing that a document may say: how it is read, where it goes, and what it means to a user."""

    name: str
    type: str  # of a value, or the name of the section that lists its parts
    meaning: str
    unit: str | None = None
    field: str | None = None  # where the value goes in the JobSpec, with * for an index
    repeats: bool = False
    attributes: tuple[str, ...] = ()  # of the XML element, in lower case


TermTable = dict[str, tuple[Term, ...]]  # by section


def by_lower_name(table: TermTable) -> dict[str, dict[str, Term]]:
    """The table, indexed for readers that ignore case: by section, then by the term's name in lower case."""
    return {section: {term.name.lower(): term for term in terms} for section, terms in table.items()}


def suggestion(name: str, known: Iterable[str]) -> str:
    """A hint to append to a message, if a known name is close to this one; otherwise empty."""
    close = get_close_matches(name[:100], list(known), n=1, cutoff=0.8)
    if not close:
        return ""
    return f" (did you mean {close[0]}?)"
