"""The words for processes that outlived a job's program and had to be ended."""

from collections.abc import Iterable

COPIER_NAME = b"jsim-terminal"  # our own process, which records what the others still write to a job's terminal
_NAMES_SHOWN = 5
_NAME_BYTES = 40


def describe_leftovers(count: int, names: Iterable[bytes]) -> str:
    """A sentence for the job's status. The names follow a colon, so that only those who manage the job see them."""
    what = "1 process" if count == 1 else f"{count} processes"
    sentence = f"Ended {what} that it left running"
    distinct = sorted({name[:_NAME_BYTES].decode(errors="replace") for name in names if name})
    if not distinct:
        return sentence
    shown = ", ".join(distinct[:_NAMES_SHOWN])
    if len(distinct) > _NAMES_SHOWN:
        shown += " and others"
    return f"{sentence}: {shown}"
