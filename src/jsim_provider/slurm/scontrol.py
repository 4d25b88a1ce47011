"""`scontrol`: show jobs, partitions and the node, and act on jobs."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from jsim_provider.client import Client, Queue
from jsim_provider.errors import InvalidError
from jsim_provider.languages.sbatch import values
from jsim_provider.slurm import scontrol_show
from jsim_provider.slurm.cluster import Cluster, Filters
from jsim_provider.slurm.command_line import CLUSTERS, CommandLine, flag
from jsim_provider.slurm.job_ids import JobID, job_ids
from jsim_provider.slurm.jobs import SlurmJob, whole_arrays
from jsim_provider.slurm.reporting import SLURM_VERSION, BareError, say
from jsim_provider.state_folder import StateFolder

_COMMAND_LINE = CommandLine(
    "scontrol [OPTIONS] show job|partition|node|config|hostnames|hostlist [NAME]\n"
    "       scontrol hold|uhold|release|suspend|resume|requeue ID...\n"
    "       scontrol update JobId=ID Partition=|TimeLimit=|NumCPUs=|MinMemoryNode=|Nice=\n"
    "       scontrol ping|version",
    # Every partition, and all that we know, is shown in any case.
    [flag("oneliner", "o"), flag("all", "a"), flag("details", "d"), flag("local"), CLUSTERS],
)
_PENDING = "Job is pending execution"
# For each of the server's actions: the states of the jobs that it is for, and what Slurm says of a job in another.
# It says nothing where the job is already as it should be.
_ACTIONS: dict[str, tuple[tuple[str, ...], dict[str, str]]] = {
    "hold": (("PENDING",), {}),
    "release": (("PENDING",), {}),
    "suspend": (("RUNNING",), {"PENDING": _PENDING, "SUSPENDED": "Job is not running"}),
    "resume": (("SUSPENDED",), {"PENDING": _PENDING, "RUNNING": "Job is not suspended"}),
    "requeue": (("RUNNING", "SUSPENDED", "COMPLETING"), {"PENDING": _PENDING}),
}


class _TimeChange(NamedTuple):
    """So much more than a job's present time limit, or less if negative."""

    seconds: int


def _time_limit(text: str) -> int | _TimeChange:
    if text.startswith("+"):
        return _TimeChange(values.time_limit(text[1:]))
    if text.startswith("-"):
        return _TimeChange(-values.time_limit(text[1:]))
    return values.time_limit(text)


# What `update` can change: Slurm's name for it, the client's, and the reader of its value.
_CHANGEABLE: dict[str, tuple[str, Callable[[str], Any]]] = {
    "Partition": ("queue", str),
    "TimeLimit": ("wall_time", _time_limit),
    "NumCPUs": ("cpus", values.count),
    "MinMemoryNode": ("memory", values.size),
    "Nice": ("priority", values.niceness),
}
_CHANGES = {name.lower(): change for name, change in _CHANGEABLE.items()}


def main(words: list[str], folder: StateFolder) -> int:
    """Gives the exit code."""
    options, operands = _COMMAND_LINE.read(words)
    if not operands:
        raise InvalidError("Give a command, such as `show job`; there is no interactive mode")
    keyword = _keyword(operands[0], ["show", "update", "uhold", *_ACTIONS, "ping", "version"])
    arguments = operands[1:]
    if keyword is None:
        raise BareError(f"invalid keyword: {operands[0][:80]}")
    if keyword == "version":
        print(f"slurm {SLURM_VERSION}")
        return 0
    if keyword != "ping" and not arguments:
        raise BareError(f"too few arguments for keyword:{keyword}")
    if keyword == "show":
        _show(arguments, folder, "oneliner" in options)
        return 0
    if keyword == "requeue" and "JSIM_JOB_ID" in os.environ:
        # A job that requeues itself is sent TERM before we have the answer, and its program awaits our exit code.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with Client(state_dir=folder.path) as client:
        problems = list(_act(Cluster(client), keyword, arguments))
    for problem in problems:
        say(problem)
    return int(bool(problems))


def _keyword(word: str, known: Iterable[str]) -> str | None:
    """A word may be in any case, and cut short to three letters."""
    for keyword in known:
        if len(word) >= 3 and keyword.startswith(word.lower()):
            return keyword
    return None


def _show(arguments: list[str], folder: StateFolder, one_line: bool) -> None:
    word, *names = [*arguments[0].split("=", 1), *arguments[1:]]
    entity = _keyword(word, ["config", *scontrol_show.RECORDS, *scontrol_show.HOST_LISTS])
    if entity is None:
        raise BareError(f"invalid entity:{word[:80]} for keyword:show ")
    if len(names) > 1:
        raise BareError("too many arguments for keyword:show")
    name = next(iter(names), None)
    if entity in scontrol_show.HOST_LISTS:
        print(scontrol_show.HOST_LISTS[entity](name))
        return
    with Client(state_dir=folder.path) as client:
        if entity == "config":
            scontrol_show.print_configuration(Cluster(client))
        else:
            scontrol_show.print_records(scontrol_show.RECORDS[entity](Cluster(client), name), one_line)


