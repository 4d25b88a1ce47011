"""The list of jobs."""

from collections import Counter
from contextlib import suppress
from functools import partial

from starlette.responses import Response

from jsim_provider.batch.job import Job, State
from jsim_provider.batch.notation import Target
from jsim_provider.batch.spans import format_span
from jsim_provider.engine import JobFilter, JobPage, SortKey
from jsim_provider.errors import InvalidError
from jsim_provider.web.listing import (
    FILTERS,
    PAGE_SIZE,
    STATES_OF_TAB,
    Row,
    by_shown_state,
    folded_page,
    folded_row,
    job_filter,
)
from jsim_provider.web.rendering import url
from jsim_provider.web.replies import data
from jsim_provider.web.selection import matching_spans
from jsim_provider.web.visit import Visit

# The query parameters that every link on the page carries on.
_CHOICES = (*FILTERS, "sort", "rising")


async def show(visit: Visit) -> Response:
    """One page of the jobs that the query string selects, in the order that it names.

    An array is one row, unless a search or the order tells its jobs apart.
    """
    jobs = visit.engine.jobs
    chosen = {name: visit.query.get(name, "") for name in _CHOICES}
    wanted = job_filter(chosen)
    sort = chosen["sort"] or "id"
    is_folded = sort == "id" and not wanted.text
    page = await _page(visit, wanted, sort=sort, descending=not chosen["rising"], is_folded=is_folded)
    rows = [Row(job) for job in page.jobs]
    if is_folded:
        rows = [await folded_row(visit, job, wanted) for job in page.jobs]
    searched = _searched_id(wanted.text)
    array = await _array_row(visit, searched)
    return visit.page(
        "jobs",
        page=page,
        rows=rows,
        chosen=chosen,
        sort=sort,
        link=partial(url, "/console/jobs", **chosen),
        tabs=await _tab_counts(visit, wanted, array),
        queues=sorted(view.settings.name for view in visit.engine.queues.all()),
        owners=sorted({owner for _, _, owner in jobs.counts()}),
        numbered=_job_with_id(visit, searched),
        array=array,
    )


async def matching(visit: Visit) -> Response:
    """As JSON, the IDs of all jobs that the query selects and the caller may control, for a form to send back."""
    spans = await matching_spans(visit, job_filter(visit.query))
    return data({"count": sum(map(len, spans)), "spans": ",".join(map(format_span, spans))})


async def _page(visit: Visit, wanted: JobFilter, *, sort: str, descending: bool, is_folded: bool) -> JobPage:
    before = visit.number("before")
    position = before or visit.number("after")
    start = None
    if position:
        start = SortKey(visit.query.get("at", ""), position)
    if is_folded:
        return await folded_page(visit, wanted, descending=descending, start=start, backwards=bool(before))
    return await visit.engine.jobs.page(
        visit.caller, wanted, PAGE_SIZE, order=sort, descending=descending, start=start, backwards=bool(before)
    )


async def _tab_counts(visit: Visit, wanted: JobFilter, array: Row | None) -> dict[str, int | None]:
    """None in a search by name, which would have to read every name to count."""
    in_any_state = wanted._replace(states=None)
    by_state: Counter[State] = Counter()
    if array:
        by_state = await visit.engine.jobs.counts_by_state(array.job.submission, in_any_state)
    elif wanted.text:
        return dict.fromkeys(STATES_OF_TAB)
    else:
        for (state, _, _), size in visit.engine.jobs.counts(in_any_state).items():
            by_state[state] += size
    return {tab: sum(by_state[state] for state in states) for tab, states in STATES_OF_TAB.items()}


def _searched_id(text: str) -> Target | None:
    with suppress(InvalidError):
        return Target.parse(text)
    return None


def _job_with_id(visit: Visit, searched: Target | None) -> Job | None:
    if searched is None or searched.whole_array:
        return None
    return visit.engine.jobs.get(visit.caller, searched.id)


async def _array_row(visit: Visit, searched: Target | None) -> Row | None:
    """The whole array whose ID was searched for, if any of its jobs is left."""
    if searched is None or not searched.whole_array:
        return None
    jobs = visit.engine.jobs
    array = jobs.array(searched.id)
    if array is None:
        return None
    for block in jobs.blocks(JobFilter(ids=array.job_ids)):
        for job in jobs.load(visit.caller, block, block.ids[:1]).values():
            return Row(job, by_shown_state(await jobs.counts_by_state(array)))
    return None
