"""A job's files on their way: `jsim fetch` and `jsim stage-out`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from jsim_provider.cli.common import command, connect, for_each, json_option
from jsim_provider.cli.printing import print_json_list, print_table
from jsim_provider.cli.selecting import Selection, job_id_argument, selects_jobs
from jsim_provider.client import Client, Job
from jsim_provider.client.records import FINISHED
from jsim_provider.errors import DeniedError, NotFoundError, RefusedError
from jsim_provider.formats.printable import printable
from jsim_provider.formats.units import format_size

_BAR_FROM_BYTES = 8 << 20
_PROBLEMS_SHOWN = 10


@contextmanager
def transfer_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """A function to call with the size of each piece. It draws a bar only on a terminal, for a large transfer."""
    if total < _BAR_FROM_BYTES or not sys.stderr.isatty():
        yield lambda size: None
    else:
        with click.progressbar(range(total), label=f"{label} {format_size(total)}", file=sys.stderr) as bar:
            yield bar.update


@command()
@job_id_argument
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
    client = connect()
    members = []
    if job_id.upper().startswith("A"):
        members = client.jobs(job_id, fields=("id", "started_at"))
    if only_list or as_json:
        _list_files(client, job_id, members, names, as_json)
    elif members:
        ids = [job.id for job in members]
        for_each(ids, lambda each: _fetch_job(client, each, names, str(Path(folder, each))))
    else:
        _fetch_job(client, job_id, names, folder)


def _list_files(client: Client, job_id: str, members: list[Job], names: tuple[str, ...], as_json: bool) -> None:
    """`members` are the jobs of the array, if the ID is an array's."""
    import msgspec

    files = []
    if not members:
        files = client.files(job_id, *names, inputs=True)
    for job in members:
        if not job.started_at:
            continue
        for file in client.files(job.id, *names, inputs=True):
            files.append(
                msgspec.structs.replace(file, name=f"{job.id}/{file.name}", save_as=f"{job.id}/{file.save_as}")
            )
    if as_json:
        print_json_list(files)
    else:
        print_table(["NAME", "SIZE", "INPUT"], [(file.name, format_size(file.size), file.is_input) for file in files])


def _fetch_job(client: Client, job_id: str, names: tuple[str, ...], folder: str) -> None:
    """One file that can't be had does not keep the others back."""
    files = client.files(job_id, *names)
    saved = []
    problems = []
    with transfer_bar("Fetching", sum(file.size for file in files)) as moved:
        for file in files:
            try:
                saved += client.fetch(job_id, [file], folder, moved)
            except (DeniedError, NotFoundError, RefusedError) as error:
                problems.append(str(error))
    for path in saved:
        click.echo(printable(path))
    if len(problems) > _PROBLEMS_SHOWN:
        problems[_PROBLEMS_SHOWN:] = [f"and {len(problems) - _PROBLEMS_SHOWN:,} more"]
    if problems:
        raise RefusedError("; ".join(problems))


@command("stage-out")
@selects_jobs(asks=True)
@click.option("--file", metavar="NAME", help="Send only this file, also while the job runs.")
@click.option("--to", "target", metavar="URI", help="Where to send that file. Default: its own targets.")
def stage_out(selection: Selection, file: str | None, target: str | None) -> None:
    """Try again to deliver the files that finished jobs could not."""
    client = connect()

    def deliver(job_id: str) -> None:
        client.stage_out(job_id, file, target)
        click.echo(printable(f"Delivered {file or 'the files'} of job {job_id}"))

    for_each(selection.chosen_ids(client, "Deliver the files of", ["running", *FINISHED]), deliver)
