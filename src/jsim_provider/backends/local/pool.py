"""Which runner has which job, and which runners are free for another."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from jsim_provider.backends.local.link import Link
from jsim_provider.backends.local.runner_folder import RunnerFolder
from jsim_provider.batch.job import Job
from jsim_provider.runner.messages import Launch, Record

_IDLE_RUNNERS_KEPT = 2
_RETIRE_AFTER_SECONDS = 10


class _Place(NamedTuple):
    link: Link
    slot: int


class Pool:
    def __init__(self, path: Path, on_message: Callable[..., None]) -> None:
        """`on_message` gets the job, the verb and the arguments of all that a runner says of its job."""
        self._folder = RunnerFolder(path, self._on_message)
        self._tell = on_message
        self._places: dict[int, _Place] = {}  # of each job's record, until it is forgotten
        self._idle: list[Link] = []
        self._leftovers: list[Link] = []
        self._retiring: asyncio.TimerHandle | None = None

    async def adopt(self, started: list[Job]) -> set[int]:
        """The IDs of those among them that have a record. Each that still runs has its `runner_of`."""
        by_key = {(job.id, job.attempt): job for job in started}
        links = await self._folder.reconnect()
        records = [
            (link, slot, record) for link in links for slot in range(link.slots) if (record := link.record(slot))
        ]
        # An attempt that went on from a checkpoint may have an earlier record too, of the runner that died.
        records.sort(key=lambda each: (each[0].alive, each[2]["started_at"]), reverse=True)
        for link, slot, record in records:
            if job := by_key.pop(record["key"], None):
                link.free_slots.remove(slot)
                self._places[job.id] = _Place(link, slot)
                if link.alive and "outcome" not in record:
                    link.job = job
        for link in links:
            link.is_adopted = True
            if not link.is_needed:
                self._leftovers.append(link)
            elif not link.job:
                link.close()  # an "ended" may still be on the way
        return set(self._places)

    def discard_leftovers(self) -> None:
        while self._leftovers:
            self._leftovers.pop().discard()

    def launch(self, job: Job, launch: Launch) -> None:
        """Raises OSError if no runner can be made."""
        link = self._idle.pop() if self._idle else self._folder.create()
        link.job, launch["slot"] = job, link.free_slots.pop()
        self._places[job.id] = _Place(link, launch["slot"])
        link.send("launch", launch)

    def runner_of(self, job: Job) -> Link | None:
        """While it supervises the job."""
        place = self._places.get(job.id)
        return place.link if place and place.link.job and place.link.job.id == job.id else None

    def record_of(self, job: Job) -> Record | None:
        """None until the runner has taken this attempt up."""
        place = self._places.get(job.id)
        record = place.link.record(place.slot) if place else None
        return record if record and record["key"] == (job.id, job.attempt) else None

    def forget(self, job: Job) -> None:
        """Only now may its record be overwritten."""
        if place := self._places.pop(job.id, None):
            link, slot = place
            link.free_slots.append(slot)
            if not (link.alive or link.is_needed):
                link.discard()
            elif link.alive and not link.job and len(link.free_slots) == 1:
                self._rest(link)

    def _on_message(self, link: Link, verb: str, *arguments: Any) -> None:
        job = link.job
        if verb == "gone":
            link.job = None
            if link in self._idle:
                self._idle.remove(link)
                if not link.is_needed:
                    link.discard()
        elif verb == "ended" and job:
            link.job = None
            if link.is_adopted:  # it may be of another version, and has the rights of the server that made it
                link.close()
            elif link.free_slots:
                self._rest(link)
        if job:
            self._tell(job, verb, *arguments)

    def _rest(self, link: Link) -> None:
        self._idle.append(link)
        if self._retiring is None and len(self._idle) > _IDLE_RUNNERS_KEPT:
            self._retiring = asyncio.get_running_loop().call_later(_RETIRE_AFTER_SECONDS, self._retire_idle)

    def _retire_idle(self) -> None:
        self._retiring = None
        for link in self._idle[:-_IDLE_RUNNERS_KEPT]:
            if not link.is_needed:
                self._idle.remove(link)
                link.discard()

    def close(self) -> None:
        if self._retiring:
            self._retiring.cancel()
        for link in self._idle:
            if not link.is_needed:
                link.discard()
        for link in (*(place.link for place in self._places.values()), *self._leftovers):
            link.close()
        self._folder.close()
