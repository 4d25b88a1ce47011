"""Staging as the rest of the server uses it: a site's settings, applied to one job at a time."""

import asyncio
import os
import ssl
from collections.abc import Callable

from msgspec.structs import replace

from jsim_provider.batch.job import Job
from jsim_provider.batch.network import staging_rules
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.transfers import StagedFile
from jsim_provider.config.staging import StagingConfig
from jsim_provider.staging.as_owner import Errands, Transfers, run_task
from jsim_provider.staging.places import Places
from jsim_provider.staging.sandboxes import Sandboxes
from jsim_provider.staging.uploads import Uploads
from jsim_provider.state_folder import StateFolder
from jsim_provider.unix_users import unix_user

STAGE_IN_FAILED = "Stage-in failed"
STAGE_OUT_FAILED = "Stage-out failed"

Report = Callable[[str], None]


class Staging:
    """A `spec` here is the job's own, with the site's names resolved. Failures are JsimError or OSError."""

    queue_named: Callable[[str], Queue]  # set with the first backend; a transfer obeys its queue's present policy

    def __init__(self, folder: StateFolder, config: StagingConfig) -> None:
        self._config = config
        self.sandboxes = Sandboxes(folder, config)
        self.uploads = Uploads(folder, config)
        self.errands = Errands()

    async def places(self, job: Job, spec: JobSpec) -> Places:
        return await asyncio.to_thread(self.sandboxes.places, job.id, spec, unix_user(job.owner))

    async def stage_in(self, job: Job, spec: JobSpec, report: Report) -> Places:
        user = unix_user(job.owner)
        places = await asyncio.to_thread(self.sandboxes.renew, job.id, spec, user)
        if spec.substitutions or any(file.is_input for file in spec.transfers):
            key = upload_key(spec)
            upload = key and str(self.uploads.claimed(key))
            # A launcher runs the program that the document names.
            program = os.path.join(
                places.folder, os.fsdecode(job.spec.executable if job.spec.parallel else spec.executable)
            )
            await run_task(user, "stage_in", self._transfers(job, spec, places), upload, program, progress=report)
        return places

    async def stage_out(self, job: Job, spec: JobSpec, report: Report = lambda words: None) -> None:
        if any(file.targets or file.delete_on_termination for file in spec.transfers):
            transfers, log = (
                self._transfers(job, spec, await self.places(job, spec)),
                self.sandboxes.delivery_log(job.id),
            )
            await run_task(unix_user(job.owner), "stage_out", transfers, log, progress=report)

    async def send(self, job: Job, spec: JobSpec, file: StagedFile) -> None:
        """One file, which stage-out will still deliver."""
        transfers = self._transfers(job, replace(spec, transfers=(file,)), await self.places(job, spec))
        await run_task(unix_user(job.owner), "stage_out", transfers, os.devnull)

    async def tidy(self, job: Job, spec: JobSpec) -> None:
        """After an attempt whose files are not delivered."""
        if any(file.delete_on_termination for file in spec.transfers):
            await run_task(unix_user(job.owner), "tidy", self._transfers(job, spec, await self.places(job, spec)))

    def _transfers(self, job: Job, spec: JobSpec, places: Places) -> Transfers:
        config = self._config
        ca_files = list(filter(None, [ssl.get_default_verify_paths().cafile, config.ca_file]))
        timeout, delay = float(config.timeout), float(config.retry_delay)
        network = staging_rules(spec.network, self.queue_named(job.queue))
        return Transfers(spec, places, timeout, config.retries, delay, ca_files, config.known_hosts, network)


def upload_key(spec: JobSpec) -> str | None:
    return next((file.upload for file in spec.transfers if file.upload), None)
