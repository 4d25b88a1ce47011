"""The list of jobs."""

from functools import partial

from starlette.responses import Response

from jsim_provider.batch.job import FINISHED, Job, State
from jsim_provider.engine import JobFilter, JobPage, SortKey
from jsim_provider.errors import InvalidError
from jsim_provider.providers.job_columns import SHOWN
from jsim_provider.web.rendering import url
from jsim_provider.web.visit import Visit

PAGE_SIZE = 50
_MAX_ID_DIGITS = 14
_STATES_OF_TAB = {
    "": frozenset(State),
    "running": frozenset({State.RUNNING}),
    "waiting": frozenset(State) - FINISHED - {State.RUNNING},
    "held": frozenset({State.HELD, State.HELD_THERE}),
    "suspended": frozenset({State.SUSPENDED, State.PARKED}),
    **{SHOWN[state].state: frozenset({state}) for state in sorted(FINISHED)},
}
# The query parameters that every link on the page carries on.
_CHOICES = ("state", "queue", "owner", "search", "sort", "rising")


async def show(visit: Visit) -> Response:
    """One page of the jobs that the query string selects, in the order that it names."""
    chosen = {name: visit.query.get(name, "") for name in _CHOICES}
    wanted = _filter(chosen)
    sort = chosen["sort"] or "id"
    page = await _page(visit, wanted, sort=sort, descending=not chosen["rising"])
    return visit.page(
        "jobs",
        page=page,
        chosen=chosen,
        sort=sort,
        link=partial(url, "/console/jobs", **chosen),
        tabs=_tab_counts(visit, wanted),
        queues=sorted(view.settings.name for view in visit.engine.queues.all()),
        owners=sorted({owner for _, _, owner in visit.engine.jobs.counts()}),
        numbered=_job_with_id(visit, wanted.text),
    )


def _filter(chosen: dict[str, str]) -> JobFilter:
    if chosen["state"] not in _STATES_OF_TAB:
        named_tabs = [name for name in _STATES_OF_TAB if name]
        raise InvalidError(f"The state is one of {', '.join(named_tabs)}")
    return JobFilter(
        states=_STATES_OF_TAB[chosen["state"]],
        queues=_only(chosen["queue"]),
        owners=_only(chosen["owner"]),
        text=chosen["search"].strip(),
    )


def _only(name: str) -> frozenset[str] | None:
    if not name:
        return None
    return frozenset({name})


async def _page(visit: Visit, wanted: JobFilter, *, sort: str, descending: bool) -> JobPage:
    before = visit.number("before")
    position = before or visit.number("after")
    start = None
    if position:
        start = SortKey(visit.query.get("at", ""), position)
    return await visit.engine.jobs.page(
        visit.caller, wanted, PAGE_SIZE, order=sort, descending=descending, start=start, backwards=bool(before)
    )


def _tab_counts(visit: Visit, wanted: JobFilter) -> dict[str, int]:
    counts = dict.fromkeys(_STATES_OF_TAB, 0)
    for (state, _, _), size in visit.engine.jobs.counts(wanted._replace(states=None)).items():
        for tab, states in _STATES_OF_TAB.items():
            if state in states:
                counts[tab] += size
    return counts


def _job_with_id(visit: Visit, text: str) -> Job | None:
    if not text.isdecimal() or len(text) > _MAX_ID_DIGITS:
        return None
    return visit.engine.jobs.get(visit.caller, int(text))
