"""`jsim attach` and `jsim exec`: the user's terminal, joined to a running job."""

import os
import sys

import click

from jsim_provider.cli.common import command, connect, state_folder
from jsim_provider.cli.exit_codes import exit_code_of
from jsim_provider.cli.output import interject
from jsim_provider.cli.reconnecting import ReconnectingClient, reconnecting, return_hint_for
from jsim_provider.cli.selecting import job_id_argument
from jsim_provider.client import Client, Job
from jsim_provider.errors import RefusedError
from jsim_provider.formats.printable import printable


def attach_to(client: ReconnectingClient, job_id: str, inout: str | None, from_start: bool = True) -> int | None:
    """None once the job has finished. Detaching exits at once, and with `inout` it works before the job starts."""
    from jsim_provider.cli.terminal_session import AttachSession

    code = AttachSession(client.reconnector, job_id, inout, from_start).run()
    if code == 0:
        sys.exit(0)
    return code


def say_if_waiting(job: Job, unless: str | None = None) -> None:
    """Tell the user why nothing happens, unless the job runs, has finished, or is in the state `unless`."""
    if not job.is_finished and job.state not in ("running", unless):
        click.echo(f"jsim: job {job.id} is {job.state}. {printable(job.status)}", err=True)


def _unfinished(client: Client, job_id: str) -> Job:
    job = client.job(job_id)
    if job.is_finished:
        raise RefusedError(f"Job {job_id} has finished; `jsim logs {job_id}` shows its output")
    return job


@command()
@job_id_argument
def attach(job_id: str) -> None:
    """Join a job that was submitted with --tty, --raw or --x11, and exit with its code.

    Ctrl-] detaches, and leaves the job running.
    """
    client = connect()
    job = _unfinished(client, job_id)
    say_if_waiting(job)
    inout = None
    if job.state != "running":
        inout = client.confinement(job_id).inout
    client = reconnecting(client, state_folder(), return_hint_for(job_id, "attach"), interject)
    code = attach_to(client, job_id, inout, from_start=False)
    if code is None:
        code = exit_code_of(client.job(job_id))
    sys.exit(code)


@command()
@click.option("-t/-T", "--tty/--no-tty", default=None, help="Give it a terminal. Default: if you are at one.")
@job_id_argument
@click.argument("words", metavar="-- CMD [ARG]...", nargs=-1, required=True)
def exec(job_id: str, words: tuple[str, ...], tty: bool | None) -> None:
    """Run a command inside a job that was submitted with --open-session, and exit with its code."""
    from jsim_provider.cli.terminal_session import ExecSession

    client = connect()
    say_if_waiting(_unfinished(client, job_id), unless="suspended")  # which the server refuses
    if tty is None:
        tty = os.isatty(0) and os.isatty(1)
    sys.exit(ExecSession(client.address, job_id, words, tty).run())
