"""The DocumentNode of a sweep: which text of the document it names."""

import copy
import re
import time
from itertools import chain
from typing import NamedTuple

from lxml import etree

from jsim_provider.languages.jsdl.section import Section, attribute
from jsim_provider.languages.reading import Element, invalid, local_name, text_of

# Only plain paths: full XPath lets a short expression take hours.
_NAME = r"(?:[\w.-]++:)?(?:[\w.-]++|\*)"
_OPERAND = rf"(?:(?:last|position|text|name|local-name)\(\)|@?{_NAME}|'[^']*'|\"[^\"]*\")"
_PREDICATES = rf"(?:\[\s*{_OPERAND}\s*(?:[-=]\s*{_OPERAND}\s*)?\]){{0,3}}"
_STEP = rf"(?:text\(\)|@?{_NAME}){_PREDICATES}"
_STEPS = rf"/{{0,2}}{_STEP}(?:\s*//?\s*{_STEP})*"
_PATH = re.compile(rf"{_STEPS}|\(\s*{_STEPS}\s*\){_PREDICATES}(?://?{_STEP})*")
_SUBSTRING = re.compile(r"(?:fn:)?substring\s*\((.*?),\s*(\d{1,9})\s*(?:,\s*(\d{1,9})\s*)?\)", re.DOTALL)
LONGEST_MATCH = 500
# Even a plain path may take libxml2 the square of the nodes, times their depth.
MOST_SEARCHED = 10_000
DEEPEST_SEARCHED = 16
SEARCH_SECONDS = 2  # of CPU time, for all of a document's paths


class Stretch(NamedTuple):
    """The part of an element's text that a sweep replaces, as the bounds of a slice."""

    element: Element
    start: int
    end: int


class Searched:
    """A copy of the document without its sweeps, whose values may be very many."""

    def __init__(self, definition: Section) -> None:
        root = definition.element
        sweeps = {leaf.element for leaf in definition.all("Sweep")}
        parts = [child for child in root if child not in sweeps]
        originals = [root]
        nodes = len(root.attrib)
        for element in chain.from_iterable(part.iter() for part in parts):
            originals.append(element)
            nodes += 1 + len(element.attrib)
            if nodes > MOST_SEARCHED:
                raise invalid(root, f"has a Sweep, and more than {MOST_SEARCHED:,} elements and attributes outside it")
            if sum(1 for _ in element.iterancestors()) >= DEEPEST_SEARCHED:
                raise invalid(element, f"is nested more than {DEEPEST_SEARCHED} deep, in a document with a Sweep")
        self.root = etree.Element(root.tag, dict(root.attrib))
        self.root.extend(map(copy.deepcopy, parts))
        self.originals = dict(zip(self.root.iter(), originals, strict=True))
        self.seconds = 0.0


def read_stretch(node: Section, searched: Searched) -> Stretch:
    """The text that a DocumentNode's Match names: all of one element's, or a substring() of that."""
    expression = node.required("Match")
    match = node.all("Match")[0].element
    if len(expression) > LONGEST_MATCH:
        raise invalid(match, f"is longer than {LONGEST_MATCH} characters")
    substring = _SUBSTRING.fullmatch(expression)
    if substring is None:
        element = _select(node, match, searched, path=expression)
        return Stretch(element, 0, len(text_of(element)))
    path, first, length = substring.groups()
    element = _select(node, match, searched, path=path.strip())
    size = len(text_of(element))
    start = int(first) - 1  # XPath counts from 1
    end = size
    if length:
        end = min(start + int(length), size)
    if not 0 <= start < end:
        raise invalid(match, f"takes a substring outside the {size} characters of {local_name(element)}")
    return Stretch(element, start, end)


def _select(node: Section, match: Element, searched: Searched, path: str) -> Element:
    if not _PATH.fullmatch(path) or path.count("//") > 2:
        raise invalid(match, f"must be a plain path with // at most twice, or substring() of one, not {path!r}")
    if searched.seconds > SEARCH_SECONDS:
        raise invalid(match, f"and those before it take more than {SEARCH_SECONDS} s to evaluate")
    began = time.thread_time()
    namespaces = {prefix: uri for prefix, uri in match.nsmap.items() if prefix}
    for binding, _ in node.all("NamespaceBinding"):
        prefix = attribute(binding, "prefix", "name", required=True)
        namespaces[prefix] = attribute(binding, "ns", "name", required=True)
    try:
        found = searched.root.getroottree().xpath(path.removesuffix("/text()"), namespaces=namespaces)
    except etree.XPathError as error:
        raise invalid(match, f"{path!r} cannot be evaluated: {error}") from None
    searched.seconds += time.thread_time() - began
    if not isinstance(found, list) or not found:
        raise invalid(match, f"{path!r} selects nothing")
    if not isinstance(found[0], Element) or len(found[0]):
        raise invalid(match, f"{path!r} must select an element that holds only text")
    if len(found) > 1:
        node.reading.warn(match, f"Match selects {len(found)} elements, and only the first is swept")
    return searched.originals[found[0]]
