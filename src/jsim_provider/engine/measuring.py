"""How much of the state folder's disk jobs take. These calls wait for the disk."""

import os
import subprocess
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from jsim_provider.backends.local.confinement import image_folder
from jsim_provider.backends.protocol import STREAMS
from jsim_provider.batch.features import has_sandbox
from jsim_provider.batch.job import Job
from jsim_provider.staging.staging import Staging, upload_key
from jsim_provider.state_folder import StateFolder

_TREES_A_COMMAND = 200


class Measurer:
    """Counts output, sandboxes, checkpoints and uploads. A sandbox on another disk takes nothing of this one."""

    def __init__(self, folder: StateFolder, staging: Staging) -> None:
        self._folder = folder
        self._staging = staging

    def output_bytes(self, job: Job, attempts: Iterable[int]) -> int:
        """Of both streams of these attempts."""
        total = 0
        for attempt in attempts:
            for stream in STREAMS:
                path = self._folder.output_file(job.id, attempt, stream)
                if os.access(path, os.F_OK):  # a silent stream has no file, and an exception is slow
                    with suppress(OSError):
                        total += os.stat(path).st_size
        return total

    def of_started(self, jobs: Sequence[Job]) -> dict[int, int]:
        """The bytes of each job's sandbox, checkpoint and output, with that of the attempt under way."""
        sizes = {job.id: self.output_bytes(job, range(1, job.attempt + 1)) for job in jobs}
        self._add_trees(sizes, self._sandboxes(jobs) | self._checkpoints(jobs))
        return sizes

    def of_ended_attempts(self, jobs: Sequence[Job], with_upload: Collection[int]) -> dict[int, int]:
        """The bytes that each job keeps. Those with the IDs in `with_upload` answer for their submission's upload."""
        sizes = {job.id: self.output_bytes(job, range(1, len(job.outcomes) + 1)) for job in jobs}
        trees = self._sandboxes(job for job in jobs if job.outcomes) | self._checkpoints(jobs)
        for job in jobs:
            key = upload_key(job.submission.spec)
            if key and job.id in with_upload:
                trees[self._staging.uploads.claimed(key)] = job.id
        self._add_trees(sizes, trees)
        return sizes

    def _sandboxes(self, jobs: Iterable[Job]) -> dict[Path, int]:
        return {self._staging.sandboxes.entry(job.id): job.id for job in jobs if has_sandbox(job.submission.spec)}

    def _checkpoints(self, jobs: Iterable[Job]) -> dict[Path, int]:
        """Only an attempt that has not ended has any: it runs, or was left waiting to go on."""
        saving = (job for job in jobs if job.submission.spec.fault_tolerance)
        return {image_folder(self._folder, job, len(job.outcomes) + 1): job.id for job in saving}

    def _add_trees(self, sizes: dict[int, int], trees: dict[Path, int]) -> None:
        """`du`, unlike a walk by path, manages any depth and follows no link that a job swaps in meanwhile."""
        paths = [path for path in trees if self._is_on_our_disk(path)]
        command = ["du", "--summarize", "--one-file-system", "--dereference-args", "--block-size=1", "--null", "--"]
        for start in range(0, len(paths), _TREES_A_COMMAND):
            share = paths[start : start + _TREES_A_COMMAND]
            # It fails for a file that vanishes, and still counts the rest.
            done = subprocess.run([*command, *share], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, check=False)
            for line in done.stdout.split(b"\0")[:-1]:
                size, _, path = line.partition(b"\t")
                sizes[trees[Path(os.fsdecode(path))]] += int(size)

    def _is_on_our_disk(self, path: Path) -> bool:
        try:
            return path.stat().st_dev == self._folder.path.stat().st_dev
        except OSError:
            return False
