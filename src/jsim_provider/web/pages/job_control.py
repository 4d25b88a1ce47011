"""The buttons that act on a job, on an array, or on the jobs that are ticked in the list."""

from starlette.responses import Response

from jsim_provider.batch.notation import Target
from jsim_provider.engine import Affected
from jsim_provider.errors import InvalidError, JsimError
from jsim_provider.web.forms import blaming, read_fields
from jsim_provider.web.job_fields import field_for
from jsim_provider.web.pages.jobs import PAGE_SIZE
from jsim_provider.web.replies import data, done
from jsim_provider.web.visit import Visit

_PAST_TENSE = {
    "hold": "Held",
    "release": "Released",
    "suspend": "Suspended",
    "resume": "Resumed",
    "cancel": "Cancelled",
    "kill": "Killed",
    "delete": "Deleted",
    "move": "Moved",
    "reprioritize": "Changed the priority of",
}


async def control(visit: Visit) -> Response:
    """Do the form's action to the jobs that it names, and say to how many it was done."""
    form = await visit.form()
    targets = [Target.parse(each) for each in form.get("job", "").split(maxsplit=PAGE_SIZE)]
    if not targets:
        raise InvalidError("Choose at least one job")
    if form.get("action") not in _PAST_TENSE:
        raise InvalidError("There is no such action")
    if len(targets) == 1:
        return await _control_one(visit, targets[0], form)
    return await _control_several(visit, targets, form)


async def _control_one(visit: Visit, target: Target, form: dict[str, str]) -> Response:
    affected = await _act(visit, target, form)
    verb = _PAST_TENSE[form["action"]]
    if target.whole_array:
        notice = f"{verb} {_how_many(affected)} of {target}"
    elif affected.acted_on:
        notice = f"{verb} {target}"
    else:
        notice = f"There was nothing to do for {target}"
    if form["action"] == "delete" and "leave" in form:  # it came from the job's own page, which is gone
        return done(notice, then="/console/jobs")
    return done(notice)


async def _control_several(visit: Visit, targets: list[Target], form: dict[str, str]) -> Response:
    """One job's refusal does not stop the others. The answer names the refused, so that they stay ticked."""
    acted_on = total = 0
    refusals: dict[Target, JsimError] = {}
    for target in targets:
        try:
            affected = await _act(visit, target, form)
        except JsimError as error:
            refusals[target] = error
            affected = Affected(acted_on=0, total=1)
        acted_on += affected.acted_on
        total += affected.total
    notice = f"{_PAST_TENSE[form['action']]} {_how_many(Affected(acted_on, total))}"
    if not refusals:
        return done(notice)
    first_refusal = next(iter(refusals.values()))
    refused_ids = [str(target.id) for target in refusals]
    return data({"errors": {"": f"{notice}. {first_refusal}"}, "refused": refused_ids}, status=409)


def _how_many(affected: Affected) -> str:
    if affected.acted_on < affected.total:
        count = f"{affected.acted_on:,} of {affected.total:,}"
    else:
        count = f"{affected.total:,}"
    if affected.total == 1:
        return f"{count} job"
    return f"{count} jobs"


async def _act(visit: Visit, target: Target, form: dict[str, str]) -> Affected:
    engine_control, caller = visit.engine.control, visit.caller
    match form["action"]:
        case "hold":
            return await engine_control.hold(caller, target)
        case "release":
            return await engine_control.release(caller, target)
        case "suspend":
            return await engine_control.suspend(caller, target)
        case "resume":
            return await engine_control.resume(caller, target)
        case "cancel":
            return await engine_control.cancel(caller, target)
        case "kill":
            return await engine_control.cancel(caller, target, kill=True)
        case "delete":
            return await engine_control.delete(caller, target)
        case "move":
            with blaming([], otherwise="queue"):
                return await engine_control.move(caller, target, form.get("queue", ""))
        case _:
            settings = read_fields([field_for(visit, "priority")._replace(required=True)], form)
            with blaming([], otherwise="priority"):
                return await engine_control.reprioritize(caller, target, settings["priority"])
