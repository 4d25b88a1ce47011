"""What our providers share."""

import socket
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from jsim_provider.cim.association import Association
from jsim_provider.cim.provider import Context, Provider, Row
from jsim_provider.engine import Caller, Engine, Permit, Update

T = TypeVar("T")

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

    engine: Engine  # for our own providers: it may change in any release
    url: str
    # Unwound when the server stops, before the engine closes: the place to end a background task.
    cleanup: AsyncExitStack
    on_publish: list[Callable[[Provider[Any], Iterable[RowChange], SeenBy], None]] = field(default_factory=list)

    @property
    def state_folder(self) -> Path:
        """The server's own folder, which only its account can read."""
        return self.engine.folder.path

    def documents(self, kind: str, shape: type[T]) -> list[T]:
        """What updates have stored under this kind, each as a `shape`."""
        return self.engine.documents(kind, shape)

    def update(self, permit: Permit, verb: str, subject: str) -> Update:
        """For `async with`: a change to stored documents, in one commit with its audit entry and its indications."""
        return self.engine.update(permit, verb, subject)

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
