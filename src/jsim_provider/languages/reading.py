"""What both readers need: the names and text of elements, and errors and warnings that point at them."""

from collections.abc import Callable
from datetime import tzinfo
from typing import TypeVar

from lxml.etree import _Element as Element

from jsim_provider.languages.errors import DocumentError, InvalidTermError, UnrecognisedTermError

__all__ = ["Element"]

MOST_WARNINGS = 1000
XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
PADDING = " \t\r\n"

T = TypeVar("T")


class Reading:
    """The circumstances of reading one document, and the warnings so far."""

    def __init__(self, now: float, zone: tzinfo | None) -> None:
        self.now = now
        self.zone = zone
        self.warnings: list[tuple[int, str]] = []

    def warn(self, element: Element, message: str) -> None:
        """Note a warning at the element's line. One more than MOST_WARNINGS raises DocumentError."""
        if len(self.warnings) == MOST_WARNINGS:
            cause = f"more than {MOST_WARNINGS:,} warnings; the first is: {self.warnings[0][1]}"
            raise DocumentError(cause, element.sourceline, local_name(element))
        self.warnings.append((element.sourceline or 0, message))


def local_name(element: Element) -> str:
    """The element's tag without its namespace."""
    return str(element.tag).rpartition("}")[2]


def namespace_of(element: Element) -> str:
    """The URI of the element's namespace, or "" if it has none."""
    return str(element.tag).rpartition("}")[0][1:]


def text_of(element: Element, term: str | None = None) -> str:
    """An element's text, stripped unless it has xml:space="preserve". One with children is invalid."""
    if len(element):
        raise invalid(element, f"must hold text, not the element {local_name(element[0])}", term)
    text = element.text or ""
    stripped = text.strip(PADDING)
    if stripped != text and element.get(XML_SPACE) == "preserve":
        return text
    return stripped


def loose_text(element: Element) -> bool:
    """Whether there is text beside the children of an element that should hold only elements."""
    return bool((element.text or "").strip()) or any((child.tail or "").strip() for child in element)


def parsed(parse: Callable[[str], T], text: str, element: Element, term: str | None = None) -> T:
    """The value of a text. A ValueError from `parse` becomes an InvalidTermError that points at the element."""
    try:
        return parse(text)
    except ValueError as error:
        raise invalid(element, f"{error}, not {text[:80]!r}", term) from None


def invalid(element: Element, complaint: str, term: str | None = None) -> InvalidTermError:
    """The error for a misused term. The complaint follows the term's name, which by default is the element's."""
    name = local_name(element)
    return InvalidTermError(f"{term or name} {complaint}", element.sourceline, name, term or name)


def unrecognised(element: Element, complaint: str, term: str | None = None) -> UnrecognisedTermError:
    """The error for an unknown term. The complaint follows the term's name, which by default is the element's."""
    name = local_name(element)
    return UnrecognisedTermError(f"{term or name} {complaint}", element.sourceline, name, term or name)
