"""Moving a running job to another site by its checkpoint: what its user asks for, and the part of each site."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from jsim_provider.backends.local.backend import LocalBackend
from jsim_provider.backends.local.confinement import image_folder
from jsim_provider.batch.checkpoints import SIGNAL, checkpointer_of, initiators_of
from jsim_provider.batch.job import Job, State
from jsim_provider.batch.notation import Target
from jsim_provider.batch.queue import FORWARD
from jsim_provider.engine.access import Caller
from jsim_provider.engine.control import Control
from jsim_provider.engine.core import Core
from jsim_provider.engine.updates import Update
from jsim_provider.errors import NotFoundError, RefusedError, UnsupportedError
from jsim_provider.host.disk import sync
from jsim_provider.options.limits import MAX_RESTARTED_ATTEMPTS
from jsim_provider.runner.checkpoints.images import CARRIED

if TYPE_CHECKING:
    from jsim_provider.backends.forward.backend import ForwardBackend


def _require_portable(job: Job) -> None:
    checkpointer = checkpointer_of(job.spec.fault_tolerance)
    if checkpointer is None:
        raise RefusedError(f"Job {job.id} takes no checkpoints; submit it with --checkpointer signal")
    if checkpointer != SIGNAL:
        raise UnsupportedError(
            "CRIU's checkpoints are restored with root's rights and name the files of their host, so no other site "
            "takes them. A job with --checkpointer signal can be moved."
        )


def _require_movable(job: Job) -> None:
    _require_portable(job)
    if "user" not in initiators_of(job.spec.fault_tolerance):
        raise RefusedError(f"The Initiator of job {job.id} does not let a user start a checkpoint")
    if job.state is not State.RUNNING or job.stop:
        raise RefusedError(f"Job {job.id} is not running")
    if job.attempt >= MAX_RESTARTED_ATTEMPTS:
        raise RefusedError(f"Job {job.id} has had {MAX_RESTARTED_ATTEMPTS:,} attempts, so it can't be moved")


class Moving:
    """Each is for a caller who may control the job."""

    def __init__(self, core: Core, control: Control) -> None:
        self._core = core
        self._control = control

    async def migrate(self, caller: Caller, target: Target, site: str) -> None:
        """Returns once the job has stopped at a checkpoint. The rest follows by itself, also across a restart."""
        job = self._control.require_job(caller, target)
        queue = self._core.system.queue(job.queue)
        async with Update(self._core, caller.require_control_of(job), "migrate", f"{target} to {site[:256]!r}"):
            _require_movable(job)
            if queue.backend != FORWARD:
                raise RefusedError(f"Job {job.id} is not at a site: queue {queue.name!r} does not forward its jobs")
        await cast("ForwardBackend", self._core.backend_of(job)).migrate(job, queue, site)

    async def depart(self, caller: Caller, target: Target) -> None:
        """Have a job of this host take a checkpoint and end there, leaving its state to be fetched."""
        job = self._control.require_job(caller, target)
        async with Update(self._core, caller.require_control_of(job), "stop at a checkpoint", str(target)):
            _require_movable(job)
            if not self._core.system.queue(job.queue).is_local:
                raise RefusedError(f"Job {job.id} is not running on this host")
        await cast(LocalBackend, self._core.backend_of(job)).checkpoint(job, departs=True)

    def open_state(self, caller: Caller, job_id: int) -> BinaryIO:
        """What `depart` left. Read it off the event loop."""
        job = self._control.require_job(caller, Target(job_id))
        try:
            return (image_folder(self._core.folder, job, job.attempt + 1) / CARRIED).open("rb", buffering=0)
        except FileNotFoundError:
            raise NotFoundError(f"Job {job_id} has left no checkpoint") from None

    async def put_state(self, caller: Caller, target: Target, upload: str) -> None:
        """Have a held job begin with the state that is in the caller's upload, as its file `state`."""
        job = self._control.require_job(caller, target)
        async with Update(self._core, caller.require_control_of(job), "give a checkpoint to", str(target)):
            _require_portable(job)
            if job.state is not State.HELD or job.attempt:
                raise RefusedError(f"Job {job.id} is not held, or has run")
            images = image_folder(self._core.folder, job, attempt=1)
            uploaded = self._core.backends.staging.uploads.waiting(caller.as_submitter().name, upload, "state")
            _link(uploaded, images / CARRIED)  # on the loop, so that the job can't start meanwhile
        await asyncio.to_thread(sync, images, images.parent, self._core.folder.path)


def _link(uploaded: Path, carried: Path) -> None:
    if not uploaded.is_file():
        raise NotFoundError("The upload has no file named state")
    try:
        carried.parent.parent.mkdir(0o700, exist_ok=True)
        carried.parent.mkdir(0o700, exist_ok=True)
        carried.unlink(missing_ok=True)
        carried.hardlink_to(uploaded)
    except OSError as error:
        raise RefusedError(f"The checkpoint could not be stored: {error.strerror}") from error
