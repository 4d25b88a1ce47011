"""The verbs that act on jobs. Each takes job IDs and array IDs."""

import click

from jsim_provider.cli.common import command, connect, for_each
from jsim_provider.cli.watching import ids_argument
from jsim_provider.client.jobs import FINISHED


@command()
@ids_argument
@click.option("--kill", is_flag=True, help="Send KILL at once.")
def cancel(ids: tuple[str, ...], kill: bool) -> None:
    """End jobs: TERM, then KILL after the grace period."""
    client = connect()
    for_each(ids, lambda each: client.cancel(each, kill))


@command()
@ids_argument
def hold(ids: tuple[str, ...]) -> None:
    """Keep waiting jobs from starting."""
    for_each(ids, connect().hold)


@command()
@ids_argument
def release(ids: tuple[str, ...]) -> None:
    """Let held jobs start."""
    for_each(ids, connect().release)


@command()
@ids_argument
def suspend(ids: tuple[str, ...]) -> None:
    """Pause running jobs. They keep their slots."""
    for_each(ids, connect().suspend)


@command()
@ids_argument
def resume(ids: tuple[str, ...]) -> None:
    """Let suspended jobs go on."""
    for_each(ids, connect().resume)


@command()
@ids_argument
@click.argument("queue")
def move(ids: tuple[str, ...], queue: str) -> None:
    """Move waiting jobs to another queue."""
    client = connect()
    for_each(ids, lambda each: client.move(each, queue))


@command()
@ids_argument
@click.argument("value", metavar="PRIORITY", type=int)
def priority(ids: tuple[str, ...], value: int) -> None:
    """Change the priority of jobs."""
    client = connect()
    for_each(ids, lambda each: client.reprioritize(each, value))


@command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--finished", is_flag=True, help="All your finished jobs.")
def rm(ids: tuple[str, ...], finished: bool) -> None:
    """Delete jobs that are not running, and their output."""
    if bool(ids) == finished:
        raise click.UsageError("Give either IDs or --finished.")
    client = connect()
    chosen = ids or [job.id for job in client.jobs(owner=client.address.user, states=FINISHED, fields=["id"])]
    for_each(chosen, client.delete)
