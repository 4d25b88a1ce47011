"""Waiting for jobs to finish, and counting how they did."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sortedcontainers import SortedList

from jsim_provider.batch.job import FINISHED, State, array_name
from jsim_provider.batch.job_table import Change
from jsim_provider.batch.notation import Target
from jsim_provider.batch.spans import in_shares
from jsim_provider.batch.spec import Dependency
from jsim_provider.engine.core import Core
from jsim_provider.engine.jobs import Jobs
from jsim_provider.store.store import json_list

MAX_NAMED_FAILURES = 20
_COUNTED_A_TURN = 20_000
_UNSUCCESSFUL = FINISHED - {State.SUCCEEDED}


class Progress(NamedTuple):
    """How the jobs that were waited for stand as the wait ends."""

    total: int
    unfinished: int
    unsuccessful: int
    unsuccessful_ids: list[int]  # at most MAX_NAMED_FAILURES of them


class _Census(NamedTuple):
    total: int
    unfinished: int
    unsuccessful: int
    last_unfinished: int | None


class Waiting:
    """Long polls for the end of jobs. A job that fails and is deleted during one still counts as a failure."""

    def __init__(self, core: Core, jobs: Jobs) -> None:
        self._core = core
        self._jobs = jobs
        self._long_count = asyncio.Lock()

    async def for_targets(self, targets: list[Target], timeout: float) -> Progress:
        """Until these jobs and arrays have finished, or the seconds have passed."""
        until = time.monotonic() + timeout
        self._jobs.require_all([target.id for target in targets if not target.whole_array])
        arrays = {target: self._jobs.require_array(target.id) for target in targets if target.whole_array}
        single_spans = [range(target.id, target.id + 1) for target in targets if not target.whole_array]
        with self._deleted_failures() as deleted:
            for target in targets:
                await self._until_finished(target, until)
            # Counted before the store catches up, so that every job counted as finished is there.
            unfinished = sum(map(self._unfinished, targets))
            await self._core.caught_up()
            unsuccessful = await self._failures(single_spans, deleted)
            for number, array in enumerate(arrays.values()):
                if number:
                    await self._give_way()
                count = await self._failures([array.job_ids], deleted)
                if count == 0 and array.failed:
                    count = 1  # its failed jobs were deleted earlier
                unsuccessful += count

        spans = single_spans + [array.job_ids for array in arrays.values()]
        named = []
        if unsuccessful:
            named = self._ids("some_in_states", json_list(_UNSUCCESSFUL), _json_spans(spans))
        return Progress(sum(map(len, spans)), unfinished, unsuccessful, named)

    async def _failures(self, spans: list[range], deleted: "SortedList[int]") -> int:
        count = 0
        async for share in self._in_turns(spans):
            stored = self._core.store.rows("counts_in_states", json_list(_UNSUCCESSFUL), _json_spans(share))
            count += sum(each for (each,) in stored) + _count_within(deleted, share)
        return count

    async def _in_turns(self, spans: list[range]) -> AsyncIterator[list[range]]:
        """Shares that the store counts quickly, with other requests between them."""
        for number, share in enumerate(in_shares(spans, _COUNTED_A_TURN)):
            if number:
                await self._give_way()
            yield share

    async def _give_way(self) -> None:
        """One count goes on in each round of the loop, however many waits end at once."""
        async with self._long_count:
            await asyncio.sleep(0)

    async def for_owner(self, owner: str, spans: list[range], timeout: float) -> Progress:
        """Until the owner's jobs within these spans of IDs have finished, or the seconds have passed."""
        until = time.monotonic() + timeout
        with self._deleted_failures(owner) as deleted:
            while True:
                await self._core.caught_up()
                census = await self._census(owner, spans, deleted)
                if census.last_unfinished is None or self._core.closing or time.monotonic() >= until:
                    break
                # The last tends to finish last, so there are few rounds.
                await self._until_ended(census.last_unfinished, until)

        named = self._ids("some_owned_in_states", json_list(_UNSUCCESSFUL), *self._owned(owner, spans))
        return Progress(census.total, census.unfinished, census.unsuccessful, named)

    def _owned(self, owner: str, spans: list[range]) -> tuple[str, str, str]:
        return json_list(self._core.system.job_table.run_queues), owner, _json_spans(spans)

    async def _census(self, owner: str, spans: list[range], deleted: "SortedList[int]") -> _Census:
        rows, gone = [], 0
        async for share in self._in_turns(spans):
            rows += self._core.store.rows("owned_by_state", json_list(State), *self._owned(owner, share))
            gone += _count_within(deleted, share)
        return _Census(
            total=gone + sum(count for _, count, _ in rows),
            unfinished=sum(count for state, count, _ in rows if state not in FINISHED),
            unsuccessful=gone + sum(count for state, count, _ in rows if state in _UNSUCCESSFUL),
            last_unfinished=max((last for state, _, last in rows if state not in FINISHED), default=None),
        )

    def _ids(self, query: str, *parameters: object) -> list[int]:
        return sorted(job_id for (job_id,) in self._core.store.rows(query, *parameters, MAX_NAMED_FAILURES))

    async def _until_ended(self, job_id: int, until: float) -> None:
        """For a job that the store has as unfinished, and for its array."""
        job = self._core.system.jobs.get(job_id)
        if job is None:  # it has just ended, and the commit that says so is news
            await self._core.long_polls.next_news(job_id, until=min(until, time.monotonic() + 1))
        elif job.submission.spec.array:
            await self._until_finished(Target(job.submission.id, whole_array=True), until)
        else:
            await self._until_finished(Target(job_id), until)

    async def _until_finished(self, target: Target, until: float) -> None:
        key: int | str = target.id
        if target.whole_array:
            key = array_name(target.id)
        while self._unfinished(target):
            if not await self._core.long_polls.next_news(key, until=until):
                return

    def has_finished(self, target: Target) -> bool:
        """Whether the job, or every job of the array, has finished or is gone."""
        return not self._core.system.is_unfinished(Dependency(target.id, target.whole_array))

    def _unfinished(self, target: Target) -> int:
        system = self._core.system
        if not target.whole_array:
            return int(target.id in system.jobs)
        tally = system.job_table.arrays.get(target.id)
        if tally is None:
            return 0
        return tally.unfinished

    @contextmanager
    def _deleted_failures(self, owner: str | None = None) -> Iterator["SortedList[int]"]:
        """The IDs of the unsuccessful jobs that are deleted meanwhile: everyone's, or one owner's."""
        deleted: SortedList[int] = SortedList()

        def note(changes: list[Change]) -> None:
            for job, after in changes:
                if job and not after and job.state in _UNSUCCESSFUL and owner in (None, job.owner):
                    deleted.add(job.id)

        self._core.events.on_saved.append(note)
        try:
            yield deleted
        finally:
            self._core.events.on_saved.remove(note)


def _count_within(ids: "SortedList[int]", spans: list[range]) -> int:
    return sum(ids.bisect_left(span.stop) - ids.bisect_left(span.start) for span in spans)


def _json_spans(spans: list[range]) -> str:
    return json_list((span.start, span.stop - 1) for span in spans)
