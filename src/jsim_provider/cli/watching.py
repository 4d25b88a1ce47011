"""`jsim show`, `why` and `logs`."""

import sys
from collections import Counter, namedtuple
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import click

from jsim_provider.cli.common import command, connect, json_option, shell_words, state_folder
from jsim_provider.cli.printing import duration_cell, print_fields, print_json, print_json_list, size_cell
from jsim_provider.cli.selecting import Selection, selects_jobs
from jsim_provider.cli.usage import print_contenders
from jsim_provider.client import Client, Job
from jsim_provider.client.translation import details_from
from jsim_provider.errors import NotFoundError
from jsim_provider.formats.printable import printable
from jsim_provider.formats.units import format_duration, format_size
from jsim_provider.options.declaration import Kind
from jsim_provider.options.lookup import DETAILS

_FOR_LOGS = ("id", "array_id", "array_index", "input", "attempts", "finished_at", "stdout_file", "stderr_file")


def _cpu_time_used(job: Job) -> float | None:
    if not job.attempts:
        return None
    return job.cpu_time_used


def _named_jobs(client: Client, ids: Sequence[str], fields: Sequence[str] = Job._fields) -> list[Job]:
    """`fields` must hold id and array_id."""
    found = client.jobs(ids, fields=fields)
    known = {job.id for job in found} | {job.array_id for job in found}
    for each in ids:
        if each.upper() not in known:
            raise NotFoundError(f"There is no job {each}")
    return found


def _is_one_job(selection: Selection) -> bool:
    """Whether what was typed can only ever name one, so that a script knows what it will get."""
    if len(selection.ids) != 1 or selection.has_filter:
        return False
    (text,) = selection.ids
    return text.isdigit() or ("_" in text and "-" not in text)


def _details_of_each(client: Client, found: list[Job]) -> Iterator[dict[str, Any]]:
    """The jobs of an array ask for the same kinds of things, so one that asks for none speaks for all in its queue."""
    plain: dict[tuple[str | None, str], dict[str, Any]] = {}
    for job in found:
        if job.arguments is None:  # withheld
            yield details_from({})
            continue
        details = plain.get((job.array_id, job.queue)) or client.details(job.id)
        if job.array_id and all(details[keyword] is None for keyword in DETAILS):
            plain[job.array_id, job.queue] = details
        yield details


def _labelled(details: dict[str, Any]) -> dict[str, Any]:
    """The lines that `jsim show` has for a job's details."""
    lines = {str(option.detail): _shown(option.kind, details[keyword]) for keyword, option in DETAILS.items()}
    if details["queue_network"]:
        lines["Network"] = f"{'; '.join(details['queue_network'])} (its queue's default)"
    return lines


def _shown(kind: Kind, value: Any) -> Any:
    if value is None:
        return None
    if kind in (Kind.SECONDS, Kind.MILLISECONDS):
        return format_duration(value)
    if kind is Kind.BYTES:
        return format_size(value)
    if kind is Kind.TEXTS:  # which may hold commas
        return "; ".join(value)
    return value


@command()
@selects_jobs()
@json_option
def show(selection: Selection, as_json: bool) -> None:
    """Show all about jobs."""
    client = connect()
    found = _named_jobs(client, selection.chosen_ids(client))
    described = zip(found, _details_of_each(client, found), strict=True)
    if as_json:
        whole = namedtuple("whole", [*Job._fields, *details_from({})])  # type: ignore[misc]
        records = [whole._make((*job, *details.values())) for job, details in described]
        if _is_one_job(selection):
            return print_json(records[0])
        return print_json_list(records)
    for job, details in described:
        if job is not found[0]:
            click.echo()
        print_fields(
            {
                "ID": job.id,
                "Name": job.name,
                "State": job.state,
                "Status": job.status,
                "Exit code": job.exit_code,
                "Signal": job.exit_signal,
                "Command": shell_words(job.executable, job.arguments),
                "Input": job.input,
                "Directory": job.working_directory,
                "Output file": job.stdout_file,
                "Error file": job.stderr_file,
                "Queue": job.queue,
                "Host": job.execution_host,
                "GPUs": job.gpus,
                "Backend's ID": job.backend_job_id,
                "Owner": job.owner,
                "Priority": job.priority,
                "Array": job.array_id and f"{job.array_id}, index {job.array_index}",
                "Scheduling": job.scheduling,
                "Not before": job.start_at,
                "Deadline": job.deadline,
                "Wall limit": duration_cell(job.wall_time or None),
                "CPU limit": duration_cell(job.cpu_time or None),
                "Memory limit": size_cell(job.memory or None),
                **_labelled(details),
                "Submitted": job.submitted_at,
                "Started": job.started_at,
                "Finished": job.finished_at,
                "Attempts": job.attempts,
                "Elapsed": duration_cell(job.elapsed),
                "CPU time": duration_cell(_cpu_time_used(job)),
                "Peak memory": size_cell(job.peak_memory),
            }
        )
    return None


