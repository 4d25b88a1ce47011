"""The classes, compiled from MOF by pywbem, with inheritance worked out. Lookups ignore case."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pywbem

from jsim_provider.cim.errors import CimError, Status
from jsim_provider.cim.mof import compile_mof
from jsim_provider.cim.values import parse_datetime


@dataclass(frozen=True)
class Qualifier:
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
    name: str
    qualifiers: dict[str, Qualifier]

    def qualifier(self, lower_name: str, default: Any = None) -> Any:
        return self.qualifiers[lower_name].value if lower_name in self.qualifiers else default


@dataclass(frozen=True, kw_only=True)
class Member(Qualified):
    """A property, a parameter or a method, whose type is that of its result."""

    type: str
    is_array: bool = False
    reference_class: str | None = None
    default: Any = None
    parameters: dict[str, "Member"] = field(default_factory=dict)
    origin: str = ""  # the class that first declared it
    propagated: bool = False

    @cached_property
    def inputs(self) -> dict[str, "Member"]:
        return {lower: each for lower, each in self.parameters.items() if each.qualifier("in", True)}

    @cached_property
    def required_inputs(self) -> list[str]:
        return [each.name for each in self.inputs.values() if each.qualifier("required")]

    @cached_property
    def embedded(self) -> str | None:
        if self.qualifier("embeddedinstance"):
            return "instance"
        return "object" if self.qualifier("embeddedobject") else None


@dataclass(frozen=True, kw_only=True)
class CimClass(Qualified):
    superclass: str | None
    ancestry: frozenset[str]  # in lower case, its own name included
    properties: dict[str, Member]
    methods: dict[str, Member]

    def isa(self, class_name: str) -> bool:
        return class_name.lower() in self.ancestry

    @cached_property
    def keys(self) -> dict[str, Member]:
        return {name: each for name, each in sorted(self.properties.items()) if each.qualifier("key")}

    @cached_property
    def references(self) -> list[Member]:
        return [each for each in self.properties.values() if each.type == "reference"]


class Schema:
    def __init__(self, files: Sequence[Path], search_paths: Iterable[Path] = ()) -> None:
        """A class that the files need and don't declare is looked for under `search_paths`."""
        self.files, self.search_paths = files, tuple(search_paths)
        qualifiers, classes = compile_mof(files, self.search_paths)
        self.qualifiers = {name.lower(): _declaration(each) for name, each in qualifiers.items()}
        self.classes: dict[str, CimClass] = {}
        for compiled in classes.values():
            self._resolve(compiled, classes)
        self.property_names = frozenset(name for each in self.classes.values() for name in each.properties)

    def _resolve(self, compiled: Any, all_compiled: Any) -> CimClass:
        name = compiled.classname
        if name.lower() in self.classes:
            return self.classes[name.lower()]
        parent = self._resolve(all_compiled[compiled.superclass], all_compiled) if compiled.superclass else None
        resolved = self.classes[name.lower()] = CimClass(
            name=name,
            superclass=parent.name if parent else None,
            ancestry=(parent.ancestry if parent else frozenset()) | {name.lower()},
            qualifiers=_qualifiers(compiled.qualifiers, parent),
            properties=_members(name, compiled.properties, parent.properties if parent else {}),
            methods=_members(name, compiled.methods, parent.methods if parent else {}),
        )
        return resolved

    def require(self, name: str, status: Status = Status.INVALID_CLASS) -> CimClass:
        try:
            return self.classes[name.lower()]
        except KeyError:
            raise CimError(status, f"There is no class {name[:256]}") from None

    def subclasses(self, parent: CimClass | None, deep: bool) -> Iterator[CimClass]:
        """Each comes after its superclass. Without a parent, from the classes that have none."""
        name = parent.name if parent else None
        for each in self.classes.values():
            if each.superclass == name or (deep and each is not parent and (name is None or each.isa(name))):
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


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, pywbem.CIMDateTime):
        return parse_datetime(str(value))
    return int(value) if isinstance(value, pywbem.CIMInt) else value


def _qualifier(compiled: Any) -> Qualifier:
    flavors = compiled.overridable is not False, compiled.tosubclass is not False, bool(compiled.translatable)
    return Qualifier(compiled.name, compiled.type, _plain(compiled.value), *flavors)


def _declaration(compiled: Any) -> Qualifier:
    scopes = tuple(scope.upper() for scope, applies in compiled.scopes.items() if applies)
    return replace(_qualifier(compiled), is_array=compiled.is_array, scopes=scopes)


def _qualifiers(own: Any, parent: Qualified | None) -> dict[str, Qualifier]:
    inherited = parent.qualifiers.items() if parent else ()
    passed_on = {name: replace(each, propagated=True) for name, each in inherited if each.to_subclass}
    return passed_on | {name.lower(): _qualifier(each) for name, each in own.items()}


def _members(class_name: str, own: Any, inherited: dict[str, Member]) -> dict[str, Member]:
    members = {name: _propagated(each) for name, each in inherited.items()}
    for name, compiled in own.items():
        parent = inherited.get(name.lower())
        default = _plain(getattr(compiled, "value", None))
        members[name.lower()] = Member(
            name=compiled.name,
            qualifiers=_qualifiers(compiled.qualifiers, parent),
            type=getattr(compiled, "return_type", None) or compiled.type,
            is_array=bool(getattr(compiled, "is_array", False)),
            reference_class=getattr(compiled, "reference_class", None),
            default=parent.default if parent and default is None else default,
            parameters=_members(class_name, getattr(compiled, "parameters", {}), parent.parameters if parent else {}),
            origin=parent.origin if parent else class_name,
        )
    return members


def _propagated(member: Member) -> Member:
    if member.propagated:
        return member
    return replace(member, qualifiers=_qualifiers({}, member), propagated=True)
