"""Paths in the configuration mean the same from whichever folder the server is started."""

import os
from collections.abc import Callable
from typing import Any

from msgspec import inspect


def with_absolute_paths(value: Any, kind: inspect.Type, folder: str, then: Callable[[str], str] = str) -> Any:
    """Of TOML that is not yet checked, so what does not fit `kind` is left for the check to name.

    `then` may change the absolute path of each file.
    """
    match kind, value:
        case inspect.Metadata(extra={"path": "file"}), str() if value:
            return then(os.path.join(folder, os.path.expanduser(value)))
        case inspect.Metadata(extra={"path": "program"}), str() if "/" in value:
            return os.path.join(folder, os.path.expanduser(value))
        case inspect.UnionType(types=choices), _:
            for choice in choices:
                value = with_absolute_paths(value, choice, folder, then)
        case inspect.StructType(fields=fields), dict():
            kinds = {field.encode_name: field.type for field in fields}
            return {
                key: with_absolute_paths(each, kinds.get(key, inspect.AnyType()), folder, then)
                for key, each in value.items()
            }
        case inspect.DictType(value_type=inner), dict():
            return {key: with_absolute_paths(each, inner, folder, then) for key, each in value.items()}
        case inspect.VarTupleType(item_type=inner), list():
            return [with_absolute_paths(each, inner, folder, then) for each in value]
    return value
