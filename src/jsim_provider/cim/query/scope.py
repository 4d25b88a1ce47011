"""All that the evaluator asks of a schema and a provider."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

Getter = Callable[[Any], Any]


@dataclass(frozen=True, slots=True)
class Property:
    """A property's type, and the way to read it.

    `get` reads a row and gives a str, int, float, bool, None or a sequence of those. A datetime is float seconds
    since the epoch, or a timedelta. For an embedded instance, `get` gives a row of `scope`.
    """

    cim_type: str
    is_array: bool
    get: Getter
    scope: Scope | None = None
    value_map: Sequence[str] = ()
    value_names: Sequence[str] = ()


class Scope(Protocol):
    """The rows of one concrete class."""

    def find_property(self, name: str, /) -> Property | None:
        """The property of this name, which comes in lower case, or None if the query may not name it."""

    def isa(self, class_name: str, /) -> bool:
        """Whether the rows are of this class or a subclass. The name comes as the client wrote it.

        Raise BadQueryError to refuse a class that does not exist.
        """
