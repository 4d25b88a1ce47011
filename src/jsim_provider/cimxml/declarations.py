"""Classes and qualifier declarations from XML elements (DSP0201, 5.3.2 and 5.3.5)."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from jsim_provider.cim.declaring import check_name
from jsim_provider.cim.schema import CimClass, Member, Qualifier
from jsim_provider.cim.static_values import check_embedded
from jsim_provider.cimxml.classes import ALL_SCOPES
from jsim_provider.errors import InvalidError, UnsupportedError
from jsim_provider.wire.values import coerce_exactly
from jsim_provider.wire.xml_reading import Element, expect, read_value, required

Named = TypeVar("Named", Member, Qualifier)

_TYPES = {
    *("boolean", "string", "char16", "datetime", "real32", "real64"),
    *("uint8", "uint16", "uint32", "uint64", "sint8", "sint16", "sint32", "sint64"),
}
_PROPERTIES = ("PROPERTY", "PROPERTY.ARRAY", "PROPERTY.REFERENCE")
_PARAMETERS = ("PARAMETER", "PARAMETER.ARRAY", "PARAMETER.REFERENCE", "PARAMETER.REFARRAY")
_VALUES = ("VALUE", "VALUE.ARRAY", "VALUE.REFERENCE")
_DTD_FLAVORS = Qualifier("", "", None)


def read_declaration(element: Element) -> Qualifier:
    """A QUALIFIER.DECLARATION."""
    _require_children(element, "SCOPE", *_VALUES)
    is_array = _flag(element, "ISARRAY", element.find("VALUE.ARRAY") is not None)
    scope = element.find("SCOPE")
    scopes: tuple[str, ...] = ()
    if scope is not None:
        # pywbem writes the MOF keyword ANY as an attribute, which the DTD lacks.
        scopes = tuple(each for each in ALL_SCOPES if _flag(scope, each, False) or _flag(scope, "ANY", False))
    return replace(_qualifier(element, _DTD_FLAVORS, is_array), is_array=is_array, scopes=scopes)


def read_class(element: Element, declarations: Mapping[str, Qualifier]) -> CimClass:
    """A CLASS with only its own elements: those marked as propagated are left out.

    A qualifier that states no flavor takes that of its declaration.
    """
    _require_children(element, "QUALIFIER", "METHOD", *_PROPERTIES)
    return CimClass(
        name=_name(element, "class"),
        superclass=element.get("SUPERCLASS") or None,
        ancestry=frozenset(),
        qualifiers=_qualifiers(element, declarations),
        properties=_by_name(_member(each, declarations) for each in _own(element, *_PROPERTIES)),
        methods=_by_name(_member(each, declarations) for each in _own(element, "METHOD")),
    )


def _require_children(element: Element, *tags: str) -> None:
    for child in element:
        expect(child, *tags)


def _own(element: Element, *tags: str) -> list[Element]:
    return [each for each in element if each.tag in tags and not _flag(each, "PROPAGATED", False)]


def _flag(element: Element, attribute: str, default: bool) -> bool:
    text = element.get(attribute)
    if text is None:
        return default
    return bool(coerce_exactly(attribute, text, "boolean"))


def _name(element: Element, kind: str) -> str:
    name = required(element, "NAME")
    check_name(kind, name)
    return name


def _type(element: Element) -> str:
    cim_type = required(element, "TYPE")
    if cim_type not in _TYPES:
        raise InvalidError(f"The type {cim_type[:80]!r} of {element.get('NAME')} is no CIM type")
    return cim_type


def _value(element: Element, cim_type: str, is_array: bool) -> Any:
    for child in element:
        if child.tag in _VALUES:
            return coerce_exactly(element.get("NAME"), read_value(child), cim_type, is_array)
    return None


def _by_name(elements: Iterable[Named]) -> dict[str, Named]:
    found: dict[str, Named] = {}
    for each in elements:
        if each.name.lower() in found:
            raise InvalidError(f"{each.name} is given twice")
        found[each.name.lower()] = each
    return found


def _qualifier(element: Element, flavors: Qualifier, is_array: bool) -> Qualifier:
    name = _name(element, "qualifier")
    cim_type = _type(element)
    return Qualifier(
        name=name,
        type=cim_type,
        value=_value(element, cim_type, is_array),
        overridable=_flag(element, "OVERRIDABLE", flavors.overridable),
        to_subclass=_flag(element, "TOSUBCLASS", flavors.to_subclass),
        translatable=_flag(element, "TRANSLATABLE", flavors.translatable),
    )


def _qualifiers(element: Element, declarations: Mapping[str, Qualifier]) -> dict[str, Qualifier]:
    qualifiers = []
    for each in _own(element, "QUALIFIER"):
        flavors = declarations.get(required(each, "NAME").lower(), _DTD_FLAVORS)
        qualifiers.append(_qualifier(each, flavors, each.find("VALUE.ARRAY") is not None))
    return _by_name(qualifiers)


def _member(element: Element, declarations: Mapping[str, Qualifier]) -> Member:
    name = _name(element, element.tag.partition(".")[0].lower())
    is_array = element.tag.endswith("ARRAY")
    reference_class = None
    if ".REF" in element.tag:
        cim_type = "reference"
        reference_class = required(element, "REFERENCECLASS")
        check_name("class", reference_class)
    else:
        cim_type = _type(element)
    member = Member(
        name=name,
        qualifiers=_qualifiers(element, declarations),
        type=cim_type,
        is_array=is_array,
        array_size=coerce_exactly("ARRAYSIZE", element.get("ARRAYSIZE"), "uint32"),
        reference_class=reference_class,
        default=_value(element, cim_type, is_array),
        parameters=_by_name(_member(each, declarations) for each in _own(element, *_PARAMETERS)),
    )
    if member.default is not None and reference_class:
        raise UnsupportedError(f"{name} is a reference, so it can't have a default")
    if member.default is not None and member.embedded and cim_type == "string":
        check_embedded(member, member.default)
    return member
