"""A job's files: uploading inputs, listing and reading what it leaves, and retrying a stage-out."""

import asyncio
import logging
import math
import os
import shutil
import time
from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from jsim_provider.backends.archives import stream_packed
from jsim_provider.backends.forward.remains import Remains
from jsim_provider.backends.local.confinement import image_folder
from jsim_provider.backends.local.script_copies import ScriptCopies
from jsim_provider.backends.protocol import Order
from jsim_provider.batch.causes import Cause, failure
from jsim_provider.batch.features import has_sandbox, is_staged
from jsim_provider.batch.job import FINISHED, Job
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.states import Failed
from jsim_provider.batch.transfers import StagedFile, scheme_of
from jsim_provider.engine.access import Caller, Permit
from jsim_provider.engine.core import Core
from jsim_provider.engine.delegation import as_child
from jsim_provider.engine.jobs import Jobs
from jsim_provider.engine.shared_uploads import SharedUploads
from jsim_provider.engine.updates import Update
from jsim_provider.errors import DeniedError, InvalidError, JsimError, NotFoundError, RefusedError, described
from jsim_provider.formats.kept_files import KeptFile
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.files import explained
from jsim_provider.host.unix_users import unix_user
from jsim_provider.staging import listing
from jsim_provider.staging.staging import upload_key
from jsim_provider.staging.uploads import UNCLAIMED_SECONDS

logger = logging.getLogger(__name__)


