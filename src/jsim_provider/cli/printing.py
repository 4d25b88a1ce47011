"""Tables, fields and JSON on standard output. Long listings are worked on a column of a batch at a time."""

import codecs
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from itertools import chain, islice
from typing import Any

import click

from jsim_provider.client.records import FINISHED, UNFINISHED
from jsim_provider.errors import InvalidError, JsimError, described
from jsim_provider.formats.printable import printable
from jsim_provider.formats.units import format_duration, format_size

_ROWS_A_BATCH = 1000
_SPOOLED_FROM_BYTES = 16 << 20


class ServerLostError(JsimError):
    """We gave up on the server, which says nothing of how the job ends."""


def _cause(error: Exception) -> str:
    if isinstance(error, FileNotFoundError) and error.filename is None:
        try:
            os.getcwd()
        except FileNotFoundError:  # which has no name to give
            return "The current folder has been deleted; change to another"
    return described(error)


def complain(error: Exception) -> int:
    """Print the error, and give the exit code that it calls for."""
    click.echo(f"jsim: {printable(_cause(error))}", err=True)
    if isinstance(error, ServerLostError):
        return 125  # as timeout(1) and env(1) tell their own failure from their command's
    if isinstance(error, InvalidError):
        return 2
    return 1


def warn(source: str, warnings: Iterable[str]) -> None:
    """Print warnings about a file or command on standard error."""
    for warning in warnings:
        click.echo(printable(f"jsim: warning: {source}: {warning}"), err=True)


def cell(value: object) -> str:
    """A value as tables and lists of fields show it."""
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, list):
        return ", ".join(map(cell, value)) or "-"
    if value is True:
        return "yes"
    if value is False:
        return "no"
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    if value is None:
        return "-"
    return str(value)


def duration_cell(seconds: float | None) -> str | None:
    """Such as 1h30m."""
    if seconds is None:
        return None
    return format_duration(seconds)


def size_cell(size: int | None) -> str | None:
    """Such as 4 GiB."""
    if size is None:
        return None
    return format_size(size)


def counted_states(counts: Mapping[str, int]) -> str:
    """Such as "90 pending, 2 running, 8 failed"."""
    return ", ".join(f"{counts[state]:,} {state}" for state in (*UNFINISHED, *FINISHED) if state in counts)


def counted_jobs(count: int) -> str:
    """Such as "1 job" or "2,000 jobs"."""
    if count == 1:
        return "1 job"
    return f"{count:,} jobs"


def _batches(rows: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(rows)
    return iter(lambda: list(islice(remaining, _ROWS_A_BATCH)), [])


def _cells(column: Sequence[Any]) -> list[str]:
    """Most columns have few different values. Those of one column have one type, or are None."""
    if not {list, datetime}.isdisjoint(map(type, column)):  # no hash, and a slow one
        return list(map(cell, column))
    texts = {value: cell(value) for value in set(column)}
    return list(map(texts.__getitem__, column))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The widths depend on the last row too, so all are kept: as one string for each column of a batch."""
    widths = [len(heading) for heading in headings]
    kept = [list(headings)]
    for batch in _batches(rows):
        columns = [_cells(column) for column in zip(*batch, strict=True)]
        widths = [max(width, *map(len, column)) for width, column in zip(widths, columns, strict=True)]
        kept.append(list(map("\n".join, columns)))
    layout = "".join(f"%-{width + 2}s" for width in widths[:-1]) + "%s"
    for joined in kept:
        columns = [column.split("\n") for column in joined]
        click.echo("\n".join([layout % row for row in zip(*columns, strict=True)]))


def _csv_cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, list):
        import shlex

        value = shlex.join(value)
    if not isinstance(value, str):
        return value
    if value.startswith(("=", "+", "-", "@")):  # a spreadsheet would run it as a formula
        value = f"'{value}"
    return printable(value)


def print_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers stay numbers, times are RFC 3339, and a list is written as a shell's words."""
    import csv
    import io

    def pieces() -> Iterator[bytes]:
        for batch in _batches(chain([headings], rows)):
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in batch)
            yield text.getvalue().encode()

    print_when_whole(pieces())


def print_fields(fields: Mapping[str, object]) -> None:
    """Those that have a value, one a line."""
    width = max(map(len, fields)) + 2
    lines = [f"{name}:".ljust(width) + cell(value) for name, value in fields.items() if value is not None]
    click.echo("\n".join(lines))


def print_json(content: Any) -> None:
    """One value, on one line. A named tuple is an object."""
    click.echo(_json(_as_object(content)))


def print_json_list(items: Iterable[Any]) -> None:
    """As `print_json` of a list, in memory that does not grow with its length."""

    def pieces() -> Iterator[bytes]:
        yield b"["
        for number, batch in enumerate(_batches(items)):
            if number:
                yield b", "
            yield _json([_as_object(item) for item in batch])[1:-1]
        yield b"]\n"

    print_when_whole(pieces())


def _as_object(value: Any) -> Any:
    if isinstance(value, tuple):
        return _struct_like(type(value))(*value)
    return value


@cache
def _struct_like(record: Any) -> Any:
    """msgspec writes a named tuple as an array, and a Struct as an object."""
    import msgspec

    return msgspec.defstruct(record.__name__, record._fields)


def _json(value: Any) -> bytes:
    """In ASCII, so that no terminal obeys users' text, and bytes that are not UTF-8 survive as escapes."""
    import msgspec

    try:
        encoded = msgspec.json.format(msgspec.json.encode(value), indent=0)
    except UnicodeEncodeError:  # msgspec refuses the surrogates that stand for such bytes
        return json.dumps(msgspec.to_builtins(value)).encode()
    return encoded.decode().encode("ascii", errors="jsim-json")


def _json_escapes(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    quoted = json.dumps(error.object[error.start : error.end])
    return quoted[1:-1], error.end


codecs.register_error("jsim-json", _json_escapes)


def print_when_whole(pieces: Iterable[bytes]) -> None:
    """All is fetched before any is printed: the server would not wait for a pager."""
    remaining = iter(pieces)
    beginning = bytearray()
    for piece in remaining:
        beginning += piece
        if len(beginning) >= _SPOOLED_FROM_BYTES:
            break
    else:
        click.echo(beginning, nl=False)
        return

    from tempfile import TemporaryFile  # which is slow to import

    with TemporaryFile() as whole:
        whole.write(beginning)
        whole.writelines(remaining)
        whole.seek(0)
        for piece in iter(lambda: whole.read(1 << 18), b""):
            click.echo(piece, nl=False)
