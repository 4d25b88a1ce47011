"""`jsim submit` and `jsim run`."""

import signal
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from jsim_provider.cli.common import command, connect, options, state_folder
from jsim_provider.cli.job_options import job_settings, run_flags, single_job_flags
from jsim_provider.cli.printing import warn
from jsim_provider.client import Client, NoServerError, Submitted

COMMAND_LAST = {"allow_interspersed_args": False}


_job_options = options(
    single_job_flags,
    run_flags,
    click.option(
        "-i",
        "--input",
        "inputs",
        multiple=True,
        metavar="PATH",
        help="Upload a file or folder to a sandbox, where the job runs.",
    ),
    click.option(
        "--each-line",
        type=click.Path(exists=True, dir_okay=False, allow_dash=True),
        metavar="FILE",
        help="A job for each line of FILE, or of standard input for -. In the command, --output and --error, {} is the "
        "line, {.} lacks its extension, {/} its folder, and {/.} both. With no command, each line is a shell command.",
    ),
    click.option("-f", "--file", metavar="FILE", help="A JSDL or JDML file, or a Slurm script. Options win over it."),
    click.argument("words", metavar="-- CMD [ARG]...", nargs=-1),
)


def _request(
    words: tuple[str, ...], file: str | None, inputs: tuple[str, ...], typed: dict[str, Any]
) -> Callable[..., Submitted]:
    """All that can be found wrong without a server is found here."""
    if typed["each_line"] is not None:
        from jsim_provider.cli.line_files import read_lines

        if typed["each_line"] == file == "-":
            raise click.UsageError("Only one of --each-line and --file can read standard input")
        typed["each_line"] = read_lines(typed["each_line"])
    elif not (words or file):
        raise click.UsageError("Give a command after --, or a file with -f")
    if file or inputs:
        from jsim_provider.cli.uploading import request_with_files

        return request_with_files(words, file, inputs, typed)
    return partial(Client.submit, command=words, **job_settings(typed))


def _source(words: tuple[str, ...], file: str | None) -> str:
    """What a warning is about."""
    return file or next(iter(words), "--each-line")


def _submit(client: Client, request: Callable[[Client], Submitted], source: str) -> Submitted:
    submitted = request(client)
    warn(source, submitted.warnings)
    return submitted


@command(context_settings=COMMAND_LAST)
@_job_options
def submit(words: tuple[str, ...], file: str | None, inputs: tuple[str, ...], **typed: Any) -> None:
    """Submit a command or a job file, and print each job's ID."""
    request = _request(words, file, inputs, typed)
    submitted = _submit(connect(), request, _source(words, file))
    click.echo("\n".join(submitted.job_ids))
    if submitted.id != submitted.job_ids[0]:
        click.echo(f"The whole array is {submitted.id}", err=True)


@command(context_settings=COMMAND_LAST)
@_job_options
def run(words: tuple[str, ...], file: str | None, inputs: tuple[str, ...], **typed: Any) -> None:
    """Submit a command, stream its output, and exit with its code.

    Starts a server of your own if none runs and the host has no shared one. Ctrl-C cancels the job.
    """
    from jsim_provider.cli.following import stay_with

    request = _request(words, file, inputs, typed)
    try:
        client = connect()
    except NoServerError:
        from jsim_provider.cli.autostart import start_server

        start_server(state_folder())
        client = connect()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    submitted = _submit(client, partial(request, will_attach=True), _source(words, file))
    sys.exit(stay_with(client, state_folder(), submitted))
