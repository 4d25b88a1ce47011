"""Copying a configuration to another folder, where it must mean the same."""

import json
import os
import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import inspect

from jsim_provider.config import Config
from jsim_provider.config.paths import with_absolute_paths

_NAMED_FILES = "configuration"


def copy_config(text: bytes, origin: Path, destination: Path) -> None:
    """Write the configuration whose relative paths start at `origin` to the file `destination`.

    The files that it names below `origin` go into a folder beside it. Other paths lead where they did.
    """
    try:
        written = tomllib.loads(text.decode("utf-8-sig"))
    except (ValueError, RecursionError):  # it is being edited, and names nothing that we could know
        destination.write_bytes(text)
        return
    kind = inspect.type_info(Config)
    providers = with_absolute_paths(written, kind, os.fspath(origin)).get("cim")

    def carry(path: str) -> str:
        source = Path(os.path.normpath(path))
        if not source.is_relative_to(origin) or not source.is_file():
            return path
        inner = source.relative_to(origin)
        if inner.parts[0] != _NAMED_FILES:  # or it would sink deeper with each restore
            inner = _NAMED_FILES / inner
        (destination.parent / inner).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, destination.parent / inner)
        return os.fspath(inner)

    settings = with_absolute_paths(written, kind, os.fspath(origin), then=carry)
    if providers is not None:  # a provider's registration needs the code and MOF that lie beside it
        settings["cim"] = providers
    if settings == written:
        destination.write_bytes(text)
        return
    comment = [f"# {line}".rstrip() for line in text.decode("utf-8-sig").split("\n")]
    lines = [*_assignments(settings), "", "# As it was written, before its paths were adjusted:", *comment]
    destination.write_text("\n".join(lines) + "\n", "utf-8")


def _assignments(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        name = prefix + _toml_key(key)
        if isinstance(value, dict) and value:
            yield from _assignments(value, f"{name}.")
        else:
            yield f"{name} = {_toml_value(value)}"


def _toml_key(key: str) -> str:
    if key.isascii() and key.isidentifier():
        return key
    return _toml_value(key)


def _toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(_assignments(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml_value, value)) + "]"
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value)
