"""The list of jobs."""

from functools import partial

from jsim_provider.batch.job import FINISHED, Job, State
from jsim_provider.engine import Filter, JobPage, Place
from jsim_provider.errors import InvalidError
from jsim_provider.providers.job_columns import SHOWN
from jsim_provider.web.rendering import url
from jsim_provider.web.replies import Reply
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


async def show(visit: Visit) -> Reply:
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
        owners=sorted({owner for _, _, owner in visit.engine.listing.sizes()}),
        numbered=_job_with_id(visit, wanted.text),
    )


def _filter(chosen: dict[str, str]) -> Filter:
    if chosen["state"] not in _STATES_OF_TAB:
        named_tabs = [name for name in _STATES_OF_TAB if name]
        raise InvalidError(f"The state is one of {', '.join(named_tabs)}")
    return Filter(
        states=_STATES_OF_TAB[chosen["state"]],
        queue=chosen["queue"] or None,
        owner=chosen["owner"] or None,
        text=chosen["search"].strip(),
    )


async def _page(visit: Visit, wanted: Filter, *, sort: str, descending: bool) -> JobPage:
    before = visit.number("before")
    position = before or visit.number("after")
    start = None
    if position:
        start = Place(visit.query.get("at", ""), position)
    return await visit.engine.listing.page(
        visit.caller, wanted, PAGE_SIZE, order=sort, descending=descending, start=start, backwards=bool(before)
    )


def _tab_counts(visit: Visit, wanted: Filter) -> dict[str, int]:
    counts = dict.fromkeys(_STATES_OF_TAB, 0)
    for (state, _, _), size in visit.engine.listing.sizes(wanted.queue, wanted.owner).items():
        for tab, states in _STATES_OF_TAB.items():
            if state in states:
                counts[tab] += size
    return counts


def _job_with_id(visit: Visit, text: str) -> Job | None:
    if not text.isdecimal() or len(text) > _MAX_ID_DIGITS:
        return None
    return visit.engine.jobs.get(visit.caller, int(text))
