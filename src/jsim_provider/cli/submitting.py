"""`jsim submit` and `jsim run`."""

import signal
import sys
from contextlib import suppress
from typing import Any

import click

from jsim_provider.cli.common import command, connect, options, printable, state_folder
from jsim_provider.cli.parameters import TIME, job_settings, run_options
from jsim_provider.client import Client, NoServerError
from jsim_provider.errors import RefusedError

COMMAND_LAST = {"allow_interspersed_args": False}

_job_options = options(
    click.option("-n", "--name", help="Default: the program's name."),
    run_options,
    click.option("--hold", is_flag=True, help="Wait until released."),
    click.option("--after", multiple=True, metavar="ID", help="A job or array to follow: 12, 12:failure or A12:any."),
    click.option("--at", "start_at", type=TIME, help="Don't start before: 18:00, +2h or 2030-01-31T18:00."),
    click.option("--deadline", type=TIME, help="Fail if not finished by then."),
    click.option("--request-id", metavar="TEXT", help="Repeating a request with the same one submits nothing new."),
    click.argument("words", metavar="-- CMD [ARG]...", nargs=-1, required=True),
)


@command(context_settings=COMMAND_LAST)
@_job_options
def submit(words: tuple[str, ...], **typed: Any) -> None:
    """Submit a command, and print each job's ID."""
    submitted = connect().submit(words, **job_settings(typed))
    click.echo("\n".join(submitted.job_ids))
    if typed["array"]:
        click.echo(f"The whole array is {submitted.id}", err=True)


@command(context_settings=COMMAND_LAST)
@_job_options
def run(words: tuple[str, ...], **typed: Any) -> None:
    """Submit a command, stream its output, and exit with its code.

    Starts your local server if none runs. Ctrl-C cancels the job.
    """
    from jsim_provider.cli.autostart import start_server
    from jsim_provider.cli.watching import copy_output

    settings = job_settings(typed)
    try:
        client = connect()
    except NoServerError:
        start_server(state_folder())
        client = connect()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    submitted = client.submit(words, **settings)
    try:
        codes = []
        for job_id in submitted.job_ids:
            copy_output(client.address, job_id, ("stdout", "stderr"), None, follow=True)
            codes.append(_exit_code(client, job_id))
    except (KeyboardInterrupt, BrokenPipeError) as interruption:
        with suppress(RefusedError):  # it has just finished
            client.cancel(submitted.id)
        sys.exit(128 + (signal.SIGPIPE if isinstance(interruption, BrokenPipeError) else signal.SIGINT))
    sys.exit(next(filter(None, codes), 0))


def _exit_code(client: Client, job_id: str) -> int:
    """As a shell would give it."""
    job = client.job(job_id)
    if job.state == "succeeded":
        return 0
    if job.status != f"Exited with code {job.exit_code}":
        click.echo(f"jsim: job {job.id}: {printable(job.status)}", err=True)
    return job.exit_code or (128 + job.exit_signal if job.exit_signal else 1)
