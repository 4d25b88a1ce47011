"""`jsim usage`, and the order of users that `jsim why` shows."""

from datetime import datetime

import click

from jsim_provider.cli.common import command, connect, json_option
from jsim_provider.cli.parameters import PAST_TIME
from jsim_provider.cli.printing import print_json_list, print_table
from jsim_provider.client.accounting import Contender, Usage
from jsim_provider.formats.units import format_duration

_GIBIBYTE_HOUR = 2**30 * 3600


def _percent(part: float | None) -> str | None:
    if part is None:
        return None
    return f"{part:.0%}"


def _row(used: Usage) -> tuple[object, ...]:
    return (
        used.key,
        used.jobs,
        format_duration(round(used.wall_seconds)),
        format_duration(round(used.cpu_seconds)),
        _percent(used.cpu_efficiency),
        format_duration(round(used.gpu_seconds)),
        f"{used.memory_seconds / _GIBIBYTE_HOUR:.2f}",
        _percent(used.memory_efficiency),
    )


@command()
@click.option("--by", type=click.Choice(["owner", "queue", "name"]), default="owner", help="Default: owner.")
@click.option("--since", type=PAST_TIME, help="Only what ended from then on, such as 7d or 2030-01-31.")
@click.option("--until", type=PAST_TIME, help="Only what ended before then.")
@click.option("--owner", metavar="NAME", help="Only this user's jobs.")
@json_option
def usage(by: str, since: datetime | None, until: datetime | None, owner: str | None, as_json: bool) -> None:
    """Sum the CPU, GPU and memory time that jobs have used.

    It covers every attempt that has ended, also of deleted jobs. OF ASKED is the part of the CPUs,
    or of the memory, that jobs asked for and then used.
    """
    sums = connect().usage(by, since=since, until=until, owner=owner)
    if as_json:
        print_json_list({by: each.key} | each._asdict() for each in sums)
        return
    headings = [by.upper(), "JOBS", "RUN TIME", "CPU TIME", "OF ASKED", "GPU TIME", "MEMORY GiB-h", "OF ASKED"]
    print_table(headings, map(_row, sums))


def print_contenders(contenders: list[Contender]) -> None:
    """Nothing unless several users have a job ready."""
    if len(contenders) < 2:
        return
    click.echo("\nUsers take turns in this order: by priority, and then whoever has the smaller share of a resource.")
    rows = [
        (each.owner, each.job_id, each.priority, each.resource, _percent(each.held), _percent(each.recent))
        for each in contenders
    ]
    print_table(["USER", "NEXT JOB", "PRIORITY", "HAS MOST OF", "NOW", "LATELY"], rows)
