"""The checkpoint of a job that moves between sites. It waits here in the folder of the attempt that is to go on."""

import shutil
from pathlib import Path

from jsim_provider.backends.forward.peer import Peer
from jsim_provider.backends.local.confinement import image_folder
from jsim_provider.batch.job import Job
from jsim_provider.host.disk import sync
from jsim_provider.runner.checkpoints.images import CARRIED
from jsim_provider.state_folder import StateFolder


def carried_file(folder: StateFolder, job: Job) -> Path | None:
    """The state that the job's attempt begins with, if it has one. For a waiting job, that is its next attempt."""
    if job.spec.fault_tolerance is None:
        return None
    path = image_folder(folder, job, len(job.outcomes) + 1) / CARRIED
    if not path.exists():
        return None
    return path


def fetch_carried(peer: Peer, id_there: str, folder: StateFolder, job: Job) -> None:
    """Keep what a started job has left at its site, whole or not at all, for its next attempt."""
    images = image_folder(folder, job, job.attempt + 1)
    images.parent.mkdir(0o700, exist_ok=True)
    images.mkdir(0o700, exist_ok=True)
    draft = images / "draft"
    with draft.open("wb") as file:
        peer.fetch_checkpoint(id_there, file)
    sync(draft)
    draft.replace(images / CARRIED)
    sync(images, images.parent, folder.path)


def drop_carried(folder: StateFolder, job: Job) -> None:
    """Once the attempt that began with it has ended."""
    shutil.rmtree(image_folder(folder, job, job.attempt), ignore_errors=True)
