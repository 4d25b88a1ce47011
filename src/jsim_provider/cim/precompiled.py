"""Keeping a compiled schema as Python keeps compiled code. Compiling the MOF would take a third of a server's start."""

import hashlib
import os
import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from jsim_provider.cim.schema import Schema

_HERE = Path(__file__).parent
_COMPILER = (_HERE / "schema.py", _HERE / "mof_compiler.py", _HERE.parent / "wire/values.py")
# Whoever can write this can also change the program, so the pickle needs no more trust than that does.
_BESIDE_THE_CODE = _HERE / "__pycache__/schema.pickle"


def precompiled(sources: Iterable[Path], compile_them: Callable[[], Schema], kept: Path = _BESIDE_THE_CODE) -> Schema:
    """What `compile_them` gives, which may read only `sources`. It is called each time where nothing can be kept."""
    made_from = hashlib.sha256()
    for path in (*_COMPILER, *sources):
        made_from.update(os.fsencode(path) + b"\0" + path.read_bytes() + b"\0")

    def seal(pickled: bytes) -> bytes:
        """Tells a file that is out of date, or that a crash or another writer has torn."""
        return hashlib.sha256(made_from.digest() + pickled).digest()

    with suppress(OSError):
        content = kept.read_bytes()
        pickled = content[made_from.digest_size :]
        if content.startswith(seal(pickled)):
            found: Schema = pickle.loads(pickled)
            return found
    schema = compile_them()
    pickled = pickle.dumps(schema)
    with suppress(OSError), open(os.open(kept, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644), "wb") as file:
        file.write(seal(pickled) + pickled)
    return schema
