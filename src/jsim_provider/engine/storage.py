"""Holding each user to `limits.max_stored_output`.

The store has what each job kept as its last attempt ended, and started jobs are looked at every second. A user who
has reached the bound can submit nothing, their waiting jobs go on waiting, and a job of theirs that keeps writing is
killed, as is one that alone keeps more than the bound. Nothing is deleted for them.
"""

import asyncio
import logging
import math
import time
from collections import defaultdict
from functools import partial

from jsim_provider.batch.causes import Cause
from jsim_provider.batch.features import has_sandbox
from jsim_provider.batch.job import STARTED, Job, Stop
from jsim_provider.batch.job_table import Change
from jsim_provider.engine.access import Permit
from jsim_provider.engine.core import Core
from jsim_provider.engine.measuring import Measurer
from jsim_provider.engine.updates import Update
from jsim_provider.errors import JsimError
from jsim_provider.formats.status_codes import Code
from jsim_provider.formats.units import format_size
from jsim_provider.staging.staging import upload_key
from jsim_provider.store.store import json_list

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 1
_REST_FACTOR = 20  # looking at started jobs may take only a small share of the time
_MEASURED_AT_ONCE = 200
_GRACE_BYTES = 1 << 20  # so that a job which only reports its progress outlives its owner's flood


def _may_leave_checkpoint(before: Job, after: Job) -> bool:
    return bool(after.submission.spec.fault_tolerance) and before.state in STARTED and after.state not in STARTED


