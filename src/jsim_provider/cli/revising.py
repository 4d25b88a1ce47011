"""`jsim rerun` and `jsim modify`."""

from collections.abc import Sequence
from typing import Any

import click

from jsim_provider.cli.common import command, connect, exit_if_any
from jsim_provider.cli.job_options import changeable_flags, job_settings
from jsim_provider.cli.printing import counted_jobs
from jsim_provider.cli.selecting import Selection, selects_jobs
from jsim_provider.client.records import FINISHED, UNFINISHED


@command()
@selects_jobs(asks=True, sets_queue=True)
@click.option("--failed", is_flag=True, help="Only those that failed or were cancelled.")
@changeable_flags
def rerun(selection: Selection, failed: bool, **typed: Any) -> None:
    """Run finished jobs again, as new attempts.

    They keep their IDs and their earlier output. Terms that you give replace theirs; the others stay.
    Jobs that failed only because they waited for them wait again.
    """
    terms = job_settings(typed, is_new=False)
    concerned: Sequence[str] = FINISHED
    if failed:
        concerned = ("failed", "cancelled")
    client = connect()
    done = client.rerun_many(selection.chosen_ids(client, "Run again", concerned), failed=failed, **terms)
    if done.total:
        summary = f"Running {done.affected:,} of {counted_jobs(done.total + len(done.refusals))} again"
        if done.revived:
            summary += f", and {counted_jobs(done.revived)} that had waited in vain"
        click.echo(summary, err=True)
    exit_if_any(done.refusals)


@command()
@selects_jobs(asks=True, sets_queue=True)
@changeable_flags
def modify(selection: Selection, **typed: Any) -> None:
    """Change the terms of waiting jobs, or the wall time of running ones.

    A term that you don't give stays as it is, and a limit of 0 is none.
    """
    terms = job_settings(typed, is_new=False)
    if not terms:
        raise click.UsageError("Give at least one term to change, such as --wall-time 2h.")
    client = connect()
    done = client.modify_many(selection.chosen_ids(client, "Change", UNFINISHED), **terms)
    named = done.total + len(done.refusals)
    if done.total and (done.affected, named) != (1, 1):
        click.echo(f"Changed {done.affected:,} of {counted_jobs(named)}", err=True)
    exit_if_any(done.refusals)
