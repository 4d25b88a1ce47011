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
# The branches of our arc of OIDs.
_ATTRIBUTES = 1
_CLASSES = 2


class Form(NamedTuple):
    """What an attribute type stands for. Properties that agree in this share one, whatever their class."""

    lower_name: str
    kind: str
    is_array: bool


def form_of(member: Member) -> Form:
    """The attribute type that a property needs. What LDAP has no syntax for is text, as most arrays are."""
    kind: str = member.type
    if "int" in kind:
        kind = "integer"
    if kind not in _RULES or (member.is_array and kind != "integer"):
        kind = "text"
    return Form(member.name.lower(), kind, member.is_array)


def object_class(class_name: str) -> str:
    """The LDAP name of a CIM class. LDAP's names may not have underscores (RFC 4512)."""
    return class_name.replace("_", "-")


def _classes(schema: Schema) -> list[CimClass]:
    """Each after its superclass, and a site's after ours. An indication is an event, and has no entry."""
    return [each for each in schema.classes.values() if not each.qualifier("indication")]


def attribute_names(schema: Schema) -> dict[Form, str]:
    """The LDAP name of every attribute type.

    Where properties of one name differ in type, those after the first have the type in their name.
    """
    names: dict[Form, str] = {}
    taken: set[str] = set()
    for cim_class in _classes(schema):
        for member in cim_class.properties.values():
            form = form_of(member)
            if form in names:
                continue
            name = "jsim" + member.name.replace("_", "-")
            if form.lower_name in taken:
                name += f"--{form.kind}"
                if form.is_array:
                    name += "s"
            names[form] = name
            taken.add(form.lower_name)
    return names


def _oid(arc: str, branch: int, identity: str) -> str:
    """From the element alone, so nothing else in the MOF can move it. Some servers take only 28 bits in a number."""
    digits = hashlib.sha256(identity.lower().encode()).hexdigest()
    return f"{arc}.{branch}.{int(digits[:7], 16)}.{int(digits[7:14], 16)}"


def _attribute_types(schema: Schema, arc: str) -> Iterator[str]:
    own = {Form(name, "name", False): name for name in (KEYS, DIGEST)}
    for form, name in (own | attribute_names(schema)).items():
        identity = f"{form.lower_name} {form.kind}"
        rules = _RULES[form.kind]
        if form.is_array:
            identity += "[]"
        else:
            rules += " SINGLE-VALUE"
        yield f"( {_oid(arc, _ATTRIBUTES, identity)} NAME '{name}'\n  {rules} )"


def _object_classes(schema: Schema, arc: str) -> Iterator[str]:
    def define(name: str, superior: str, *, kind: str, need: str = "MAY", attributes: Iterable[str] = ()) -> str:
        definition = f"{_oid(arc, _CLASSES, name)} NAME '{name}' SUP {superior} {kind}"
        listed = " $\n    ".join(attributes)
        if listed:
            definition += f"\n  {need} ( {listed} )"
        return f"( {definition} )"

    yield define(ENTRY, "top", kind="ABSTRACT", need="MUST", attributes=[KEYS, DIGEST])
    yield define(CONTAINER, ENTRY, kind="STRUCTURAL")
    names = attribute_names(schema)
    for each in _classes(schema):
        kind = "STRUCTURAL"
        # Unlike CIM, LDAP allows no abstract class below a concrete one.
        if all(schema.classes[name].qualifier("abstract") for name in each.ancestry):
            kind = "ABSTRACT"
        own = (names[form_of(member)] for member in each.properties.values() if member.origin == each.name)
        yield define(object_class(each.name), object_class(each.superclass or ENTRY), kind=kind, attributes=own)


def _definitions(schema: Schema, arc: str, attribute_keyword: str, class_keyword: str) -> str:
    attributes = (f"{attribute_keyword} {each}\n" for each in _attribute_types(schema, arc))
    classes = (f"{class_keyword} {each}\n" for each in _object_classes(schema, arc))
    return "".join([*attributes, *classes])


def as_slapd_conf(schema: Schema, arc: str) -> str:
    """The schema as a file for slapd.conf to include, with OIDs below `arc`."""
    return _definitions(schema, arc, attribute_keyword="attributetype", class_keyword="objectclass")


def as_config_entry(schema: Schema, arc: str) -> str:
    """The schema as LDIF to add to OpenLDAP's cn=config, with OIDs below `arc`."""
    heading = "dn: cn=jsim,cn=schema,cn=config\nobjectClass: olcSchemaConfig\ncn: jsim\n"
    return heading + _definitions(
        schema, arc, attribute_keyword="olcAttributeTypes:", class_keyword="olcObjectClasses:"
    )
