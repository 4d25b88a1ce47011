"""How every command that takes jobs is told which: by IDs, ranges and members of arrays, and by filters."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import wraps
from typing import Any, NamedTuple

import click

from jsim_provider.cli.common import connect, options
from jsim_provider.cli.parameters import PAST_TIME
from jsim_provider.cli.printing import counted_jobs, counted_states
from jsim_provider.client import Client, Job
from jsim_provider.client.choosing import span_of
from jsim_provider.client.records import FINISHED, UNFINISHED
from jsim_provider.errors import NotFoundError
from jsim_provider.formats.printable import printable

ANY_STATE = (*UNFINISHED, *FINISHED)

Command = Callable[..., None]


class Selection(NamedTuple):
    """What was typed to choose jobs. A job must be among `ids`, if there are any, and pass every filter."""

    ids: tuple[str, ...]
    queue: str | None
    owner: str | None
    states: tuple[str, ...]
    name: str | None
    since: datetime | None
    all_users: bool  # otherwise filters without IDs or an owner choose among the user's own jobs
    is_confirmed: bool

    @property
    def has_filter(self) -> bool:
        """Whether anything but IDs was typed."""
        return bool(self.queue or self.owner or self.states or self.name or self.since or self.all_users)

    def jobs(self, client: Client, fields: Sequence[str]) -> Iterator[Job]:
        """As they arrive. An ID that names no job is passed over."""
        if self.ids and "id" not in fields:
            fields = [*fields, "id"]
        owner = self.owner
        if not (owner or self.ids or self.all_users):
            owner = client.address.user
        found = client.iter_jobs(
            *self.ids,
            queue=self.queue,
            owner=owner,
            states=self.states,
            name=self.name,
            since=self.since,
            fields=fields,
        )
        if self.ids:
            return _each_once(found)
        return found

    def chosen_ids(self, client: Client, verb: str | None = None, concerned: Sequence[str] = ANY_STATE) -> list[str]:
        """IDs that the server takes. Of a range or a filter, those of the jobs in the `concerned` states.

        At a terminal it asks, with `verb`, before it gives several jobs that were not named one by one.
        """
        if not (self.ids or self.has_filter):
            raise click.UsageError("Give an ID, a range such as 3-7, or a filter such as --name.")
        named = []
        searched = self.ids
        if not self.has_filter:
            named = [job_id_of(client, each) for each in self.ids if not _is_range(each)]
            searched = tuple(filter(_is_range, self.ids))
            if not searched:
                return named
        search = self._replace(ids=searched)
        matches = client.repeatable(lambda: list(search.jobs(client, ("id", "state", "owner"))))
        found = {job.id: job for job in matches if job.state in concerned}
        is_by_state_alone = not (self.ids or self.queue or self.owner or self.name or self.since)
        if not (found or is_by_state_alone):  # which may well find none, where the rest may be mistyped
            raise NotFoundError(_none_found(concerned))
        if verb and len(found) > 1 and not self.is_confirmed:
            _confirm(verb, list(found.values()), named)
        return list(dict.fromkeys([*named, *found]))


def _each_once(jobs: Iterator[Job]) -> Iterator[Job]:
    """IDs, ranges and arrays may overlap."""
    seen = set()
    for job in jobs:
        if job.id not in seen:
            seen.add(job.id)
            yield job


def _is_range(text: str) -> bool:
    return "-" in text and span_of(text) is not None


def _none_found(concerned: Sequence[str]) -> str:
    if concerned == ANY_STATE:
        return "No job matches"
    return f"No job matches that is {' or '.join(concerned)}"


def _confirm(verb: str, jobs: list[Job], named: list[str]) -> None:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return
    states = counted_states(Counter(job.state for job in jobs))
    owners = ", ".join(sorted({job.owner for job in jobs}))
    question = f"{verb} {counted_jobs(len(jobs))} of {owners} ({states})"
    if named:
        question += f", and {' '.join(named)}"
    click.confirm(printable(f"{question}?"), abort=True, err=True)


def job_id_of(client: Client, text: str) -> str:
    """The job's own ID for a member of an array, such as `A2_3`. Any other text is given back."""
    if "_" in text and span_of(text):
        return client.job(text).id
    return text


def _one_id(context: click.Context, parameter: click.Parameter, text: str) -> str:
    if context.resilient_parsing or "_" not in text:
        return text
    return job_id_of(connect(), text)


job_id_argument = click.argument("job_id", metavar="ID", callback=_one_id)


def _not_empty(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    """`--name "$UNSET"` must not come to mean every job."""
    if text == "":
        raise click.BadParameter("it is empty")
    return text


def selects_jobs(*, asks: bool = False, is_listing: bool = False, sets_queue: bool = False) -> Callable[..., Command]:
    """Give a command IDs and filters, which it gets as a first argument, a Selection.

    One that `asks` gets --yes. A listing covers all users. Where --queue sets the queue, the filter is --in-queue.
    """
    queue_flags = ["-q", "--queue", "--in-queue"]
    if sets_queue:
        queue_flags = ["--in-queue"]
    state = click.Choice(ANY_STATE, case_sensitive=False)
    flags = [
        click.argument("ids", metavar="[ID]...", nargs=-1),
        click.option(*queue_flags, "in_queue", metavar="NAME", callback=_not_empty, help="Only this queue's jobs."),
        click.option("-u", "--owner", callback=_not_empty, help="Only this user's."),
        click.option("-s", "--state", "states", multiple=True, type=state, help="Only those in this state."),
        click.option("--unfinished", is_flag=True, help="Only those that wait or run."),
        click.option("--finished", is_flag=True, help="Only those that have finished."),
        click.option(
            "-n", "--name", callback=_not_empty, help="Only those whose name or input holds this, or fits a *."
        ),
        click.option("--since", type=PAST_TIME, help="Not those that finished before: 2h, yesterday or 18:00."),
    ]
    if not is_listing:
        flags.append(click.option("--all-users", is_flag=True, help="Without IDs, filters otherwise choose yours."))
    if asks:
        flags.append(click.option("-y", "--yes", is_flag=True, help="Don't ask before acting on many."))

    def decorate(function: Command) -> Command:
        @wraps(function)
        def with_selection(**typed: Any) -> None:
            selection = _take_selection(typed, is_listing)
            function(selection, **typed)

        return options(*flags)(with_selection)

    return decorate


def _take_selection(typed: dict[str, Any], is_listing: bool) -> Selection:
    states = typed.pop("states")
    if typed.pop("unfinished"):
        states += UNFINISHED
    if typed.pop("finished"):
        states += FINISHED
    return Selection(
        ids=typed.pop("ids"),
        queue=typed.pop("in_queue"),
        owner=typed.pop("owner"),
        states=states,
        name=typed.pop("name"),
        since=typed.pop("since"),
        all_users=typed.pop("all_users", is_listing),
        is_confirmed=typed.pop("yes", False),
    )
