"""Taking in jobs."""

import asyncio
import secrets
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from jsim_provider.backends.attempt import disk_reserve
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.chores import Arrival, arrival_key
from jsim_provider.batch.dependencies import describe_target, why_never_met
from jsim_provider.batch.expansion import client_files
from jsim_provider.batch.job import STARTED, State, Stop, Submission, array_name
from jsim_provider.batch.output_names import check_array_files
from jsim_provider.batch.queue import DEFAULT_QUEUE, Queue
from jsim_provider.batch.spec import Dependency, JobSpec, MemberDependency
from jsim_provider.batch.system import varies_admission
from jsim_provider.batch.transfers import StagedFile
from jsim_provider.engine.access import Caller, Permit
from jsim_provider.engine.core import Core
from jsim_provider.engine.delegation import as_child
from jsim_provider.engine.jobs import Jobs
from jsim_provider.engine.sharing import require_allowed
from jsim_provider.engine.updates import Update
from jsim_provider.errors import InvalidError, JsimError, NotFoundError, RefusedError
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.disk import reserve_for_output, spare_bytes
from jsim_provider.host.findings import NotYetKnownError, once_known
from jsim_provider.host.pace import in_turns
from jsim_provider.host.sendmail import check_sendmail
from jsim_provider.languages.sbatch.shape import options_in_force
from jsim_provider.store.database import StoreError

MAX_REQUEST_ID_LENGTH = 256


class _Request(NamedTuple):
    """The name under which a submission can be repeated without effect. An empty ID is none."""

    owner: str
    id: bytes


def _request_of(owner: str, request_id: str | None) -> _Request:
    if request_id and len(request_id) > MAX_REQUEST_ID_LENGTH:
        raise InvalidError(f"RequestID may have at most {MAX_REQUEST_ID_LENGTH} characters")
    return _Request(owner, (request_id or "").encode(errors="surrogatepass"))


