"""A job's files on their way: `jsim fetch` and `jsim stage-out`."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from jsim_provider.cli.common import command, connect, for_each, ids_argument, json_option
from jsim_provider.cli.printing import print_table, printable
from jsim_provider.errors import DeniedError, NotFoundError, RefusedError
from jsim_provider.formats.units import format_size

_BAR_FROM_BYTES = 8 << 20
_PROBLEMS_SHOWN = 10


@contextmanager
def transfer_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    if total < _BAR_FROM_BYTES or not sys.stderr.isatty():
        yield lambda size: None
    else:
        with click.progressbar(range(total), label=f"{label} {format_size(total)}", file=sys.stderr) as bar:
            yield bar.update


@command()
@click.argument("job_id", metavar="ID")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(file_okay=False, readable=False),
    default=".",
    metavar="DIR",
    help="Where to put them. Default: here.",
)
@click.option("-l", "--list", "only_list", is_flag=True, help="List the files instead.")
@json_option
def fetch(job_id: str, names: tuple[str, ...], folder: str, only_list: bool, as_json: bool) -> None:
    """Download files or folders from a job's sandbox, by default all but its inputs.

    Each job of an array, such as A12, gets a folder named for its ID.
    """
    import msgspec

    client = connect()
    jobs = client.jobs(job_id, fields=("id", "started_at")) if job_id[:1] in ("A", "a") else []
    members = [job.id for job in jobs]
    if only_list or as_json:
        listed = [] if members else client.files(job_id, *names, inputs=True)
        for each in (job.id for job in jobs if job.started_at):
            listed += (
                msgspec.structs.replace(file, name=f"{each}/{file.name}", save_as=f"{each}/{file.save_as}")
                for file in client.files(each, *names, inputs=True)
            )
        if as_json:
            return click.echo(json.dumps(msgspec.to_builtins(listed)))
        return print_table(
            ["NAME", "SIZE", "INPUT"], [(file.name, format_size(file.size), file.is_input) for file in listed]
        )

    def fetch_job(each: str) -> None:
        files, place = client.files(each, *names), str(Path(folder, each)) if members else folder
        saved, problems = [], []
        with transfer_bar("Fetching", sum(file.size for file in files)) as moved:
            for file in files:
                try:
                    saved += client.fetch(each, [file], place, moved)
                except (DeniedError, NotFoundError, RefusedError) as error:
                    problems.append(str(error))
        for path in saved:
            click.echo(printable(path))
        if problems:
            more = len(problems) - _PROBLEMS_SHOWN
            raise RefusedError("; ".join(problems[:_PROBLEMS_SHOWN]) + f"; and {more:,} more" * (more > 0))

    return for_each(members or [job_id], fetch_job)


@command("stage-out")
@ids_argument
@click.option("--file", "name", metavar="NAME", help="Send only this file, also while the job runs.")
@click.option("--to", "target", metavar="URI", help="Where to send that file. Default: its own targets.")
def stage_out(ids: tuple[str, ...], name: str | None, target: str | None) -> None:
    """Try again to deliver the files that finished jobs could not."""
    client = connect()

    def deliver(job_id: str) -> None:
        client.stage_out(job_id, name, target)
        click.echo(printable(f"Delivered {name or 'the files'} of job {job_id}"))

    for_each(ids, deliver)
