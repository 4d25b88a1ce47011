"""`jsim submit` and `jsim run`."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from jsim_provider.cli.common import command, connect, options, state_folder
from jsim_provider.cli.job_options import job_settings, run_flags, single_job_flags
from jsim_provider.cli.printing import ServerLostError, printable, warn
from jsim_provider.client import Client, Job, NoServerError, Submitted
from jsim_provider.client.jobs import FINISHED
from jsim_provider.errors import RefusedError
from jsim_provider.formats.status_codes import Code

if TYPE_CHECKING:
    from jsim_provider.cli.patience import PatientClient

COMMAND_LAST = {"allow_interspersed_args": False}
_JOBS_A_LOOK = 20
_CANCELLING_SECONDS = 1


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
    click.option("-f", "--file", metavar="FILE", help="A JSDL or JDML file, or a Slurm script. Options win over it."),
    click.argument("words", metavar="-- CMD [ARG]...", nargs=-1),
)


def _request(
    words: tuple[str, ...], file: str | None, inputs: tuple[str, ...], typed: dict[str, Any]
) -> Callable[..., Submitted]:
    """All that can be found wrong without a server is found here."""
    if not (words or file):
        raise click.UsageError("Give a command after --, or a file with -f")
    if file or inputs:
        from jsim_provider.cli.uploading import request_with_files

        return request_with_files(words, file, inputs, typed)
    return partial(Client.submit, command=words, **job_settings(typed))


def _submit(client: Client, request: Callable[[Client], Submitted], source: str) -> Submitted:
    submitted = request(client)
    warn(source, submitted.warnings)
    return submitted


@command(context_settings=COMMAND_LAST)
@_job_options
def submit(words: tuple[str, ...], file: str | None, inputs: tuple[str, ...], **typed: Any) -> None:
    """Submit a command or a job file, and print each job's ID."""
    request = _request(words, file, inputs, typed)
    submitted = _submit(connect(), request, file or words[0])
    click.echo("\n".join(submitted.job_ids))
    if submitted.id != submitted.job_ids[0]:
        click.echo(f"The whole array is {submitted.id}", err=True)


@command(context_settings=COMMAND_LAST)
@_job_options
def run(words: tuple[str, ...], file: str | None, inputs: tuple[str, ...], **typed: Any) -> None:
    """Submit a command, stream its output, and exit with its code.

    Starts your local server if none runs. Ctrl-C cancels the job.
    """
    from jsim_provider.cli.output import interject, notify
    from jsim_provider.cli.patience import parting_from, patient
    from jsim_provider.cli.wait import mark_reported
    from jsim_provider.cli.waiting import explain_a_long_wait

    request = _request(words, file, inputs, typed)
    try:
        client = connect()
    except NoServerError:
        from jsim_provider.cli.autostart import start_server

        start_server(state_folder())
        client = connect()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    submitted = _submit(client, partial(request, will_attach=True), file or words[0])
    attaches = bool(submitted.inout or submitted.x11)
    parting = parting_from(submitted.id, "attach" if attaches else "logs -f")
    follower = patient(client, parting, interject if attaches else notify)
    try:
        if attaches:
            from jsim_provider.cli.interactive import attach_to, say_if_waiting

            say_if_waiting(follower.job(submitted.id))
            parting_code = attach_to(follower, submitted.id, submitted.inout)
            if parting_code:
                sys.exit(parting_code)
            codes = [exit_code_of(follower.job(submitted.id))]
        else:
            explain_a_long_wait(follower.patience, submitted.job_ids[0])
            codes = list(_follow_each(follower, submitted.job_ids))
    except (KeyboardInterrupt, BrokenPipeError) as interruption:
        _cancel(follower, submitted.id)
        sys.exit(128 + (signal.SIGPIPE if isinstance(interruption, BrokenPipeError) else signal.SIGINT))
    mark_reported(follower, follower.start_wait(submitted.id))
    sys.exit(next(filter(None, codes), 0))


def _cancel(client: "PatientClient", job_id: str) -> None:
    from jsim_provider.cli.wait import mark_reported

    client.patience.until = time.monotonic() + _CANCELLING_SECONDS
    try:
        client.repeatable(partial(client.cancel, job_id))
    except RefusedError:  # it has just finished
        pass
    except ServerLostError:
        click.echo(f"jsim: The server does not answer, so the job goes on; `jsim cancel {job_id}` ends it", err=True)
        return
    mark_reported(client, client.start_wait(job_id))


def _follow_each(client: "PatientClient", job_ids: list[str]) -> Iterator[int]:
    """Their output in turn, and their exit codes. Those that have finished meanwhile need no following."""
    from jsim_provider.cli.output import STREAMS, copy_output, follow_output

    for start in range(0, len(job_ids), _JOBS_A_LOOK):
        some = job_ids[start : start + _JOBS_A_LOOK]
        finished = {job.id: job for job in client.jobs(*some, states=FINISHED)} if start else {}
        for job_id in some:
            if job_id in finished:
                copy_output(client, job_id, STREAMS, None)
            else:
                follow_output(client.patience, job_id, STREAMS, None)
            yield exit_code_of(finished.get(job_id) or client.job(job_id))


def exit_code_of(job: Job) -> int:
    """As a shell would give it."""
    code_says_all = job.status_code in (Code.COMPLETED, Code.EXIT_CODE)
    if job.leftovers or not code_says_all:
        click.echo(f"jsim: job {job.id}: {printable(job.status)}", err=True)
    if job.state == "succeeded":
        return 0
    return job.exit_code or (128 + job.exit_signal if job.exit_signal else 1)
