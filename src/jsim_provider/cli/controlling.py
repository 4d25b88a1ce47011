"""The verbs that act on jobs. Each takes IDs, ranges and filters."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import click

from jsim_provider.cli.common import command, connect, exit_if_any
from jsim_provider.cli.printing import counted_jobs
from jsim_provider.cli.selecting import Selection, selects_jobs
from jsim_provider.client.records import FINISHED, UNFINISHED

_WAITING = ("pending", "scheduled", "blocked")


class _Action(NamedTuple):
    question: str
    report: str
    concerned: Sequence[str]  # the states of the jobs that it takes from a range or a filter


_ACTIONS = {
    "hold": _Action("Hold", "Held", _WAITING),
    "release": _Action("Release", "Released", ["held"]),
    "suspend": _Action("Suspend", "Suspended", ["running"]),
    "resume": _Action("Resume", "Resumed", ["suspended"]),
    "cancel": _Action("Cancel", "Cancelled", UNFINISHED),
    "kill": _Action("Kill", "Killed", UNFINISHED),
    "move": _Action("Move", "Moved", [*_WAITING, "held"]),
    "reprioritize": _Action("Change the priority of", "Changed the priority of", UNFINISHED),
}


def _control(name: str, selection: Selection, **arguments: Any) -> None:
    """Silent only where one job was named, and it was acted on."""
    client, action = connect(), _ACTIONS[name]
    ids = selection.chosen_ids(client, action.question, action.concerned)
    done = client.control_and_count(name, ids, **arguments)
    named = done.total + len(done.refusals)
    if done.total and (done.affected, named) != (1, 1):
        click.echo(f"{action.report} {done.affected:,} of {counted_jobs(named)}", err=True)
    exit_if_any(done.refusals)


@command()
@selects_jobs(asks=True)
@click.option("--kill", is_flag=True, help="Send KILL at once.")
def cancel(selection: Selection, kill: bool) -> None:
    """End jobs: TERM, then KILL after the grace period."""
    if kill:
        _control("kill", selection)
    else:
        _control("cancel", selection)


@command()
@selects_jobs(asks=True)
def hold(selection: Selection) -> None:
    """Keep waiting jobs from starting. Running ones go on."""
    _control("hold", selection)


@command()
@selects_jobs(asks=True)
def release(selection: Selection) -> None:
    """Let held jobs start."""
    _control("release", selection)


@command()
@selects_jobs(asks=True)
def suspend(selection: Selection) -> None:
    """Pause running jobs. They keep their slots."""
    _control("suspend", selection)


@command()
@selects_jobs(asks=True)
def resume(selection: Selection) -> None:
    """Let suspended jobs go on."""
    _control("resume", selection)


@command()
@selects_jobs(asks=True, sets_queue=True)
@click.argument("queue")
def move(selection: Selection, queue: str) -> None:
    """Move waiting jobs to another queue."""
    _control("move", selection, queue=queue)


@command()
@selects_jobs(asks=True)
@click.argument("value", metavar="PRIORITY", type=int)
def priority(selection: Selection, value: int) -> None:
    """Change the priority of jobs."""
    _control("reprioritize", selection, priority=value)


@command()
@selects_jobs(asks=True)
def rm(selection: Selection) -> None:
    """Delete jobs that are not running, and their output."""
    client = connect()
    ids = selection.chosen_ids(client, "Delete", [*FINISHED, *_WAITING, "held"])
    exit_if_any(client.control("delete", ids))
