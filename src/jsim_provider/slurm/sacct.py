"""`sacct`: jobs and their steps, with how they ended and what they used."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from jsim_provider.client import Client
from jsim_provider.errors import InvalidError
from jsim_provider.formats.printable import printable
from jsim_provider.languages.sbatch.moments import moment
from jsim_provider.languages.sbatch.syntax import Option
from jsim_provider.languages.sbatch.values import host_names
from jsim_provider.options.limits import LATEST_TIME
from jsim_provider.slurm.cluster import Cluster, Filters
from jsim_provider.slurm.command_line import CLUSTERS, CommandLine, Values, flag, listing, user_name
from jsim_provider.slurm.job_ids import job_ids
from jsim_provider.slurm.jobs import SlurmJob
from jsim_provider.slurm.sacct_fields import Account, Field, accounted_state, fields
from jsim_provider.slurm.states import state_named
from jsim_provider.slurm.steps import steps_of, wanted_steps
from jsim_provider.state_folder import StateFolder

_DEFAULT = ["JobID", "JobName", "Partition", "Account", "AllocCPUS", "State", "ExitCode"]
_BRIEF = ["JobID", "State", "ExitCode"]
_LONG = ["JobID", "JobIDRaw", "JobName", "Partition", "MaxRSS", "MaxRSSNode", "NTasks", "AllocCPUS", "Elapsed"]
_LONG += ["State", "ExitCode", "ReqMem", "ReqTRES", "AllocTRES"]
_EPOCH = datetime.fromtimestamp(0, UTC)


def _past_moment(text: str) -> datetime:
    """A time that lacks its day is today's, and one that lacks its year is this year's."""
    now = datetime.now().astimezone()
    if text.lower().startswith("now-"):
        ago = moment(text.replace("-", "+", 1), now) - now.timestamp()
        return datetime.fromtimestamp(max(now.timestamp() - ago, 0), UTC)
    reference = now
    if re.match(r"[0-9]{1,2}:|midnight|elevenses|noon|fika|teatime", text.lower()):
        text = f"today {text}"
    elif re.match(r"[0-9]{2}[/.]?[0-9]{2}($|-[0-9]+:)", text):
        reference = now.replace(month=1, day=1, hour=0, minute=0, second=0, microsecond=0) - timedelta(microseconds=1)
    # Without a zone, so that a day in another season is read with that season's offset.
    return datetime.fromtimestamp(min(max(moment(text, reference.replace(tzinfo=None)), 0), LATEST_TIME), UTC)


def _unit(text: str) -> str:
    if text.upper() not in ("K", "M", "G", "T", "P"):
        raise InvalidError(f"{text[:80]!r} is none of K, M, G, T and P")
    return text.upper()


_LISTS = [
    Option("jobs", "j", job_ids),
    listing("state", "s", state_named),
    listing("user", "u", user_name),
    listing("uid", None, user_name),
    listing("partition", "r"),
    listing("name"),
    listing("accounts", "A"),
    listing("qos", "q"),
    listing("wckeys", "W"),
    listing("format", "o"),
    listing("fields"),
]
_COMMAND_LINE = CommandLine(
    "sacct [OPTIONS]",
    [
        *_LISTS,
        Option("nodelist", "N", host_names),
        Option("starttime", "S", _past_moment),
        Option("endtime", "E", _past_moment),
        flag("allusers", "a"),
        flag("allocations", "X"),
        flag("array"),
        flag("brief", "b"),
        flag("long", "l"),
        flag("helpformat", "e"),
        flag("noheader", "n"),
        flag("parsable", "p"),
        flag("parsable2", "P"),
        Option("delimiter"),
        Option("units", None, _unit),
        flag("noconvert"),
        CLUSTERS,
        flag("allclusters", "L"),
        flag("local"),
    ],
    {"SACCT_FORMAT": "fields"},
)


def main(words: list[str], folder: StateFolder) -> int:
    """Gives the exit code."""
    options, operands = _COMMAND_LINE.read(words, adding_up=[option.name for option in _LISTS])
    if operands:
        raise InvalidError(f"Unknown arguments: {' '.join(operands)[:80]}")
    known = fields(options.get("units"), converts="noconvert" not in options)
    if "helpformat" in options:
        print("\n".join(field.name for field in known))
        return 0
    columns = [_column(text, known) for text in _chosen_fields(options)]
    with Client(state_dir=folder.path) as client:
        cluster = Cluster(client, folds="array" not in options)
        rows = list(_rows(cluster, _selected(cluster, options), columns, options))
    if "noheader" not in options:
        _print_heading(columns, options)
    if rows:
        print("\n".join(_line(row, columns, options) for row in rows))
    return 0


def _chosen_fields(options: Values) -> list[str]:
    names = _BRIEF * ("brief" in options) + _LONG * ("long" in options) + options.get("format", [])
    return names or options.get("fields") or _DEFAULT


def _column(text: str, known: Sequence[Field]) -> Field:
    """Of a name, which may be cut short, and a width, as in `jobname%30`."""
    match = re.fullmatch(r"(\w+)(?:%(-?[0-9]{1,5}))?", text.strip())
    if match:
        for field in known:
            if field.name.lower().startswith(match[1].lower()):
                return field._replace(width=int(match[2] or 0) or field.width)
    raise InvalidError(f'Invalid field requested: "{text[:80]}"')


def _selected(cluster: Cluster, options: Values) -> list[SlurmJob]:
    users = options.get("user", []) + options.get("uid", [])
    if "allusers" in options:
        users = []
    elif not users and "jobs" not in options:
        users = [cluster.client.address.user]
    filters = Filters(
        users=users,
        partitions=options.get("partition", []),
        names=options.get("name", []),
        nodes=options.get("nodelist", []),
        accounts=options.get("accounts", []),
        qos=options.get("qos", []),
        wckeys=options.get("wckeys", []),
    )
    start, end = _window(options)
    if "jobs" in options:
        jobs = filters.pass_through(cluster.all_named(options["jobs"]))
    else:
        jobs = cluster.since(start, filters)
        jobs = [each for each in jobs if each.job.is_finished or _is_eligible_by(each, end)]
    if "state" in options:
        jobs = [each for each in jobs if any(_was_in(state, each, start, end) for state in options["state"])]
    else:
        jobs = [each for each in jobs if _overlaps(each.job.submitted_at, each.job.finished_at, start, end)]
    return jobs


def _window(options: Values) -> tuple[datetime, datetime | None]:
    """By the section DEFAULT TIME WINDOW of sacct(1). An end of None is now, by the server's clock."""
    start = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0).astimezone()
    if "jobs" in options:
        start = _EPOCH
    elif "state" in options:
        start = datetime.now(UTC)
    end = options.get("endtime")
    if "state" in options:
        end = end or options.get("starttime")
    start = options.get("starttime", start)
    if end and end < start:
        raise InvalidError("The start time is after the end time")
    return start, end


