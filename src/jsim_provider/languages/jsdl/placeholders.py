"""Elements that a template or a form has left empty. They count as absent."""

from collections.abc import Container

from jsim_provider.languages.jsdl.terms import JSDL_TERMS
from jsim_provider.languages.reading import PADDING, XML_SPACE, Element, local_name
from jsim_provider.languages.terms import Term

# Each of these says something even when it is empty: an empty argument, the client's file of the same name.
_MEANINGFUL_VALUES = frozenset(
    {"Argument", "Value", "URI", "InlineData", "Username", "FileToken", "NamespaceBinding", "Field"}
)
# To skip one of these would open the job's firewall wider than its author may have meant.
_FIREWALL_VALUES = frozenset(term.name for term in JSDL_TERMS["Network"])
# An empty section of any other kind asks for nothing anyway, or has a meaning, as Network has.
_OPTIONAL_SECTIONS = frozenset(
    {"program", "range", "Range", "DataStaging", "FileSystem", "Credential", "UsernameToken"}
    | {"Constraint", "TimeInterval", "SchedulingHint"}
)
# An element with its attribute here, or with a filesystemName, needs no text.
_NAMING_ATTRIBUTES = {
    "environment": "name",
    "filesystem": "name",
    "volume": "id",
    "numberofprocesses": "actualtotalcpucount",
    "threadsperprocess": "actualindividualcpucount",
}


def is_placeholder(element: Element, term: Term, swept: Container[Element]) -> bool:
    """Whether the element says nothing. Those in `swept` get their text from a sweep."""
    if term.type in JSDL_TERMS:
        return term.type in _OPTIONAL_SECTIONS and all(_is_blank(each, swept) for each in element.iter())
    if len(element) or term.name in _MEANINGFUL_VALUES or term.name in _FIREWALL_VALUES:
        return False
    return _is_blank(element, swept)


def _is_blank(element: Element, swept: Container[Element]) -> bool:
    text = element.text or ""
    if text.strip(PADDING) or (text and element.get(XML_SPACE) == "preserve") or element in swept:
        return False
    if any((child.tail or "").strip(PADDING) for child in element):
        return False
    naming = (_NAMING_ATTRIBUTES.get(local_name(element).lower()), "filesystemname")
    names = [key for key in element.attrib if str(key).rpartition("}")[2].lower() in naming]
    return not any(element.get(name) for name in names)
