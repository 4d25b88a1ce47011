"""Another jsim server, over CIM-XML."""

import base64
import shutil
import tempfile
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import IO, NamedTuple, cast

import msgspec
from typing_extensions import override

from jsim_provider.backends.forward.description import Description
from jsim_provider.backends.forward.offer import Answer, Offer
from jsim_provider.backends.forward.peer import (
    SILENCE_SECONDS,
    Ending,
    InputFile,
    Instruction,
    Peer,
    Piece,
    Sent,
    Sighting,
    reaching,
    regular_files,
)
from jsim_provider.backends.forward.terminal import FarLine, open_line
from jsim_provider.backends.remote import CHUNK_BYTES
from jsim_provider.batch.causes import EndingRecord
from jsim_provider.batch.job import Outcome
from jsim_provider.batch.matching import HostFacts
from jsim_provider.batch.spec import JobSpec
from jsim_provider.client.calls import SERVICE
from jsim_provider.client.client import Client
from jsim_provider.client.connection import any_of
from jsim_provider.client.files import archive_of, checkpoint_of, uploaded
from jsim_provider.client.records import UNFINISHED, Job, JobOptions
from jsim_provider.client.translation import records
from jsim_provider.errors import NotFoundError
from jsim_provider.languages.jsdl.writer import write_jsdl
from jsim_provider.state_folder import Address
from jsim_provider.wire.frames import Greeting, Kind
from jsim_provider.wire.values import ObjectPath

_CHECKPOINT_SECONDS = 600
_BACKEND = ObjectPath("JSIM_Backend")
_SIGHTED = ("id", "state", "status", "status_code", "execution_host", "started_at", "cpu_time_used", "peak_memory")


class _Ended(NamedTuple):
    ending_record: str | None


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


def _write(file: InputFile, copy: Path) -> None:
    with copy.open("wb") as written:
        shutil.copyfileobj(file.content, written)
    copy.chmod(0o600)
    if file.is_executable:
        copy.chmod(0o700)


class CimPeer(Peer):
    """It does all that a peer can."""

    def __init__(self, address: Address) -> None:
        self._client = Client(address)
        self._client.connection.silence_seconds = SILENCE_SECONDS

    @override
    def close(self) -> None:
        self._client.close()

    @override
    @reaching()
    def check_route(self, queue: str | None, via: Sequence[str]) -> str:
        outputs = self._client.connection.invoke(_BACKEND, "CheckRoute", QueueName=queue, Via=list(via))
        return str(outputs["Identity"])

    @override
    @reaching()
    def submit(self, spec: JobSpec, request_id: str, files: IO[bytes] | None, scratch: Path) -> str:
        # The job keeps its submitter's process settings, and takes none of this server's.
        options = JobOptions(request_id=request_id, umask=spec.umask, niceness=spec.niceness, soft_limits=None)
        if spec.soft_limits:
            options["soft_limits"] = spec.soft_limits.given()
        if files is None:
            return self._client.submit_document(write_jsdl(spec), **options).id
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            inputs = {}
            for number, file in enumerate(regular_files(files)):
                inputs[file.name] = Path(folder, str(number))
                _write(file, inputs[file.name])
            return self._client.submit_document(write_jsdl(spec), inputs=inputs, **options).id

    @override
    @reaching()
    def describe(self) -> Description:
        outputs = self._client.connection.invoke(_BACKEND, "DescribeSite")
        host = msgspec.json.decode(outputs["Host"], type=HostFacts | None)
        return Description(tuple(outputs["Identities"]), host, tuple(outputs["LocalQueues"] or ()))

    @override
    @reaching()
    def offer(self, needs: JobSpec) -> Offer:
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

    @override
    @reaching()
    def settle(self, request_id: str) -> str | None:
        outputs = self._client.connection.invoke(_BACKEND, "SettleRequest", RequestID=request_id)
        return cast(str | None, outputs.get("JobID"))

    @override
    @reaching()
    def withdraw(self, job_id: str) -> bool:
        return bool(self._client.connection.invoke(_BACKEND, "WithdrawJob", JobID=job_id)["Withdrawn"])

    @override
    @reaching()
    def unfinished(self, job_ids: Collection[str]) -> dict[str, Sighting]:
        jobs = self._client.jobs(owner=self._client.address.user, states=UNFINISHED, fields=_SIGHTED)
        return {job.id: _sighting(job) for job in jobs}

    @override
    @reaching()
    def look(self, job_id: str) -> Sighting | Ending:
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

    @override
    @reaching()
    def control(self, job_id: str, action: Instruction) -> None:
        self._client.connection.invoke(SERVICE, "ControlJobs", JobID=job_id, Action=action)

    @override
    @reaching()
    def read(self, job_id: str, stream: str, offset: int) -> Piece:
        outputs = self._client.connection.invoke(
            SERVICE, "ReadOutput", JobID=job_id, Stream=stream, Offset=offset, MaxBytes=CHUNK_BYTES, Base64=True
        )
        return Piece(base64.b64decode(outputs["Data"] or ""), outputs.get("PrecedingCRC"))

    @override
    @reaching()
    def checkpoint(self, job_id: str) -> int:
        self._client.connection.silence_seconds = _CHECKPOINT_SECONDS
        return self._client.checkpoint(job_id)

    @override
    @reaching()
    def open_line(self, job_id: str, kind: Kind, greeting: Greeting) -> FarLine:
        return open_line(self._client.address, job_id, kind, greeting)

    @override
    @reaching()
    def fetch(self, job_id: str, files: IO[bytes], sent: Sent) -> None:
        files.writelines(archive_of(self._client.connection, job_id))

    @override
    @reaching()
    def depart(self, job_id: str) -> None:
        self._client.connection.silence_seconds = _CHECKPOINT_SECONDS
        self._client.connection.invoke(_BACKEND, "DepartJob", JobID=job_id)

    @override
    @reaching()
    def fetch_checkpoint(self, job_id: str, state: IO[bytes]) -> None:
        state.writelines(checkpoint_of(self._client.connection, job_id))

    @override
    @reaching()
    def put_checkpoint(self, job_id: str, state: Path) -> None:
        with uploaded(self._client.connection, {"state": state}, lambda size: None) as upload:
            self._client.connection.invoke(_BACKEND, "PutCheckpoint", JobID=job_id, Upload=upload)
