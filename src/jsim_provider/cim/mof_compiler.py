"""Compiling MOF files, through pywbem."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pywbem

from jsim_provider.cim.schema import CimClass, Member, Qualifier, Schema, inheriting
from jsim_provider.errors import InvalidError
from jsim_provider.wire.values import parse_datetime

_NAMESPACE = "schema"  # pywbem compiles into one; all of ours share the classes


class Compiled(NamedTuple):
    """pywbem's objects by name, as they were declared: nothing is inherited yet."""

    qualifiers: Any
    classes: Any


def compile_mof(files: Iterable[Path], search_paths: Iterable[Path]) -> Compiled:
    """What the files declare, in order. Raises InvalidError, which names the file that is at fault."""
    repository = pywbem.MOFWBEMConnection()
    compiler = pywbem.MOFCompiler(repository, [str(path) for path in search_paths], log_func=None)
    for file in files:
        try:
            compiler.compile_file(str(file), _NAMESPACE)
        except (pywbem.Error, OSError, ValueError) as error:
            raise InvalidError(f"{file} does not compile: {error}") from None
        if set(repository.classes) - {_NAMESPACE}:
            raise InvalidError(f"{file} may not use `#pragma namespace`: its registration names the namespace")
    return Compiled(repository.qualifiers[_NAMESPACE], repository.classes[_NAMESPACE])


def compile_schema(files: Sequence[Path], search_paths: Sequence[Path] = ()) -> Schema:
    """A class that the files need and don't declare is looked for under `search_paths`."""
    qualifiers, classes = compile_mof(files, search_paths)
    schema = Schema(files, search_paths)
    schema.qualifiers = {name.lower(): _declaration(each) for name, each in qualifiers.items()}

    def resolve(compiled: Any) -> CimClass:
        name = compiled.classname.lower()
        if name not in schema.classes:
            parent = None
            if compiled.superclass:
                parent = resolve(classes[compiled.superclass])
            schema.put(inheriting(_declared(compiled), parent))
        return schema.classes[name]

    for compiled in classes.values():
        resolve(compiled)
    return schema


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, pywbem.CIMDateTime):
        return parse_datetime(str(value))
    if isinstance(value, pywbem.CIMInt):
        return int(value)
    return value


def _qualifier(compiled: Any) -> Qualifier:
    return Qualifier(
        name=compiled.name,
        type=compiled.type,
        value=_plain(compiled.value),
        overridable=compiled.overridable is not False,
        to_subclass=compiled.tosubclass is not False,
        translatable=bool(compiled.translatable),
    )


def _declaration(compiled: Any) -> Qualifier:
    scopes = tuple(scope.upper() for scope, applies in compiled.scopes.items() if applies)
    return replace(_qualifier(compiled), is_array=compiled.is_array, scopes=scopes)


def _own_qualifiers(compiled: Any) -> dict[str, Qualifier]:
    return {name.lower(): _qualifier(each) for name, each in compiled.qualifiers.items()}


def _own_members(own: Any) -> dict[str, Member]:
    return {
        name.lower(): Member(
            name=compiled.name,
            qualifiers=_own_qualifiers(compiled),
            type=getattr(compiled, "return_type", None) or compiled.type,
            is_array=bool(getattr(compiled, "is_array", False)),
            array_size=getattr(compiled, "array_size", None),
            reference_class=getattr(compiled, "reference_class", None),
            default=_plain(getattr(compiled, "value", None)),
            parameters=_own_members(getattr(compiled, "parameters", {})),
        )
        for name, compiled in own.items()
    }


def _declared(compiled: Any) -> CimClass:
    return CimClass(
        name=compiled.classname,
        superclass=compiled.superclass,
        ancestry=frozenset(),
        qualifiers=_own_qualifiers(compiled),
        properties=_own_members(compiled.properties),
        methods=_own_members(compiled.methods),
    )
