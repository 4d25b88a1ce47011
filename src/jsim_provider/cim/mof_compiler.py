"""Compiling MOF files, through pywbem."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pywbem

from jsim_provider.errors import InvalidError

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
