"""The rules of DSP0004 that a class or a qualifier declaration from a client must keep."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from jsim_provider.cim.schema import NO_CLASS, CimClass, Member, Qualified, Qualifier, Schema, inheriting
from jsim_provider.errors import InvalidError
from jsim_provider.wire.status import CimError, Status

MAX_NAME_LENGTH = 256

# Names go into XML and into compiled encoders as they are.
_NAME = re.compile(r"[^\W\d]\w*")
_NAMESPACE = re.compile(r"\w+(/\w+)*")
_PROSE = {"classconstraint", "description", "mappingstrings", "modelcorrespondence", "umlpackagepath", "version"}


def check_name(kind: str, name: str) -> None:
    """Refuse what is no CIM identifier."""
    if len(name) > MAX_NAME_LENGTH or not _NAME.fullmatch(name):
        raise InvalidError(
            f"{name[:MAX_NAME_LENGTH]!r} can't name a {kind}: use up to {MAX_NAME_LENGTH} letters, digits and "
            "underscores, and no digit first"
        )


def check_namespace_name(name: str) -> None:
    """Refuse what a client could not put in a path."""
    if len(name) > MAX_NAME_LENGTH or not _NAMESPACE.fullmatch(name):
        raise InvalidError(
            f"{name[:MAX_NAME_LENGTH]!r} can't name a namespace: use up to {MAX_NAME_LENGTH} letters, digits and "
            "underscores, in parts separated by slashes"
        )


def elements_of(cim_class: CimClass) -> Iterator[Qualified]:
    """All that can have qualifiers: the class, its properties, its methods and their parameters."""
    yield cim_class
    yield from cim_class.properties.values()
    for method in cim_class.methods.values():
        yield method
        yield from method.parameters.values()


def named_classes(cim_class: CimClass) -> set[str]:
    """The classes that it refers to or embeds, in lower case."""
    names = set()
    for element in elements_of(cim_class):
        if isinstance(element, Member):
            names.add(element.reference_class or element.qualifier("embeddedinstance"))
    return {name.lower() for name in names if isinstance(name, str)}


def signature(cim_class: CimClass) -> list[Any]:
    """Equal for two classes that differ only in the qualifiers that document them."""
    parts: list[Any] = [cim_class.ancestry]
    for element in elements_of(cim_class):
        parts.append({name: each.value for name, each in element.qualifiers.items() if name not in _PROSE})
        if isinstance(element, Member):
            parts.append(replace(element, qualifiers={}, parameters={}))
    return parts


def checked_class(schema: Schema, declared: CimClass) -> CimClass:
    """The class with all that it inherits, if it may join this schema."""
    parent = None
    if declared.superclass:
        parent = schema.require(declared.superclass, Status.INVALID_SUPERCLASS)
    resolved = inheriting(declared, parent)
    for name in sorted(named_classes(declared) - {declared.name.lower()}):
        if name not in schema.classes:
            raise InvalidError(f"{declared.name} refers to the class {name[:MAX_NAME_LENGTH]}, which does not exist")
    _check_qualifiers(schema, declared, parent, _scopes_of(resolved))
    inherited = parent or NO_CLASS
    for name, member in declared.properties.items():
        _check_member(schema, resolved, member, overridden=inherited.properties.get(name), scope="PROPERTY")
    for name, method in declared.methods.items():
        _check_member(schema, resolved, method, overridden=inherited.methods.get(name), scope="METHOD")
        for parameter in method.parameters.values():
            _check_qualifiers(schema, parameter, None, {"PARAMETER", "REFERENCE"})
    _check_keys_and_references(resolved, parent)
    return resolved


def _scopes_of(cim_class: CimClass) -> set[str]:
    return {"CLASS"} | {kind.upper() for kind in ("association", "indication") if cim_class.qualifier(kind)}


def _check_qualifiers(schema: Schema, element: Qualified, overridden: Qualified | None, scopes: set[str]) -> None:
    for name, qualifier in element.qualifiers.items():
        subject = f"The qualifier {qualifier.name} of {element.name}"
        declaration = schema.qualifiers.get(name)
        if declaration is None:
            raise InvalidError(f"{subject} is not declared in this namespace")
        if not suits(declaration, qualifier):
            raise InvalidError(f"{subject} must be of type {type_name(declaration)}")
        if scopes.isdisjoint(declaration.scopes) and "ANY" not in declaration.scopes:
            raise InvalidError(f"{subject} is outside its scope: {', '.join(declaration.scopes).lower()}")
        inherited = overridden and overridden.qualifiers.get(name)
        if inherited and inherited.to_subclass and not inherited.overridable and inherited.value != qualifier.value:
            raise InvalidError(f"{subject} can't be overridden")


def suits(declaration: Qualifier, qualifier: Qualifier) -> bool:
    """Whether a qualifier's value is of the declared type."""
    if qualifier.type != declaration.type:
        return False
    return qualifier.value is None or isinstance(qualifier.value, list) == declaration.is_array


def type_name(typed: Member | Qualifier) -> str:
    """As MOF writes it."""
    if typed.is_array:
        return f"{typed.type}[]"
    return typed.type


def _check_member(schema: Schema, owner: CimClass, member: Member, *, overridden: Member | None, scope: str) -> None:
    subject = f"{owner.name}.{member.name}"
    if member.type == "reference":
        scope = "REFERENCE"
    _check_qualifiers(schema, member, overridden, {scope})
    if member.embedded and member.type != "string":
        raise InvalidError(f"{subject} must be a string to hold an embedded object")
    if overridden is None:
        if member.qualifier("override"):
            raise InvalidError(f"{subject} overrides nothing")
        return
    if type_name(member) != type_name(overridden):
        raise InvalidError(f"{subject} must keep its inherited type, {type_name(overridden)}")
    if _parameter_types(member) != _parameter_types(overridden):
        raise InvalidError(f"{subject} must keep its inherited parameters")
    if member.reference_class and overridden.reference_class:
        target = schema.classes.get(member.reference_class.lower(), owner)
        if not target.isa(overridden.reference_class):
            raise InvalidError(f"{subject} must refer to {overridden.reference_class} or a subclass of it")


def _parameter_types(method: Member) -> dict[str, str]:
    return {name: type_name(each) for name, each in method.parameters.items()}


def _check_keys_and_references(cim_class: CimClass, parent: CimClass | None) -> None:
    name = cim_class.name
    is_association = bool(cim_class.qualifier("association"))
    if parent and parent.qualifier("terminal"):
        raise CimError(Status.INVALID_SUPERCLASS, f"{parent.name} is terminal, so it can have no subclass")
    if parent and is_association != bool(parent.qualifier("association")):
        raise InvalidError(f"{name} and its superclass must both be associations, or neither")
    if parent and parent.keys and parent.keys.keys() != cim_class.keys.keys():
        raise InvalidError(f"{name} must have the keys of {parent.name}, and no others")
    if any(key.is_array for key in cim_class.keys.values()):
        raise InvalidError(f"A key of {name} is an array")
    if cim_class.references and not is_association:
        raise InvalidError(f"{name} has a reference, so it must be an association")
    if is_association and len(cim_class.references) < 2:
        raise InvalidError(f"{name} is an association, so it needs at least two references")
