"""`jsim wait`."""

import sys
import time
from contextlib import suppress

import click

from jsim_provider.cli.common import command, connect, state_folder
from jsim_provider.cli.output import notify
from jsim_provider.cli.parameters import DURATION
from jsim_provider.cli.printing import ServerLostError, complain
from jsim_provider.cli.reconnecting import ReconnectingClient, reconnecting, return_hint_of
from jsim_provider.cli.selecting import Selection, selects_jobs
from jsim_provider.client import Client, Progress
from jsim_provider.client.waiting import Wait, deadline_after
from jsim_provider.errors import JsimError
from jsim_provider.formats.printable import printable

_TIMED_OUT = 124  # as timeout(1)
_BAR_SECONDS = 0.25


@command()
@selects_jobs()
@click.option("--timeout", type=DURATION, help="Give up after this long, with exit code 124.")
def wait(selection: Selection, timeout: float | None) -> None:
    """Wait for jobs or arrays; without an ID or a filter, for all of yours that no `wait` or `run` has reported.

    Exits with 0 if all succeeded. Otherwise it names those that did not, and exits with 1.
    """
    until = deadline_after(timeout)
    client = connect()
    client.wait(timeout=0)  # a server that is not there to begin with is not waited for
    client = reconnecting(client, state_folder(), return_hint_of(selection, "wait"), notify)
    client.reconnector.deadline = until
    try:
        ids = None
        if selection.ids or selection.has_filter:
            ids = selection.chosen_ids(client)
        waiting = client.start_wait(ids)
        if sys.stderr.isatty():
            progress = _wait_with_bar(waiting, until)
        else:
            progress = waiting.progress(timeout=until - time.monotonic())
    except ServerLostError as error:
        code = complain(error)
        if time.monotonic() >= until:
            code = _TIMED_OUT
        sys.exit(code)

    if progress.unfinished:
        click.echo(f"jsim: {progress.unfinished:,} of {progress.total:,} jobs have not finished", err=True)
        sys.exit(_TIMED_OUT)
    if progress.unsuccessful:
        _name_failures(client, progress, waiting.unsuccessful_ids)
    mark_reported(client, waiting)
    if progress.unsuccessful:
        sys.exit(1)


def mark_reported(client: ReconnectingClient, waiting: Wait) -> None:
    """The jobs' result stands even if the server can't note this: they are then reported once more."""
    client.reconnector.deadline = 0
    with suppress(JsimError):
        waiting.mark_reported()


def _name_failures(client: Client, progress: Progress, ids: list[str]) -> None:
    jobs = client.jobs(ids, fields=("id", "status"))
    for job in jobs:
        click.echo(f"jsim: job {job.id}: {printable(job.status)}", err=True)
    if progress.total > 1 or not jobs:
        click.echo(f"jsim: {progress.unsuccessful:,} of {progress.total:,} jobs did not succeed", err=True)


def _wait_with_bar(waiting: Wait, until: float) -> Progress:
    progress = waiting.progress(timeout=0)
    if not progress.unfinished:
        return progress

    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TextColumn("{task.description}"),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("", total=progress.total)
        while True:
            failures = ""
            if progress.unsuccessful:
                failures = f"[red]{progress.unsuccessful} unsuccessful"
            bar.update(task, completed=progress.total - progress.unfinished, description=failures)
            if not progress.unfinished or time.monotonic() >= until:
                return progress
            progress = waiting.progress(timeout=min(_BAR_SECONDS, until - time.monotonic()))
