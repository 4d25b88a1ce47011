"""The calls that one server makes to another that it forwards to."""

import base64
import os
import shutil
import stat
import tarfile
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal, NamedTuple
from xml.etree.ElementTree import ParseError

import msgspec

from jsim_provider.backends.forward.description import Description
from jsim_provider.backends.forward.offer import Answer, Offer
from jsim_provider.backends.forward.terminal import FarLine, open_line
from jsim_provider.backends.remote import CHUNK_BYTES, OutOfReachError
from jsim_provider.batch.causes import EndingRecord
from jsim_provider.batch.job import Outcome
from jsim_provider.batch.matching import HostFacts
from jsim_provider.batch.spec import JobSpec
from jsim_provider.client.client import Client
from jsim_provider.client.connection import any_of
from jsim_provider.client.files import archive_of
from jsim_provider.client.jobs import SERVICE, UNFINISHED
from jsim_provider.client.records import Job, JobOptions
from jsim_provider.client.translation import records
from jsim_provider.client.transport import CertificateError, RedirectedError, UnreachableError
from jsim_provider.config.hosts import OtherServer
from jsim_provider.errors import DeniedError, InvalidError, JsimError, NotFoundError
from jsim_provider.languages.jsdl.writer import write_jsdl
from jsim_provider.state_folder import Address
from jsim_provider.wire.frames import Greeting, Kind
from jsim_provider.wire.values import ObjectPath

_SILENCE_SECONDS = 20  # only a checkpoint takes long, so silence means that the server is lost
_CHECKPOINT_SECONDS = 600
_BACKEND = ObjectPath("JSIM_Backend")
_SIGHTED = ("id", "state", "status", "status_code", "execution_host", "started_at", "cpu_time_used", "peak_memory")


class UntrustedError(OutOfReachError):
    """An outage for jobs, but one that lasts until somebody mends a certificate or the settings."""


Instruction = Literal["hold", "release", "suspend", "resume", "cancel", "kill", "delete"]


class Sighting(NamedTuple):
    """An unfinished job."""

    state: str
    status: str
    status_code: str
    host: str | None
    running_since: float | None
    cpu_milliseconds: int
    peak_memory: int | None


class Piece(NamedTuple):
    """Of a job's output."""

    data: bytes
    preceding_checksum: int | None = None  # where a restart from a checkpoint may have rewritten what comes before


class _Ended(NamedTuple):
    ending_record: str | None


class Ending(NamedTuple):
    """A finished job."""

    outcome: Outcome
    was_cancelled: bool


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except CertificateError as error:
        problem = f"Its certificate is not trusted ({error.reason}); check the settings url and ca_file"
        raise UntrustedError(problem) from error
    except (JsimError, ParseError) as error:
        # What is not one of our refusals may come from a proxy in between.
        if type(error) in (UnreachableError, RedirectedError, JsimError, ParseError):
            raise OutOfReachError(str(error)) from error
        raise


def _sighting(job: Job) -> Sighting:
    running_since = None
    if job.started_at:
        running_since = job.started_at.timestamp()
    return Sighting(
        state=job.state,
        status=job.status,
        status_code=job.status_code,
        host=job.execution_host,
        running_since=running_since,
        cpu_milliseconds=round(job.cpu_time_used * 1000),
        peak_memory=job.peak_memory,
    )


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, copy: Path) -> None:
    content = archive.extractfile(member)
    assert content
    with copy.open("wb") as file:
        shutil.copyfileobj(content, file)
    copy.chmod(0o600 | (member.mode & stat.S_IXUSR))


