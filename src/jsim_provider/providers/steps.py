"""The batch service's methods for steps and signals."""

from collections.abc import Mapping

from jsim_provider.batch.notation import Target
from jsim_provider.batch.steps import StepEnd
from jsim_provider.cim.provider import Method, Request, Values
from jsim_provider.engine import STEPS_A_PAGE, Engine
from jsim_provider.errors import InvalidError

_MAX_JOBS = 10_000


class StepMethods:
    """Each takes the service's row, as its other methods do."""

    def __init__(self, engine: Engine) -> None:
        self._steps = engine.steps

    def methods(self) -> Mapping[str, Method[str]]:
        """By their names in the MOF."""
        return {"StartStep": self._start, "EndStep": self._end, "ListSteps": self._list, "SignalJob": self._signal}

    async def _start(self, request: Request, row: str, arguments: Values) -> Values:
        number, seconds = await self._steps.start(
            request.caller,
            Target.parse(arguments["JobID"]),
            arguments["Name"],
            tasks=arguments.get("Tasks", 1),
            cpus=arguments.get("CPUs", 1),
        )
        return {"Step": number, "JobElapsedTime": round(seconds * 1000)}

    async def _end(self, request: Request, row: str, arguments: Values) -> None:
        end = StepEnd._make(arguments.get(name, 0) for name in ("ExitCode", "ExitSignal", "CPUTimeUsed", "PeakMemory"))
        await self._steps.end(request.caller, Target.parse(arguments["JobID"]), arguments["Step"], end)

    async def _list(self, request: Request, row: str, arguments: Values) -> Values:
        if len(arguments["JobIDs"]) > _MAX_JOBS:
            raise InvalidError(f"Give up to {_MAX_JOBS:,} JobIDs")
        targets = list(map(Target.parse, arguments["JobIDs"]))
        if any(target.whole_array for target in targets):
            raise InvalidError("Name jobs, not arrays")
        ids = [target.id for target in targets]
        steps = await self._steps.page(request.caller, ids, arguments.get("FirstStep", 0))
        return {
            "Jobs": [str(step.job) for step in steps],
            "Steps": [step.number for step in steps],
            "Names": [step.name for step in steps],
            "Tasks": [step.tasks for step in steps],
            "CPUs": [step.cpus for step in steps],
            "StartTimes": [step.started_at for step in steps],
            "EndTimes": [step.finished_at or step.started_at for step in steps],
            "Ended": [step.finished_at is not None for step in steps],
            "ExitCodes": [step.end.exit_code for step in steps],
            "ExitSignals": [step.end.signal for step in steps],
            "CPUTimesUsed": [step.end.cpu_milliseconds for step in steps],
            "PeakMemories": [step.end.peak_memory for step in steps],
            "EndOfSteps": len(steps) < STEPS_A_PAGE,
        }

    async def _signal(self, request: Request, row: str, arguments: Values) -> None:
        await self._steps.signal(
            request.caller,
            Target.parse(arguments["JobID"]),
            arguments["Signal"],
            arguments.get("Recipients", "program"),
            arguments.get("Step"),
        )
