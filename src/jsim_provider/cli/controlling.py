"""The verbs that act on jobs. Each takes job IDs and array IDs."""

from typing import Any

import click

from jsim_provider.cli.common import command, connect, exit_if_any, ids_argument
from jsim_provider.cli.printing import counted_jobs
from jsim_provider.client.jobs import FINISHED

_DONE = {
    "hold": "Held",
    "release": "Released",
    "suspend": "Suspended",
    "resume": "Resumed",
    "cancel": "Cancelled",
    "kill": "Killed",
    "move": "Moved",
    "reprioritize": "Changed the priority of",
}


def _control(action: str, ids: tuple[str, ...], **arguments: Any) -> None:
    """Silent only where one job was named, and it was acted on."""
    done = connect().control_and_count(action, ids, **arguments)
    named = done.total + len(done.refusals)
    if done.total and (done.affected, named) != (1, 1):
        click.echo(f"{_DONE[action]} {done.affected} of {counted_jobs(named)}", err=True)
    exit_if_any(done.refusals)


@command()
@ids_argument
@click.option("--kill", is_flag=True, help="Send KILL at once.")
def cancel(ids: tuple[str, ...], kill: bool) -> None:
    """End jobs: TERM, then KILL after the grace period."""
    if kill:
        _control("kill", ids)
    else:
        _control("cancel", ids)


@command()
@ids_argument
def hold(ids: tuple[str, ...]) -> None:
    """Keep waiting jobs from starting. Running ones go on."""
    _control("hold", ids)


@command()
@ids_argument
def release(ids: tuple[str, ...]) -> None:
    """Let held jobs start."""
    _control("release", ids)


@command()
@ids_argument
def suspend(ids: tuple[str, ...]) -> None:
    """Pause running jobs. They keep their slots."""
    _control("suspend", ids)


@command()
@ids_argument
def resume(ids: tuple[str, ...]) -> None:
    """Let suspended jobs go on."""
    _control("resume", ids)


@command()
@ids_argument
@click.argument("queue")
def move(ids: tuple[str, ...], queue: str) -> None:
    """Move waiting jobs to another queue."""
    _control("move", ids, queue=queue)


@command()
@ids_argument
@click.argument("value", metavar="PRIORITY", type=int)
def priority(ids: tuple[str, ...], value: int) -> None:
    """Change the priority of jobs."""
    _control("reprioritize", ids, priority=value)


@command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--finished", is_flag=True, help="All your finished jobs.")
def rm(ids: tuple[str, ...], finished: bool) -> None:
    """Delete jobs that are not running, and their output."""
    if bool(ids) == finished:
        raise click.UsageError("Give either IDs or --finished.")
    client = connect()
    chosen = ids or [job.id for job in client.iter_jobs(owner=client.address.user, states=FINISHED, fields=["id"])]
    exit_if_any(client.control("delete", chosen))