class Storage:
    """Keeps count of what each user's jobs have stored, and tells the batch system who has reached the bound."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._measurer = Measurer(core.folder, core.backends.staging)
        self._bound = core.config.limits.max_stored_output or math.inf
        self._saved: dict[str, int] = dict(core.store.rows("stored_by_owners"))
        self._unsaved: defaultdict[str, dict[int, int]] = defaultdict(dict)  # by owner, and then by job
        self._sizes_at_bound: dict[int, float] = {}  # of started jobs, when their owner was found to have reached it
        self._has_unmeasured = asyncio.Event()
        self._has_started = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        for owner in self._saved:
            self._judge(owner)
        core.events.on_ended.append(self._count_attempt)
        core.events.on_change.append(self._note_changes)

    def start(self) -> None:
        """Call it once the stored jobs have been taken up."""
        self._has_unmeasured.set()
        self._tasks = [asyncio.create_task(self._keep_measuring()), asyncio.create_task(self._keep_looking())]

    async def close(self) -> None:
        """The next server measures what is left."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _is_at_bound(self, owner: str) -> bool:
        return self._saved.get(owner, 0) + sum(self._unsaved[owner].values()) >= self._bound

    def _describe_bound(self) -> str:
        return (
            f"the {format_size(int(self._bound))} of output and files that a user may keep (limits.max_stored_output)"
        )

    def _judge(self, owner: str) -> None:
        obstacle = None
        if self._is_at_bound(owner):
            obstacle = f"{owner} has reached {self._describe_bound()}, and must delete jobs with `jsim rm`"
        if obstacle != self._core.system.obstacles.of_owners.get(owner):
            self._core.system.set_owner_obstacle(owner, obstacle)
            self._core.journal.schedule()

    def _read_total(self, owner: str) -> None:
        self._saved[owner] = self._core.store.value("stored_by_owner", owner) or 0
        self._judge(owner)

    # What jobs keep

    def _count_attempt(self, job: Job) -> None:
        """At once, since its slot is about to go to the next job."""
        size = self._measurer.output_bytes(job, [job.attempt])
        has_files = has_sandbox(job.submission.spec)
        unsaved = self._unsaved[job.owner]
        if not (size or has_files or job.id in unsaved):
            return
        unsaved[job.id] = max(size, unsaved.get(job.id, 0))
        self._judge(job.owner)
        self._core.journal.write("add_stored", job.id, size, not has_files)
        self._core.journal.after_commit(partial(self._attempt_saved, job, has_files))

    def _attempt_saved(self, job: Job, has_files: bool) -> None:
        if has_files:
            self._has_unmeasured.set()  # what was last seen of its sandbox counts until then
        else:
            self._unsaved[job.owner].pop(job.id, None)
        self._read_total(job.owner)

    def _note_changes(self, changes: list[Change]) -> None:
        journal = self._core.journal
        come_or_gone, owners = set(), set()
        for before, after in changes:
            if before and not after:
                come_or_gone.add(before.submission)
                owners.add(before.owner)
                self._unsaved[before.owner].pop(before.id, None)
            elif after and not before and after.id == after.submission.id:
                come_or_gone.add(after.submission)
            elif before and after and _may_leave_checkpoint(before, after):
                journal.write("add_stored", after.id, 0, False)
                journal.after_commit(self._has_unmeasured.set)
        for submission in come_or_gone:
            if upload_key(submission.spec):
                journal.write("charge_upload", submission.id, submission.job_ids[-1])
                journal.after_commit(self._has_unmeasured.set)
        for owner in owners:
            journal.after_commit(partial(self._read_total, owner))
        if self._core.system.job_table.dispatcher.holdings:
            self._has_started.set()

    async def _keep_measuring(self) -> None:
        while True:
            await self._has_unmeasured.wait()
            self._has_unmeasured.clear()
            try:
                await self._measure_share()
            except (JsimError, OSError) as error:
                logger.warning("The files of jobs could not be measured: %s", error)
                self._has_unmeasured.set()
                await asyncio.sleep(_LOOK_SECONDS * _REST_FACTOR)

    async def _measure_share(self) -> None:
        store, journal = self._core.store, self._core.journal
        is_first = dict(store.rows("unmeasured_jobs", _MEASURED_AT_ONCE))
        if not is_first:
            return
        jobs = store.jobs_by_id(is_first)
        with_upload = {job.id for job in jobs if is_first[job.id]}
        sizes = await asyncio.to_thread(self._measurer.of_ended_attempts, jobs, with_upload)
        async with Update(self._core, Permit("jsim")):  # if it is refused, they are measured again later
            for job in jobs:
                journal.write("put_measured", job.id, sizes[job.id], len(job.outcomes))
        for job in jobs:
            self._unsaved[job.owner].pop(job.id, None)
        for owner in {job.owner for job in jobs}:
            self._read_total(owner)
        self._has_unmeasured.set()

    # What started jobs are writing

    async def _keep_looking(self) -> None:
        rest = 0.0
        while True:
            if not self._core.system.job_table.dispatcher.holdings:
                self._has_started.clear()
                await self._has_started.wait()
            await asyncio.sleep(max(_LOOK_SECONDS, rest))
            began = time.monotonic()
            try:
                await self._look_at_started()
            except (JsimError, OSError) as error:
                logger.warning("The files of running jobs could not be measured: %s", error)
            rest = _REST_FACTOR * (time.monotonic() - began)

    async def _look_at_started(self) -> None:
        system = self._core.system
        jobs = [system.jobs[job_id] for job_id in system.job_table.dispatcher.holdings]
        sizes = await asyncio.to_thread(self._measurer.of_started, jobs)
        jobs = [job for job in jobs if self._core.is_current(job)]
        saved = dict(self._core.store.rows("stored_by_jobs", json_list(sizes)))
        for job in jobs:
            self._unsaved[job.owner][job.id] = max(sizes[job.id] - saved.get(job.id, 0), 0)
        for owner in {job.owner for job in jobs}:
            self._judge(owner)
        earlier = self._sizes_at_bound
        self._sizes_at_bound = {}
        for job in jobs:
            if job.owner in system.obstacles.of_owners:
                # One that has filled the disk between two looks can't grow any further.
                self._sizes_at_bound[job.id] = earlier.get(job.id, min(sizes[job.id], self._bound))
                if sizes[job.id] - self._sizes_at_bound[job.id] > _GRACE_BYTES:
                    stop = Stop(Cause(Code.STORAGE_LIMIT, (self._describe_bound(),)), kill=True)
                    system.stop(job.id, stop, self._core.clock.now())
                    self._core.journal.schedule()
