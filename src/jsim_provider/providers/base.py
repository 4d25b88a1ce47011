"""What our providers share."""

import socket
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

from jsim_provider.cim.association import Association
from jsim_provider.cim.provider import Context, Provider, Row
from jsim_provider.engine.access import Caller
from jsim_provider.engine.delivery.outbox import Outbox
from jsim_provider.engine.engine import Engine

SYSTEM_CLASS = "CIM_ComputerSystem"
SYSTEM_NAME = socket.gethostname()
ON_THIS_SYSTEM = {"SystemCreationClassName": SYSTEM_CLASS, "SystemName": SYSTEM_NAME}
HEALTHY: dict[str, Any] = {"OperationalStatus": [2], "Status": "OK", "HealthState": 5, "PrimaryStatus": 1}


class Health(NamedTuple):
    """An element's HealthState and PrimaryStatus."""

    state: int
    primary_status: int


UNKNOWN_HEALTH = Health(0, 0)
GOOD_HEALTH = Health(5, 1)
BAD_HEALTH = Health(20, 3)  # Major failure; Error


class Operating(IntEnum):
    """Values of OperatingStatus."""

    UNKNOWN = 0
    STOPPING = 4
    STOPPED = 5
    ABORTED = 6
    DORMANT = 7
    COMPLETED = 8
    IN_SERVICE = 16


# A row before and after; None before it existed, or after it was deleted.
RowChange = tuple[Any, Any]
# A row as a caller may see it, or None if the caller may not know of it.
SeenBy = Callable[[Caller, Any], Any]


def _for_administrators(caller: Caller, row: Any) -> Any:
    if caller.is_administrator:
        return row
    return None


@dataclass(frozen=True)
class Services:
    """`context.services`, for every provider."""

    engine: Engine
    url: str
    # Unwound when the server stops, before the engine closes: the place to end a background task.
    cleanup: AsyncExitStack
    on_publish: list[Callable[[Provider[Any], Iterable[RowChange], SeenBy], None]] = field(default_factory=list)

    @cached_property
    def outbox(self) -> Outbox:
        """The one durable queue of outgoing messages, started on first use."""
        outbox = Outbox(self.engine)
        self.cleanup.callback(outbox.stop)
        return outbox

    def publish(
        self, provider: Provider[Any], changes: Iterable[RowChange], seen_by: SeenBy = _for_administrators
    ) -> None:
        """Tell subscribers of changes to a provider's rows, in the open transaction. Call it on the event loop."""
        changes = list(changes)  # each observer reads them
        for observer in self.on_publish:
            observer(provider, changes, seen_by)


class EngineProvider(Provider[Row]):
    """A provider that has the engine at hand."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.engine: Engine = context.services.engine


class EngineAssociation(Association):
    """An association that has the engine at hand."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.engine: Engine = context.services.engine
