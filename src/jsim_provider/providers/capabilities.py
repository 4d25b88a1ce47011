"""What this host can do to confine and checkpoint jobs."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from jsim_provider.backends.local.backend import LocalBackend
from jsim_provider.backends.local.capabilities import Capabilities, Capability
from jsim_provider.cim.provider import Method, Request, Values
from jsim_provider.errors import UnsupportedError
from jsim_provider.providers.base import EngineProvider


class CapabilityProvider(EngineProvider[Capability]):
    """One instance for each means of confining or checkpointing a job."""

    @property
    def _runs_processes(self) -> bool:
        return "JobFaultTolerance" in self.engine.backends["local"].features

    @property
    def _capabilities(self) -> Capabilities:
        if not self._runs_processes:
            raise UnsupportedError("A simulation starts no process, so it has nothing to confine or checkpoint")
        return cast(LocalBackend, self.engine.backends["local"]).planner.capabilities

    def rows(self, request: Request) -> Iterable[Capability]:
        """As last tried. A simulation has none."""
        if not self._runs_processes:
            return []
        return self._capabilities.latest()

    def methods(self) -> Mapping[str, Method[Capability]]:
        """TryAll, which tries each afresh."""
        return {"TryAll": self._try_all}

    async def _try_all(self, request: Request, row: Capability | None, arguments: Values) -> None:
        await self._capabilities.try_all()

    def columns(self) -> Mapping[str, Any]:
        """One that is not available says what would make it so."""
        return {
            "Name": lambda row: row.name,
            "ElementName": lambda row: row.name,
            "Available": lambda row: row.available,
            "Description": lambda row: row.description,
            "Remedy": lambda row: row.remedy,
        }
