"""Publishes the changes of jobs.

Describing a job takes tens of microseconds, so a large array would hold up the server for seconds.
Such a burst goes into its commit as bare snapshots, and is published from there a slice at a time.
So is the rest of a slice whose filters are slow.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from jsim_provider.batch.job import Submission
from jsim_provider.batch.job_table import Change
from jsim_provider.batch.spec import JobSpec
from jsim_provider.cim.provider import Provider
from jsim_provider.engine import Engine, as_seen_by
from jsim_provider.indications.routing import Router

SLICE = 64
MAX_WAITING = 2_000_000  # changes; those beyond are published at once, however long it takes
_TURN_SECONDS = 0.02
_REST_SECONDS = 0.002  # after a whole turn, for a request takes several rounds of the loop


class Burst(NamedTuple):
    """Changes that came at one time, and wait in the store until they are published."""

    number: int
    time: float
    changes: list[Change]


class _StoredBurst(NamedTuple):
    number: int
    time: float
    submissions: list[tuple[int, str, float, JobSpec, str, int | None]]
    changes: bytes


def _lean(submission: Submission, changes: list[Change]) -> JobSpec:
    """No property shows the environment, but a sweep may refer to it. Nor does any show another job's line."""
    spec = submission.spec
    if spec.sweep:
        return spec
    if spec.lines:
        jobs = (job for change in changes for job in change if job and job.submission.id == submission.id)
        indexes = [job.array_index or 0 for job in jobs]
        spec = replace(spec, lines=spec.lines.excerpt(min(indexes), max(indexes)))
    return replace(spec, environment=())


def _pack(burst: Burst) -> bytes:
    used: dict[int, Submission] = {}
    changes = msgspec.msgpack.encode(burst.changes, enc_hook=lambda each: used.setdefault(each.id, each).id)
    submissions = [
        (each.id, each.owner, each.submitted_at, _lean(each, burst.changes), each.origin, each.recurrence)
        for each in used.values()
    ]
    return msgspec.msgpack.encode(_StoredBurst(burst.number, burst.time, submissions, changes))


def _unpack(packed: bytes) -> Burst:
    stored = msgspec.msgpack.decode(packed, type=_StoredBurst)
    submissions = {fields[0]: Submission(*fields) for fields in stored.submissions}
    changes = msgspec.msgpack.decode(stored.changes, type=list[Change], dec_hook=lambda _, number: submissions[number])
    return Burst(stored.number, stored.time, changes)


class JobFeed:
    """Hands every change of a job to the router, in order, and goes on after a restart where it stopped."""

    def __init__(self, engine: Engine, router: Router, provider: Provider[Any]) -> None:
        self._clock = engine.clock
        self._log = engine.bursts
        self._router = router
        self._provider = provider
        packed, published = self._log.left_over()
        self._bursts = deque(map(_unpack, packed))
        self._published = published  # of the first burst's changes
        self._waiting = sum(len(each.changes) for each in self._bursts) - self._published
        self._has_burst = asyncio.Event()
        self.task = asyncio.create_task(self._publish_bursts())
        engine.events.on_change.append(self._changed)

    def _changed(self, changes: list[Change]) -> None:
        if not self._router.is_watched(self._provider):
            return
        # Everyday changes make up for themselves, or a busy server would never catch up.
        owed = min(len(changes), SLICE)
        if len(changes) <= SLICE and not self._bursts:
            published = self._publish(changes, self._clock.now())
            changes = changes[published:]
            owed = 0
            if not changes:
                return
        number = 0
        if self._bursts:
            number = self._bursts[-1].number + 1
        burst = Burst(number, self._clock.now(), changes)
        self._bursts.append(burst)
        self._log.add(burst.number, _pack(burst))
        self._has_burst.set()
        self._waiting += len(changes)
        self._publish_oldest(owed)
        while self._waiting > MAX_WAITING:
            self._publish_oldest(self._waiting - MAX_WAITING)

    def _publish(self, changes: list[Change], at: float) -> int:
        """As many as fit into a turn, and at least one. Gives their number."""
        count = len(changes)
        turn_ends = time.monotonic() + _TURN_SECONDS

        def in_turn() -> Iterator[Change]:
            nonlocal count
            for number, change in enumerate(changes, 1):
                yield change
                if time.monotonic() > turn_ends:
                    count = number
                    return

        self._router.publish(self._provider, _by_path(in_turn()), as_seen_by, at)
        return count

    async def _publish_bursts(self) -> None:
        while True:
            while self._bursts:
                began = time.monotonic()
                self._publish_oldest(SLICE)
                if time.monotonic() - began > _TURN_SECONDS:
                    await asyncio.sleep(_REST_SECONDS)
                await self._log.keep_pace()
            self._has_burst.clear()
            await self._has_burst.wait()

    def _publish_oldest(self, count: int) -> None:
        """At most so many, and for about a turn."""
        turn_ends = time.monotonic() + _TURN_SECONDS
        while count and self._bursts:
            burst = self._bursts[0]
            done = self._publish(burst.changes[self._published : self._published + count], burst.time)
            count -= done
            if time.monotonic() >= turn_ends:
                count = 0
            self._waiting -= done
            self._published += done
            if self._published < len(burst.changes):
                self._log.note_progress(burst.number, self._published)
            else:
                self._log.remove(self._bursts.popleft().number)
                self._published = 0


def _by_path(changes: Iterable[Change]) -> Iterator[Change]:
    """The queue is among a job's keys, so a job that moves is one instance gone and another made."""
    for before, after in changes:
        if before and after and before.queue != after.queue:
            yield from ((before, None), (None, after))
        else:
            yield before, after
