"""`jsim attach` and `jsim exec`: the user's terminal, joined to a running job."""

import os
import sys

import click

from jsim_provider.cli.common import command, connect
from jsim_provider.client import Client
from jsim_provider.client.connection import Connection
from jsim_provider.errors import RefusedError


def attach_to(client: Client, job_id: str, from_start: bool = True) -> int | None:
    """None once the job has finished, when `client` leads to the server as it is then. Detaching exits at once."""
    from jsim_provider.cli.conversation import Attachment

    attachment = Attachment(client.address, job_id, from_start)
    code = attachment.hold()
    if code == 0:
        sys.exit(0)
    if attachment.address != client.address:
        client.close()
        client.address, client.connection = attachment.address, Connection(attachment.address)
    return code


def _say_if_waiting(client: Client, job_id: str, unless: str | None = None) -> None:
    job = client.job(job_id)
    if job.finished_at:
        raise RefusedError(f"Job {job_id} has finished; `jsim logs {job_id}` shows its output")
    if job.state not in ("running", unless):
        click.echo(f"jsim: job {job_id} is {job.state}", err=True)


@command()
@click.argument("job_id", metavar="ID")
def attach(job_id: str) -> None:
    """Join a job that was submitted with --tty, --raw or --x11, and exit with its code.

    Ctrl-] detaches, and leaves the job running.
    """
    from jsim_provider.cli.submitting import exit_code_of

    client = connect()
    _say_if_waiting(client, job_id)
    code = attach_to(client, job_id, from_start=False)
    sys.exit(exit_code_of(client.job(job_id)) if code is None else code)


@command()
@click.option("-t/-T", "--tty/--no-tty", default=None, help="Give it a terminal. Default: if you are at one.")
@click.argument("job_id", metavar="ID")
@click.argument("words", metavar="-- CMD [ARG]...", nargs=-1, required=True)
def exec(job_id: str, words: tuple[str, ...], tty: bool | None) -> None:
    """Run a command inside a job that was submitted with --open-session, and exit with its code."""
    from jsim_provider.cli.conversation import Execution

    client = connect()
    _say_if_waiting(client, job_id, unless="suspended")  # which the server refuses
    sys.exit(Execution(client.address, job_id, words, os.isatty(0) and os.isatty(1) if tty is None else tty).hold())
