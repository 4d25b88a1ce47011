"""Publishes the changes of queues: of settings at once, and of gauges once for each batch of job changes."""

from collections import Counter
from typing import Any

from jsim_provider.batch.job import FINISHED, State
from jsim_provider.batch.job_table import Change
from jsim_provider.cim.provider import Provider
from jsim_provider.engine import Engine, QueueView
from jsim_provider.indications.routing import Router


class _Movement:
    """What some changes of jobs did to each queue's gauges."""

    def __init__(self, changes: list[Change]) -> None:
        self._running: Counter[str] = Counter()
        self._waiting: Counter[str] = Counter()
        gains = Counter((after.queue, after.state) for _, after in changes if after)
        losses = Counter((before.queue, before.state) for before, _ in changes if before)
        gains.subtract(losses)
        for (queue, state), gain in gains.items():
            if state is State.RUNNING:
                self._running[queue] += gain
            elif state not in FINISHED:
                self._waiting[queue] += gain
        self.queues = sorted(self._running.keys() | self._waiting.keys())

    def undone(self, queue: QueueView) -> QueueView:
        """The queue with the gauges that it had before the changes."""
        name = queue.settings.name
        return queue._replace(running=queue.running - self._running[name], waiting=queue.waiting - self._waiting[name])


class QueueFeed:
    """Hands the router each queue as it was and as it is, whenever its settings or its gauges change."""

    def __init__(self, engine: Engine, router: Router, provider: Provider[Any]) -> None:
        self._engine = engine
        self._router = router
        self._provider = provider
        engine.events.on_change.append(self._jobs_changed)
        engine.queues.on_change.append(self._settings_changed)

    def _jobs_changed(self, changes: list[Change]) -> None:
        if self._router.is_watched(self._provider):
            movement = _Movement(changes)
            queues = filter(None, map(self._engine.queues.get, movement.queues))
            self._router.publish(self._provider, [(movement.undone(each), each) for each in queues], _seen_by_all)

    def _settings_changed(self, before: QueueView | None, after: QueueView | None) -> None:
        pending = _Movement(self._engine.queues.unpublished_changes())  # these are published next
        change = before and pending.undone(before), after and pending.undone(after)
        self._router.publish(self._provider, [change], _seen_by_all)


def _seen_by_all(caller: Any, queue: QueueView) -> QueueView:
    return queue
