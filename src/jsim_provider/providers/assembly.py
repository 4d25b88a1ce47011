"""The object manager, with the schema and the providers that are registered."""

import re
from functools import partial
from importlib import metadata, resources
from pathlib import Path

from jsim_provider.cim.broker import Broker
from jsim_provider.cim.precompiled import precompiled
from jsim_provider.cim.registration import classes_within, load_schema, register
from jsim_provider.cim.schema import Schema
from jsim_provider.config.cim import CimConfig
from jsim_provider.errors import InvalidError
from jsim_provider.providers.base import Services
from jsim_provider.providers.shipped import DATA

ENTRY_POINT_GROUP = "jsim.providers"
_SHORT_BASE = (DATA / "mof/qualifiers.mof", DATA / "mof/base.mof")


def _own_registrations() -> list[Path]:
    return sorted((DATA / "providers").glob("*.toml"))


def _added_registrations(config: CimConfig) -> list[Path]:
    """An entry point names a package that holds a `registration.toml`."""
    found = []
    for entry in sorted(metadata.entry_points(group=ENTRY_POINT_GROUP), key=lambda each: each.name):
        try:
            found.append(Path(str(resources.files(entry.module) / "registration.toml")))
        except Exception as error:  # the package's own code has run
            raise InvalidError(f"The provider package {entry.value} can't be loaded: {error!r}") from error
    return list(dict.fromkeys(path.resolve() for path in [*found, *map(Path, config.providers)]))


def base_class_names() -> list[str]:
    """The DMTF classes of which jsim ships short versions."""
    files = sorted((DATA / "mof/base").glob("*.mof"))
    return [name for file in files for name in re.findall(r"^class (\w+)", file.read_text(), re.MULTILINE)]


def _official_base(folder: Path) -> list[Path]:
    """DMTF keeps each class in a file of its name. Compiling all 1,600 would slow every start."""
    files = {file.stem: file for file in folder.rglob("*.mof")}
    try:
        return [files[name] for name in ("qualifiers", "qualifiers_optional", *base_class_names())]
    except KeyError as error:
        raise InvalidError(
            f"cim.schema: {folder} is not DMTF's unpacked schema: it lacks {error.args[0]}.mof"
        ) from None


def configured_schema(config: CimConfig) -> Schema:
    """Every registered class, on the short DMTF classes or on the official ones if the settings name them."""
    own = _own_registrations()
    added = _added_registrations(config)
    if config.schema is not None:
        return load_schema(_official_base(Path(config.schema)), own + added, [Path(config.schema)])
    if added:
        return load_schema(_SHORT_BASE, own + added)
    shipped_mof = sorted((DATA / "mof").rglob("*.mof"))
    return precompiled(own + shipped_mof, partial(load_schema, _SHORT_BASE, own))


def served_classes(config: CimConfig, namespace: str) -> list[str]:
    """The names of those whose instances can be served without any other namespace."""
    return classes_within(namespace, _own_registrations() + _added_registrations(config))


def assemble(services: Services, schema: Schema) -> Broker:
    """A broker with jsim's own providers, and then those that were added, whose values are checked."""
    broker = Broker(schema)
    register(broker, _own_registrations(), services)
    register(broker, _added_registrations(services.engine.config.cim), services, check_values=True)
    return broker
