"""The list of jobs, and the controls for one or several."""

from functools import partial

from jsim_provider.batch.job import FINISHED, State
from jsim_provider.batch.notation import Target
from jsim_provider.engine.listing import Filter, Place
from jsim_provider.errors import InvalidError, JsimError, RefusedError
from jsim_provider.providers.job_columns import SHOWN
from jsim_provider.web.forms import blaming, read_fields
from jsim_provider.web.job_fields import PRIORITY
from jsim_provider.web.rendering import url
from jsim_provider.web.replies import Reply, done
from jsim_provider.web.visit import Visit

PAGE_SIZE = 50
_TABS = {
    "": frozenset(State),
    "running": frozenset({State.RUNNING}),
    "waiting": frozenset(State) - FINISHED - {State.RUNNING},
    "held": frozenset({State.HELD, State.HELD_THERE}),
    **{SHOWN[state].state: frozenset({state}) for state in sorted(FINISHED)},
}
_KEPT = ("state", "queue", "owner", "search", "sort", "rising")


async def show(visit: Visit) -> Reply:
    listing, chosen = visit.engine.listing, {name: visit.query.get(name, "") for name in _KEPT}
    if chosen["state"] not in _TABS:
        raise InvalidError(f"The state is one of {', '.join(filter(None, _TABS))}")
    wanted = Filter(_TABS[chosen["state"]], chosen["queue"] or None, chosen["owner"] or None, chosen["search"].strip())
    before = visit.number("before")
    position = before or visit.number("after")
    start = Place(visit.query.get("at", ""), position) if position else None
    sort = chosen["sort"] or "id"
    page = await listing.page(visit.caller, wanted, PAGE_SIZE, sort, not chosen["rising"], start, bool(before))
    sizes = listing.sizes(wanted.queue, wanted.owner).items()
    is_id = wanted.text.isdecimal() and len(wanted.text) < 15
    return visit.page(
        "jobs",
        page=page,
        chosen=chosen,
        sort=sort,
        link=partial(url, "/console/jobs", **chosen),
        tabs={name: sum(size for key, size in sizes if key[0] in states) for name, states in _TABS.items()},
        queues=sorted(view.settings.name for view in visit.engine.queues.all()),
        owners=sorted({owner for _, _, owner in listing.sizes()}),
        numbered=visit.engine.jobs.get(visit.caller, int(wanted.text)) if is_id else None,
    )


async def control(visit: Visit) -> Reply:
    form = await visit.form()
    targets = [Target.parse(each) for each in form.get("job", "").split(maxsplit=PAGE_SIZE)]
    if not targets:
        raise InvalidError("Choose at least one job")
    refusals, verb = [], ""
    for target in targets:
        try:
            verb = await _act(visit, target, form)
        except JsimError as error:
            if len(targets) == 1:
                raise
            refusals.append(error)
    if refusals:
        raise RefusedError(f"{len(refusals)} of {len(targets)} jobs were left as they are. {refusals[0]}")
    subject = str(targets[0]) if len(targets) == 1 else f"{len(targets)} jobs"
    return done(f"{verb} {subject}", "/console/jobs" if form["action"] == "delete" and "leave" in form else None)


async def _act(visit: Visit, target: Target, form: dict[str, str]) -> str:
    """What was done, as a verb."""
    control, subject = visit.engine.control, (visit.caller, target)
    match form.get("action"):
        case "hold" | "suspend" as action:
            await control.hold(*subject)
            return "Held" if action == "hold" else "Suspended"
        case "release" | "resume" as action:
            await control.release(*subject)
            return f"{action.capitalize()}d"
        case "cancel" | "kill" as action:
            await control.cancel(*subject, kill=action == "kill")
            return "Killed" if action == "kill" else "Cancelled"
        case "delete":
            await control.delete(*subject)
            return "Deleted"
        case "move":
            with blaming([], "queue"):
                await control.move(*subject, form.get("queue", ""))
            return "Moved"
        case "reprioritize":
            with blaming([], "priority"):
                await control.reprioritize(*subject, **read_fields([PRIORITY._replace(required=True)], form))
            return "Changed the priority of"
    raise InvalidError("There is no such action")