class JobFiles:
    """Files are read and sent with the rights of their job's owner, for callers who may control that job."""

    def __init__(self, core: Core, jobs: Jobs) -> None:
        self._core = core
        self._jobs = jobs
        self._staging = core.backends.staging
        self.shared_uploads = SharedUploads(core, jobs)
        self._script_copies = ScriptCopies(core.folder, core.config)
        self.forwarded = Remains(core.folder, core.config)
        self._retrying: set[int] = set()
        self._sweep_at = 0.0
        self._sweeping: asyncio.Task[None] | None = None
        core.events.alarms.append(self._sweep_when_due)

    def _sweep_when_due(self, now: float) -> float:
        if self._sweeping is None and now >= self._sweep_at:
            self._sweep_at = math.inf
            self._sweeping = asyncio.create_task(self._sweep_uploads())
        if self._sweeping:
            return math.inf
        return self._sweep_at

    async def _sweep_uploads(self) -> None:
        try:
            due = await asyncio.to_thread(self._staging.uploads.drop_abandoned)
            seconds_left = due - time.time()  # the file system dates uploads, by the host's clock
            self._sweep_by(self._core.clock.now() + seconds_left)
        finally:
            self._sweeping = None

    def _sweep_by(self, due: float) -> None:
        self._sweep_at = min(self._sweep_at, due)
        self._core.journal.schedule()

    async def upload(
        self,
        caller: Caller,
        upload: str,
        name: str,
        pieces: AsyncIterable[bytes],
        size: int = 0,
        executable: bool = False,
    ) -> None:
        """Add a file to the caller's upload of this name, for a submission to take. It is on disk on return."""
        caller = caller.as_submitter()
        caller.require_submitter()
        if caller.name in self._core.system.obstacles.of_owners:
            raise RefusedError(self._core.system.obstacles.of_owners[caller.name])
        self._sweep_by(self._core.clock.now() + UNCLAIMED_SECONDS)
        await self._staging.uploads.add(caller.name, upload, name, pieces, size, executable)

    async def discard_upload(self, caller: Caller, upload: str) -> None:
        """Delete an upload of the caller's that no submission has taken."""
        await asyncio.to_thread(self._staging.uploads.discard, caller.as_submitter().name, upload)

    def _staged(self, caller: Caller, job_id: int) -> tuple[Job, JobSpec]:
        job = self._jobs.require(job_id)
        caller.require_control_of(job)
        spec = self._core.backends.order(job, self._core.system.queue(job.queue)).spec
        if not is_staged(spec):
            raise NotFoundError(f"Job {job_id} has no sandbox; its files are in its working directory")
        if not job.attempt:
            raise NotFoundError(f"Job {job_id} has not started, so it has no files")
        return job, spec

    async def working_directory(self, caller: Caller, job_id: int) -> str | None:
        """The full path, to show to people. None for a sandbox that is not made yet, or if another host decides."""
        job = self._jobs.require(job_id)
        caller.require_control_of(job)
        queue = self._core.system.queue(job.queue)
        spec = self._core.backends.order(job, queue).spec
        if spec.working_directory and not has_sandbox(spec):
            return os.fsdecode(spec.working_directory)
        if not queue.is_local:
            return None
        if not has_sandbox(spec):
            return os.fsdecode(unix_user(job.owner).home)
        if not job.attempt:
            return None
        return (await self._staging.places(job, spec)).folder

    async def list_files(self, caller: Caller, job_id: int, within: Sequence[str] = ()) -> list[KeptFile]:
        """The files in the job's sandbox; or only those under the names in `within`."""
        job, spec = self._staged(caller, job_id)
        places = await self._staging.places(job, spec)
        found = await self._staging.errands.call(unix_user(job.owner), listing.list_files, spec, places, within)
        return msgspec.convert(found, list[KeptFile])

    async def archive(self, caller: Caller, job_id: int) -> AsyncGenerator[bytes, None]:
        """The whole sandbox as tar, with its links, empty folders, modes and times, read with the owner's rights."""
        job, spec = self._staged(caller, job_id)
        places = await self._staging.places(job, spec)
        if places.sandbox is None:
            raise NotFoundError(f"Job {job_id} has no sandbox; its files are in its working directory")
        return stream_packed(job.owner, os.fsencode(places.sandbox))

    async def open(self, caller: Caller, job_id: int, name: str) -> BinaryIO:
        """A regular file, opened with the owner's rights, also while the job runs. Read it off the event loop."""
        job, spec = self._staged(caller, job_id)
        try:
            places = await self._staging.places(job, spec)
            return await self._staging.errands.open(unix_user(job.owner), listing.open_file, spec, places, name)
        except (JsimError, OSError) as error:
            message = f"{name[:200]!r} of job {job_id} can't be read: {explained(error)}"
            if isinstance(error, DeniedError | PermissionError):
                raise DeniedError(message) from None
            raise NotFoundError(message) from None

    async def stage_out(self, caller: Caller, job_id: int, name: str | None = None, target: str | None = None) -> None:
        """Deliver what a finished job has not yet delivered; or, at any time, one file to a target of the caller's."""
        job, spec = self._staged(caller, job_id)
        permit = caller.require_control_of(job)
        if name is None:
            await self._deliver_rest(permit, job, spec)
            return
        with Update(self._core, permit, "stage out", f"job {job_id}"):
            order = self._order_for_one(caller, job, spec, name, target)
        try:
            await self._staging.send(order)
        except (JsimError, OSError) as error:
            raise RefusedError(str(failure(Code.STAGE_OUT_FAILED, described(error)))) from None

    async def _deliver_rest(self, permit: Permit, job: Job, spec: JobSpec) -> None:
        if job.state not in FINISHED:
            raise RefusedError(f"Job {job.id} has not finished")
        if not any(file.targets for file in spec.transfers):
            raise RefusedError(f"Job {job.id} has nothing to stage out")
        if job.id in self._retrying:
            raise RefusedError(f"Job {job.id} is being staged out already")
        with Update(self._core, permit, "stage out", f"job {job.id}"):
            self._retrying.add(job.id)
        try:
            await self._staging.stage_out(Order(job, spec, self._core.system.queue(job.queue)))
        except (JsimError, OSError) as error:
            raise RefusedError(str(failure(Code.STAGE_OUT_FAILED, described(error)))) from None
        finally:
            self._retrying.remove(job.id)
        async with Update(self._core, Permit.automatic()):
            self._note_delivery(job.id)

    def _note_delivery(self, job_id: int) -> None:
        """Its state stays, for the jobs that depend on it have acted on that."""
        job = self._jobs.lookup(job_id)  # it may have been deleted meanwhile
        if job and job.cause and job.cause.code is Code.STAGE_OUT_FAILED:
            delivered = replace(job, phase=Failed(Cause(Code.DELIVERED_LATER, earlier=job.cause)))
            self._core.system.job_table.amend(job, delivered)

    def _order_for_one(self, caller: Caller, job: Job, spec: JobSpec, name: str, target: str | None) -> Order:
        declared = next((file for file in spec.transfers if file.name == name), StagedFile(name))
        if target is not None:
            caller.as_submitter().require_owner(job, "choose a target for")
            if scheme_of(target) == "client":
                raise InvalidError(
                    "A target must be a URI with a scheme, such as file:///path on the server's host; "
                    "`jsim fetch` brings a file to the client"
                )
            declared = StagedFile(name, targets=(target,), file_system=declared.file_system)
        if not declared.targets:
            raise InvalidError(f"Job {job.id} has no target for {name[:200]!r}")
        one = replace(spec, transfers=(replace(declared, delete_on_termination=None),))
        if caller.delegation:
            as_child(one, self._jobs.require(caller.delegation.job), self._core)
        queue = self._core.system.queue(job.queue)
        self._core.backends.check_transfers(one, queue)
        return Order(job, one, queue)

    async def remove(self, jobs: list[Job]) -> None:
        """Of jobs that have been deleted. An upload or a script goes with the last job that could need it."""
        await self.forwarded.delete(jobs)
        submissions = {job.submission.id: job.submission for job in jobs}
        with_files = [number for number, each in submissions.items() if each.spec.transfers or each.spec.script]
        for number in with_files - self._core.store.submissions(with_files).keys():
            key = upload_key(submissions[number].spec)
            if key and key not in self.shared_uploads:
                await asyncio.to_thread(self._staging.uploads.remove, key)
            if submissions[number].spec.script:
                await asyncio.to_thread(self._script_copies.remove, submissions[number])
        await self.shared_uploads.remove_unused()
        for job in jobs:
            if job.spec.fault_tolerance:  # it may have been cancelled while it waited to go on from a checkpoint
                for attempt in (job.attempt, job.attempt + 1):
                    images = image_folder(self._core.folder, job, attempt)
                    await asyncio.to_thread(shutil.rmtree, images, ignore_errors=True)
        try:
            await asyncio.to_thread(self._staging.sandboxes.remove, [job.id for job in jobs])
        except (JsimError, OSError) as error:
            logger.warning("A deleted job's sandbox is left: %r", explained(error))
