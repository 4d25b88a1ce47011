"""Taking in jobs."""

import asyncio
import secrets
from contextlib import suppress

from msgspec.structs import replace

from jsim_provider.backends.attempt import disk_reserve
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.chores import Arrival, arrival_key
from jsim_provider.batch.dependencies import describe_target, why_never_met
from jsim_provider.batch.expansion import client_files
from jsim_provider.batch.job import STARTED, State, Stop, Submission, array_name
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import Dependency, JobSpec
from jsim_provider.batch.system import varies_admission
from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.engine.delegation import as_child
from jsim_provider.engine.descriptions import Descriptions
from jsim_provider.engine.directory import Directory
from jsim_provider.engine.pace import Turn, rest
from jsim_provider.errors import InvalidError, JsimError, NotFoundError, RefusedError
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.disk import reserve_for_output, spare_bytes
from jsim_provider.host.findings import NotYetKnownError, once_known
from jsim_provider.store.database import StoreError

MAX_REQUEST_ID_LENGTH = 256


class Submitter:
    def __init__(self, core: Core, directory: Directory) -> None:
        self._core = core
        self._directory = directory
        self.descriptions = Descriptions(core, directory)
        self._next_id: int = (core.store.value("last_job_id") or 0) + 1
        for memo in core.memos.left_over:
            if isinstance(memo, Arrival):  # its IDs are given out, though the store has no such jobs yet
                self._next_id = max(self._next_id, memo.last_id + 1)
        self._has_file_tag = False
        self._unsaved_requests: dict[tuple[str, bytes], range] = {}

    async def submit(
        self, caller: Caller, spec: JobSpec, origin: str, request_id: str | None = None, upload: str | None = None
    ) -> range:
        """The new jobs' IDs, once they are on disk. A request that was made before gives the same IDs again.

        `upload` holds the client's files that the spec names.
        """
        if delegation := caller.delegation:
            spec = as_child(spec, self._directory.require(delegation.job), self._core)
            origin, caller = delegation.origin, caller.as_submitter()
        caller.require_submitter()
        if request_id and len(request_id) > MAX_REQUEST_ID_LENGTH:
            raise InvalidError(f"RequestID may have at most {MAX_REQUEST_ID_LENGTH} characters")
        request = (caller.name, (request_id or "").encode(errors="surrogatepass"))
        if not spec.transfers or self._earlier(request):
            return await self._submit(spec, origin, request)
        uploads, key, taken = self._core.backends.staging.uploads, None, False
        if needed := await asyncio.to_thread(client_files, spec):
            key = await asyncio.to_thread(uploads.claim, caller.name, upload, filter(needed.__getitem__, needed))
        try:
            files = (replace(file, upload=key if file.sources else None) for file in spec.transfers)
            taken = not self._earlier(request)
            return await self._submit(replace(spec, transfers=tuple(files)), origin, request)
        except JsimError:
            taken = False
            raise
        finally:
            if key and upload and not taken:
                uploads.give_back(caller.name, upload, key)

    @once_known
    async def _submit(self, spec: JobSpec, origin: str, request: tuple[str, bytes]) -> range:
        journal, (owner, request_id) = self._core.journal, request
        if varies_admission(spec) and not self._earlier(request):
            await self._check_sweep(owner, spec)
        if earlier := self._earlier(request):
            await journal.saved()
            await self._all_made(earlier)
            return earlier
        submission = self.enter(owner, spec, origin)
        if request_id:
            self._unsaved_requests[request] = submission.job_ids
            journal.write("put_request", *request, submission.id, submission.count)
        try:
            await journal.saved()
        except StoreError as error:
            self._withdraw(submission, request)
            raise StoreError(f"{error}. The job was not accepted.") from error
        finally:
            self._unsaved_requests.pop(request, None)
        await self._all_made(submission.job_ids)
        return submission.job_ids

    async def _check_sweep(self, owner: str, spec: JobSpec) -> None:
        assert spec.array
        queue, turn = self.check(owner, spec), Turn()
        for index in spec.array.indexes:
            self._core.system.check_swept(spec, queue, index, self._core.clock.now())
            if turn.is_over:
                await rest()
                turn = Turn()

    async def _all_made(self, ids: range) -> None:
        """So that the submitter finds every job. They are accepted already, and are made in the end come what may."""
        with suppress(RefusedError):
            await self._core.chore_done(arrival_key(ids[0]))

    def check(self, owner: str, spec: JobSpec) -> Queue:
        """Refuse what could never run, whatever the state of its queue."""
        queue = self._core.system.admit(spec, self._core.clock.now())
        self._core.backends.check(spec, owner, queue)
        return queue

    def enter(self, owner: str, spec: JobSpec, origin: str, recurrence: int | None = None) -> Submission:
        """Put jobs into the open transaction."""
        core = self._core
        core.journal.require_writable()
        self._require_room(owner)
        try:
            queue = self.check(owner, spec)
        except NotYetKnownError:
            if recurrence is None:
                raise
            queue = core.system.admit(spec, core.clock.now())  # an occurrence can't wait, and its launch checks again
        if recurrence is None:
            core.backends.check_variables(spec, queue)
        failures = [self._why_never_met(each) for each in spec.after if not core.system.is_unfinished(each)]
        self._draw_file_tag()
        submission = Submission(self._next_id, owner, core.clock.now(), spec, origin, recurrence)
        core.system.submit(submission, queue, next(filter(None, failures), None))
        self._next_id += submission.count
        core.journal.transaction.submissions[submission.id] = submission
        core.journal.audit(
            owner, "submit", f"array {array_name(submission.id)}" if spec.array else f"job {submission.id}"
        )
        return submission

    def _require_room(self, owner: str) -> None:
        """The last of the disk is for recording what becomes of the jobs that are there."""
        core = self._core
        if spare_bytes(core.folder.path, reserve_for_output(disk_reserve(core.config), written=0)) <= 0:
            raise StoreError("The server's disk is full. The job was not accepted.")
        if owner in core.system.owner_obstacles:
            raise RefusedError(core.system.owner_obstacles[owner])

    def _draw_file_tag(self) -> None:
        """Once in each run of the server, in the transaction of its first job."""
        if self._has_file_tag:
            return
        tag = secrets.token_hex(4)
        self._core.folder.file_tags.add(self._next_id, tag)
        self._core.journal.write("put_file_tag", self._next_id, tag)
        self._has_file_tag = True

    def _earlier(self, request: tuple[str, bytes]) -> range | None:
        if not request[1]:
            return None
        if request in self._unsaved_requests:
            return self._unsaved_requests[request]
        for first, count in self._core.store.rows("request", *request):
            return range(first, first + count)
        return None

    def _why_never_met(self, dependency: Dependency) -> Cause | None:
        if dependency.whole_array and (array := self._directory.array(dependency.target)):
            return why_never_met(dependency, not array.failed)
        if not dependency.whole_array and (job := self._directory.lookup(dependency.target)):
            return why_never_met(dependency, job.state is State.SUCCEEDED)
        raise NotFoundError(f"There is no {describe_target(dependency)} to depend on", field="after")

    def _withdraw(self, submission: Submission, request: tuple[str, bytes]) -> None:
        """Take back jobs whose submitter was told no. None has been launched, for none was saved."""
        core, now = self._core, self._core.clock.now()
        system, transaction = core.system, core.journal.transaction
        made = system.abandon(submission)
        for job_id in filter(system.jobs.__contains__, made):
            system.stop(job_id, Stop(Cause(Code.NOT_SAVED)), now)
            if job_id in system.jobs and system.jobs[job_id].state in STARTED:
                core.never_started(system.jobs[job_id])
        core.record_changes()
        del transaction.submissions[submission.id]
        # Observers have heard of these jobs, so they hear of their going too.
        system.job_table.changes += [(transaction.jobs.pop(job_id), None) for job_id in made]
        core.record_changes()
        remembered = ("put_request", (*request, submission.id, submission.count))
        transaction.statements = [each for each in transaction.statements if each != remembered]
        core.journal.audit(submission.owner, "withdraw", f"job {submission.id}, which could not be saved")
