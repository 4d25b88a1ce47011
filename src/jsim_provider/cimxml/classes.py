"""Classes and qualifier declarations as XML."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from jsim_provider.cim.schema import CimClass, Member, Qualified, Qualifier
from jsim_provider.wire.xml_writing import DOCUMENT_START, value_xml

ALL_SCOPES = ("CLASS", "ASSOCIATION", "REFERENCE", "PROPERTY", "METHOD", "PARAMETER", "INDICATION")


class ClassView(NamedTuple):
    """How much of a class to show: a request's LocalOnly, IncludeQualifiers, IncludeClassOrigin and PropertyList."""

    local_only: bool = True
    qualifiers: bool = True
    class_origin: bool = False
    properties: Collection[str] | None = None  # in lower case


def _flags(**flags: tuple[bool, bool]) -> str:
    """Only those that differ from the DTD's default."""
    return "".join(f' {name}="{str(value).lower()}"' for name, (value, default) in flags.items() if value != default)


def _flavors(qualifier: Qualifier) -> str:
    return _flags(
        OVERRIDABLE=(qualifier.overridable, True),
        TOSUBCLASS=(qualifier.to_subclass, True),
        TRANSLATABLE=(qualifier.translatable, False),
        PROPAGATED=(qualifier.propagated, False),
    )


def _qualifier_value(qualifier: Qualifier) -> str:
    return value_xml(qualifier.value, qualifier.type, isinstance(qualifier.value, list))


def declaration_xml(qualifier: Qualifier) -> str:
    """A QUALIFIER.DECLARATION. The scope ANY, which the DTD lacks, is written as all the others."""
    scopes = "".join(f' {each}="true"' for each in ALL_SCOPES if each in qualifier.scopes or "ANY" in qualifier.scopes)
    return (
        f'<QUALIFIER.DECLARATION NAME="{qualifier.name}" TYPE="{qualifier.type}"'
        f' ISARRAY="{str(qualifier.is_array).lower()}"{_flavors(qualifier)}>'
        f"<SCOPE{scopes}/>{_qualifier_value(qualifier)}</QUALIFIER.DECLARATION>"
    )


def _qualifiers(element: Qualified, view: ClassView) -> str:
    if not view.qualifiers:
        return ""
    only_own = view.local_only and isinstance(element, CimClass)
    return "".join(
        f'<QUALIFIER NAME="{each.name}" TYPE="{each.type}"{_flavors(each)}>{_qualifier_value(each)}</QUALIFIER>'
        for each in element.qualifiers.values()
        if not (only_own and each.propagated)
    )


def _type_attribute(member: Member) -> str:
    if member.type == "reference":
        return f'REFERENCECLASS="{member.reference_class}"'
    return f'TYPE="{member.type}"'


def property_tags(member: Member, class_origin: bool, extra: str = "") -> tuple[str, str]:
    """The start and end tags, for a class or an instance."""
    if member.type == "reference":
        tag = "PROPERTY.REFERENCE"
    elif member.is_array:
        tag = "PROPERTY.ARRAY"
    else:
        tag = "PROPERTY"
    attributes = f'NAME="{member.name}" {_type_attribute(member)}'
    if class_origin:
        attributes += f' CLASSORIGIN="{member.origin}"'
    if member.embedded:
        attributes += f' EmbeddedObject="{member.embedded}"'
    return f"<{tag} {attributes}{extra}>", f"</{tag}>"


def _array_size(member: Member) -> str:
    if member.array_size is None or not member.is_array:
        return ""
    return f' ARRAYSIZE="{member.array_size}"'


def _property(member: Member, view: ClassView) -> str:
    extra = _array_size(member) + _flags(PROPAGATED=(member.propagated, False))
    start, end = property_tags(member, view.class_origin, extra)
    default = ""
    if member.type != "reference":
        default = value_xml(member.default, member.type, member.is_array)
    return f"{start}{_qualifiers(member, view)}{default}{end}"


def _parameter(member: Member, view: ClassView) -> str:
    if member.type == "reference" and member.is_array:
        tag = "PARAMETER.REFARRAY"
    elif member.type == "reference":
        tag = "PARAMETER.REFERENCE"
    elif member.is_array:
        tag = "PARAMETER.ARRAY"
    else:
        tag = "PARAMETER"
    attributes = f'NAME="{member.name}" {_type_attribute(member)}{_array_size(member)}'
    return f"<{tag} {attributes}>{_qualifiers(member, view)}</{tag}>"


def _method(member: Member, view: ClassView) -> str:
    origin = ""
    if view.class_origin:
        origin = f' CLASSORIGIN="{member.origin}"'
    parameters = "".join(_parameter(each, view) for each in member.parameters.values())
    return (
        f'<METHOD NAME="{member.name}" TYPE="{member.type}"{origin}{_flags(PROPAGATED=(member.propagated, False))}>'
        f"{_qualifiers(member, view)}{parameters}</METHOD>"
    )


def class_xml(cim_class: CimClass, view: ClassView) -> str:
    """A CLASS element with as much as the view shows."""

    def shown(member: Member) -> bool:
        return not (view.local_only and member.propagated)

    properties = "".join(
        _property(each, view)
        for name, each in cim_class.properties.items()
        if shown(each) and (view.properties is None or name in view.properties)
    )
    methods = "".join(_method(each, view) for each in cim_class.methods.values() if shown(each))
    superclass = ""
    if cim_class.superclass:
        superclass = f' SUPERCLASS="{cim_class.superclass}"'
    return f'<CLASS NAME="{cim_class.name}"{superclass}>{_qualifiers(cim_class, view)}{properties}{methods}</CLASS>'


def declarations_xml(qualifiers: Iterable[Qualifier], classes: Iterable[CimClass]) -> str:
    """A whole document (DSP0201, 5.3.2), with one declaration a line."""
    return "\n".join(
        [
            f"{DOCUMENT_START}<DECLARATION><DECLGROUP>",
            *map(declaration_xml, qualifiers),
            *(f"<VALUE.OBJECT>{class_xml(each, ClassView())}</VALUE.OBJECT>" for each in classes),
            "</DECLGROUP></DECLARATION></CIM>",
        ]
    )
