"""Staging as the rest of the server uses it: a site's settings, applied to one job at a time."""

import asyncio
import os
import ssl
from collections.abc import Callable

from jsim_provider.backends.protocol import Order
from jsim_provider.batch.job import Job
from jsim_provider.batch.network import staging_rules
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config import Config
from jsim_provider.host.files import JobFolders
from jsim_provider.host.unix_users import unix_user
from jsim_provider.staging.as_owner import Errands, Transfers, run_task
from jsim_provider.staging.delegated_proxies import DelegatedProxies
from jsim_provider.staging.sandboxes import Sandboxes
from jsim_provider.staging.uploads import Uploads
from jsim_provider.state_folder import StateFolder

Report = Callable[[str], None]


class Staging:
    """A `spec` here is the job's own, with the site's names resolved. Failures are JsimError or OSError."""

    def __init__(self, folder: StateFolder, config: Config) -> None:
        self._config = config.staging
        self.sandboxes = Sandboxes(folder, config.staging)
        self.uploads = Uploads(folder, config)
        self.errands = Errands()
        self.proxies = DelegatedProxies(folder, config.staging)

    async def places(self, job: Job, spec: JobSpec) -> JobFolders:
        """The job's working directory and sandbox, with what they hold left as it is."""
        return await asyncio.to_thread(self.sandboxes.places, job.id, spec, unix_user(job.owner))

    async def stage_in(self, order: Order, report: Report) -> JobFolders:
        """Give the attempt a fresh sandbox, if it needs one, and bring its inputs with its owner's rights."""
        job = order.job
        spec = order.spec
        user = unix_user(job.owner)
        places = await asyncio.to_thread(self.sandboxes.renew, job.id, spec, user)
        if spec.substitutions or any(file.is_input for file in spec.transfers):
            key = upload_key(spec)
            upload = key and str(self.uploads.claimed(key))
            executable = spec.executable
            if job.spec.parallel:  # that is a launcher, which runs the program that the document names
                executable = job.spec.executable
            program = os.path.join(places.folder, os.fsdecode(executable))
            await run_task(user, "stage_in", self._transfers(order, places), upload, program, progress=report)
        return places

    async def stage_out(self, order: Order, report: Report = lambda words: None) -> None:
        """Deliver the job's outputs with its owner's rights. What an earlier try delivered is not sent twice."""
        if any(file.targets or file.delete_on_termination for file in order.spec.transfers):
            await self._run(order, "stage_out", self.sandboxes.delivery_log(order.job.id), report=report)

    async def send(self, order: Order) -> None:
        """Files that stage-out will still deliver."""
        await self._run(order, "stage_out", os.devnull)

    async def tidy(self, order: Order) -> None:
        """After an attempt whose files are not delivered."""
        if any(file.delete_on_termination for file in order.spec.transfers):
            await self._run(order, "tidy")

    async def _run(self, order: Order, task: str, *arguments: str, report: Report = lambda words: None) -> None:
        transfers = self._transfers(order, await self.places(order.job, order.spec))
        await run_task(unix_user(order.job.owner), task, transfers, *arguments, progress=report)

    def _transfers(self, order: Order, places: JobFolders) -> Transfers:
        config = self._config
        spec = order.spec
        ca_files = list(filter(None, [ssl.get_default_verify_paths().cafile, config.ca_file]))
        return Transfers(
            spec=spec,
            folders=places,
            timeout=float(config.timeout),
            retries=config.retries,
            retry_delay=float(config.retry_delay),
            ca_files=ca_files,
            known_hosts=config.known_hosts,
            network=staging_rules(spec.network, order.queue),
            proxy=self.proxies.path_of(unix_user(order.job.owner)),
        )


def upload_key(spec: JobSpec) -> str | None:
    """The name of the upload that holds the files sent with the job, if there are any."""
    return next((file.upload for file in spec.transfers if file.upload), None)
