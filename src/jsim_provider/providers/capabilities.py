"""What this host can do to confine and checkpoint jobs."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from jsim_provider.backends.confinement.capabilities import Capability
from jsim_provider.backends.local.backend import LocalBackend
from jsim_provider.cim.provider import Request
from jsim_provider.providers.base import EngineProvider


class CapabilityProvider(EngineProvider[Capability]):
    def rows(self, request: Request) -> Iterable[Capability]:
        return cast(LocalBackend, self.engine.core.backends["local"]).planner.capabilities

    def columns(self) -> Mapping[str, Any]:
        return {
            "Name": lambda row: row.name,
            "ElementName": lambda row: row.name,
            "Available": lambda row: row.available,
            "Description": lambda row: row.description,
            "Remedy": lambda row: row.remedy,
        }
