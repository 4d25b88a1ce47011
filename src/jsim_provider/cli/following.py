"""What `jsim run` does once it has submitted."""

import signal
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import repeat

import click

from jsim_provider.cli.exit_codes import exit_code_of
from jsim_provider.cli.output import STREAMS, follow_output, interject, notify, write_output
from jsim_provider.cli.printing import ServerLostError
from jsim_provider.cli.reconnecting import ReconnectingClient, reconnecting, return_hint_for
from jsim_provider.cli.wait import mark_reported
from jsim_provider.cli.wait_notice import explain_a_long_wait
from jsim_provider.client import Client, Submitted
from jsim_provider.client.calls import batches
from jsim_provider.errors import RefusedError
from jsim_provider.state_folder import StateFolder

_JOBS_A_LOOK = 100
_CANCELLING_SECONDS = 1


def stay_with(client: Client, folder: StateFolder, submitted: Submitted) -> int:
    """Attach to the job or copy its output until it ends, and give its exit code: of an array, the first but 0.

    KeyboardInterrupt cancels it. A server that restarts is found again through `folder`; raises ServerLostError if not.
    """
    attaches = bool(submitted.inout or submitted.x11)
    if attaches:
        follower = reconnecting(client, folder, return_hint_for(submitted.id, "attach"), interject)
    else:
        follower = reconnecting(client, folder, return_hint_for(submitted.id, "logs -f"), notify)
    try:
        if attaches:
            codes = [_attach(follower, submitted)]
        else:
            explain_a_long_wait(follower.reconnector, submitted.job_ids[0])
            codes = list(_follow_each(follower, submitted.job_ids))
    except KeyboardInterrupt:
        _cancel(follower, submitted.id)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _cancel(follower, submitted.id)
        return 128 + signal.SIGPIPE
    mark_reported(follower, follower.start_wait(submitted.id))
    return next(filter(None, codes), 0)


def _attach(client: ReconnectingClient, submitted: Submitted) -> int:
    """The job's exit code. If the session ends before the job does, so does this process."""
    from jsim_provider.cli.interactive import attach_to, say_if_waiting

    say_if_waiting(client.job(submitted.id))
    detach_code = attach_to(client, submitted.id, submitted.inout)
    if detach_code:
        sys.exit(detach_code)
    return exit_code_of(client.job(submitted.id))


def _cancel(client: ReconnectingClient, job_id: str) -> None:
    client.reconnector.deadline = time.monotonic() + _CANCELLING_SECONDS
    try:
        client.repeatable(partial(client.cancel, job_id))
    except RefusedError:  # it has just finished
        pass
    except ServerLostError:
        click.echo(f"jsim: The server does not answer, so the job goes on; `jsim cancel {job_id}` ends it", err=True)
        return
    mark_reported(client, client.start_wait(job_id))


def _follow_each(client: ReconnectingClient, job_ids: list[str]) -> Iterator[int]:
    """Their output in turn, and then their exit codes. Those that have finished meanwhile need no following."""
    outputs: Iterator[list[bytes] | None] = repeat(None)
    if len(job_ids) > 1:
        outputs = client.short_outputs(job_ids, STREAMS)
    for some in batches(job_ids, _JOBS_A_LOOK):
        for job_id, output in zip(some, outputs, strict=False):
            if output is None:
                follow_output(client.reconnector, job_id, STREAMS)
            else:
                write_output(output)
        finished = {job.id: job for job in client.jobs(*some)}
        for job_id in some:
            yield exit_code_of(finished.get(job_id) or client.job(job_id))
