"""The classes, with inheritance worked out. Lookups ignore case."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from jsim_provider.wire.status import CimError, Status


@dataclass(frozen=True)
class Qualifier:
    """A qualifier's value and flavors on one element, or its declaration with the default value."""

    name: str
    type: str
    value: Any
    overridable: bool = True
    to_subclass: bool = True
    translatable: bool = False
    propagated: bool = False
    # Only in a declaration:
    is_array: bool = False
    scopes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Qualified:
    """A named element of the schema. Its qualifiers, like all mappings here, are keyed by lower-case name."""

    name: str
    qualifiers: dict[str, Qualifier]

    def qualifier(self, lower_name: str, default: Any = None) -> Any:
        """The value of a qualifier, or `default` if the element lacks it."""
        if lower_name in self.qualifiers:
            return self.qualifiers[lower_name].value
        return default


@dataclass(frozen=True, kw_only=True)
class Member(Qualified):
    """A property, a parameter or a method, whose type is that of its result."""

    type: str
    is_array: bool = False
    array_size: int | None = None
    reference_class: str | None = None
    default: Any = None
    parameters: dict[str, "Member"] = field(default_factory=dict)
    origin: str = ""  # the class that first declared it
    propagated: bool = False

    @cached_property
    def inputs(self) -> dict[str, "Member"]:
        """The parameters of a method that a caller may give."""
        return {lower: each for lower, each in self.parameters.items() if each.qualifier("in", True)}

    @cached_property
    def required_inputs(self) -> list[str]:
        """The names of the parameters that a caller must give."""
        return [each.name for each in self.inputs.values() if each.qualifier("required")]

    @cached_property
    def embedded(self) -> str | None:
        """What its string holds, as the EmbeddedObject attribute says it: "instance", "object", or None for text."""
        if self.qualifier("embeddedinstance"):
            return "instance"
        if self.qualifier("embeddedobject"):
            return "object"
        return None


@dataclass(frozen=True, kw_only=True)
class CimClass(Qualified):
    """One version of a class, which never changes. In a Schema it has all that it inherits."""

    superclass: str | None
    ancestry: frozenset[str]  # in lower case, its own name included
    properties: dict[str, Member]
    methods: dict[str, Member]

    def isa(self, class_name: str) -> bool:
        """Whether it is that class or a subclass of it."""
        return class_name.lower() in self.ancestry

    @cached_property
    def keys(self) -> dict[str, Member]:
        """Its key properties, in the order of their names."""
        return {name: each for name, each in sorted(self.properties.items()) if each.qualifier("key")}

    @cached_property
    def references(self) -> list[Member]:
        """The properties that refer to instances: an association's roles."""
        return [each for each in self.properties.values() if each.type == "reference"]


class Schema:
    """The qualifier declarations and classes of a namespace. Each class comes after its superclass."""

    def __init__(self, files: Sequence[Path], search_paths: Sequence[Path]) -> None:
        """It is empty until `mof_compiler` has put in what these files declare."""
        self.files = files
        self.search_paths = search_paths
        self.qualifiers: dict[str, Qualifier] = {}
        self.classes: dict[str, CimClass] = {}
        self.property_names: frozenset[str] = frozenset()

    def copy(self) -> "Schema":
        """One that can gain and lose classes and qualifiers without changing this one."""
        other = copy.copy(self)
        other.qualifiers = dict(self.qualifiers)
        other.classes = dict(self.classes)
        return other

    def emptied(self) -> "Schema":
        """One with no qualifier and no class."""
        other = copy.copy(self)
        other.qualifiers = {}
        other.classes = {}
        return other

    def put(self, cim_class: CimClass) -> None:
        """Add or replace a class whose superclass is here already."""
        self.classes[cim_class.name.lower()] = cim_class
        self.property_names = self.property_names.union(cim_class.properties)

    def require(self, name: str, status: Status = Status.INVALID_CLASS) -> CimClass:
        """The class of this name. Raises CimError with `status` if there is none."""
        try:
            return self.classes[name.lower()]
        except KeyError:
            raise CimError(status, f"There is no class {name[:256]}") from None

    def subclasses(self, parent: CimClass | None, deep: bool) -> Iterator[CimClass]:
        """Each comes after its superclass. Without a parent, from the classes that have none."""
        parent_name = None
        if parent:
            parent_name = parent.name
        for each in self.classes.values():
            is_descendant = parent is None or (each is not parent and each.isa(parent.name))
            if each.superclass == parent_name or (deep and is_descendant):
                yield each

    def in_dependency_order(self) -> list[CimClass]:
        """Each after the classes that it names, as a MOF compiler wants them."""
        ordered: list[CimClass] = []
        seen: set[str] = set()

        def visit(name: str | None) -> None:
            if name is None or name.lower() in seen:
                return
            seen.add(name.lower())
            cim_class = self.require(name)
            visit(cim_class.superclass)
            parameters = (each for method in cim_class.methods.values() for each in method.parameters.values())
            for member in (*cim_class.properties.values(), *parameters):
                visit(member.reference_class or member.qualifier("embeddedinstance"))
            ordered.append(cim_class)

        for name in self.classes:
            visit(name)
        return ordered


NO_CLASS = CimClass(name="", superclass=None, ancestry=frozenset(), qualifiers={}, properties={}, methods={})


def inheriting(declared: CimClass, parent: CimClass | None) -> CimClass:
    """A class that has only its own elements, completed with those of its superclass."""
    parent = parent or NO_CLASS
    return CimClass(
        name=declared.name,
        superclass=parent.name or None,
        ancestry=parent.ancestry | {declared.name.lower()},
        qualifiers=_qualifiers(declared.qualifiers, parent),
        properties=_members(declared.name, declared.properties, parent.properties),
        methods=_members(declared.name, declared.methods, parent.methods),
    )


def _qualifiers(own: dict[str, Qualifier], parent: Qualified) -> dict[str, Qualifier]:
    inherited = parent.qualifiers.items()
    return {name: replace(each, propagated=True) for name, each in inherited if each.to_subclass} | own


def _members(class_name: str, own: dict[str, Member], inherited: dict[str, Member]) -> dict[str, Member]:
    members = {name: _propagated(each) for name, each in inherited.items()}
    for name, member in own.items():
        parent = inherited.get(name) or Member(name=member.name, qualifiers={}, type=member.type, origin=class_name)
        default = member.default
        if default is None:
            default = parent.default
        members[name] = replace(
            member,
            qualifiers=_qualifiers(member.qualifiers, parent),
            default=default,
            parameters=_members(class_name, member.parameters, parent.parameters),
            origin=parent.origin,
        )
    return members


def _propagated(member: Member) -> Member:
    if member.propagated:
        return member
    return replace(member, qualifiers=_qualifiers({}, member), propagated=True)
