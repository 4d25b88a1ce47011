"""`jsim recur`."""

from typing import Any

import click

from jsim_provider.cli.common import command, connect, json_option, options, shell_words
from jsim_provider.cli.job_options import job_settings, run_flags
from jsim_provider.cli.parameters import DURATION, TIME, or_none
from jsim_provider.cli.printing import print_fields, print_json, print_json_list, print_table
from jsim_provider.client import RecurringJob
from jsim_provider.formats.units import format_duration

_settings = options(
    click.argument("name"),
    click.option("--cron", metavar="EXPRESSION", help="Such as '30 2 * * mon-fri' or @daily."),
    click.option("--every", type=DURATION, help="The time between runs."),
    click.option("--first-at", type=TIME, help="With --every. Default: one interval from now."),
    click.option("--until", type=or_none(TIME), help="No run after this."),
    click.option("--max-runs", type=or_none(click.INT), help="How many runs in all."),
    click.option("--overlap/--no-overlap", "allow_overlap", help="Run while the last run is unfinished. Default: no."),
    click.option("--catch-up/--no-catch-up", help="Make up for missed runs with one. Default: yes."),
    run_flags,
    click.argument("words", metavar="[-- CMD [ARG]...]", nargs=-1),
)


def _schedule(job: RecurringJob) -> str:
    if job.cron:
        return job.cron
    if job.every:
        return f"every {format_duration(job.every)}"
    return "Run* properties"


def _next_times(job: RecurringJob) -> list[str]:
    from jsim_provider.batch.calendar import time_zone

    times = [
        moment.astimezone(time_zone(job.time_zone)).strftime("%a %Y-%m-%d %H:%M:%S %Z") for moment in job.next_times
    ]
    if times:
        return times
    if job.paused:
        return ["paused"]
    return ["never"]


def _runs(job: RecurringJob) -> str:
    if job.max_runs:
        return f"{job.runs} of {job.max_runs}"
    return str(job.runs)


def _describe(job: RecurringJob) -> None:
    first, *later = _next_times(job)
    print_fields(
        {
            "Name": job.name,
            "Owner": job.owner,
            "Command": shell_words(job.executable, job.arguments),
            "Queue": job.queue,
            "Schedule": f"{_schedule(job)} ({job.time_zone})",
            "Overlap": job.allow_overlap,
            "Catch up": job.catch_up,
            "Until": job.until,
            "Runs": _runs(job),
            "Last job": job.last_job,
            "Skipped": job.last_skip_reason,
            "Next": first,
            "Then": ", ".join(later) or None,
        }
    )


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def recur(context: click.Context, as_json: bool) -> None:
    """Recurring jobs and their next times. Another user's is named USER/NAME."""
    if context.invoked_subcommand is None:
        context.invoke(list_recurring, as_json=as_json)


@command("list", recur)
@json_option
def list_recurring(as_json: bool) -> None:
    """List recurring jobs."""
    jobs = connect().recurring_jobs()
    if as_json:
        return print_json_list(jobs)
    rows = [
        (job.name, job.owner, _schedule(job), job.runs, job.last_job, ", ".join(_next_times(job)[:2])) for job in jobs
    ]
    return print_table(["NAME", "OWNER", "SCHEDULE", "RUNS", "LAST JOB", "NEXT"], rows)


@command("show", recur)
@click.argument("name")
@json_option
def show(name: str, as_json: bool) -> None:
    """Show a recurring job and its next five times."""
    job = connect().recurring_job(name)
    if as_json:
        print_json(job)
    else:
        _describe(job)


@command("add", recur)
@_settings
def add(name: str, words: tuple[str, ...], **typed: Any) -> None:
    """Add a recurring job, with --cron or --every."""
    if not words or (typed["cron"] is None) == (typed["every"] is None):
        raise click.UsageError("Give either --cron or --every, and a command after --.")
    client = connect()
    client.create_recurring(name, words, **job_settings(typed))
    _describe(client.recurring_job(name))


@command("set", recur)
@_settings
def change(name: str, words: tuple[str, ...], **typed: Any) -> None:
    """Change a recurring job. --env adds to its environment, and --clean-env empties that first."""
    client = connect()
    settings = job_settings(typed, is_new=False)
    if typed["clean_env"]:
        client.modify_recurring(name, environment={})
    client.modify_recurring(name, words, **settings)
    _describe(client.recurring_job(name))


@command("pause", recur)
@click.argument("name")
def pause(name: str) -> None:
    """Pass over its runs until it is resumed."""
    connect().modify_recurring(name, paused=True)


@command("resume", recur)
@click.argument("name")
def resume(name: str) -> None:
    """Go on from its next time."""
    connect().modify_recurring(name, paused=False)


@command("rm", recur)
@click.argument("name")
def remove(name: str) -> None:
    """Delete a recurring job. The jobs it made stay."""
    connect().delete_recurring(name)
