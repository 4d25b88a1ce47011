"""The client's calls about jobs."""

import binascii
import os
import posixpath
import warnings
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from jsim_provider.client.choosing import Span, name_test, span_of
from jsim_provider.client.connection import Connection, any_of
from jsim_provider.client.records import FINISHED as FINISHED
from jsim_provider.client.records import UNFINISHED as UNFINISHED
from jsim_provider.client.records import (
    Capability,
    Confinement,
    Controlled,
    Files,
    Job,
    JobID,
    JobIDs,
    JobOptions,
    JobWithoutState,
    Moved,
    Progress,
    Record,
    Submitted,
    Text,
)
from jsim_provider.client.surroundings import with_surroundings
from jsim_provider.client.translation import (
    cim_name,
    details_from,
    id_of,
    ids_of,
    listed,
    records,
    require_known,
    text_of,
    to_cim,
)
from jsim_provider.client.waiting import Wait
from jsim_provider.errors import InvalidError, JsimError, NotFoundError
from jsim_provider.options.lookup import CHANGEABLE_OPTIONS
from jsim_provider.wire.rewrites import Reading
from jsim_provider.wire.status import error_for
from jsim_provider.wire.values import ObjectPath, format_datetime

if TYPE_CHECKING:
    from jsim_provider.formats.kept_files import KeptFile

T = TypeVar("T")

SERVICE = ObjectPath("JSIM_BatchService")
_POLL_SECONDS = 60  # the server answers at once when there is news
_IDS_A_QUERY = 100
_LONGEST_RANGE_BY_ID = 5000  # a longer one is picked from a listing of all
_IDS_A_CONTROL = 1000
_NONE: Files = {}


def _ignore(size: int) -> None:
    pass


def _submitted(job_ids: list[str], outputs: dict[str, Any]) -> Submitted:
    return Submitted(
        id=outputs.get("ArrayID", job_ids[0]),
        job_ids=job_ids,
        warnings=outputs.get("Warnings", ()),
        inout=outputs.get("InOut"),
        x11="X11" in outputs,
    )


