"""`jsim attach` and `jsim exec`: the user's terminal, joined to a running job."""

import os
import sys

import click

from jsim_provider.cli.common import command, connect
from jsim_provider.cli.output import interject
from jsim_provider.cli.patience import PatientClient, parting_from, patient
from jsim_provider.cli.printing import printable
from jsim_provider.client import Client, Job
from jsim_provider.errors import RefusedError


def attach_to(client: PatientClient, job_id: str, inout: str | None, from_start: bool = True) -> int | None:
    """None once the job has finished. Detaching exits at once, and with `inout` it works before the job starts."""
    from jsim_provider.cli.conversation import Attachment

    code = Attachment(client.patience, job_id, inout, from_start).hold()
    if code == 0:
        sys.exit(0)
    return code


def say_if_waiting(job: Job, unless: str | None = None) -> None:
    if not job.is_finished and job.state not in ("running", unless):
        click.echo(f"jsim: job {job.id} is {job.state}. {printable(job.status)}", err=True)


def _unfinished(client: Client, job_id: str) -> Job:
    job = client.job(job_id)
    if job.is_finished:
        raise RefusedError(f"Job {job_id} has finished; `jsim logs {job_id}` shows its output")
    return job


@command()
@click.argument("job_id", metavar="ID")
def attach(job_id: str) -> None:
    """Join a job that was submitted with --tty, --raw or --x11, and exit with its code.

    Ctrl-] detaches, and leaves the job running.
    """
    from jsim_provider.cli.submitting import exit_code_of

    client = connect()
    say_if_waiting(job := _unfinished(client, job_id))
    inout = None if job.state == "running" else client.confinement(job_id).inout
    client = patient(client, parting_from(job_id, "attach"), interject)
    code = attach_to(client, job_id, inout, from_start=False)
    sys.exit(exit_code_of(client.job(job_id)) if code is None else code)


@command()
@click.option("-t/-T", "--tty/--no-tty", default=None, help="Give it a terminal. Default: if you are at one.")
@click.argument("job_id", metavar="ID")
@click.argument("words", metavar="-- CMD [ARG]...", nargs=-1, required=True)
def exec(job_id: str, words: tuple[str, ...], tty: bool | None) -> None:
    """Run a command inside a job that was submitted with --open-session, and exit with its code."""
    from jsim_provider.cli.conversation import Execution

    client = connect()
    say_if_waiting(_unfinished(client, job_id), unless="suspended")  # which the server refuses
    sys.exit(Execution(client.address, job_id, words, os.isatty(0) and os.isatty(1) if tty is None else tty).hold())
