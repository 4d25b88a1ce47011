"""Tables, fields and JSON on standard output. Long listings are worked on a column of a batch at a time."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain, islice
from json.encoder import encode_basestring_ascii
from typing import Any

import click

from jsim_provider.errors import InvalidError, JsimError, described

_ROWS_A_BATCH = 1000
_SPOOLED_FROM_BYTES = 16 << 20


class ServerLostError(JsimError):
    """We gave up on the server, which says nothing of how the job ends."""


def _escaped(character: str) -> str:
    return f"\\x{ord(character) - 0xDC00:02x}" if "\udc80" <= character <= "\udcff" else ascii(character)[1:-1]


def printable(text: str) -> str:
    """Users' text with nothing in it that a terminal would obey, or that its encoding lacks."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else _escaped(each) for each in text)
    if text.isascii():
        return text
    encoding = getattr(sys.stdout, "encoding", "utf-8")  # there is no stream if the descriptor was closed
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _cause(error: Exception) -> str:
    if isinstance(error, FileNotFoundError) and error.filename is None:
        try:
            os.getcwd()
        except FileNotFoundError:  # which has no name to give
            return "The current folder has been deleted; change to another"
    return described(error)


def complain(error: Exception) -> int:
    """Gives the exit code that it calls for."""
    click.echo(f"jsim: {printable(_cause(error))}", err=True)
    if isinstance(error, ServerLostError):
        return 125  # as timeout(1) and env(1) tell their own failure from their command's
    return 2 if isinstance(error, InvalidError) else 1


def warn(source: str, warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(printable(f"jsim: warning: {source}: {warning}"), err=True)


def cell(value: object) -> str:
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, list):
        return ", ".join(map(cell, value)) or "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    return "-" if value is None else str(value)


def _batches(rows: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(rows)
    return iter(lambda: list(islice(remaining, _ROWS_A_BATCH)), [])


def _texts(column: Sequence[Any], to_text: Callable[[Any], str]) -> list[str]:
    """Most columns have few different values. Those of one column have one type, or are None."""
    if not {list, datetime}.isdisjoint(map(type, column)):  # no hash, and a slow one
        return list(map(to_text, column))
    texts = {value: to_text(value) for value in set(column)}
    return list(map(texts.__getitem__, column))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The widths depend on the last row too, so all are kept: as one string for each column of a batch."""
    widths, kept = list(map(len, headings)), [list(headings)]
    for batch in _batches(rows):
        columns = [_texts(column, cell) for column in zip(*batch, strict=True)]
        widths = [max(width, *map(len, column)) for width, column in zip(widths, columns, strict=True)]
        kept.append(list(map("\n".join, columns)))
    layout = "".join(f"%-{width + 2}s" for width in widths[:-1]) + "%s"
    for joined in kept:
        click.echo("\n".join(map(layout.__mod__, zip(*(column.split("\n") for column in joined), strict=True))))


def print_fields(fields: Mapping[str, object]) -> None:
    """Those that have a value, one a line."""
    width = max(map(len, fields)) + 2
    click.echo("\n".join(f"{f'{name}:':{width}}{cell(value)}" for name, value in fields.items() if value is not None))


_encode = json.JSONEncoder(default=datetime.isoformat).encode
# What `_encode` gives, without the time that it takes to start.
_ENCODERS: dict[type, Callable[[Any], str]] = {
    str: encode_basestring_ascii,
    type(None): lambda _: "null",
    int: repr,
    float: repr,
    datetime: lambda moment: f'"{moment.isoformat()}"',
    list: lambda values: f"[{', '.join(map(_json, values))}]",
}


def _json(value: Any) -> str:
    return _ENCODERS.get(type(value), _encode)(value)


def _json_items(batch: list[Any]) -> bytes:
    layout = "{" + ", ".join(f'"{field}": %s' for field in batch[0]._fields) + "}"
    columns = [_texts(column, _json) for column in zip(*batch, strict=True)]
    return ", ".join(map(layout.__mod__, zip(*columns, strict=True))).encode()


def print_json(content: Any) -> None:
    """A record, or any number of them."""
    if hasattr(content, "_asdict"):
        return click.echo(_encode(content._asdict()))
    pieces = map(_json_items, _batches(content))
    first, second = next(pieces, b""), next(pieces, None)
    if second is None:
        return click.echo(b"[%b]" % first)
    return print_when_whole(chain([b"[" + first], (b", " + each for each in chain([second], pieces)), [b"]\n"]))


def print_when_whole(pieces: Iterable[bytes]) -> None:
    """All is fetched before any is printed: the server would not wait for a pager."""
    from tempfile import SpooledTemporaryFile

    with SpooledTemporaryFile(_SPOOLED_FROM_BYTES) as whole:
        for piece in pieces:  # `writelines` would keep all in memory
            whole.write(piece)
        whole.seek(0)
        while piece := whole.read(1 << 18):
            click.echo(piece, nl=False)
