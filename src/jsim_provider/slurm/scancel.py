"""`scancel`: cancel jobs, or send a signal to them or their steps."""

import signal
from collections.abc import Iterator

from jsim_provider.client import Client
from jsim_provider.errors import InvalidError, JsimError, NotFoundError, RefusedError
from jsim_provider.languages.sbatch.syntax import Option
from jsim_provider.languages.sbatch.values import host_names, warning
from jsim_provider.slurm.cluster import Cluster, Filters
from jsim_provider.slurm.command_line import CLUSTERS, CommandLine, Values, flag, listing, user_name
from jsim_provider.slurm.job_ids import JobID, job_ids
from jsim_provider.slurm.jobs import SlurmJob, whole_arrays
from jsim_provider.slurm.reporting import complain, say
from jsim_provider.slurm.states import state_named
from jsim_provider.slurm.steps import BATCH
from jsim_provider.state_folder import StateFolder


def _signal_number(text: str) -> int:
    if not text.isalnum():
        raise InvalidError(f"{text[:80]!r} is not a signal, such as USR1")
    return warning(text).number


_FILTERS = [
    listing("user", "u", user_name),
    flag("me"),
    listing("name", "n"),
    listing("jobname"),
    listing("partition", "p"),
    listing("account", "A"),
    listing("qos", "q"),
    listing("wckey"),
    Option("nodelist", "w", host_names),
    listing("state", "t", state_named),
]
_COMMAND_LINE = CommandLine(
    "scancel [OPTIONS] [ID[_INDEX][.STEP]]...",
    [
        *_FILTERS,
        Option("signal", "s", _signal_number),
        flag("batch", "b"),
        flag("full", "f"),
        flag("quiet", "Q"),
        flag("verbose", "v"),
        flag("ctld"),  # every request goes to the server
        CLUSTERS,
    ],
    {
        "SCANCEL_USER": "user",
        "SCANCEL_NAME": "name",
        "SCANCEL_PARTITION": "partition",
        "SCANCEL_ACCOUNT": "account",
        "SCANCEL_QOS": "qos",
        "SCANCEL_STATE": "state",
    },
)


def main(words: list[str], folder: StateFolder) -> int:
    """Gives the exit code."""
    options, operands = _COMMAND_LINE.read(words)
    ids = [each for operand in operands for each in job_ids(operand)]
    if not ids and not _has_filters(options):
        raise InvalidError("No job identification provided")
    with Client(state_dir=folder.path) as client:
        problems = list(_act(Cluster(client), ids, options))
    for problem in problems:
        complain("scancel", problem)
    return int(bool(problems))


def _has_filters(options: Values) -> bool:
    """An empty one, as from a variable that is not set, must not select every job."""
    return any(options.get(option.name) for option in _FILTERS)


def _filters(cluster: Cluster, options: Values) -> Filters:
    for option in _FILTERS:
        if options.get(option.name) == []:
            raise InvalidError(f"--{option.name} has no value")
    users = options.get("user", [])
    if "me" in options:
        users = [cluster.client.address.user]
    return Filters(
        users=users,
        partitions=options.get("partition", []),
        names=options.get("name") or options.get("jobname") or [],
        nodes=options.get("nodelist", []),
        accounts=options.get("account", []),
        qos=options.get("qos", []),
        wckeys=options.get("wckey", []),
    )


def _in_wanted_state(jobs: list[SlurmJob], options: Values) -> list[SlurmJob]:
    unfinished = [each for each in jobs if not each.job.is_finished]
    if "state" in options:
        return [each for each in unfinished if each.state in options["state"]]
    return unfinished


def _act(cluster: Cluster, ids: list[JobID], options: Values) -> Iterator[str]:
    """Gives the problems."""
    filters = _filters(cluster, options)
    whole_jobs: list[SlurmJob] = []
    if not ids:
        whole_jobs = _in_wanted_state(cluster.unfinished(filters), options)
    for named, found in cluster.named(ids).items():
        jobs = _in_wanted_state(filters.pass_through(found), options)
        if all(each.job.is_finished for each in found):
            yield from _not_found(named, options)
        elif named.step:
            yield from _signal(cluster.client, jobs, options, named.step)
        else:
            whole_jobs += jobs
    if _is_cancellation(options):
        yield from _cancel(cluster, whole_jobs, ids, options)
    else:
        yield from _signal(cluster.client, whole_jobs, options, None)


def _is_cancellation(options: Values) -> bool:
    return bool(options.get("signal", signal.SIGKILL) == signal.SIGKILL)


def _not_found(named: JobID, options: Values) -> Iterator[str]:
    """A job that has gone needs no cancelling, so that alone is no error."""
    problem = f"Kill job error on job id {named.text}: Invalid job id specified"
    if "quiet" in options:
        return
    if _has_filters(options) or not _is_cancellation(options):
        yield problem
    elif "verbose" in options:
        complain("scancel", problem)


def _cancel(cluster: Cluster, jobs: list[SlurmJob], ids: list[JobID], options: Values) -> Iterator[str]:
    # The last first, or cancelling one job would only let the next start in its place.
    targets = [job_id for each in jobs for job_id in each.job_ids][::-1]
    if not _has_filters(options):
        targets = whole_arrays(jobs, ids)[::-1]
    if "verbose" in options:
        for target in targets:
            say(f"scancel: Terminating job {target.removeprefix('A')}")
    action = "cancel"
    if "signal" in options and options.keys() & {"batch", "full"}:
        action = "kill"
    for refusal in cluster.client.control(action, targets):
        if not isinstance(refusal, RefusedError | NotFoundError):  # which mean that it has just finished
            yield f"Kill job error: {refusal}"


def _signal(client: Client, jobs: list[SlurmJob], options: Values, step: str | None) -> Iterator[str]:
    running = [each for each in jobs if each.has_started]
    if jobs and not running:
        yield f"Kill job error on job id {jobs[0].id}: Job is pending execution"
    number = options.get("signal", signal.SIGKILL.value)
    for each in running:
        try:
            if step and step.isdecimal():
                client.signal(each.job.id, number, "steps", int(step))
            elif "full" in options:
                client.signal(each.job.id, number, "all")
            elif "batch" in options or step == BATCH:
                client.signal(each.job.id, number, "program")
            else:
                client.signal(each.job.id, number, "steps")
        except JsimError as error:
            yield f"Kill job error on job id {each.id}: {error}"