def _batches(ids: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (ids[start : start + size] for start in range(0, len(ids), size))


def _changeable(terms: JobOptions) -> dict[str, Any]:
    require_known("term that can be changed, named", terms, CHANGEABLE_OPTIONS)
    return to_cim(terms, JobOptions)


def _unless_refused(done: Controlled) -> int:
    for refusal in done.refusals:
        raise refusal
    return done.affected


def command_terms(command: Sequence[Text]) -> dict[str, Any]:
    """A command as CIM's Executable and Arguments. A lone string is refused, for no shell would split it."""
    if not command or isinstance(command, str | bytes | os.PathLike):
        raise InvalidError("A command is a list: the executable, then its arguments")
    return {"Executable": text_of(command[0]), "Arguments": list(map(text_of, command[1:]))}


class JobCalls:
    """An ID is a job's (`"12"`) or, where a whole array makes sense, an array's (`"A12"`).

    A number, a `Job` or what `submit` gave will do for one, and one will do for a list of them.
    """

    connection: Connection

    def repeatable(self, request: Callable[[], T]) -> T:
        """`jobs`, `wait` and `read_output` ask through this, so a subclass can ask again when the server is back."""
        return request()

    def _records(self, class_name: str, record: type[Record]) -> list[Record]:
        return list(records(record, self.connection.enumerate(class_name)))

    def submit(
        self,
        command: Sequence[Text],
        *,
        script: str | bytes | None = None,
        inputs: Files = _NONE,
        moved: Moved = _ignore,
        **options: Unpack[JobOptions],
    ) -> Submitted:
        """The job is on disk when this returns. `inputs` maps names in its sandbox to files here.

        `script` is a script's text, to store and run; the command's first word then only names it.
        With `each_line` and an empty command, each line is a command for the shell.
        """
        if not command and options.get("each_line") is not None:
            command = [""]
        terms = command_terms(command) | to_cim(with_surroundings(options), JobOptions)
        if script is not None:
            terms["Script"] = text_of(script)
        outputs = self._submit("SubmitJob", terms, inputs, _NONE, moved)
        first = int(outputs["JobID"])
        job_ids = list(map(str, range(first, first + outputs.get("JobCount", 1))))
        return _submitted(job_ids, outputs)

    def submit_document(
        self,
        document: str | bytes,
        *,
        files: Files = _NONE,
        inputs: Files = _NONE,
        moved: Moved = _ignore,
        **options: Unpack[JobOptions],
    ) -> Submitted:
        """JSDL or JDML; options win over what it says. `files` maps the client's files that it names to files here."""
        if isinstance(document, bytes):
            from jsim_provider.languages.document import decoded

            document = decoded(document)
        terms = {"Document": document} | to_cim(with_surroundings(options), JobOptions)
        outputs = self._submit("SubmitDocument", terms, inputs, files, moved)
        return _submitted(outputs["JobIDs"], outputs)

    def _submit(self, method: str, terms: dict[str, Any], inputs: Files, files: Files, moved: Moved) -> dict[str, Any]:
        if not (inputs or files):
            return self.connection.invoke(SERVICE, method, **terms)
        from jsim_provider.client.files import uploaded

        with uploaded(self.connection, {**files, **inputs}, moved) as upload:
            return self.connection.invoke(SERVICE, method, **terms, Upload=upload, Inputs=list(inputs) or None)

    def export_jsdl(self, job_id: JobID) -> str:
        """With the job's environment and passwords."""
        return str(self.connection.invoke(SERVICE, "ExportJSDL", JobID=id_of(job_id))["Document"])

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
        moved: Moved = _ignore,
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

    def jobs(
        self,
        *ids: JobIDs,
        queue: str | None = None,
        owner: str | None = None,
        states: Sequence[str] = (),
        name: str | None = None,
        since: datetime | None = None,
        fields: Sequence[str] = Job._fields,
    ) -> list[Job]:
        """In order of ID. Fields that are not asked for are None, which makes a long list quicker.

        An ID may also be a range, `"3-7"`, or name jobs of an array by index: `"A2_3"`, `"A2_3-7"`.
        `name` is part of the name or input, in any case, or a pattern with `*` and `?`.
        `since` leaves out the jobs that had finished before then.
        """
        named = [ids_of(each) for each in ids]  # an iterator would be empty at a second try
        return self.repeatable(
            lambda: list(
                self.iter_jobs(*named, queue=queue, owner=owner, states=states, name=name, since=since, fields=fields)
            )
        )

    def iter_jobs(
        self,
        *ids: JobIDs,
        queue: str | None = None,
        owner: str | None = None,
        states: Sequence[str] = (),
        name: str | None = None,
        since: datetime | None = None,
        fields: Sequence[str] = Job._fields,
    ) -> Iterator[Job]:
        """As `jobs`, but as they arrive, so that memory does not grow with their number.

        The server cuts off a reader that stalls for its `client_timeout`: for slow work on each job, use `jobs`.
        """
        states = [state.lower() for state in listed(states)]
        fields = listed(fields)
        require_known("state", states, UNFINISHED + FINISHED)
        require_known("field", fields, Job._fields)
        conditions = []
        if queue:
            conditions.append(any_of("QueueName", [queue]))
        if owner:
            conditions.append(any_of("Owner", [owner]))
        if states:
            conditions.append(any_of("State", states))
        if since:
            conditions.append(f"(TimeCompleted IS NULL OR TimeCompleted >= '{format_datetime(since.timestamp())}')")
        fetched = list(fields)
        if ids:
            fetched.append("id")
        if name:
            fetched.append("name")
        if ids:
            found = self._select_named(ids_of(*ids), fetched, conditions)
        else:
            found = self._select(fetched, conditions)
        if name:
            is_wanted = name_test(name)
            found = (job for job in found if is_wanted(job.name))
        unasked: dict[str, Any] = dict.fromkeys(set(fetched).difference(fields))
        if unasked:
            found = (job._replace(**unasked) for job in found)
        yield from found

    def _select_named(self, ids: list[str], fields: Sequence[str], conditions: list[str]) -> Iterator[Job]:
        for is_plain, named in groupby(map(str.upper, ids), str.isdigit):
            if is_plain:
                yield from self._select_by_id(list(named), fields, conditions)
                continue
            for each in named:
                span = span_of(each)
                if span:
                    yield from self._select_span(span, fields, conditions)
                elif each.startswith("A"):
                    yield from self._select(fields, [*conditions, any_of("ArrayID", [each])])

    def _select_by_id(self, ids: list[str], fields: Sequence[str], conditions: list[str]) -> Iterator[Job]:
        for some in _batches(ids, _IDS_A_QUERY):
            found = {job.id: job for job in self._select(fields, [*conditions, any_of("JobID", some)])}
            yield from filter(None, map(found.get, some))

    def _select_span(self, span: Span, fields: Sequence[str], conditions: list[str]) -> Iterator[Job]:
        numbers = span.numbers
        if span.array_id:
            indexes = f"ArrayIndex >= {numbers[0]} AND ArrayIndex <= {numbers[-1]}"
            if len(numbers) == 1:  # which the server looks up
                indexes = f"ArrayIndex = {numbers[0]}"
            return self._select(fields, [*conditions, any_of("ArrayID", [span.array_id]), indexes])
        if len(numbers) <= _LONGEST_RANGE_BY_ID:
            return self._select_by_id(list(map(str, numbers)), fields, conditions)
        return (job for job in self._select(fields, conditions) if int(job.id) in numbers)

    def _select(self, fields: Sequence[str], conditions: list[str]) -> Iterator[Job]:
        names = ", ".join(cim_name(field, Job) for field in dict.fromkeys(fields))
        query = f"SELECT {names} FROM JSIM_BatchJob"
        if conditions:
            query += " WHERE " + " AND ".join(conditions)
        jobs = records(Job, self.connection.query(query, "JSIM_BatchJob"))
        if "state" in fields or "finished_at" in fields:
            return jobs
        return map(JobWithoutState._make, jobs)

    def job(self, job_id: JobID) -> Job:
        """One job, with every field. Raises NotFoundError, for an array's ID too."""
        job_id = id_of(job_id)
        span = span_of(job_id)
        if job_id.isdigit() or (span and span.array_id and len(span.numbers) == 1):
            for found in self.jobs(job_id):
                return found
        raise NotFoundError(f"There is no job {job_id}")

    def wait(self, *ids: JobIDs, timeout: float | None = None) -> Progress:
        """Until all have finished, or the seconds have passed."""
        return self.start_wait(ids_of(*ids)).progress(timeout)

    def start_wait(self, ids: JobIDs | None = None) -> Wait:
        """Without IDs, for your jobs that have not been marked as reported, as `jsim wait` and `jsim run` do."""

        def invoke(method: str, **arguments: Any) -> dict[str, Any]:
            return self.repeatable(lambda: self.connection.invoke(SERVICE, method, **arguments))

        if ids is None:
            return Wait(invoke, None)
        return Wait(invoke, ids_of(ids))

    def output(self, job_id: JobID, stream: str = "stdout", attempt: int | None = None) -> bytes:
        """What the job has written so far, in its latest attempt unless one is named."""
        return b"".join(self.read_output(job_id, stream, attempt))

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

    def _control(self, job_id: JobID, action: str, **arguments: Any) -> int:
        outputs = self.connection.invoke(SERVICE, "ControlJobs", JobID=id_of(job_id), Action=action, **arguments)
        return int(outputs["Affected"])

    def control(
        self, action: str, ids: JobIDs, *, queue: str | None = None, priority: int | None = None
    ) -> list[JsimError]:
        """hold, release, suspend, resume, cancel, kill, requeue, delete, move or reprioritize. Gives the refusals."""
        return self.control_and_count(action, ids, queue=queue, priority=priority).refusals

    def control_and_count(
        self, action: str, ids: JobIDs, *, queue: str | None = None, priority: int | None = None
    ) -> Controlled:
        """As `control`, and says how many jobs it acted on."""
        return self._act_on_many("ControlJobs", ids, Action=action, QueueName=queue, Priority=priority)

    def _act_on_many(self, method: str, ids: JobIDs, **arguments: Any) -> Controlled:
        affected, total, revived = 0, 0, 0
        refusals: list[JsimError] = []
        for some in _batches(ids_of(ids), _IDS_A_CONTROL):
            outputs = self.connection.invoke(SERVICE, method, JobIDs=list(some), **arguments)
            affected += outputs["Affected"]
            total += outputs["Total"]
            revived += outputs.get("Revived", 0)
            refusals += map(error_for, outputs["RefusalCodes"], outputs["Refusals"])
        return Controlled(affected, total, refusals, revived)

    def modify(self, job_id: JobID, **terms: Unpack[JobOptions]) -> int:
        """Give a waiting job, or an array's, new terms; a started one, a new wall time. Gives how many it changed."""
        return _unless_refused(self.modify_many(job_id, **terms))

    def modify_many(self, ids: JobIDs, **terms: Unpack[JobOptions]) -> Controlled:
        """As `modify`, but one refusal does not stop the others."""
        return self._act_on_many("ModifyJobs", ids, **_changeable(terms))

    def rerun(self, job_id: JobID, *, failed: bool = False, **terms: Unpack[JobOptions]) -> int:
        """Run a finished job, or an array's, again: all, or those that failed or were cancelled. Gives how many."""
        return _unless_refused(self.rerun_many(job_id, failed=failed, **terms))

    def rerun_many(self, ids: JobIDs, *, failed: bool = False, **terms: Unpack[JobOptions]) -> Controlled:
        """As `rerun`, but one refusal does not stop the others."""
        return self._act_on_many("RerunJobs", ids, FailedOnly=failed, **_changeable(terms))

    def hold(self, job_id: JobID) -> int:
        """Keep a job, or an array's waiting jobs, from starting. This and the next four give how many they took."""
        return self._control(job_id, "hold")

    def release(self, job_id: JobID) -> int:
        """Let held jobs start."""
        return self._control(job_id, "release")

    def suspend(self, job_id: JobID) -> int:
        """Stop the processes of a job, or of an array's running jobs."""
        return self._control(job_id, "suspend")

    def resume(self, job_id: JobID) -> int:
        """Let suspended jobs go on."""
        return self._control(job_id, "resume")

    def cancel(self, job_id: JobID, kill: bool = False) -> int:
        """TERM, then KILL after the grace period; or KILL at once."""
        if kill:
            return self._control(job_id, "kill")
        return self._control(job_id, "cancel")

    def checkpoint(self, job_id: JobID) -> int:
        """Save a running job's state. Gives the checkpoint's number once it is on disk."""
        return int(self.connection.invoke(SERVICE, "CheckpointJob", JobID=id_of(job_id))["Number"])

    def migrate(self, job_id: JobID, site: str) -> None:
        """Stop a forwarded job at a checkpoint, and have it go on at another of its queue's sites."""
        self.connection.invoke(SERVICE, "MigrateJob", JobID=id_of(job_id), Site=site)

    def confinement(self, job_id: JobID) -> Confinement:
        """What the job asked for; the rest is None. For its owner and administrators."""
        details = self.details(job_id)
        return Confinement(*(details[field] or None for field in Confinement._fields))

    def details(self, job_id: JobID) -> dict[str, Any]:
        """The options that `jsim show` adds to a `Job`, by keyword: its confinement, and more."""
        return details_from(self.connection.invoke(SERVICE, "GetConfinement", JobID=id_of(job_id)))

    def capabilities(self) -> list[Capability]:
        """What the server's host can do to confine and checkpoint jobs."""
        self.connection.invoke(ObjectPath("JSIM_HostCapability"), "TryAll")
        return self._records("JSIM_HostCapability", Capability)

    def move(self, job_id: JobID, queue: str) -> None:
        """Put a waiting job, or an array's, into another queue."""
        self._control(job_id, "move", QueueName=queue)

    def reprioritize(self, job_id: JobID, priority: int) -> None:
        """Give a job, or an array's jobs, another priority on its queue's scale."""
        self._control(job_id, "reprioritize", Priority=priority)

    def delete(self, job_id: JobID) -> None:
        """Forget a job that is not running, and its output."""
        self._control(job_id, "delete")

    def unfinished_ids(self, owner: str | None = None) -> list[str]:
        """With one ID for each array."""
        jobs = self.iter_jobs(owner=owner, states=UNFINISHED, fields=("id", "array_id"))
        return list(dict.fromkeys(job.array_id or job.id for job in jobs))
