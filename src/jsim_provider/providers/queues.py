"""Queues, and their tie to the service."""

from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

from jsim_provider.batch.queue import Queue, entry_gates
from jsim_provider.cim.association import Pair
from jsim_provider.cim.provider import Method, Request, Values
from jsim_provider.cim.writing import refuse_unused
from jsim_provider.engine import QueueView
from jsim_provider.errors import InvalidError, NotFoundError
from jsim_provider.providers.base import (
    BAD_HEALTH,
    HEALTHY,
    ON_THIS_SYSTEM,
    EngineAssociation,
    EngineProvider,
    Operating,
)
from jsim_provider.wire.values import readable

QUEUE_CLASS = "JSIM_BatchQueue"

_SETTINGS = {
    "ElementName": "label",
    "Description": "description",
    "Backend": "backend",
    "BackendOptions": "backend_options",
    "QueueEnabled": "enabled",
    "QueueAccepting": "accepting",
    "DefaultJobPriority": "default_priority",
    "JobPriorityHigh": "priority_high",
    "JobPriorityLow": "priority_low",
    "MaxJobWallTime": "max_wall_seconds",
    "MaxJobCPUTime": "max_cpu_milliseconds",
    "MaxTotalJobs": "max_total_jobs",
    "MaxRunningJobs": "max_running_jobs",
    "SharedPriority": "shared_priority",
    "UserMaxRunning": "user_max_running",
    "UserMaxCPUs": "user_max_cpus",
    "UserMaxGPUs": "user_max_gpus",
    "UserMaxMemory": "user_max_memory",
    "DefaultWallTime": "default_wall_seconds",
    "DefaultCPUTime": "default_cpu_milliseconds",
    "DefaultMemory": "default_memory_bytes",
    "AllowedUsers": "allowed_users",
}
_DEFAULTS = Queue(name="")
# EnabledState by (enabled, accepting): Enabled, Disabled, Deferred, Quiesce.
_ENABLED_STATES = {(True, True): 2, (False, False): 3, (False, True): 8, (True, False): 9}
_NO_ADDITIONAL_STATUS, _QUEUE_FULL = 2, 3
_SUPPORTING_ENTITY_IN_ERROR = 16
_WITHOUT_BACKEND: dict[str, Any] = {
    "OperationalStatus": [_SUPPORTING_ENTITY_IN_ERROR],
    "Status": "Error",
    "HealthState": BAD_HEALTH.state,
    "PrimaryStatus": BAD_HEALTH.primary_status,
}


def _settings(values: Values) -> dict[str, Any]:
    """NULL gives a setting its default."""
    settings = {}
    for name, value in values.items():
        field = _SETTINGS.get(name)
        if field is None:
            continue
        if value is None:
            settings[field] = getattr(_DEFAULTS, field)
        elif isinstance(value, str):
            settings[field] = readable(value)
        elif isinstance(value, list):
            settings[field] = tuple(map(readable, value))
        else:
            settings[field] = value
    return settings


def _queue_status(queue: QueueView) -> int:
    if queue.is_full:
        return _QUEUE_FULL
    return _NO_ADDITIONAL_STATUS


def _health(queue: QueueView) -> dict[str, Any]:
    if queue.lacks_backend:
        return _WITHOUT_BACKEND
    return HEALTHY


def _operating_status(queue: QueueView) -> int:
    """Whether it starts jobs."""
    if queue.lacks_backend:
        return Operating.STOPPED
    if queue.is_draining or not queue.settings.enabled:
        return Operating.DORMANT
    return Operating.IN_SERVICE


def _status_info(queue: QueueView) -> str:
    settings = queue.settings
    conditions = {
        f"full, at {settings.max_total_jobs} jobs": queue.is_full,
        "not accepting jobs": not settings.accepting,
        "not accepting jobs from the service": not settings.accepting_from_service,
        "not starting jobs": not settings.enabled,
        "not starting jobs while the server is draining": settings.enabled and queue.is_draining,
        "its backend is missing, so it neither accepts nor starts jobs": queue.lacks_backend,
    }
    return (
        "; ".join(text for text, holds in conditions.items() if holds) or "accepting and starting jobs"
    ).capitalize()


