"""Telling sinks of changes of state. A subscription is a channel of the outbox, and the jobs that it follows."""

import math
from functools import partial
from typing import Any

from msgspec import Struct

from jsim_provider.batch.job import FINISHED, Job, State
from jsim_provider.batch.job_table import Change
from jsim_provider.batch.notation import Target
from jsim_provider.batch.reasons import ending_of
from jsim_provider.engine import Caller, Channel, Engine, Permit, Post, as_seen_by
from jsim_provider.errors import NotFoundError
from jsim_provider.soap.job_uris import JobUris
from jsim_provider.soap.states import STATE_FIELDS, URIS
from jsim_provider.soap.writing import CONTENT_TYPE, SERVICE, date_time, envelope, fields, ours

_KIND = "soap"
_DOCUMENT = "soap subscription"
_HEADERS = {"Content-Type": CONTENT_TYPE, "SOAPAction": f'"{SERVICE}:jobStateChanged"'}


class Subscription(Struct, frozen=True):
    """What one sink has asked to hear of."""

    id: str  # its channel's
    target: Target | None  # None is every job


def _news(viewer: Caller, before: Job | None, job: Job) -> list[Any]:
    ending = None
    if job.state in FINISHED:
        exit_code = None
        if job.outcomes:
            exit_code = job.outcomes[-1].exit_code
        ending = exit_code, str(ending_of(as_seen_by(viewer, job)))
    return [job.id, before and before.state, job.state, job.changed_at, ending]


class Notifier:
    """Make it as the server starts."""

    def __init__(self, engine: Engine, uris: JobUris) -> None:
        self._engine = engine
        self._outbox = engine.outbox
        self._uris = uris
        self._subscriptions = {each.id: each for each in engine.documents(_DOCUMENT, Subscription)}
        self._outbox.serve(_KIND, self)
        engine.events.on_change.append(self._changed)
        engine.events.alarms.append(self._end_spent)

    async def subscribe(self, caller: Caller, sink: str, target: Target | None) -> str:
        """One job's sink first hears of its present state, so that an end which came before is not missed."""
        self._engine.publish_changes()
        job = None
        if target and target.whole_array:
            self._engine.jobs.require_array(target.id)
        elif target:
            job = self._engine.jobs.require(target.id)
        async with self._engine.update(caller.require_account()) as update:
            channel = self._outbox.open(caller, _KIND, sink)  # this has the stricter check, and the audit entry
            subscription = Subscription(channel.record.id, target)
            self._subscriptions[subscription.id] = subscription
            update.put_document(_DOCUMENT, subscription.id, subscription)
            if job:
                channel.post([partial(_news, channel.viewer, None, job)])
        return subscription.id

    def visible(self, caller: Caller) -> list[tuple[Subscription, Channel]]:
        """All for an administrator, and for others their own."""
        every = ((each, self._outbox.channels[each.id]) for each in self._subscriptions.values())
        return [each for each in every if caller.is_administrator or each[1].record.owner == caller.name]

    async def unsubscribe(self, caller: Caller, name: str) -> None:
        """End a subscription that the caller can see. What is undelivered is discarded."""
        channel = next((channel for each, channel in self.visible(caller) if each.id == name), None)
        if channel is None:
            raise NotFoundError(f"There is no subscription {name[:80]!r}")
        permit = caller.require_account()
        async with self._engine.update(permit):
            self._end(permit, channel)

    def _end(self, permit: Permit, channel: Channel) -> None:
        self._outbox.close(permit, channel)
        self.revoked(channel)

    def _changed(self, changes: list[Change]) -> None:
        if not self._subscriptions:
            return
        # One pass, however many subscriptions there are: an array may bring a million changes.
        wanted: dict[object, list[tuple[Job | None, Job]]] = {each.target: [] for each in self._subscriptions.values()}
        for old, new in changes:
            if new and (not old or URIS[old.state] != URIS[new.state]):
                for target in (None, (new.id, False), (new.submission.id, True)):
                    if target in wanted:
                        wanted[target].append((old, new))
        for subscription in self._subscriptions.values():
            moves = wanted[subscription.target]
            if moves:
                channel = self._outbox.channels[subscription.id]
                viewer = channel.viewer
                channel.post(partial(_news, viewer, old, new) for old, new in moves)

    def _end_spent(self, now: float) -> float:
        """Those whose jobs have finished, once the sink knows."""
        if self._subscriptions:
            self._engine.publish_changes()
        for each in list(self._subscriptions.values()):
            channel = self._outbox.channels[each.id]
            if each.target and not channel.undelivered and self._engine.waiting.has_finished(each.target):
                self._end(Permit.automatic(channel.record.owner), channel)
        return math.inf

    # As the outbox's courier

    def wrap(self, channel: Channel, number: int, message: Any) -> Post:
        """The `jobStateChanged` request for a stored message."""
        job_id, previous, state, time, ending = message
        exit_code, reason = ending or (None, None)
        content = (
            fields(subscriptionID=channel.record.id, sequenceNumber=number, jobURI=self._uris.of(job_id))
            + STATE_FIELDS[State(state)]
            + fields(time=date_time(time), previousState=URIS.get(previous), exitCode=exit_code, reason=reason)
        )
        return Post(_HEADERS, envelope(ours("jobStateChanged", content)))

    def check_reply(self, body: bytes) -> None:
        """The operation is one-way, so the HTTP status says all."""

    def revoked(self, channel: Channel) -> None:
        """Forget the subscription of a channel that has been closed."""
        del self._subscriptions[channel.record.id]
        with self._engine.update(Permit.automatic()) as update:
            update.delete_document(_DOCUMENT, channel.record.id)