@command()
@selects_jobs()
def why(selection: Selection) -> None:
    """Say why a job waits and which user goes next, or how it ended."""
    client = connect()
    found = _named_jobs(client, selection.chosen_ids(client), ("id", "array_id", "state", "status"))
    for status, count in Counter(job.status for job in found).most_common():
        if _is_one_job(selection):
            click.echo(printable(status))
        else:
            click.echo(printable(f"{count:,} of {len(found):,}: {status}"))
    pending = next((job for job in found if job.state == "pending"), None)
    if pending:
        print_contenders(client.contenders(pending))


def _name_output_files(job: Job, streams: Sequence[str]) -> None:
    """What goes to a file is not among the logs, which would otherwise just seem empty."""
    files = {"stdout": job.stdout_file, "stderr": job.stderr_file}
    for path in dict.fromkeys(files[stream] for stream in streams):
        if path:
            sent = " and ".join(stream for stream in streams if files[stream] == path)
            click.echo(f"jsim: job {job.id} sends {sent} to {printable(path)}", err=True)


def _label(job: Job) -> bytes:
    """What tells a job's lines from those of the others."""
    label = job.id
    if job.input is not None:
        label = job.input
    elif job.array_id:
        label = f"{job.array_id}_{job.array_index}"
    return f"{printable(label)}\t".encode()


@command()
@click.option("-f", "--follow", is_flag=True, help="Go on until the job has finished.")
@click.option("--stdout", "stream", flag_value="stdout", help="Only its standard output.")
@click.option("--stderr", "stream", flag_value="stderr", help="Only its standard error.")
@click.option("--attempt", type=click.IntRange(1), help="Default: the latest.")
@click.option("--tail", type=click.IntRange(0, 2**32 - 1), metavar="N", help="Only the last N lines of each stream.")
@click.option(
    "--label/--no-label",
    "has_labels",
    default=None,
    help="Begin each line with its job's input or ID. Default: for several jobs on a terminal.",
)
@selects_jobs()
def logs(
    selection: Selection,
    follow: bool,
    stream: str | None,
    attempt: int | None,
    tail: int | None,
    has_labels: bool | None,
) -> None:
    """Print a job's output: standard output to ours, and standard error to ours. Several jobs come in turn."""
    from jsim_provider.cli.output import STREAMS, Excerpt, copy_output, follow_output, notify, write_output
    from jsim_provider.cli.reconnecting import reconnecting, return_hint_of

    client = connect()
    streams: Sequence[str] = STREAMS
    if stream:
        streams = [stream]
    follower = reconnecting(client, state_folder(), return_hint_of(selection, "logs -f"), notify)
    if follow:
        client.wait(timeout=0)  # a server that is not there to begin with is not waited for
        client = follower
    found = _named_jobs(client, selection.chosen_ids(client), _FOR_LOGS)
    if has_labels is None:
        has_labels = sys.stdout.isatty() and not _is_one_job(selection)
    if not (follow or attempt or _is_one_job(selection)):
        found = [job for job in found if job.attempts or job.stdout_file or job.stderr_file]
    outputs: Iterator[list[bytes] | None] = repeat(None)
    if len(found) > 1 and attempt is None:
        outputs = client.short_outputs([job.id for job in found], streams, tail=tail)
    for job, output in zip(found, outputs, strict=False):
        _name_output_files(job, streams)
        excerpt = Excerpt(attempt, tail)
        if has_labels:
            excerpt = Excerpt(attempt, tail, _label(job))
        if output is not None:
            write_output(output, excerpt.label)
        elif follow and not job.is_finished:
            follow_output(follower.reconnector, job.id, streams, excerpt)
        else:
            copy_output(client, job.id, streams, excerpt)
