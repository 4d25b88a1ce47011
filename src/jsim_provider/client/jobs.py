"""The client's calls about jobs."""

import base64
import time
from collections.abc import Iterator, Sequence
from typing import Any, Unpack

from jsim_provider.cim.values import ObjectPath
from jsim_provider.client.connection import Connection, any_of
from jsim_provider.client.records import (
    Job,
    JobOptions,
    Progress,
    Submitted,
    Text,
    cim_name,
    reader,
    text_of,
    to_cim,
)
from jsim_provider.errors import InvalidError, NotFoundError

SERVICE = ObjectPath("JSIM_BatchService")
UNFINISHED = ("pending", "held", "scheduled", "blocked", "running", "suspended", "unknown")
FINISHED = ("succeeded", "failed", "cancelled")
_POLL_SECONDS = 60  # the server answers at once when there is news


def command_terms(command: Sequence[Text]) -> dict[str, Any]:
    if not command or isinstance(command, str | bytes):
        raise InvalidError("A command is a list: the executable, then its arguments")
    return {"Executable": text_of(command[0]), "Arguments": list(map(text_of, command[1:]))}


class JobCalls:
    """An ID is a job's (`"12"`) or, where a whole array makes sense, an array's (`"A12"`)."""

    connection: Connection

    def submit(self, command: Sequence[Text], **options: Unpack[JobOptions]) -> Submitted:
        """The job is on disk when this returns."""
        outputs = self.connection.invoke(SERVICE, "SubmitJob", **command_terms(command), **to_cim(options))
        first = int(outputs["JobID"])
        job_ids = list(map(str, range(first, first + outputs.get("JobCount", 1))))
        return Submitted(outputs.get("ArrayID", job_ids[0]), job_ids)

    def jobs(
        self,
        *ids: str,
        queue: str | None = None,
        owner: str | None = None,
        states: Sequence[str] = (),
        fields: Sequence[str] = Job._fields,
    ) -> list[Job]:
        """In order of ID. Fields that are not asked for are None, which makes a long list quicker."""
        filters = {"QueueName": [queue] if queue else [], "Owner": [owner] if owner else [], "State": states}
        conditions = [any_of(name, values) for name, values in filters.items() if values]
        named = [
            any_of("ArrayID", [each.upper()]) if each[:1] in ("A", "a") else any_of("JobID", [each]) for each in ids
        ]
        select, read = (
            f"SELECT {', '.join(cim_name(field, Job) for field in fields)} FROM JSIM_BatchJob",
            reader(Job),
        )
        found: list[Job] = []
        for terms in [[*conditions, each] for each in named] or [conditions]:
            found += map(read, self.connection.query(f"{select} WHERE {' AND '.join(terms)}" if terms else select))
        return found

    def job(self, job_id: str) -> Job:
        for found in self.jobs(job_id) if job_id.isdigit() else ():
            return found
        raise NotFoundError(f"There is no job {job_id}")

    def wait(self, *ids: str, timeout: float | None = None) -> Progress:
        """Until all have finished, or the seconds have passed."""
        until = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            milliseconds = round(min(max(until - time.monotonic(), 0), _POLL_SECONDS) * 1000)
            outputs = self.connection.invoke(SERVICE, "WaitForJobs", JobIDs=list(ids), Timeout=milliseconds)
            progress = Progress(outputs["Total"], outputs["Unfinished"], outputs["Unsuccessful"])
            if not progress.unfinished or time.monotonic() >= until:
                return progress

    def output(self, job_id: str, stream: str = "stdout", attempt: int | None = None) -> bytes:
        """What the job has written so far, in its latest attempt unless one is named."""
        return b"".join(self.read_output(job_id, stream, attempt))

    def read_output(
        self, job_id: str, stream: str = "stdout", attempt: int | None = None, follow: bool = False
    ) -> Iterator[bytes]:
        """With `follow`, output as it is written, through any retries, until the job has finished."""
        offset, timeout = 0, _POLL_SECONDS * 1000 * follow
        while True:
            outputs = self.connection.invoke(
                SERVICE,
                "ReadOutput",
                JobID=job_id,
                Stream=stream,
                Attempt=attempt,
                Offset=offset,
                Timeout=timeout,
                Base64=True,
            )
            attempt, offset = outputs["Attempt"], outputs["NextOffset"]
            if outputs["Data"]:
                yield base64.b64decode(outputs["Data"])
            if not follow and (outputs["EndOfOutput"] or not outputs["Data"]):
                return
            if outputs["EndOfOutput"]:
                if outputs["LastAttempt"]:
                    return
                attempt, offset = outputs["Attempt"] + 1, 0

    def _control(self, job_id: str, action: str, **arguments: Any) -> None:
        self.connection.invoke(SERVICE, "ControlJobs", JobID=job_id, Action=action, **arguments)

    def hold(self, job_id: str) -> None:
        """Keep a waiting job from starting, or suspend a running one."""
        self._control(job_id, "hold")

    def release(self, job_id: str) -> None:
        self._control(job_id, "release")

    suspend = hold
    resume = release

    def cancel(self, job_id: str, kill: bool = False) -> None:
        """TERM, then KILL after the grace period; or KILL at once."""
        self._control(job_id, "kill" if kill else "cancel")

    def move(self, job_id: str, queue: str) -> None:
        self._control(job_id, "move", QueueName=queue)

    def reprioritize(self, job_id: str, priority: int) -> None:
        self._control(job_id, "reprioritize", Priority=priority)

    def delete(self, job_id: str) -> None:
        """Forget a job that is not running, and its output."""
        self._control(job_id, "delete")

    def unfinished_ids(self, owner: str | None = None) -> list[str]:
        """With one ID for each array."""
        jobs = self.jobs(owner=owner, states=UNFINISHED, fields=("id", "array_id"))
        return list(dict.fromkeys(job.array_id or job.id for job in jobs))
