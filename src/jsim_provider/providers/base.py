"""What our providers share."""

import socket
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

from jsim_provider.cim.association import Association
from jsim_provider.cim.provider import Context, Provider, Row
from jsim_provider.engine.engine import Engine

SYSTEM_CLASS = "CIM_ComputerSystem"
SYSTEM_NAME = socket.gethostname()
ON_THIS_SYSTEM = {"SystemCreationClassName": SYSTEM_CLASS, "SystemName": SYSTEM_NAME}
HEALTHY: dict[str, Any] = {"OperationalStatus": [2], "Status": "OK"}


@dataclass(frozen=True)
class Services:
    """`context.services`, for every provider."""

    engine: Engine
    url: str
    # Unwound when the server stops, before the engine closes: the place to end a background task.
    cleanup: AsyncExitStack


class EngineProvider(Provider[Row]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.engine: Engine = context.services.engine


class EngineAssociation(Association):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.engine: Engine = context.services.engine