class QueueProvider(EngineProvider[QueueView]):
    """JSIM_BatchQueue: a queue's settings, with the counts of its jobs."""

    writable = frozenset(_SETTINGS)

    def columns(self) -> Mapping[str, Any]:
        """A queue without a label shows its name as one."""
        return {
            **ON_THIS_SYSTEM,
            "CreationClassName": QUEUE_CLASS,
            "Name": attrgetter("settings.name"),
            **{name: attrgetter(f"settings.{field}") for name, field in _SETTINGS.items()},
            "ElementName": lambda queue: queue.settings.label or queue.settings.name,
            "OperationalStatus": lambda queue: _health(queue)["OperationalStatus"],
            "Status": lambda queue: _health(queue)["Status"],
            "HealthState": lambda queue: _health(queue)["HealthState"],
            "PrimaryStatus": lambda queue: _health(queue)["PrimaryStatus"],
            "OperatingStatus": _operating_status,
            "InstanceID": lambda queue: f"jsim:Queue:{queue.settings.name}",
            "EnabledState": lambda queue: _ENABLED_STATES[queue.settings.enabled, queue.settings.is_open],
            "QueueStatus": _queue_status,
            "QueueStatusInfo": _status_info,
            "NumberOnQueue": lambda queue: queue.running + queue.waiting,
            "RunningJobs": attrgetter("running"),
            "WaitingJobs": attrgetter("waiting"),
        }

    def methods(self) -> Mapping[str, Method[QueueView]]:
        """RequestStateChange, which sets whether it accepts jobs and whether it starts them."""
        return {"RequestStateChange": self._request_state_change}

    def rows(self, request: Request) -> Iterable[QueueView]:
        """Every caller sees them all."""
        return self.engine.queues.all()

    def get(self, request: Request, keys: Values) -> Iterable[QueueView]:
        """By name, without listing the others."""
        return filter(None, [self.engine.queues.get(keys["Name"])])

    async def create(self, request: Request, values: Values) -> QueueView:
        """Only Name is needed."""
        # Gauges are passed over, so that another queue's instance can serve as a template.
        refuse_unused(QUEUE_CLASS, values, self.own_columns)
        if "Name" not in values:
            raise InvalidError("A new queue needs a Name")
        await self.engine.queues.create(request.caller, values["Name"], _settings(values))
        for created in self.get(request, values):
            return created
        raise NotFoundError("The queue was deleted as soon as it was created")

    async def modify(self, request: Request, row: QueueView, changes: Values) -> None:
        """NULL gives a setting its default."""
        await self.engine.queues.modify(request.caller, row.settings.name, _settings(changes))

    async def delete(self, request: Request, row: QueueView) -> None:
        """The engine refuses while the queue has jobs."""
        await self.engine.queues.delete(request.caller, row.settings.name)

    async def _request_state_change(self, request: Request, row: QueueView, arguments: Values) -> None:
        for (enabled, accepting), state in _ENABLED_STATES.items():
            if state == arguments.get("RequestedState"):
                settings = {"enabled": enabled, **entry_gates(accepting)}
                return await self.engine.queues.modify(request.caller, row.settings.name, settings)
        raise InvalidError("RequestedState must be 2 (Enabled), 3 (Disabled), 8 (Defer) or 9 (Quiesce)")


class QueueForServiceProvider(EngineAssociation):
    """The service, then the queue."""

    writable = frozenset({"QueueAcceptingFromService"})

    def columns(self) -> Mapping[str, Any]:
        """With whether the queue takes jobs from the service."""
        return {
            **super().columns(),
            "QueueAcceptingFromService": lambda pair: pair[1].settings.accepting_from_service,
        }

    async def modify(self, request: Request, row: Pair, changes: Values) -> None:
        """Open or close the queue to the service. NULL opens it."""
        accepting = changes["QueueAcceptingFromService"] is not False
        await self.engine.queues.modify(request.caller, row[1].settings.name, {"accepting_from_service": accepting})
