"""The service's methods about how the host is shared, and what has been used of it."""

from collections.abc import Mapping
from typing import Any

from jsim_provider.batch.notation import Target
from jsim_provider.cim.provider import Method, Request, Values
from jsim_provider.engine import Engine
from jsim_provider.errors import InvalidError
from jsim_provider.wire.values import timestamp

# In the order of UsageSum's fields.
_USAGE_OUTPUTS = (
    "Keys",
    "Jobs",
    "Attempts",
    "WallSeconds",
    "CPUSeconds",
    "CPUSecondsAsked",
    "GPUSeconds",
    "MemorySeconds",
    "MemorySecondsAsked",
    "MemorySecondsOfAsked",
)


def _moment(arguments: Values, name: str) -> float | None:
    if name not in arguments:
        return None
    return timestamp(name, arguments[name])


class AccountingMethods:
    """SumUsage and ListContenders."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def methods(self) -> Mapping[str, Method[Any]]:
        """By their names in the MOF."""
        return {"SumUsage": self._sum_usage, "ListContenders": self._list_contenders}

    async def _sum_usage(self, request: Request, row: str, arguments: Values) -> Values:
        sums = await self._engine.accounting.sums(
            request.caller,
            arguments.get("By", "owner").lower(),
            since=_moment(arguments, "Since"),
            until=_moment(arguments, "Until"),
            owner=arguments.get("Owner"),
        )
        return {name: [each[index] for each in sums] for index, name in enumerate(_USAGE_OUTPUTS)}

    async def _list_contenders(self, request: Request, row: str, arguments: Values) -> Values:
        target = Target.parse(arguments["JobID"])
        if target.whole_array:
            raise InvalidError("Name one job, not an array")
        contenders = self._engine.sharing.contenders(self._engine.jobs.require(target.id))
        shares = [each.share for each in contenders if each.share]
        return {
            "JobIDs": [str(each.job.id) for each in contenders],
            "Owners": [each.job.owner for each in contenders],
            "Priorities": [each.job.priority for each in contenders],
            "Resources": [each.resource for each in shares],
            "HeldShares": [each.held for each in shares],
            "RecentShares": [each.recent for each in shares],
        }
