"""An element of a JSDL document, read against the table of terms.

Elements match by local name, in any order, case and namespace, because that is how real files come.
"""

from typing import Any, NamedTuple

from jsim_provider.batch.sweep import Path
from jsim_provider.languages.jsdl.formats import JSDL_PARSERS
from jsim_provider.languages.jsdl.placeholders import is_placeholder
from jsim_provider.languages.jsdl.terms import JSDL_TERMS
from jsim_provider.languages.reading import (
    Element,
    Reading,
    invalid,
    local_name,
    loose_text,
    namespace_of,
    parsed,
    text_of,
    unrecognised,
)
from jsim_provider.languages.terms import Term, by_lower_name, suggestion

_TERMS = by_lower_name(JSDL_TERMS)
_TERMS["Range"]["lower-bound"] = _TERMS["Range"]["lowerbound"]  # as the XtreemOS paper spells it once
_HOMES = {name: section for section, terms in _TERMS.items() for name in terms if name != "description"}
_XTREEMOS_DEMANDS = frozenset({"network", "lifetime", "jobfaulttolerance", "delegation", "opensession", "inout", "x11"})
# To skip a term in one of these would leave a job less confined than it asked, or without its login.
_STRICT_SECTIONS = frozenset({"Network", "ContainerParameter", "Credential"})


class Binding(NamedTuple):
    """Where the text of an element went in the spec, unchanged but for its prefix and type."""

    element: Element
    type: str
    prefix: str = ""


class Bindings:
    """The values of the spec that come straight from elements that a sweep replaces."""

    def __init__(self) -> None:
        self.swept: set[Element] = set()
        self.by_path: dict[Path, Binding] = {}

    def bind(self, path: Path, binding: Binding) -> None:
        """Note that the value at this path of the spec is an element's text, if a sweep replaces that text."""
        if binding.element in self.swept:
            self.by_path[path] = binding

    def unbind(self, *paths: Path) -> None:
        """Forbid a sweep of these values: others were worked out from them, which it could not keep in step."""
        for path in paths:
            self.by_path.pop(path, None)


class Leaf(NamedTuple):
    """A child of a section, with the term that it was recognised as."""

    element: Element
    term: Term

    @property
    def value(self) -> Any:
        """Its text, parsed by the term's type. Unlike `Section.take`, this does not let a sweep change it."""
        return parsed(JSDL_PARSERS[self.term.type], text_of(self.element), self.element)


class Section:
    """An element whose children are sorted by term. `kind` is its key in the table of terms.

    A section that the document lacks has no kind. It is empty and false, and stands at its parent's element.
    """

    def __init__(self, element: Element, reading: Reading, bindings: Bindings, kind: str | None) -> None:
        self.element = element
        self.reading = reading
        self.bindings = bindings
        self.kind = kind
        self.leaves: dict[str, list[Leaf]] = {}
        self.ignored: list[Element] = []
        if kind is not None:
            self._sort_children(kind)

    def __bool__(self) -> bool:
        return self.kind is not None

    def all(self, name: str) -> list[Leaf]:
        """The children that give this term, in the document's order."""
        return self.leaves.get(name, [])

    def sections(self, name: str) -> list["Section"]:
        """Each child that gives this term, read as a section. Each call repeats the warnings about them."""
        return [Section(each.element, self.reading, self.bindings, kind=each.term.type) for each in self.all(name)]

    def section(self, name: str) -> "Section":
        """The first child that gives this term, read as a section, or an absent section."""
        if name in self.leaves:
            return self.sections(name)[0]
        return Section(self.element, self.reading, self.bindings, kind=None)

    def value(self, name: str, *indexes: int) -> Any:
        """The term's value; None if it is absent, or is text and empty. The indexes fill the stars of its field."""
        if name not in self.leaves:
            return None
        leaf = self.leaves[name][0]
        may_be_blank = leaf.term.type in ("string", "name", "path")
        if may_be_blank and not text_of(leaf.element) and leaf.element not in self.bindings.swept:
            return None
        return self.take(leaf, *indexes)

    def required(self, name: str, *indexes: int) -> Any:
        """The value of a term that must be there. The indexes fill the stars of its field."""
        if name not in self.leaves:
            raise invalid(self.element, f"is missing from {local_name(self.element)}", name)
        return self.take(self.leaves[name][0], *indexes)

    def values(self, name: str, *indexes: int) -> tuple[Any, ...]:
        """Every value of a term that repeats. The indexes fill all but the last star of its field."""
        return tuple([self.take(leaf, *indexes, index) for index, leaf in enumerate(self.all(name))])

    def take(self, leaf: Leaf, *indexes: int, prefix: str = "") -> Any:
        """The value of a leaf, which the caller puts in the term's field as it is."""
        if self.bindings.swept and leaf.term.field:
            path = _path_of(leaf.term.field, indexes)
            self.bindings.bind(path, Binding(leaf.element, leaf.term.type, prefix))
        return leaf.value

    def _sort_children(self, kind: str) -> None:
        terms = _TERMS[kind]
        for child in self.element:
            term = terms.get(local_name(child).lower())
            if term is None:
                self._ignore(child, kind)
                continue
            if is_placeholder(child, term, self.bindings.swept):
                continue
            same = self.leaves.setdefault(term.name, [])
            if same and not term.repeats:
                raise invalid(child, f"may appear only once in {local_name(self.element)}")
            same.append(Leaf(child, term))
            self._warn_of_unknown_attributes(child, term)
        if (self.leaves or kind != "range") and loose_text(self.element):
            self.reading.warn(self.element, f"the text directly inside {local_name(self.element)} is ignored")

    def _warn_of_unknown_attributes(self, child: Element, term: Term) -> None:
        for key in child.keys():  # noqa: SIM118 - an element iterates over its children
            name = key.rpartition("}")[2]
            if name.lower() not in term.attributes and not key.startswith("{http://www.w3.org/"):
                self.reading.warn(child, f"the attribute {name} of {term.name} is unknown, and is ignored")

    def _ignore(self, child: Element, kind: str) -> None:
        name = local_name(child)
        parent = local_name(self.element)
        standard = ".org/jsdl/" in namespace_of(child) or name.lower() in _XTREEMOS_DEMANDS
        if standard and name.lower() in _HOMES:
            raise invalid(child, f"does not belong in {parent}; put it in the {_HOMES[name.lower()]} section")
        hint = suggestion(name, (term.name for term in JSDL_TERMS[kind]))
        if kind in _STRICT_SECTIONS:
            raise unrecognised(child, f"is not a term of {parent}{hint}")
        self.reading.warn(child, f"{name} in {parent} is unknown, and is ignored{hint}")
        self.ignored.append(child)


def _path_of(field: str, indexes: tuple[int, ...]) -> Path:
    remaining = iter(indexes)
    path: list[str | int] = []
    for word in field.split("."):
        if word == "*":
            path.append(next(remaining))
        else:
            path.append(word)
    return tuple(path)


def attribute(element: Element, name: str, type: str = "string", *, required: bool = False) -> Any:
    """The value of an attribute, qualified or not and in any case."""
    for key in element.keys():  # noqa: SIM118 - and items() takes the square of their number
        if key.rpartition("}")[2].lower() == name.lower():
            return parsed(JSDL_PARSERS[type], element.attrib[key].strip(), element, f"{local_name(element)}/@{name}")
    if required:
        raise invalid(element, f"needs the attribute {name}")
    return None
