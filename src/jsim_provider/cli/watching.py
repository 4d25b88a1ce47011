"""`jsim jobs`, `show`, `why` and `logs`."""

import gc
from collections import Counter, namedtuple
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import click

from jsim_provider.cli.common import command, connect, ids_argument, json_option, shell_words, state_folder
from jsim_provider.cli.printing import print_fields, print_json, print_json_list, print_table
from jsim_provider.cli.usage import print_contenders
from jsim_provider.client import Client, Job
from jsim_provider.client.jobs import FINISHED, UNFINISHED
from jsim_provider.client.translation import details_from
from jsim_provider.errors import NotFoundError
from jsim_provider.formats.printable import printable
from jsim_provider.formats.units import format_duration, format_size
from jsim_provider.options.declaration import Kind
from jsim_provider.options.lookup import DETAILS

_LISTED = ("id", "name", "queue", "owner", "state", "elapsed", "status")


def _duration(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return format_duration(seconds)


def _size(size: int | None) -> str | None:
    if size is None:
        return None
    return format_size(size)


def _cpu_time_used(job: Job) -> float | None:
    if not job.attempts:
        return None
    return job.cpu_time_used


def _named_jobs(client: Client, ids: Sequence[str], fields: Sequence[str] = Job._fields) -> list[Job]:
    """`fields` must hold id and array_id."""
    found = client.jobs(*ids, fields=fields)
    known = {job.id for job in found} | {job.array_id for job in found}
    for each in ids:
        if each.upper() not in known:
            raise NotFoundError(f"There is no job {each}")
    return found


@command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("-q", "--queue", help="Only this queue's.")
@click.option("-u", "--owner", help="Only this user's.")
@click.option(
    "-s", "--state", "states", multiple=True, type=click.Choice([*UNFINISHED, *FINISHED], case_sensitive=False)
)
@click.option("--unfinished", is_flag=True, help="Only those that wait or run.")
@json_option
def jobs(
    ids: tuple[str, ...],
    queue: str | None,
    owner: str | None,
    states: tuple[str, ...],
    unfinished: bool,
    as_json: bool,
) -> None:
    """List jobs."""
    gc.disable()  # rows have no cycles, and looking for some slows a long list
    fields: Sequence[str] = _LISTED
    if as_json:
        fields = Job._fields
    if unfinished:
        states += UNFINISHED
    client = connect()
    found = client.iter_jobs(*ids, queue=queue, owner=owner, states=states, fields=fields)
    first = next(found, None)
    if first:
        found = chain([first], found)
    elif queue:
        client.queue(queue)  # one that does not exist is an error
    if as_json:
        return print_json_list(found)
    rows = ((job.id, job.name, job.queue, job.owner, job.state, _duration(job.elapsed), job.status) for job in found)
    return print_table([field.upper() for field in _LISTED], rows)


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
@ids_argument
@json_option
def show(ids: tuple[str, ...], as_json: bool) -> None:
    """Show all about jobs."""
    client = connect()
    found = _named_jobs(client, ids)
    described = zip(found, _details_of_each(client, found), strict=True)
    if as_json:
        whole = namedtuple("whole", [*Job._fields, *details_from({})])  # type: ignore[misc]
        records = [whole._make((*job, *details.values())) for job, details in described]
        if ids == (found[0].id,):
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
                "Wall limit": _duration(job.wall_time or None),
                "CPU limit": _duration(job.cpu_time or None),
                "Memory limit": _size(job.memory or None),
                **_labelled(details),
                "Submitted": job.submitted_at,
                "Started": job.started_at,
                "Finished": job.finished_at,
                "Attempts": job.attempts,
                "Elapsed": _duration(job.elapsed),
                "CPU time": _duration(_cpu_time_used(job)),
                "Peak memory": _size(job.peak_memory),
            }
        )
    return None


@command()
@click.argument("job_id", metavar="ID")
def why(job_id: str) -> None:
    """Say why a job waits and which user goes next, or how it ended."""
    client = connect()
    found = _named_jobs(client, [job_id], ("id", "array_id", "state", "status"))
    for status, count in Counter(job.status for job in found).most_common():
        if found[0].id == job_id:
            click.echo(printable(status))
        else:
            click.echo(printable(f"{count} of {len(found)}: {status}"))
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


@command()
@click.argument("job_id", metavar="ID")
@click.option("-f", "--follow", is_flag=True, help="Go on until the job has finished.")
@click.option("--stdout", "stream", flag_value="stdout", help="Only its standard output.")
@click.option("--stderr", "stream", flag_value="stderr", help="Only its standard error.")
@click.option("--attempt", type=click.IntRange(1), help="Default: the latest.")
def logs(job_id: str, follow: bool, stream: str | None, attempt: int | None) -> None:
    """Print a job's output: standard output to ours, and standard error to ours. An array's jobs come in turn."""
    from jsim_provider.cli.output import STREAMS, copy_output, follow_output, notify
    from jsim_provider.cli.reconnecting import reconnecting, return_hint_for

    client = connect()
    streams: Sequence[str] = STREAMS
    if stream:
        streams = [stream]
    found = _named_jobs(client, [job_id], ("id", "array_id", "attempts", "finished_at", "stdout_file", "stderr_file"))
    follower = reconnecting(client, state_folder(), return_hint_for(job_id, "logs -f"), notify)
    if follow:
        client = follower
    for job in found:
        _name_output_files(job, streams)
        if follow and not job.is_finished:
            follow_output(follower.reconnector, job.id, streams, attempt)
        elif job.attempts or attempt or job.id == job_id:
            copy_output(client, job.id, streams, attempt)
