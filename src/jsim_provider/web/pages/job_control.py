"""The buttons that act on a job, on an array, or on the jobs that are ticked in the list."""

import asyncio

from starlette.responses import Response

from jsim_provider.batch.job import array_name
from jsim_provider.batch.notation import Target
from jsim_provider.engine import Affected, Rerun
from jsim_provider.errors import InvalidError, JsimError
from jsim_provider.web.forms import blaming, read_fields
from jsim_provider.web.job_fields import field_for
from jsim_provider.web.replies import data, done
from jsim_provider.web.selection import chosen_targets
from jsim_provider.web.visit import Visit

_PAST_TENSE = {
    "hold": "Held",
    "release": "Released",
    "suspend": "Suspended",
    "resume": "Resumed",
    "cancel": "Cancelled",
    "kill": "Killed",
    "delete": "Deleted",
    "rerun": "Reran",
    "rerun-failed": "Reran",
    "move": "Moved",
    "reprioritize": "Changed the priority of",
}
_LAST_FIRST = ("hold", "cancel", "kill", "delete")  # or later jobs would start in place of those that are taken out
_SIDE_BY_SIDE = 100  # requests, which share a commit

Result = Affected | Rerun


async def control(visit: Visit) -> Response:
    """Do the form's action to the jobs that it names, and say to how many it was done."""
    form = await visit.form()
    if form.get("action") not in _PAST_TENSE:
        raise InvalidError("There is no such action")
    targets = await chosen_targets(visit, form)
    if len(targets) == 1:
        return await _control_one(visit, targets[0], form)
    return await _control_several(visit, targets, form)


def notice_for(verb: str, target: Target, result: Result) -> str:
    """What a request did to one job or array. `verb` is in the past tense."""
    if target.whole_array:
        return f"{verb} {_how_many([result])} of {target}{_revived([result])}"
    if result.acted_on:
        return f"{verb} {target}{_revived([result])}"
    return f"There was nothing to do for {target}"


async def _control_one(visit: Visit, target: Target, form: dict[str, str]) -> Response:
    notice = notice_for(_PAST_TENSE[form["action"]], target, await _act(visit, target, form))
    if form["action"] == "delete" and "leave" in form:  # it came from the job's own page, which is gone
        return done(notice, then="/console/jobs")
    return done(notice)


async def _control_several(visit: Visit, targets: list[Target], form: dict[str, str]) -> Response:
    """One job's refusal does not stop the others. The answer names the refused, so that they stay ticked."""
    refusals: dict[Target, JsimError] = {}

    async def attempt(target: Target) -> Result:
        try:
            return await _act(visit, target, form)
        except JsimError as error:
            refusals[target] = error
            return Affected(acted_on=0, total=_size(visit, target))

    if form["action"] in _LAST_FIRST:
        targets = targets[::-1]
    results: list[Result] = []
    for start in range(0, len(targets), _SIDE_BY_SIDE):
        results += await asyncio.gather(*map(attempt, targets[start : start + _SIDE_BY_SIDE]))
    notice = f"{_PAST_TENSE[form['action']]} {_how_many(results)}{_revived(results)}"
    if not refusals:
        return done(notice)
    refused = sorted(refusals)
    answer = {"errors": {"": f"{notice}. {refusals[refused[0]]}"}, "refused": _tick_values(refused)}
    return data(answer, status=409)


def _size(visit: Visit, target: Target) -> int:
    array = visit.engine.jobs.array(target.id)
    if target.whole_array and array:
        return array.count
    return 1


def _tick_values(targets: list[Target]) -> list[str]:
    arrays = [array_name(target.id) for target in targets if target.whole_array]
    return arrays + [str(target.id) for target in targets if not target.whole_array]


def _how_many(results: list[Result]) -> str:
    acted_on = sum(each.acted_on for each in results)
    total = sum(each.total for each in results)
    if acted_on < total:
        return f"{acted_on:,} of {_jobs(total)}"
    return _jobs(total)


def _jobs(count: int) -> str:
    if count == 1:
        return "1 job"
    return f"{count:,} jobs"


def _revived(results: list[Result]) -> str:
    count = sum(each.revived for each in results if isinstance(each, Rerun))
    if not count:
        return ""
    return f", and revived {_jobs(count)} that followed"


async def _act(visit: Visit, target: Target, form: dict[str, str]) -> Result:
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
        case "rerun":
            return await visit.engine.rerunner.rerun(caller, target, {})
        case "rerun-failed":
            return await visit.engine.rerunner.rerun(caller, target, {}, failed_only=True)
        case "move":
            with blaming([], otherwise="queue"):
                return await engine_control.move(caller, target, form.get("queue", ""))
        case _:
            settings = read_fields([field_for(visit, "priority")._replace(required=True)], form)
            with blaming([], otherwise="priority"):
                return await engine_control.reprioritize(caller, target, settings["priority"])
