"""`jsim jobs`."""

import gc
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain, tee
from operator import attrgetter
from typing import Any, NamedTuple

import click

from jsim_provider.cli.common import command, connect, json_option, state_folder
from jsim_provider.cli.parameters import WORDS
from jsim_provider.cli.printing import duration_cell, print_csv, print_json_list, print_table, size_cell
from jsim_provider.cli.selecting import Selection, selects_jobs
from jsim_provider.client import Client, Job
from jsim_provider.client.translation import require_known

_LISTED = ("id", "name", "queue", "owner", "state", "elapsed", "status")
_CELLS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("elapsed", "cpu_time_used", "wall_time", "cpu_time"), duration_cell),
    **dict.fromkeys(("peak_memory", "memory"), size_cell),
}
_WIDEST_NAME = 60  # on a terminal
_WATCH_SECONDS = 2
_USUAL_LINES = 24


class _View(NamedTuple):
    """What is shown of the chosen jobs, and in which order."""

    columns: Sequence[str]
    order: Sequence[str]  # fields, each with a minus sign before it to fall
    folds_arrays: bool


@command()
@selects_jobs(is_listing=True)
@click.option("--columns", type=WORDS, help="Such as id,name,peak_memory: any of the keys that --json has.")
@click.option("--sort", "order", type=WORDS, help="By these columns; -elapsed has the longest first.")
@click.option("--expand", is_flag=True, help="A row for each job of an array, on a terminal too.")
@click.option("--watch", is_flag=True, help="List them again every 2 seconds, until Ctrl-C.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, in seconds and bytes.")
@json_option
def jobs(
    selection: Selection,
    columns: list[str] | None,
    order: list[str] | None,
    expand: bool,
    watch: bool,
    as_csv: bool,
    as_json: bool,
) -> None:
    """List jobs. On a terminal an array is one row, unless you give IDs."""
    if as_csv + as_json + watch > 1:
        raise click.UsageError("Give only one of --csv, --json and --watch.")
    default_columns: Sequence[str] = _LISTED
    if as_json:
        default_columns = Job._fields
    view = _View(
        columns=list(dict.fromkeys(map(str.lower, columns or default_columns))),
        order=list(map(str.lower, order or ())),
        folds_arrays=sys.stdout.isatty() and not (expand or as_csv or as_json or selection.ids),
    )
    client = connect()
    if watch:
        return _watch(client, selection, view)
    gc.disable()  # rows have no cycles, and looking for some slows a long list
    found = _found(client, selection, view)
    if as_json and columns:
        return print_json_list({field: getattr(job, field) for field in view.columns} for job in found)
    if as_json:
        return print_json_list(found)
    if as_csv:
        return print_csv(view.columns, ([getattr(job, field) for field in view.columns] for job in found))
    return _print_as_table(found, view.columns)


def _found(client: Client, selection: Selection, view: _View) -> Iterable[Job]:
    fields = [*view.columns, *(key.removeprefix("-") for key in view.order)]
    require_known("column", fields, Job._fields)
    if view.folds_arrays:
        from jsim_provider.cli.array_rows import FIELDS_NEEDED, with_arrays_folded

        found = with_arrays_folded(selection.jobs(client, [*fields, *FIELDS_NEEDED]))
    else:
        found = selection.jobs(client, fields)
    first = next(found, None)
    if first:
        return _sorted(chain([first], found), view.order)
    if selection.queue:
        client.queue(selection.queue)  # one that does not exist is an error
    return []


def _sorted(found: Iterable[Job], order: Sequence[str]) -> Iterable[Job]:
    """Jobs that have no value come last, whichever way the rest go."""
    for key in reversed(order):
        field = key.removeprefix("-")
        listed = list(found)
        lacking = [job for job in listed if getattr(job, field) is None]
        having = [job for job in listed if getattr(job, field) is not None]
        having.sort(key=partial(_sort_value, field), reverse=key != field)
        found = having + lacking
    return found


def _sort_value(field: str, job: Job) -> Any:
    value = getattr(job, field)
    if field in ("id", "array_id"):
        return int(value.removeprefix("A"))
    if isinstance(value, str):
        return value.casefold()
    return value


def _shortened(name: str) -> str:
    """Its end is kept too, for that tells the jobs of an array apart."""
    if len(name) <= _WIDEST_NAME:
        return name
    half = (_WIDEST_NAME - 3) // 2
    return f"{name[:half]}...{name[-half:]}"


def _print_as_table(found: Iterable[Job], fields: Sequence[str]) -> None:
    cells = _CELLS
    if sys.stdout.isatty():
        cells = _CELLS | {"name": _shortened}
    columns = []
    for field, each in zip(fields, tee(found, len(fields)), strict=True):
        column: Iterator[Any] = map(attrgetter(field), each)
        if field in cells:
            column = map(cells[field], column)
        columns.append(column)
    print_table([field.upper() for field in fields], zip(*columns, strict=True))


def _watch(client: Client, selection: Selection, view: _View) -> None:
    from jsim_provider.cli.output import notify
    from jsim_provider.cli.reconnecting import reconnecting

    def look() -> list[Job]:
        return list(_found(client, selection, view))

    found = look()  # a server that is not there to begin with is not waited for
    client = click.get_current_context().with_resource(reconnecting(client, state_folder(), "The jobs go on", notify))
    while True:
        click.clear()
        shown = _on_one_screen(found, is_sorted=bool(view.order))
        click.echo(f"{datetime.now().astimezone():%H:%M:%S}  {len(shown):,} of {len(found):,} rows")
        _print_as_table(shown, view.columns)
        time.sleep(_WATCH_SECONDS)
        found = client.repeatable(look)


def _on_one_screen(found: list[Job], is_sorted: bool) -> list[Job]:
    """The first in the user's order, or else the newest."""
    if not sys.stdout.isatty():
        return found
    lines = os.get_terminal_size().lines or _USUAL_LINES  # an inherited LINES may be another window's
    room = max(lines - 3, 1)
    if is_sorted:
        return found[:room]
    return found[-room:]
