"""`jsim submit` and `jsim run`."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from jsim_provider.cli.common import command, connect, options, state_folder
from jsim_provider.cli.exit_codes import exit_code_of
from jsim_provider.cli.job_options import job_settings, run_flags, single_job_flags
from jsim_provider.cli.printing import ServerLostError, warn
from jsim_provider.client import Client, NoServerError, Submitted
from jsim_provider.client.jobs import FINISHED
from jsim_provider.errors import RefusedError

if TYPE_CHECKING:
    from jsim_provider.cli.reconnecting import ReconnectingClient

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
    from jsim_provider.cli.reconnecting import reconnecting, return_hint_for
    from jsim_provider.cli.wait import mark_reported
    from jsim_provider.cli.wait_notice import explain_a_long_wait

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
    if attaches:
        follower = reconnecting(client, return_hint_for(submitted.id, "attach"), interject)
    else:
        follower = reconnecting(client, return_hint_for(submitted.id, "logs -f"), notify)
    try:
        if attaches:
            codes = [_attach(follower, submitted)]
        else:
            explain_a_long_wait(follower.reconnector, submitted.job_ids[0])
            codes = list(_follow_each(follower, submitted.job_ids))
    except KeyboardInterrupt:
        _cancel(follower, submitted.id)
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        _cancel(follower, submitted.id)
        sys.exit(128 + signal.SIGPIPE)
    mark_reported(follower, follower.start_wait(submitted.id))
    sys.exit(next(filter(None, codes), 0))


def _attach(client: "ReconnectingClient", submitted: Submitted) -> int:
    """The job's exit code. If the session ends before the job does, so does this process."""
    from jsim_provider.cli.interactive import attach_to, say_if_waiting

    say_if_waiting(client.job(submitted.id))
    detach_code = attach_to(client, submitted.id, submitted.inout)
    if detach_code:
        sys.exit(detach_code)
    return exit_code_of(client.job(submitted.id))


def _cancel(client: "ReconnectingClient", job_id: str) -> None:
    from jsim_provider.cli.wait import mark_reported

    client.reconnector.deadline = time.monotonic() + _CANCELLING_SECONDS
    try:
        client.repeatable(partial(client.cancel, job_id))
    except RefusedError:  # it has just finished
        pass
    except ServerLostError:
        click.echo(f"jsim: The server does not answer, so the job goes on; `jsim cancel {job_id}` ends it", err=True)
        return
    mark_reported(client, client.start_wait(job_id))


def _follow_each(client: "ReconnectingClient", job_ids: list[str]) -> Iterator[int]:
    """Their output in turn, and their exit codes. Those that have finished meanwhile need no following."""
    from jsim_provider.cli.output import STREAMS, copy_output, follow_output

    for start in range(0, len(job_ids), _JOBS_A_LOOK):
        some = job_ids[start : start + _JOBS_A_LOOK]
        finished = {}
        if start:  # the first have only just been submitted
            finished = {job.id: job for job in client.jobs(*some, states=FINISHED)}
        for job_id in some:
            if job_id in finished:
                copy_output(client, job_id, STREAMS, None)
            else:
                follow_output(client.reconnector, job_id, STREAMS, None)
            yield exit_code_of(finished.get(job_id) or client.job(job_id))
