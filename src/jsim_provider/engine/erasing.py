"""Removing finished jobs: first from the store, and then their files."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import islice
from os import unlink

from jsim_provider.backends.protocol import STREAMS
from jsim_provider.batch.job import Job
from jsim_provider.engine.core import Core
from jsim_provider.engine.files import JobFiles
from jsim_provider.engine.journal import SHARE
from jsim_provider.store.database import StoreError


class Eraser:
    """Checks no rights: it serves Control and Retention, which do."""

    def __init__(self, core: Core, files: JobFiles) -> None:
        self._core = core
        self._files = files
        self._wanted: set[int] = set()
        self._turn = asyncio.Lock()
        self._backups = 0
        self._kept: list[Job] = []  # deleted jobs whose files a backup may still need
        self._late_removals: set[asyncio.Task[None]] = set()

    async def erase(self, ids: Iterable[int]) -> None:
        """Delete the saved, finished jobs among these, a share at a time, so that others' deletions come between."""
        remaining = iter(ids)
        for share in iter(lambda: list(islice(remaining, SHARE)), []):
            await self._arrays_made(share)
            await self._erase_with_others(share)

    async def _arrays_made(self, ids: list[int]) -> None:
        """A submission leaves the store with its last job there, so none may go while more are to come."""
        for arrival in list(self._core.system.arrivals.values()):
            if any(arrival.first_id <= job_id <= arrival.last_id for job_id in ids):
                await self._core.chore_done(arrival.key)

    async def _erase_with_others(self, ids: list[int]) -> None:
        """One caller at a time does the work of all that wait."""
        self._wanted.update(ids)
        await asyncio.sleep(0)
        async with self._turn:
            gathered, self._wanted = sorted(self._wanted), set()
            try:
                for start in range(0, len(gathered), SHARE):
                    await self._erase_share(gathered[start : start + SHARE])
            except BaseException:
                self._wanted.update(gathered)  # so that the next in line does not report them done
                raise

    @asynccontextmanager
    async def keeping_files(self) -> AsyncIterator[None]:
        """Jobs can still be deleted meanwhile, but their files stay until the last such block has ended."""
        self._backups += 1
        try:
            yield
        finally:
            self._backups -= 1
            kept, self._kept = self._kept, []
            for start in range(0, len(kept), SHARE):
                await self._remove_files(kept[start : start + SHARE])

    async def remove_unused_uploads(self) -> None:
        """After a recurring job has let go of its upload. During a backup, it stays until the next deletion."""
        await self._remove_files([])

    async def _erase_share(self, ids: list[int]) -> None:
        core = self._core
        core.journal.require_writable()  # or the store may still have jobs that are already deleted
        jobs = core.finished_among(ids)
        core.system.job_table.forget(jobs)
        try:
            await core.saved()
        except StoreError:  # the journal tries again
            core.journal.after_commit(partial(self._remove_files_late, jobs))
            raise
        await self._remove_files(jobs)

    def _remove_files_late(self, jobs: list[Job]) -> None:
        task = asyncio.create_task(self._remove_files(jobs))
        self._late_removals.add(task)
        task.add_done_callback(self._late_removals.discard)

    async def _remove_files(self, jobs: list[Job]) -> None:
        if self._backups:
            self._kept += jobs
            return
        await asyncio.to_thread(self._remove_output, jobs)
        await self._files.remove(jobs)

    def _remove_output(self, jobs: list[Job]) -> None:
        for job in jobs:
            for attempt in range(1, job.attempt + 1):
                for stream in STREAMS:
                    with suppress(FileNotFoundError):
                        unlink(self._core.folder.output_file(job.id, attempt, stream))
