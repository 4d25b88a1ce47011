"""Registration files: the MOF to compile, and which provider backs which class in which namespace."""

import pkgutil
import sys
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from jsim_provider.cim.association import Association
from jsim_provider.cim.broker import Broker
from jsim_provider.cim.checking import check_columns
from jsim_provider.cim.provider import Context
from jsim_provider.cim.schema import Schema
from jsim_provider.errors import InvalidError


class Entry(Struct, forbid_unknown_fields=True):
    """One `[[providers]]` table: a class, and the provider that backs it."""

    class_name: str = field(name="class")
    provider: str | None = None  # "module:Class"; a plain Association if left out
    namespace: str | None = None
    options: dict[str, Any] = {}


class Registration(Struct, forbid_unknown_fields=True):
    """The contents of one registration file."""

    namespace: str = "root/cimv2"
    mof: list[str] = []  # relative to the file
    python_path: list[str] = []  # folders with modules that are not installed, relative to the file
    providers: list[Entry] = []


def _read(path: Path) -> Registration:
    try:
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), Registration)
    except (OSError, ValueError, RecursionError) as error:
        raise InvalidError(f"{path}: {error}") from None


def load_schema(base: Sequence[Path], files: Iterable[Path], search_paths: Sequence[Path] = ()) -> Schema:
    """Compile the `base` MOF, and then the MOF that each registration file names."""
    from jsim_provider.cim.mof_compiler import compile_schema  # pywbem is slow to import, and seldom needed

    mof_files = list(base)
    for path in files:
        mof_files += [path.parent / name for name in _read(path).mof]
    return compile_schema(mof_files, search_paths)


def classes_within(namespace: str, files: Iterable[Path]) -> list[str]:
    """Those that have a provider in this namespace, less the associations that lead out of it."""
    names = []
    for path in files:
        registration = _read(path)
        for entry in registration.providers:
            ends = entry.options.get("ends", {}).values()
            namespaces = {end.rpartition(":")[0] or namespace for end in ends}
            namespaces.add(entry.namespace or registration.namespace)
            if {each.strip("/").lower() for each in namespaces} == {namespace}:
                names.append(entry.class_name)
    return list(dict.fromkeys(names))


def _provider_class(entry: Entry) -> Any:
    if entry.provider:
        return pkgutil.resolve_name(entry.provider)
    return Association


def register(broker: Broker, files: Iterable[Path], services: Any, check_values: bool = False) -> None:
    """In order, so an association follows the classes at its ends."""
    for path in files:
        registration = _read(path)
        folders = (str(path.parent / name) for name in registration.python_path)
        sys.path += [folder for folder in folders if folder not in sys.path]
        for entry in registration.providers:
            try:
                cim_class = broker.schema.require(entry.class_name)
                namespace = (entry.namespace or registration.namespace).strip("/")
                context = Context(
                    broker=broker, namespace=namespace, cim_class=cim_class, options=entry.options, services=services
                )
                provider = _provider_class(entry)(context)
                broker.add(provider)
                if check_values:
                    check_columns(provider)
            except Exception as error:  # anyone's code has run
                cause = f"{type(error).__name__}: {error}"
                raise InvalidError(f"{path}: the provider of {entry.class_name} can't be loaded: {cause}") from error
