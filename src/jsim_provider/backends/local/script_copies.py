"""The files from which local jobs run their stored scripts. One serves all the jobs of a submission."""

import os
from contextlib import suppress
from pathlib import Path

from jsim_provider.batch.job import Submission
from jsim_provider.config import Config
from jsim_provider.errors import RefusedError, described
from jsim_provider.host.unix_users import UnixUser
from jsim_provider.state_folder import StateFolder, make_reachable


class ScriptCopies:
    """The store has the text, so a copy needs no backup, and is written again if it is lost or changed."""

    def __init__(self, folder: StateFolder, config: Config) -> None:
        self._folder = folder
        self._own = folder.path / "scripts"
        self._for_others = config.staging.reachable_folder  # since nobody else may enter the state folder

    def path_for(self, submission: Submission, script: bytes, user: UnixUser) -> bytes:
        """A file with this text that only the user can read."""
        path = self._own / self._name(submission)
        if not user.is_self:
            path = self._for_others / self._name(submission)
        try:
            if not _holds(path, script):
                _write(path, script, user)
        except OSError as error:
            raise RefusedError(f"its script could not be written: {described(error)}") from None
        return bytes(path)

    def remove(self, submission: Submission) -> None:
        """For when the submission's last job has been deleted."""
        for folder in (self._own, self._for_others):
            with suppress(OSError):
                (folder / self._name(submission)).unlink()

    def _name(self, submission: Submission) -> str:
        return f"{self._folder.file_tags.stem(submission.id)}.script"


def _holds(path: Path, script: bytes) -> bool:
    return path.exists() and path.stat().st_size == len(script) and path.read_bytes() == script


def _write(path: Path, script: bytes, user: UnixUser) -> None:
    make_reachable(path.parent)
    path.unlink(missing_ok=True)  # a job that is reading the old one goes on with it
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o500)
    with open(descriptor, "wb") as file:
        file.write(script)
        os.fchmod(file.fileno(), 0o500)
        if not user.is_self:
            os.fchown(file.fileno(), user.uid, user.gid)
