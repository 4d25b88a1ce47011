"""`squeue`: the jobs that wait or run."""

import time

from jsim_provider.client import Client
from jsim_provider.errors import InvalidError
from jsim_provider.languages.sbatch.syntax import Option, Takes
from jsim_provider.languages.sbatch.values import CLUSTER_NAME, count, host_names
from jsim_provider.slurm.cluster import Cluster, Filters
from jsim_provider.slurm.command_line import CLUSTERS, CommandLine, Values, flag, listing, user_name
from jsim_provider.slurm.job_ids import JobID, job_ids
from jsim_provider.slurm.jobs import SlurmJob
from jsim_provider.slurm.reporting import BareError
from jsim_provider.slurm.squeue_fields import STEP_FIELDS, job_fields
from jsim_provider.slurm.states import ABBREVIATIONS, ACTIVE, state_named
from jsim_provider.slurm.steps import steps_of, wanted_steps
from jsim_provider.state_folder import StateFolder

_DEFAULT = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
_LONG = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
_START = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
_STEPS = "%.15i %.8j %.9P %.8u %.9M %N"


def _states(text: str) -> set[str]:
    if text.lower() == "all":
        return set(ABBREVIATIONS)
    return {state_named(each) for each in text.split(",")}


_COMMAND_LINE = CommandLine(
    "squeue [OPTIONS]",
    [
        Option("jobs", "j", job_ids, Takes.OPTIONAL_VALUE),
        Option("steps", "s", job_ids, Takes.OPTIONAL_VALUE),
        Option("states", "t", _states),
        listing("user", "u", user_name),
        listing("users", None, user_name),
        flag("me"),
        listing("partition", "p"),
        listing("partitions"),
        listing("name", "n"),
        listing("account", "A"),
        listing("qos", "q"),
        Option("nodelist", "w", host_names),
        Option("format", "o"),
        Option("Format", "O"),
        Option("sort", "S"),
        Option("iterate", "i", count),
        flag("noheader", "h"),
        flag("long", "l"),
        flag("array", "r"),
        flag("start"),
        CLUSTERS,
        # No partition is hidden, and there is one cluster.
        flag("all", "a"),
        flag("hide"),
        flag("local"),
    ],
    {
        "SQUEUE_FORMAT": "format",
        "SQUEUE_FORMAT2": "Format",
        "SQUEUE_SORT": "sort",
        "SQUEUE_STATES": "states",
        "SQUEUE_USERS": "user",
        "SQUEUE_PARTITION": "partition",
        "SQUEUE_NAMES": "name",
        "SQUEUE_ACCOUNT": "account",
        "SQUEUE_QOS": "qos",
        "SQUEUE_ARRAY": "array",
    },
)


def main(words: list[str], folder: StateFolder) -> int:
    """Gives the exit code."""
    options, operands = _COMMAND_LINE.read(words)
    _take_ids(options, operands)
    with Client(state_dir=folder.path) as client:
        _show(client, options)
        while "iterate" in options:
            print(flush=True)
            time.sleep(options["iterate"])
            _show(client, options)
    return 0


def _take_ids(options: Values, operands: list[str]) -> None:
    """The list of -j or -s may be a word of its own."""
    for name in ("jobs", "steps"):
        if operands and options.get(name) == []:
            options[name] = job_ids(operands.pop(0))
    if operands:
        raise InvalidError(f"Unrecognized option: {operands[0][:80]}")


def _show(client: Client, options: Values) -> None:
    cluster = Cluster(client, folds="array" not in options)
    jobs = _selected(cluster, options)
    has_heading = "noheader" not in options
    if has_heading and options.keys() & {"long", "iterate"}:
        print(time.strftime("%a %b %d %H:%M:%S %Y"))
    if has_heading and "clusters" in options:
        print(f"CLUSTER: {CLUSTER_NAME}")
    if "steps" in options:
        _show_steps(cluster, jobs, options)
        return
    default, order = _DEFAULT, "P,t,-p"
    if "start" in options:
        default, order = _START, "S"
    elif "long" in options:
        default = _LONG
    fields = job_fields(cluster)
    fields.sort(jobs, options.get("sort", order))
    fields.chosen(options, default).print(jobs, has_heading)


def _selected(cluster: Cluster, options: Values) -> list[SlurmJob]:
    users = options.get("user") or options.get("users") or []
    if "me" in options:
        users = [cluster.client.address.user]
    filters = Filters(
        users=users,
        partitions=options.get("partition") or options.get("partitions") or [],
        names=options.get("name", []),
        nodes=options.get("nodelist", []),
        accounts=options.get("account", []),
        qos=options.get("qos", []),
    )
    states = options.get("states", ACTIVE)
    if "start" in options:
        states = options.get("states", {"PENDING"})
    ids: list[JobID] = options.get("jobs") or options.get("steps") or []
    if ids:
        jobs = cluster.all_named(ids)
        if len(ids) == 1 and not jobs:
            raise BareError("slurm_load_jobs error: Invalid job id specified")
        jobs = filters.pass_through(jobs)
    elif states <= ACTIVE:
        jobs = cluster.unfinished(filters)
    else:
        jobs = cluster.recent(filters)
    return [each for each in jobs if each.state in states]


def _show_steps(cluster: Cluster, jobs: list[SlurmJob], options: Values) -> None:
    steps = [step for some in steps_of(cluster, jobs).values() for step in some if step.finished_at is None]
    if options["steps"]:
        wanted = wanted_steps(cluster, options["steps"])
        steps = [step for step in steps if wanted[step.of.job.id] & {None, step.label}]
    STEP_FIELDS.sort(steps, options.get("sort", "P,i"))
    STEP_FIELDS.chosen(options, _STEPS).print(steps, "noheader" not in options)
