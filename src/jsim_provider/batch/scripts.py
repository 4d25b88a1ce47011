"""A job that carries its script: what runs is a copy of the text, whatever has become of the file."""

import re

from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import InvalidError

MAX_SCRIPT_BYTES = 4 << 20  # as Slurm's max_script_size
_INTERPRETER_LINE = re.compile(rb"\s*+#!([^\n]*)")


def check_script_size(script: bytes) -> None:
    """Refuse a script that is too large to store with its job."""
    if len(script) > MAX_SCRIPT_BYTES:
        raise InvalidError(f"A job's script may have at most {MAX_SCRIPT_BYTES >> 20} MiB")


def launcher_of(spec: JobSpec) -> list[bytes]:
    """The program that the job starts. For a script, that is its interpreter, with any option of its #! line."""
    if spec.script is None:
        return [spec.executable]
    line = _INTERPRETER_LINE.match(spec.script)
    if line is None:
        return [b"/bin/sh"]
    return line[1].strip().split(None, 1) or [b"/bin/sh"]
