"""Writing MOF, through pywbem."""

import re
from collections.abc import Iterable

from jsim_provider.cim.mof_compiler import compile_mof
from jsim_provider.cim.schema import CimClass, Qualifier, Schema

_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')


def as_mof(schema: Schema, qualifiers: Iterable[Qualifier], classes: Iterable[CimClass]) -> str:
    """These parts of the built-in schema, in the order given, as text that compiles to the same again."""
    compiled = compile_mof(schema.files, schema.search_paths)  # anew, as a server has no use for pywbem's objects
    declared = [compiled.qualifiers[each.name] for each in qualifiers]
    declared += [compiled.classes[each.name] for each in classes]
    return _STRING.sub(_with_bare_apostrophes, "\n".join(each.tomof() for each in declared))


def _with_bare_apostrophes(string: re.Match[str]) -> str:
    """pywbem escapes them when it writes, and drops the escaped ones when it reads."""
    return re.sub(r"\\.", _unless_apostrophe, string[0])


def _unless_apostrophe(escape: re.Match[str]) -> str:
    if escape[0] == "\\'":
        return "'"
    return escape[0]
