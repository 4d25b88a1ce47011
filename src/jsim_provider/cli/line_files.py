"""Reading the file of `--each-line`."""

import codecs

import click

from jsim_provider.errors import InvalidError
from jsim_provider.options.limits import MAX_LINE_BYTES, MAX_LINES


def read_lines(path: str) -> list[bytes]:
    """The lines of a file, or of standard input for `-`, less the blank ones. If it holds a NUL, NULs divide it.

    They stay bytes, as the names of files are.
    """
    with click.open_file(path, "rb") as file:
        content: bytes = file.read(MAX_LINE_BYTES + 1)
    name = path
    if path == "-":
        name = "Standard input"
    if len(content) > MAX_LINE_BYTES:
        raise InvalidError(f"{name} has over {MAX_LINE_BYTES >> 20} MiB of lines; submit it in parts")
    if b"\0" in content:
        lines = list(filter(None, content.split(b"\0")))
    else:
        lines = list(filter(bytes.strip, content.removeprefix(codecs.BOM_UTF8).splitlines()))
    # The NULs of UTF-16 would make a job of each letter, and of each line's end.
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\n" in lines:
        raise InvalidError(f"{name} is in UTF-16 or UTF-32; save it as UTF-8")
    if not lines:
        raise InvalidError(f"{name} has no line to make a job for")
    if len(lines) > MAX_LINES:
        raise InvalidError(f"{name} has over {MAX_LINES:,} lines; submit it in parts")
    return lines
