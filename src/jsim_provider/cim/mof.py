"""Reading and writing MOF, both through pywbem."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pywbem

from jsim_provider.errors import InvalidError

if TYPE_CHECKING:
    from jsim_provider.cim.schema import CimClass, Qualifier, Schema

_NAMESPACE = "schema"  # pywbem compiles into one; all of ours share the classes
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')


class Compiled(NamedTuple):
    """pywbem's objects by name, as they were declared: nothing is inherited yet."""

    qualifiers: Any
    classes: Any


def compile_mof(files: Iterable[Path], search_paths: Iterable[Path]) -> Compiled:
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


def as_mof(schema: "Schema", qualifiers: Iterable["Qualifier"], classes: Iterable["CimClass"]) -> str:
    compiled = compile_mof(schema.files, schema.search_paths)  # anew, as a server has no use for pywbem's objects
    declared = [compiled.qualifiers[each.name] for each in qualifiers] + [
        compiled.classes[each.name] for each in classes
    ]
    return _STRING.sub(_with_bare_apostrophes, "\n".join(each.tomof() for each in declared))


def _with_bare_apostrophes(string: re.Match[str]) -> str:
    """pywbem escapes them when it writes, and drops the escaped ones when it reads."""
    return re.sub(r"\\.", lambda escape: "'" if escape[0] == "\\'" else escape[0], string[0])