def _is_eligible_by(each: SlurmJob, end: datetime | None) -> bool:
    if each.eligible is None:
        return False
    return each.has_started or each.eligible <= (end or max(datetime.now(UTC), each.job.submitted_at))


def _overlaps(since: datetime, until: datetime | None, start: datetime, end: datetime | None) -> bool:
    return (end is None or since <= end) and (until is None or until >= start)


def _was_in(state: str, each: SlurmJob, start: datetime, end: datetime | None) -> bool:
    """Whether the job was in this state at some time within the window."""
    job = each.job
    if state == "PENDING":
        return _overlaps(job.submitted_at, each.start, start, end)
    if state == "RUNNING":
        return each.has_started and _overlaps(each.start or job.submitted_at, job.finished_at, start, end)
    if state != accounted_state(each):
        return False
    return _overlaps(job.finished_at or job.submitted_at, job.finished_at, start, end)


def _rows(cluster: Cluster, jobs: list[SlurmJob], columns: list[Field], options: Values) -> Iterator[list[object]]:
    names = {column.name for column in columns}
    steps, cancellers = {}, {}
    if "allocations" not in options or "DerivedExitCode" in names:
        steps = steps_of(cluster, jobs)
    if "State" in names:
        cancellers = cluster.client.cancellers(each.job.id for each in jobs if each.job.state == "cancelled")
    wanted = wanted_steps(cluster, options.get("jobs", []))
    for each in jobs:
        account = Account(each, steps.get(each.job.id, []), cancellers.get(each.job.id))
        labels = wanted.get(each.job.id, {None})
        if None in labels or "allocations" in options:
            yield [column.of_job and column.of_job(account) for column in columns]
        for step in account.steps:
            if "allocations" not in options and labels & {None, step.label}:
                yield [column.of_step and column.of_step(step) for column in columns]


def _is_parsable(options: Values) -> bool:
    return "parsable" in options or "parsable2" in options


def _print_heading(columns: list[Field], options: Values) -> None:
    if _is_parsable(options):
        print(_line([column.name for column in columns], columns, options))
        return
    print(_line([column.name[: abs(column.width)] for column in columns], columns, options))
    print(_line(["-" * abs(column.width) for column in columns], columns, options))


def _line(values: Sequence[object], columns: list[Field], options: Values) -> str:
    texts = list(map(_text, values))
    if not _is_parsable(options):
        return "".join([_cell(text, column.width) for text, column in zip(texts, columns, strict=True)])
    delimiter: str = options.get("delimiter", "|")
    if "parsable2" not in options:
        texts.append("")
    return delimiter.join(texts)


def _text(value: object) -> str:
    if value is None:
        return ""
    return printable(str(value))


def _cell(text: str, width: int) -> str:
    if len(text) > abs(width):
        text = text[: abs(width) - 1] + "+"
    if width < 0:
        return text.ljust(-width) + " "
    return text.rjust(width) + " "
