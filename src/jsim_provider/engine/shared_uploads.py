"""Uploads that outlive their submission, because a recurring job repeats it."""

import asyncio

from msgspec import Struct

from jsim_provider.batch.recurrence import Recurrence
from jsim_provider.engine.core import Core
from jsim_provider.engine.jobs import Jobs
from jsim_provider.staging.staging import upload_key

_KIND = "shared upload"


class _Sharing(Struct, frozen=True):
    key: str
    submission: int | None  # the one that it was uploaded for
    recurrences: frozenset[int]  # all that have ever had it


class SharedUploads:
    """Keeps an upload while a recurring job, one of its runs, or the job that it repeats may need it."""

    def __init__(self, core: Core, jobs: Jobs) -> None:
        self._jobs = jobs
        self._core = core
        self._sharings = {each.key: each for each in core.store.documents(_KIND, _Sharing)}
        self._held: dict[int, str] = {}  # by recurring job

    def __contains__(self, key: str) -> bool:
        return key in self._sharings

    def hold(self, recurrence: Recurrence) -> None:
        """Note, in the open transaction, the upload that the recurring job has from now on, if any."""
        self.let_go(recurrence.id)
        key = recurrence.spec and upload_key(recurrence.spec)
        if not key:
            return
        self._held[recurrence.id] = key
        known = self._sharings.get(key) or _Sharing(key, self._submission_of(recurrence.template), frozenset())
        if recurrence.id not in known.recurrences:
            self._sharings[key] = _Sharing(key, known.submission, known.recurrences | {recurrence.id})
            self._core.journal.put_document(_KIND, key, self._sharings[key])

    def let_go(self, recurrence_id: int) -> None:
        """For a recurring job that is deleted."""
        self._held.pop(recurrence_id, None)

    async def remove_unused(self) -> None:
        """Delete those that nothing can need any more."""
        core = self._core
        let_go = self._sharings.keys() - self._held.values()
        if not let_go:
            return
        await core.caught_up()  # so that the store has their last runs
        for key in let_go:
            if key in self._sharings and not self._is_needed(self._sharings[key]):
                del self._sharings[key]
                await asyncio.to_thread(core.backends.staging.uploads.remove, key)
                core.journal.delete_document(_KIND, key)

    def _submission_of(self, job_id: int | None) -> int | None:
        job = self._jobs.lookup(job_id or 0)
        if job is None:
            return None
        return job.submission.id

    def _is_needed(self, sharing: _Sharing) -> bool:
        store = self._core.store
        if sharing.key in self._held.values():
            return True
        if sharing.submission and store.submissions([sharing.submission]):
            return True
        return any(store.value("any_run", number) for number in sharing.recurrences)
