"""The LDAP schema that the MOF implies."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jsim_provider.cim.schema import CimClass, Member, Schema
from jsim_provider.ldap.ldif import CONTAINER, DIGEST, ENTRY, KEYS

_SYNTAX = "SYNTAX 1.3.6.1.4.1.1466.115.121.1"
# Text is Octet String: Directory String can't be empty, and its rules equate texts that differ in spaces or accents.
_RULES = {
    "text": "EQUALITY octetStringMatch ORDERING octetStringOrderingMatch "
    f"SUBSTR octetStringSubstringsMatch {_SYNTAX}.40",
    "integer": f"EQUALITY integerMatch ORDERING integerOrderingMatch {_SYNTAX}.27",
    "boolean": f"EQUALITY booleanMatch {_SYNTAX}.7",
    "reference": f"EQUALITY distinguishedNameMatch {_SYNTAX}.12",
    "name": f"EQUALITY caseExactIA5Match SUBSTR caseExactIA5SubstringsMatch {_SYNTAX}.26",
}
_ATTRIBUTES, _CLASSES = 1, 2


class Form(NamedTuple):
    """What an attribute type stands for. Properties that agree in this share one, whatever their class."""

    lower_name: str
    kind: str
    is_array: bool


def form_of(member: Member) -> Form:
    kind = "integer" if "int" in member.type else member.type
    if kind not in _RULES or (member.is_array and kind != "integer"):
        kind = "text"
    return Form(member.name.lower(), kind, member.is_array)


def object_class(class_name: str) -> str:
    return class_name.replace("_", "-")


def _classes(schema: Schema) -> list[CimClass]:
    """Each after its superclass, and a site's after ours. An indication is an event, and has no entry."""
    return [each for each in schema.classes.values() if not each.qualifier("indication")]


def attribute_names(schema: Schema) -> dict[Form, str]:
    """Where properties of one name differ in type, those after the first have the type in their name."""
    names: dict[Form, str] = {}
    taken: set[str] = set()
    for cim_class in _classes(schema):
        for member in cim_class.properties.values():
            if (form := form_of(member)) not in names:
                suffix = f"--{form.kind}{'s' * form.is_array}" if form.lower_name in taken else ""
                names[form] = f"jsim{member.name.replace('_', '-')}{suffix}"
                taken.add(form.lower_name)
    return names


def _oid(arc: str, branch: int, identity: str) -> str:
    """From the element alone, so nothing else in the MOF can move it. Some servers take only 28 bits in a number."""
    digits = hashlib.sha256(identity.lower().encode()).hexdigest()
    return f"{arc}.{branch}.{int(digits[:7], 16)}.{int(digits[7:14], 16)}"


def _attribute_types(schema: Schema, arc: str) -> Iterator[str]:
    own = {Form(name, "name", False): name for name in (KEYS, DIGEST)}
    for form, name in (own | attribute_names(schema)).items():
        oid = _oid(arc, _ATTRIBUTES, f"{form.lower_name} {form.kind}{'[]' * form.is_array}")
        yield f"( {oid} NAME '{name}'\n  {_RULES[form.kind]}{'' if form.is_array else ' SINGLE-VALUE'} )"


def _object_classes(schema: Schema, arc: str) -> Iterator[str]:
    def define(name: str, superior: str, is_abstract: bool, need: str = "", attributes: Iterable[str] = ()) -> str:
        listed = " $\n    ".join(attributes)
        kind = "ABSTRACT" if is_abstract else "STRUCTURAL"
        start = f"( {_oid(arc, _CLASSES, name)} NAME '{name}' SUP {superior} {kind}"
        return f"{start}\n  {need} ( {listed} ) )" if listed else f"{start} )"

    yield define(ENTRY, "top", True, "MUST", [KEYS, DIGEST])
    yield define(CONTAINER, ENTRY, False)
    names = attribute_names(schema)
    for each in _classes(schema):
        # Unlike CIM, LDAP allows no abstract class below a concrete one.
        is_abstract = all(schema.classes[name].qualifier("abstract") for name in each.ancestry)
        own = (names[form_of(member)] for member in each.properties.values() if member.origin == each.name)
        yield define(object_class(each.name), object_class(each.superclass or ENTRY), is_abstract, "MAY", own)


def _definitions(schema: Schema, arc: str, attribute_keyword: str, class_keyword: str) -> str:
    attributes = (f"{attribute_keyword} {each}\n" for each in _attribute_types(schema, arc))
    classes = (f"{class_keyword} {each}\n" for each in _object_classes(schema, arc))
    return "".join([*attributes, *classes])


def as_slapd_conf(schema: Schema, arc: str) -> str:
    return _definitions(schema, arc, "attributetype", "objectclass")


def as_config_entry(schema: Schema, arc: str) -> str:
    heading = "dn: cn=jsim,cn=schema,cn=config\nobjectClass: olcSchemaConfig\ncn: jsim\n"
    return heading + _definitions(schema, arc, "olcAttributeTypes:", "olcObjectClasses:")
