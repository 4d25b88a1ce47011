"""A job that carries its script: what runs is a copy of the text, whatever has become of the file."""

import re

from jsim_provider.batch.spec import JobSpec

_INTERPRETER_LINE = re.compile(rb"\s*+#!([^\n]*)")


def launcher_of(spec: JobSpec) -> list[bytes]:
    """The program that the job starts. For a script, that is its interpreter, with any option of its #! line."""
    if spec.script is None:
        return [spec.executable]
    line = _INTERPRETER_LINE.match(spec.script)
    if line is None:
        return [b"/bin/sh"]
    return line[1].strip().split(None, 1) or [b"/bin/sh"]
