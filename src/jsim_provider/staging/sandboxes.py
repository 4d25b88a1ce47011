"""Making, finding and removing sandboxes. These calls wait for the disk.

The state folder has a folder for each staged job. `files` in it is the sandbox, or a link to one in a place
that the job's owner can reach, since nobody else may enter the state folder.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from jsim_provider.batch.features import has_sandbox
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config.staging import StagingConfig
from jsim_provider.errors import RefusedError
from jsim_provider.host.files import JobFolders
from jsim_provider.host.unix_users import UnixUser
from jsim_provider.state_folder import StateFolder, make_reachable


class Sandboxes:
    """Gives each staged job a folder that only its owner can use, and keeps it until `remove`."""

    def __init__(self, folder: StateFolder, config: StagingConfig) -> None:
        self._folder = folder
        self._shared = config.sandboxes
        self._spool = config.reachable_folder

    def _holder(self, job_id: int) -> Path:
        return self._folder.sandboxes / self._folder.file_tags.stem(job_id)

    def entry(self, job_id: int) -> Path:
        """The job's sandbox, or a link to it, if it has one."""
        return self._holder(job_id) / "files"

    def delivery_log(self, job_id: int) -> str:
        """The path of the job's `DeliveryLog`. It lies outside the sandbox, where the job can't change it."""
        return str(self._holder(job_id) / "delivered")

    def renew(self, job_id: int, spec: JobSpec, user: UnixUser) -> JobFolders:
        """Give an attempt an empty sandbox, in place of any earlier one, with its working directory made."""
        self.remove([job_id])
        self._holder(job_id).mkdir(0o700, parents=True)
        if not has_sandbox(spec):
            return self.places(job_id, spec, user)
        entry = self.entry(job_id)
        if user.is_self and not self._shared:
            entry.mkdir(0o700)
        else:
            entry.symlink_to(self._reachable_folder(job_id))
        sandbox = entry.resolve()
        inner = Path(os.fsdecode(spec.working_directory or b"."))
        assert ".." not in inner.parts  # admission refuses it, and what follows has the server's rights
        (sandbox / inner).mkdir(parents=True, exist_ok=True)
        if not user.is_self:
            for folder in (inner, *inner.parents):  # the top last, so that nothing changes under us
                os.chown(sandbox / folder, user.uid, user.gid)
        return self.places(job_id, spec, user)

    def _reachable_folder(self, job_id: int) -> str:
        make_reachable(self._spool)
        return tempfile.mkdtemp(prefix=f"{job_id}-", dir=self._spool)

    def places(self, job_id: int, spec: JobSpec, user: UnixUser) -> JobFolders:
        """Where the job's files are.

        A sandbox that came from a backup is first moved to where its owner can reach it.
        """
        mount_points = {each.name: each.mount_point or "" for each in spec.file_systems}
        folder = os.fsdecode(spec.working_directory or b".")
        if not has_sandbox(spec):
            return JobFolders(folder, None, mount_points)
        entry = self.entry(job_id)
        if not user.is_self and entry.is_dir() and not entry.is_symlink():  # from a backup
            outside = self._reachable_folder(job_id)
            _run("mv", "--no-target-directory", "--", entry, outside)
            entry.symlink_to(outside)
        sandbox = str(entry)
        if entry.is_symlink():
            sandbox = str(entry.readlink())
        return JobFolders(os.path.normpath(os.path.join(sandbox, folder)), sandbox, mount_points)

    def remove(self, job_ids: Iterable[int]) -> None:
        """Delete these jobs' sandboxes and delivery logs, where they have any. Raises RefusedError if some remain."""
        folder = self._folder.sandboxes
        stems = map(self._folder.file_tags.stem, job_ids)
        # Most jobs have none, and both a Path and an exception are slow.
        holders = [folder / stem for stem in stems if os.access(f"{folder}/{stem}", os.F_OK)]
        if not holders:
            return
        entries = [holder / "files" for holder in holders]
        trees = [entry.readlink() for entry in entries if entry.is_symlink()] + holders
        if os.geteuid() != 0:  # a job may have made a folder read-only
            subprocess.run(["chmod", "-Rf", "u+rwX", "--", *trees], check=False)
        _run("rm", "-rf", "--one-file-system", "--", *trees)


def _run(*command: str | Path) -> None:
    """These tools, unlike shutil, manage a tree of any depth, and keep its owners."""
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise RefusedError(done.stderr.strip()[:500])
