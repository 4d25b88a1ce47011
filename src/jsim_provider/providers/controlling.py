"""The service's methods that act on many jobs by their IDs."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from jsim_provider.batch.notation import Target
from jsim_provider.cim.provider import Method, Request, Values
from jsim_provider.engine import Affected, Caller, Engine, Rerun
from jsim_provider.errors import InvalidError, JsimError
from jsim_provider.providers.specs import terms_from
from jsim_provider.wire.status import status_of

_MAX_CONTROLLED = 1000

Result = TypeVar("Result", Affected, Rerun)


def _in_order(job_id: str) -> int:
    """A job follows only earlier ones, which a rerun must therefore take first."""
    with suppress(JsimError):
        return Target.parse(job_id).id
    return 0


async def _act_on_each(
    act: Callable[[Caller, Target], Awaitable[Result]], request: Request, arguments: Values
) -> tuple[Values, list[Result]]:
    """The outputs that all these methods have, and the results that were not refusals."""
    ids = arguments.get("JobIDs")
    if (ids is None) != ("JobID" in arguments) or len(ids or ()) > _MAX_CONTROLLED:
        raise InvalidError(f"Give either JobID or up to {_MAX_CONTROLLED:,} JobIDs")
    if ids is None:
        result = await act(request.caller, Target.parse(arguments["JobID"]))
        return {"Affected": result.acted_on, "Total": result.total}, [result]

    async def attempt(job_id: str) -> Result | JsimError:
        try:
            return await act(request.caller, Target.parse(job_id))
        except JsimError as error:
            return error

    # Side by side, so that they share a commit.
    results = await asyncio.gather(*map(attempt, ids))
    refusals = [each for each in results if isinstance(each, JsimError)]
    done = [each for each in results if not isinstance(each, JsimError)]
    outputs = {
        "Refusals": list(map(str, refusals)),
        "RefusalCodes": list(map(status_of, refusals)),
        "Affected": sum(each.acted_on for each in done),
        "Total": sum(each.total for each in done),
    }
    return outputs, done


class ControlMethods:
    """ControlJobs, ModifyJobs and RerunJobs."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def methods(self) -> Mapping[str, Method[Any]]:
        """By their names in the MOF."""
        return {"ControlJobs": self._control, "ModifyJobs": self._modify, "RerunJobs": self._rerun}

    async def _control(self, request: Request, row: str, arguments: Values) -> Values:
        outputs, _ = await _act_on_each(self._action(arguments), request, arguments)
        return outputs

    async def _modify(self, request: Request, row: str, arguments: Values) -> Values:
        modify = partial(self.engine.control.modify, terms=terms_from(arguments))
        outputs, _ = await _act_on_each(modify, request, arguments)
        return outputs

    async def _rerun(self, request: Request, row: str, arguments: Values) -> Values:
        failed_only = bool(arguments.get("FailedOnly"))
        rerun = partial(self.engine.rerunner.rerun, terms=terms_from(arguments), failed_only=failed_only)
        if "JobIDs" in arguments:
            arguments = arguments | {"JobIDs": sorted(arguments["JobIDs"], key=_in_order)}
        outputs, done = await _act_on_each(rerun, request, arguments)
        return outputs | {"Revived": sum(each.revived for each in done)}

    def _action(self, arguments: Values) -> Callable[[Caller, Target], Awaitable[Affected]]:
        control = self.engine.control
        match arguments["Action"].lower(), arguments:
            case "hold", _:
                return control.hold
            case "release", _:
                return control.release
            case "suspend", _:
                return control.suspend
            case "resume", _:
                return control.resume
            case "cancel" | "kill" as action, _:
                return partial(control.cancel, kill=action == "kill")
            case "requeue", _:
                return control.requeue
            case "delete", _:
                return control.delete
            case "move", {"QueueName": queue}:
                return partial(control.move, queue=queue)
            case "reprioritize", {"Priority": priority}:
                return partial(control.reprioritize, priority=priority)
            case _:
                raise InvalidError(
                    "Action must be hold, release, suspend, resume, cancel, kill, requeue, delete, "
                    "move (with QueueName) or reprioritize (with Priority)"
                )
