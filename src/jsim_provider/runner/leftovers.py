"""The remark on processes that outlived a job's program and had to be ended."""

from collections.abc import Iterable

from jsim_provider.formats.status_codes import Code
from jsim_provider.runner.messages import PlainCause, plain_cause

COPIER_NAME = b"jsim-terminal"  # our own process, which records what the others still write to a job's terminal
_NAMES_SHOWN = 5
_NAME_BYTES = 40


def describe_leftovers(count: int, names: Iterable[bytes]) -> PlainCause:
    """Their number is public, and their names are private."""
    what = f"{count} processes"
    if count == 1:
        what = "1 process"
    distinct = sorted({name[:_NAME_BYTES].decode(errors="replace") for name in names if name})
    shown = ", ".join(distinct[:_NAMES_SHOWN])
    if len(distinct) > _NAMES_SHOWN:
        shown += " and others"
    return plain_cause(Code.LEFTOVERS, what, private=shown or None)