class Peer:
    """One connection. Its calls block, and raise OutOfReachError or the other server's refusal."""

    def __init__(self, server: OtherServer, owner: str) -> None:
        account = server.accounts[owner]
        try:
            password = Path(account.password_file).read_text("utf-8").strip()
        except (OSError, UnicodeDecodeError):
            raise DeniedError(f"The password_file for {owner} can't be read") from None
        try:
            self._client = Client(Address(server.url, account.user or owner, password, server.ca_file))
        except InvalidError as error:  # such as a missing CA file, which is no fault of a job's
            raise UntrustedError(str(error)) from error
        self._client.connection.silence_seconds = _SILENCE_SECONDS

    def close(self) -> None:
        """Hang up. The jobs there go on."""
        self._client.close()

    @_reaching()
    def check_route(self, queue: str | None, via: Sequence[str]) -> str:
        """Gives the server's identity."""
        outputs = self._client.connection.invoke(_BACKEND, "CheckRoute", QueueName=queue, Via=list(via))
        return str(outputs["Identity"])

    @_reaching()
    def submit(self, spec: JobSpec, request_id: str, files: IO[bytes] | None, scratch: Path) -> str:
        """`files` is a tar archive of the working directory."""
        # The job keeps its submitter's process settings, and takes none of this server's.
        options = JobOptions(request_id=request_id, umask=spec.umask, niceness=spec.niceness, soft_limits=None)
        if spec.soft_limits:
            options["soft_limits"] = spec.soft_limits.given()
        if files is None:
            return self._client.submit_document(write_jsdl(spec), **options).id
        with tempfile.TemporaryDirectory(dir=scratch) as folder, tarfile.open(fileobj=files) as archive:
            inputs = {}
            for number, member in enumerate(archive):
                if member.isfile() or member.islnk():
                    copy = Path(folder, str(number))
                    _extract(archive, member, copy)
                    inputs[os.path.normpath(member.name)] = copy
            return self._client.submit_document(write_jsdl(spec), inputs=inputs, **options).id

    @_reaching()
    def describe(self) -> Description:
        """What the server says of itself."""
        outputs = self._client.connection.invoke(_BACKEND, "DescribeSite")
        host = msgspec.json.decode(outputs["Host"], type=HostFacts | None)
        return Description(tuple(outputs["Identities"]), host, tuple(outputs["LocalQueues"] or ()))

    @_reaching()
    def offer(self, needs: JobSpec) -> Offer:
        """Whether the server would take such a job now."""
        outputs = self._client.connection.invoke(_BACKEND, "MakeOffer", Document=write_jsdl(needs).decode())
        return Offer(
            answer=Answer(outputs["Answer"]),
            reason=outputs["Reason"] or "",
            load=outputs["Load"],
            slots=outputs["Slots"],
            room=outputs.get("Room"),
            host=msgspec.json.decode(outputs["Host"], type=HostFacts | None),
            backend=outputs.get("Backend"),
        )

    @_reaching()
    def settle(self, request_id: str) -> str | None:
        """The ID of the job that a submission made. If there is none, the server makes sure that none is made later."""
        job_id: str | None = self._client.connection.invoke(_BACKEND, "SettleRequest", RequestID=request_id).get(
            "JobID"
        )
        return job_id

    @_reaching()
    def withdraw(self, job_id: str) -> bool:
        """Whether the job has never started there, and now never will."""
        return bool(self._client.connection.invoke(_BACKEND, "WithdrawJob", JobID=job_id)["Withdrawn"])

    @_reaching()
    def unfinished(self) -> dict[str, Sighting]:
        """All of the account's unfinished jobs, by their IDs there."""
        jobs = self._client.jobs(owner=self._client.address.user, states=UNFINISHED, fields=_SIGHTED)
        return {job.id: _sighting(job) for job in jobs}

    @_reaching()
    def look(self, job_id: str) -> Sighting | Ending:
        """One job as it is now. Raises NotFoundError if the server has none with that ID."""
        job = self._client.job(job_id)
        seen = _sighting(job)
        if job.state in UNFINISHED:
            return seen
        finished = time.time()
        if job.finished_at:
            finished = job.finished_at.timestamp()
        record = self._ending_record(job_id)
        outcome = Outcome(
            started_at=seen.running_since or finished,
            finished_at=finished,
            exit_code=job.exit_code,
            signal=job.exit_signal,
            cpu_milliseconds=seen.cpu_milliseconds,
            peak_memory=seen.peak_memory,
            wall_seconds=job.elapsed or 0,
            cause=record.cause,
            host=seen.host,
            leftovers=record.leftovers,
            is_output_cut=record.is_output_cut,
        )
        return Ending(outcome, was_cancelled=job.state == "cancelled")

    def _ending_record(self, job_id: str) -> EndingRecord:
        query = f"SELECT EndingRecord FROM JSIM_BatchJob WHERE {any_of('JobID', [job_id])}"
        for ending in records(_Ended, self._client.connection.query(query, "JSIM_BatchJob")):
            return msgspec.json.decode(ending.ending_record or "[]", type=EndingRecord)
        raise NotFoundError(f"There is no job {job_id}")

    @_reaching()
    def control(self, job_id: str, action: Instruction) -> None:
        """Raises RefusedError if the job is in no state for that."""
        self._client.connection.invoke(SERVICE, "ControlJobs", JobID=job_id, Action=action)

    @_reaching()
    def read(self, job_id: str, stream: str, offset: int) -> Piece:
        """At most CHUNK_BYTES of a job's output."""
        outputs = self._client.connection.invoke(
            SERVICE, "ReadOutput", JobID=job_id, Stream=stream, Offset=offset, MaxBytes=CHUNK_BYTES, Base64=True
        )
        return Piece(base64.b64decode(outputs["Data"] or ""), outputs.get("PrecedingCRC"))

    @_reaching()
    def checkpoint(self, job_id: str) -> int:
        """Gives its number once it is on disk there. The connection is not to be used again."""
        self._client.connection.silence_seconds = _CHECKPOINT_SECONDS
        return self._client.checkpoint(job_id)

    @_reaching()
    def open_line(self, job_id: str, kind: Kind, greeting: Greeting) -> FarLine:
        """To the daemon of a job that runs. It has connections of its own."""
        return open_line(self._client.address, job_id, kind, greeting)

    @_reaching()
    def fetch(self, job_id: str, files: IO[bytes]) -> None:
        """Write the job's whole sandbox as a tar archive."""
        files.writelines(archive_of(self._client.connection, job_id))
