"""The client's calls about what a job has written: its output and its files."""

import binascii
import os
import posixpath
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from jsim_provider.client.calls import SERVICE, Calls, ignore_progress
from jsim_provider.client.records import JobID, Moved, Text
from jsim_provider.client.translation import id_of, ids_of
from jsim_provider.errors import InvalidError, NotFoundError
from jsim_provider.wire.rewrites import Reading

if TYPE_CHECKING:
    from jsim_provider.formats.kept_files import KeptFile

_JOBS_A_READ = 200
_POLL_SECONDS = 60  # the server answers at once when there is news


class ResultCalls(Calls):
    """For the job's owner and administrators."""

    def output(self, job_id: JobID, stream: str = "stdout", attempt: int | None = None) -> bytes:
        """What the job has written so far, in its latest attempt unless one is named."""
        return b"".join(self.read_output(job_id, stream, attempt))

    def short_outputs(
        self, ids: Sequence[JobID], streams: Sequence[str] = ("stdout", "stderr"), *, tail: int | None = None
    ) -> Iterator[list[bytes] | None]:
        """For each job in turn, these streams whole. It is far quicker than `output` for each of many jobs.

        None stands for a job that has not finished when its turn comes, or has written over 1 MiB: use `read_output`.
        """
        done = 0
        while done < len(ids):
            terms = {"JobIDs": ids_of(ids[done : done + _JOBS_A_READ]), "Streams": list(streams), "LastLines": tail}
            answer = self.repeatable(partial(self._read_finished, terms))
            outputs = [binascii.a2b_base64(data) for data in answer["Data"]]
            for start in range(0, len(outputs), len(streams)):
                yield outputs[start : start + len(streams)]
                done += 1
            if not outputs:
                yield None
                done += 1

    def _read_finished(self, terms: dict[str, Any]) -> dict[str, Any]:
        return self.connection.invoke(SERVICE, "ReadFinishedOutput", **terms)

    def read_output(
        self,
        job_id: JobID,
        stream: str = "stdout",
        attempt: int | None = None,
        follow: bool = False,
        warn: Callable[[str], None] = warnings.warn,
        *,
        tail: int | None = None,
    ) -> Iterator[bytes]:
        """With `follow`, output as it is written, through any retries, until the job has finished.

        With `tail`, it begins so many lines before the present end.
        If a restart from a checkpoint rewrites what was given, it calls `warn` and goes back to the line that differs.
        """
        job_id = id_of(job_id)

        def read(**position: int | None) -> dict[str, Any]:
            return self.repeatable(
                lambda: self.connection.invoke(
                    SERVICE, "ReadOutput", JobID=job_id, Stream=stream, Base64=True, **position
                )
            )

        timeout = 0
        if follow:
            timeout = _POLL_SECONDS * 1000
        reading = Reading()
        if tail is not None:
            start = read(Attempt=attempt, LastLines=tail, MaxBytes=0)
            attempt = start["Attempt"]
            reading.offset = start["NextOffset"]
        went_back = is_in_mid_line = False
        while True:
            outputs = read(Attempt=attempt, Offset=reading.offset, Timeout=timeout)
            attempt = outputs["Attempt"]
            if reading.differs_from(outputs.get("PrecedingCRC")):
                went_back = True
                is_in_mid_line = is_in_mid_line or reading.is_in_mid_line
                rewritten = read(Attempt=attempt, Offset=reading.remembered_from)
                reading.go_back(binascii.a2b_base64(rewritten["Data"] or ""))
                continue
            if outputs["Data"]:
                if went_back:  # only now, for the job may write nothing in place of what it lost
                    if is_in_mid_line:
                        yield b"\n"
                    warn(f"job {job_id} went back to a checkpoint and rewrote its {stream}; the new version follows")
                    went_back = is_in_mid_line = False
                data = binascii.a2b_base64(outputs["Data"])
                reading.advance(data)
                yield data
            if not follow and (outputs["EndOfOutput"] or not outputs["Data"]):
                return
            if outputs["EndOfOutput"]:
                if outputs["LastAttempt"]:
                    return
                attempt += 1
                reading = Reading()
                went_back = is_in_mid_line = False

    def files(self, job_id: JobID, *names: str, inputs: bool = False) -> "list[KeptFile]":
        """The job's files with these names, or in folders with these names. By default, all but its inputs."""
        from jsim_provider.client.files import listing

        job_id = id_of(job_id)
        kept = listing(self.connection, job_id, names)
        if not names:
            return [file for file in kept if inputs or not file.is_input]
        chosen = []
        for name in map(posixpath.normpath, names):
            found = [file for file in kept if name == "." or f"{file.name}/".startswith(f"{name}/")]
            if not found:
                raise NotFoundError(f"Job {job_id} has no file {name!r}")
            chosen += found
        return list(dict.fromkeys(chosen))

    def fetch(
        self,
        job_id: JobID,
        files: "KeptFile | Sequence[KeptFile] | None" = None,
        folder: Text = ".",
        moved: Moved = ignore_progress,
    ) -> list[str]:
        """Download what `files` lists into a folder, and give the paths."""
        from jsim_provider.client.files import save
        from jsim_provider.formats.kept_files import KeptFile

        if files is None:
            wanted = self.files(job_id)
        elif isinstance(files, KeptFile):
            wanted = [files]
        else:
            wanted = list(files)
        if not all(isinstance(file, KeptFile) for file in wanted):
            raise InvalidError("`fetch` takes what `files` gives, as in fetch(job, client.files(job, 'name'))")
        return [save(self.connection, id_of(job_id), file, os.fsdecode(folder), moved) for file in wanted]

    def stage_out(self, job_id: JobID, name: str | None = None, target: str | None = None) -> None:
        """Retry a finished job's stage-out; or send one file now, to its own targets or to this one."""
        self.connection.invoke(SERVICE, "StageOut", JobID=id_of(job_id), FileName=name, Target=target)
