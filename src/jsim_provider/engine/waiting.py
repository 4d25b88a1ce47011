"""Waiting for jobs to finish, and counting how they did."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sortedcontainers import SortedList

from jsim_provider.batch.job import FINISHED, Job, State, array_name
from jsim_provider.batch.notation import Target
from jsim_provider.batch.roster import Change
from jsim_provider.engine.core import Core
from jsim_provider.engine.directory import Directory
from jsim_provider.store.store import json_list

MAX_NAMED_FAILURES = 20
_UNSUCCESSFUL = FINISHED - {State.SUCCEEDED}


class Progress(NamedTuple):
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

    def __init__(self, core: Core, directory: Directory) -> None:
        self._core = core
        self._directory = directory

    async def for_targets(self, targets: list[Target], timeout: float) -> Progress:
        """Until these jobs and arrays have finished, or the seconds have passed."""
        until = time.monotonic() + timeout
        self._directory.require_all([target.id for target in targets if not target.whole_array])
        arrays = {target: self._directory.require_array(target.id) for target in targets if target.whole_array}
        spans = [arrays[each].job_ids if each in arrays else range(each.id, each.id + 1) for each in targets]
        with self._deleted_failures() as deleted:
            for target in targets:
                await self._until_finished(target, until)
            # Counted before the store catches up, so that every job counted as finished is there.
            unfinished = sum(map(self._unfinished, targets))
            await self._core.caught_up()

        deleted_ids = SortedList(job.id for job in deleted)
        query = json_list(_UNSUCCESSFUL), _json_spans(spans)
        stored_counts = self._core.store.rows("counts_in_states", *query)
        unsuccessful = 0
        for target, span, (count,) in zip(targets, spans, stored_counts, strict=True):
            count += deleted_ids.bisect_left(span.stop) - deleted_ids.bisect_left(span.start)
            if count == 0 and target in arrays and arrays[target].failed:
                count = 1  # its failed jobs were deleted earlier
            unsuccessful += count
        named = self._ids("some_in_states", *query) if unsuccessful else []
        return Progress(sum(map(len, spans)), unfinished, unsuccessful, named)

    async def for_owner(self, owner: str, spans: list[range], timeout: float) -> Progress:
        """Until the owner's jobs within these spans of IDs have finished, or the seconds have passed."""
        until = time.monotonic() + timeout
        with self._deleted_failures() as deleted:
            while True:
                await self._core.caught_up()
                census = self._census(owner, spans)
                if census.last_unfinished is None or self._core.closing or time.monotonic() >= until:
                    break
                # The last tends to finish last, so there are few rounds.
                await self._until_ended(census.last_unfinished, until)

        gone = sum(job.owner == owner and any(job.id in span for span in spans) for job in deleted)
        named = self._ids("some_owned_in_states", json_list(_UNSUCCESSFUL), *self._owned(owner, spans))
        return Progress(census.total + gone, census.unfinished, census.unsuccessful + gone, named)

    def _owned(self, owner: str, spans: list[range]) -> tuple[str, str, str]:
        return json_list(self._core.system.roster.lineups), owner, _json_spans(spans)

    def _census(self, owner: str, spans: list[range]) -> _Census:
        rows = self._core.store.rows("owned_by_state", json_list(State), *self._owned(owner, spans))
        return _Census(
            total=sum(count for _, count, _ in rows),
            unfinished=sum(count for state, count, _ in rows if state not in FINISHED),
            unsuccessful=sum(count for state, count, _ in rows if state in _UNSUCCESSFUL),
            last_unfinished=max((last for state, _, last in rows if state not in FINISHED), default=None),
        )

    def _ids(self, query: str, *parameters: object) -> list[int]:
        return sorted(job_id for (job_id,) in self._core.store.rows(query, *parameters, MAX_NAMED_FAILURES))

    async def _until_ended(self, job_id: int, until: float) -> None:
        """For a job that the store has as unfinished, and for its array."""
        job = self._core.system.jobs.get(job_id)
        if job is None:  # it has just ended, and the commit that says so is news
            await self._core.next_news(job_id, until=min(until, time.monotonic() + 1))
        elif job.submission.spec.array:
            await self._until_finished(Target(job.submission.id, whole_array=True), until)
        else:
            await self._until_finished(Target(job_id), until)

    async def _until_finished(self, target: Target, until: float) -> None:
        key = array_name(target.id) if target.whole_array else target.id
        while self._unfinished(target):
            if not await self._core.next_news(key, until=until):
                return

    def _unfinished(self, target: Target) -> int:
        system = self._core.system
        if not target.whole_array:
            return int(target.id in system.jobs)
        tally = system.roster.arrays.get(target.id)
        return tally.unfinished if tally else 0

    @contextmanager
    def _deleted_failures(self) -> Iterator[list[Job]]:
        deleted: list[Job] = []

        def note(changes: list[Change]) -> None:
            deleted.extend(job for job, after in changes if job and not after and job.state in _UNSUCCESSFUL)

        self._core.on_saved.append(note)
        try:
            yield deleted
        finally:
            self._core.on_saved.remove(note)


def _json_spans(spans: list[range]) -> str:
    return json_list((span.start, span.stop - 1) for span in spans)