def _act(cluster: Cluster, keyword: str, arguments: list[str]) -> Iterator[str]:
    """Gives the problems."""
    if keyword == "ping":
        print(f"Slurmctld(primary) at {cluster.node} is UP")
    elif keyword == "update":
        yield from _update(cluster, arguments)
    else:
        action = keyword.replace("uhold", "hold")
        ids = [each for argument in arguments for each in _ids(cluster, argument)]
        for named, jobs in cluster.named(ids).items():
            yield from _control(cluster.client, action, named, jobs)


def _ids(cluster: Cluster, argument: str) -> list[JobID]:
    key, equals, value = argument.partition("=")
    if equals and key.lower() in ("name", "jobname"):
        jobs = cluster.unfinished(Filters(users=[cluster.client.address.user], names=[value]))
        return job_ids(",".join(each.id for each in jobs))
    if equals and key.lower() in ("job", "jobid"):
        return job_ids(value)
    return job_ids(argument)


def _obstacle(named: JobID, jobs: list[SlurmJob]) -> str | None:
    if not jobs or named.step:
        return f"Invalid job id specified for job {named.text}"
    if all(each.job.is_finished for each in jobs):
        return f"Job has already finished for job {named.text}"
    return None


def _control(client: Client, action: str, named: JobID, jobs: list[SlurmJob]) -> Iterator[str]:
    # An array's first job has the array's number, and means only itself by `scontrol requeue $SLURM_JOB_ID`.
    if action == "requeue" and named.text == os.environ.get("JSIM_JOB_ID"):
        jobs = [each for each in jobs if each.job.id == named.text]
    if action == "requeue" and jobs and not named.step:
        if not all(each.may_requeue for each in jobs):
            yield f"Requested operation is presently disabled for job {named.text}"
            return
        finished = [each.job.id for each in jobs if each.job.is_finished]
        for refusal in client.rerun_many(finished).refusals:
            yield f"{refusal} for job {named.text}"
        if len(finished) == len(jobs):
            return
    obstacle = _obstacle(named, jobs)
    if obstacle:
        yield obstacle
        return
    states, refusals = _ACTIONS[action]
    unfinished = [each for each in jobs if not each.job.is_finished]
    chosen = [each for each in unfinished if each.state in states]
    if not chosen and unfinished[0].state in refusals:
        yield f"{refusals[unfinished[0].state]} for job {named.text}"
    targets = [job_id for each in chosen for job_id in each.job_ids]
    if action != "requeue":  # which must not take in the jobs that were just run again
        targets = whole_arrays(chosen, [named])
    for refusal in client.control(action, targets):
        yield f"{refusal} for job {named.text}"


def _assignments(arguments: list[str]) -> Iterator[tuple[str, str]]:
    """Each key and its value. `job 12` is `job=12`, and `TimeLimit+=5` is `TimeLimit=+5`."""
    words = iter(arguments)
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            value = next(words, "")
        if key.lower() in ("timelimit+", "timelimit-"):
            key, value = key[:-1], key[-1] + value
        yield key, value


def _read_update(arguments: list[str]) -> tuple[list[JobID], dict[str, Any]]:
    ids: list[JobID] = []
    terms: dict[str, Any] = {}
    for key, value in _assignments(arguments):
        if key.lower() in ("job", "jobid"):
            ids += job_ids(value)
        elif key.lower() in _CHANGES:
            keyword, read = _CHANGES[key.lower()]
            terms[keyword] = read(value)
        else:
            raise InvalidError(f"{key[:80]} can't be changed, but only a job's {', '.join(_CHANGEABLE)}")
    if not ids or not terms:
        raise InvalidError("Give JobId=ID and what to change")
    return ids, terms


def _update(cluster: Cluster, arguments: list[str]) -> Iterator[str]:
    ids, terms = _read_update(arguments)
    for named, jobs in cluster.named(ids).items():
        chosen = [each for each in jobs if each.state == "PENDING"]
        if terms.keys() <= {"wall_time", "priority"}:
            chosen = [each for each in jobs if not each.job.is_finished]
        if not chosen or named.step:
            yield _obstacle(named, jobs) or f"Job is no longer pending execution for job {named.text}"
            continue
        changes = dict(terms)
        if isinstance(terms.get("wall_time"), _TimeChange):
            changes["wall_time"] = _changed_limit(chosen, terms["wall_time"])
        if "priority" in terms:
            queue = cluster.client.queue(terms.get("queue", chosen[0].job.queue))
            changes["priority"] = _priority(queue, terms["priority"])
        for refusal in cluster.client.modify_many(whole_arrays(chosen, [named]), **changes).refusals:
            yield f"{refusal} for job {named.text}"


def _changed_limit(jobs: list[SlurmJob], change: _TimeChange) -> int:
    limit, *others = {each.time_limit for each in jobs}
    if others:
        raise InvalidError("These jobs have different time limits; change them one by one")
    if limit is None:
        raise InvalidError("The job has no time limit to add to or take from")
    if limit + change.seconds <= 0:
        raise InvalidError("That would take away all of the job's time limit")
    return limit + change.seconds


def _priority(queue: Queue, nice: int) -> int:
    least, most = sorted((queue.priority_high, queue.priority_low))
    if queue.priority_high > queue.priority_low:
        nice = -nice
    return min(max(queue.default_priority + nice, least), most)
