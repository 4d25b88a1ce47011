"""The rows of the list of jobs: which jobs a query wants, and an array's jobs folded into one row."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from jsim_provider.batch.job import FINISHED, Job, State, Submission
from jsim_provider.engine import JobFilter, JobPage, SortKey
from jsim_provider.errors import InvalidError
from jsim_provider.providers.job_columns import SHOWN
from jsim_provider.web.visit import Visit

PAGE_SIZE = 50
STATES_OF_TAB = {
    "": frozenset(State),
    "running": frozenset({State.RUNNING}),
    "waiting": frozenset(State) - FINISHED - {State.RUNNING},
    "held": frozenset({State.HELD, State.HELD_THERE}),
    "suspended": frozenset({State.SUSPENDED, State.PARKED}),
    **{SHOWN[state].state: frozenset({state}) for state in sorted(FINISHED)},
}
FILTERS = ("state", "queue", "owner", "search")


class Row(NamedTuple):
    """A job; or an array, for which `job` is one of its jobs and `counts` has those that match, by state."""

    job: Job
    counts: dict[str, int] | None = None


def job_filter(chosen: Mapping[str, str]) -> JobFilter:
    """The filter that a query or a form gives under the names in FILTERS."""
    state = chosen.get("state", "")
    if state not in STATES_OF_TAB:
        named_tabs = [name for name in STATES_OF_TAB if name]
        raise InvalidError(f"The state is one of {', '.join(named_tabs)}")
    return JobFilter(
        states=STATES_OF_TAB[state],
        queues=_only(chosen.get("queue")),
        owners=_only(chosen.get("owner")),
        text=chosen.get("search", "").strip(),
    )


def _only(name: str | None) -> frozenset[str] | None:
    if not name:
        return None
    return frozenset({name})


def by_shown_state(counts: Counter[State]) -> dict[str, int]:
    """The counts under the states' names, which some states share. Those that have run come first."""
    shown: Counter[str] = Counter()
    for state in sorted(counts, reverse=True):
        shown[SHOWN[state].state] += counts[state]
    return shown


async def folded_page(
    visit: Visit, wanted: JobFilter, *, descending: bool, start: SortKey | None, backwards: bool
) -> JobPage:
    """As `Jobs.page` in order of ID, but with one job of each array."""
    is_falling = descending != backwards
    jobs = await _one_of_each_submission(visit, wanted, is_falling, start)
    has_more = len(jobs) > PAGE_SIZE
    if backwards and not has_more:  # the first page, which should be a full one
        return await folded_page(visit, wanted, descending=descending, start=None, backwards=False)
    jobs = sorted(jobs[:PAGE_SIZE], key=lambda job: job.id, reverse=descending)
    earlier = start
    if start and jobs:
        earlier = _far_end(jobs[0].submission, not descending)
    later = None
    if has_more:
        later = _far_end(jobs[-1].submission, descending)
    return JobPage(jobs, earlier, later)


async def _one_of_each_submission(
    visit: Visit, wanted: JobFilter, is_falling: bool, start: SortKey | None
) -> list[Job]:
    """One more than a page holds, if there are so many. The rest of an array is passed over unread."""
    found: dict[int, Job] = {}
    size = PAGE_SIZE + 1
    while len(found) <= PAGE_SIZE:
        page = await visit.engine.jobs.page(visit.caller, wanted, size, descending=is_falling, start=start)
        firsts = {job.submission.id: job for job in page.jobs}
        found |= firsts
        if page.later is None:
            break
        start = page.later
        if page.jobs:
            start = _far_end(page.jobs[-1].submission, is_falling)
        size = min(2 * len(firsts) + 1, PAGE_SIZE + 1)  # among arrays, most of a long read would be thrown away
    return list(found.values())


def _far_end(submission: Submission, is_falling: bool) -> SortKey:
    if is_falling:
        return SortKey("", submission.job_ids[0])
    return SortKey("", submission.job_ids[-1])


async def folded_row(visit: Visit, job: Job, wanted: JobFilter) -> Row:
    """The row of the job's array, or else its own."""
    if not job.spec.array:
        return Row(job)
    return Row(job, by_shown_state(await visit.engine.jobs.counts_by_state(job.submission, wanted)))