class Submitter:
    """Admits jobs or refuses them, and gives out their IDs."""

    def __init__(self, core: Core, jobs: Jobs) -> None:
        self._core = core
        self._jobs = jobs
        self._next_id: int = (core.store.value("last_job_id") or 0) + 1
        for memo in core.memos.left_over:
            if isinstance(memo, Arrival):  # its IDs are given out, though the store has no such jobs yet
                self._next_id = max(self._next_id, memo.last_id + 1)
        self._has_file_tag = False
        self._unsaved_requests: dict[_Request, range] = {}

    async def submit(
        self, caller: Caller, spec: JobSpec, origin: str, request_id: str | None = None, upload: str | None = None
    ) -> range:
        """The new jobs' IDs, once they are on disk. A request that was made before gives the same IDs again.

        `upload` holds the client's files that the spec names.
        """
        if caller.delegation:
            spec = as_child(spec, self._jobs.require(caller.delegation.job), self._core)
            origin = caller.delegation.origin
        permit = caller.as_submitter().require_submitter()
        request = _request_of(permit.name, request_id)
        if not spec.transfers or self._earlier(request):
            return await self._submit(permit, spec, origin, request)
        key = await self._claim_upload(permit.name, spec, upload)
        is_taken = False
        try:
            spec = replace(spec, transfers=tuple(_from_upload(file, key) for file in spec.transfers))
            is_taken = not self._earlier(request)
            return await self._submit(permit, spec, origin, request)
        except JsimError:
            is_taken = False
            raise
        finally:
            if key and upload and not is_taken:
                self._core.backends.staging.uploads.give_back(permit.name, upload, key)

    async def settle(self, caller: Caller, request_id: str) -> range:
        """The jobs that a request has made. If it has made none it never will, even if it is still on its way."""
        permit = caller.require_submitter()
        request = _request_of(permit.name, request_id)
        if not request.id:
            raise InvalidError("Give the RequestID to settle")
        made = self._made_by(request)
        if made is None:
            made = range(0)
            with Update(self._core, permit):
                self._unsaved_requests[request] = made
                self._core.journal.write("put_void_request", *request, self._core.clock.now())
                self._core.journal.after_commit(partial(self._unsaved_requests.__delitem__, request))
        await self._core.saved()
        return made

    async def _claim_upload(self, owner: str, spec: JobSpec, upload: str | None) -> str | None:
        """The key under which the client's files are kept from now on, if the job has any."""
        files = await asyncio.to_thread(client_files, spec)
        if not files:
            return None
        required = (name for name, is_required in files.items() if is_required)
        return await asyncio.to_thread(self._core.backends.staging.uploads.claim, owner, upload, required)

    @once_known
    async def _submit(self, permit: Permit, spec: JobSpec, origin: str, request: _Request) -> range:
        if varies_admission(spec) and not self._earlier(request):
            await self._check_sweep(permit.name, spec)
        if spec.array and (spec.stdout or spec.stderr) and not self._earlier(request):
            self.check(permit.name, spec)  # so that each job has a line
            await asyncio.to_thread(check_array_files, spec)
        earlier = self._earlier(request)
        if earlier:
            await self._core.saved()
            await self._all_made(earlier)
            return earlier
        submission = self.enter(permit, spec, origin)
        if request.id:
            self._unsaved_requests[request] = submission.job_ids
            self._core.journal.write("put_request", *request, submission.id, submission.count)
        try:
            await self._core.saved()
        except StoreError as error:
            self._withdraw(submission, request)
            raise StoreError(f"{error}. The job was not accepted.") from error
        finally:
            self._unsaved_requests.pop(request, None)
        await self._all_made(submission.job_ids)
        return submission.job_ids

    async def _check_sweep(self, owner: str, spec: JobSpec) -> None:
        assert spec.array
        queue = self.check(owner, spec)
        async for index in in_turns(spec.array.indexes):
            self._core.system.check_swept(spec, queue, index, self._core.clock.now())

    async def _all_made(self, ids: range) -> None:
        """So that the submitter finds every job. They are accepted already, and are made in the end come what may."""
        with suppress(RefusedError):
            await self._core.chore_done(arrival_key(ids[0]))

    def check(self, owner: str, spec: JobSpec) -> Queue:
        """Refuse what could never run, whatever the state of its queue."""
        queue = self._core.system.admit(spec, self._core.clock.now())
        require_allowed(owner, queue)
        self._core.backends.check(spec, owner, queue)
        if spec.slurm:
            options_in_force(spec)  # a job document can hold any
        return queue

    def enter(self, permit: Permit, spec: JobSpec, origin: str, recurrence: int | None = None) -> Submission:
        """Put jobs into the open transaction. They belong to the user whom the permit names."""
        core = self._core
        subject = f"job {self._next_id}"
        if spec.array:
            subject = f"array {array_name(self._next_id)}"
        with Update(core, permit, "submit", subject):
            self.require_room(permit.name)
            spec = core.system.queue(spec.queue or DEFAULT_QUEUE).with_defaults(spec)
            if spec.after:
                spec = replace(spec, after=tuple(map(self._by_job_id, spec.after)))
            queue = self._queue_for(permit.name, spec, is_recurring=recurrence is not None)
            failures = [self._why_never_met(each) for each in spec.after if not core.system.is_unfinished(each)]
            self._draw_file_tag()
            submission = Submission(self._next_id, permit.name, core.clock.now(), spec, origin, recurrence)
            core.system.submit(submission, queue, next(filter(None, failures), None))
            self._next_id += submission.count
            core.journal.put_submission(submission)
        return submission

    def _queue_for(self, owner: str, spec: JobSpec, *, is_recurring: bool) -> Queue:
        if not is_recurring:
            queue = self.check(owner, spec)
            self._core.backends.check_variables(spec, queue)
            if spec.mail_to:
                check_sendmail(self._core.config.jobs.sendmail)
            return queue
        try:
            return self.check(owner, spec)
        except NotYetKnownError:  # an occurrence can't wait, and its launch checks again
            return self._core.system.admit(spec, self._core.clock.now())

    def require_room(self, owner: str) -> None:
        """The last of the disk is for recording what becomes of the jobs that are there."""
        core = self._core
        if spare_bytes(core.folder.path, reserve_for_output(disk_reserve(core.config), written=0)) <= 0:
            raise StoreError("The server's disk is full. The job was not accepted.")
        if owner in core.system.obstacles.of_owners:
            raise RefusedError(core.system.obstacles.of_owners[owner])

    def _draw_file_tag(self) -> None:
        """Once in each run of the server, in the transaction of its first job."""
        if self._has_file_tag:
            return
        tag = secrets.token_hex(4)
        self._core.folder.file_tags.add(self._next_id, tag)
        self._core.journal.write("put_file_tag", self._next_id, tag)
        self._has_file_tag = True

    def _earlier(self, request: _Request) -> range | None:
        made = self._made_by(request)
        if made is not None and not made:
            raise RefusedError("This RequestID has been settled as one that makes no job")
        return made

    def _made_by(self, request: _Request) -> range | None:
        if not request.id:
            return None
        if request in self._unsaved_requests:
            return self._unsaved_requests[request]
        for first, count in self._core.store.rows("request", *request):
            return range(first, first + count)
        return None

    def _by_job_id(self, dependency: Dependency) -> Dependency:
        if not isinstance(dependency, MemberDependency):
            return dependency
        job_id = self._jobs.member_id(dependency.target, dependency.array_index)
        if job_id is None:
            name = f"{array_name(dependency.target)}_{dependency.array_index}"
            raise NotFoundError(f"There is no job {name} to depend on", field="after")
        return Dependency(job_id, condition=dependency.condition)

    def _why_never_met(self, dependency: Dependency) -> Cause | None:
        if dependency.whole_array:
            array = self._jobs.array(dependency.target)
            if array:
                return why_never_met(dependency, not array.failed)
        else:
            job = self._jobs.lookup(dependency.target)
            if job:
                return why_never_met(dependency, job.state is State.SUCCEEDED)
        raise NotFoundError(f"There is no {describe_target(dependency)} to depend on", field="after")

    def _withdraw(self, submission: Submission, request: _Request) -> None:
        """Take back jobs whose submitter was told no. None has been launched, for none was saved."""
        core, system = self._core, self._core.system
        with Update(
            core, Permit.automatic(submission.owner), "withdraw", f"job {submission.id}, which could not be saved"
        ):
            made = system.abandon(submission)
            for job_id in filter(system.jobs.__contains__, made):
                system.stop(job_id, Stop(Cause(Code.NOT_SAVED)), core.clock.now())
                if job_id in system.jobs and system.jobs[job_id].state in STARTED:
                    core.never_started(system.jobs[job_id])
            core.record_changes()
            # Observers have heard of these jobs, so they hear of their going too.
            system.job_table.forget(core.journal.withdraw_submission(submission, made))
            core.record_changes()
            core.journal.withdraw_statement("put_request", *request, submission.id, submission.count)


def _from_upload(file: StagedFile, key: str | None) -> StagedFile:
    """Only the server says which upload a file comes from."""
    if not file.sources:
        return replace(file, upload=None)
    return replace(file, upload=key)
