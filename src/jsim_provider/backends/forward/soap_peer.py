"""A WS-JDML service. A job's ID there is its URI."""

import posixpath
import tarfile
import tempfile
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

from typing_extensions import override

from jsim_provider.backends.forward.offer import Answer, Offer
from jsim_provider.backends.forward.peer import (
    SILENCE_SECONDS,
    Ending,
    Instruction,
    Peer,
    Piece,
    Sent,
    Sighting,
    reaching,
    regular_files,
)
from jsim_provider.backends.forward.soap_calls import SoapSession, attachment
from jsim_provider.backends.remote import CHUNK_BYTES
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import Outcome
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import NotFoundError
from jsim_provider.formats.status_codes import Code
from jsim_provider.languages.jsdl.writer import write_jsdl
from jsim_provider.languages.reading import Element
from jsim_provider.state_folder import Address
from jsim_provider.wire.envelopes import fields
from jsim_provider.wire.xml_text import from_wire

_IDENTITY = "ws-jdml"  # a URI is never given out again, so any service will do
_OPERATIONS = {"hold": "suspendJob", "suspend": "suspendJob", "release": "resumeJob", "resume": "resumeJob"}


def _text(parent: Element, name: str) -> str:
    return parent.findtext(f"{{*}}{name}") or ""


def _number(parent: Element, name: str) -> int | None:
    if not _text(parent, name):
        return None
    return int(_text(parent, name))


def _state(parent: Element) -> str:
    """One of the paper's six, without the rest of its URI."""
    return _text(parent, "state").rpartition(":")[2]


def _entered(status: Element, *states: str) -> float | None:
    """When the job first was in one of these states."""
    for step in status.iterfind("{*}history"):
        if _state(step) in states:
            return datetime.fromisoformat(_text(step, "time")).timestamp()
    return None


class SoapPeer(Peer):
    """It uses only the operations of the WSDL, which tell nothing of a site's hosts or of what a job has used."""

    def __init__(self, address: Address) -> None:
        self._session = SoapSession(address)
        self._session.silence_seconds = SILENCE_SECONDS
        self._host = urlsplit(address.url).hostname

    @override
    def close(self) -> None:
        self._session.close()

    @override
    @reaching()
    def check_route(self, queue: str | None, via: Sequence[str]) -> str:
        if queue is not None:
            self._session.call("describeQueues", queue=queue)
        return _IDENTITY

    @override
    @reaching()
    def offer(self, needs: JobSpec) -> Offer:
        if needs.inout or needs.x11 or needs.open_session:
            return Offer(Answer.NEVER, "WS-JDML carries no terminal")
        queue = self._session.call("describeQueues", queue=needs.queue).element.find("{*}queue")
        if queue is None:
            return Offer(Answer.NEVER, f"It has no queue named {needs.queue!r}")
        if _text(queue, "closed"):
            return Offer(Answer.CLOSED, _text(queue, "closed"))
        load = _number(queue, "load") or 0
        return Offer(Answer.YES, load=load, slots=_number(queue, "slots") or 1, backend=_text(queue, "backend"))

    @override
    @reaching()
    def submit(self, spec: JobSpec, request_id: str, files: IO[bytes] | None, scratch: Path) -> str:
        terms = {"documentText": write_jsdl(spec).decode(), "queue": spec.queue, "hold": spec.hold}
        if files is None:
            return _text(self._session.call("submitJob", **terms, requestID=request_id).element, "jobURI")
        content = fields(**terms, requestID=request_id)
        for number, file in enumerate(regular_files(files)):
            about = fields(name=file.name, executable=file.is_executable)
            content += f"<inputFile>{about}<content>{attachment(number)}</content></inputFile>"
        files.seek(0)
        attachments = (file.content for file in regular_files(files))
        return _text(self._session.call_with("submitJob", content, attachments, scratch).element, "jobURI")

    @override
    @reaching()
    def unfinished(self, job_ids: Collection[str]) -> dict[str, Sighting]:
        if not job_ids:
            self._session.call("describeQueues")
        found = {}
        for job_id in job_ids:
            with suppress(NotFoundError):
                seen = self.look(job_id)
                if isinstance(seen, Sighting):
                    found[job_id] = seen
        return found

    @override
    @reaching()
    def look(self, job_id: str) -> Sighting | Ending:
        status = self._session.call("getJobStatus", jobURI=job_id).element
        began = _entered(status, "running")
        if _state(status) in ("done", "exit"):
            return self._ending(status, began)
        host = None
        if began:
            host = self._host
        # Its reason may be private, with no code to tell by, so the job's status has only the word for its state.
        detail = _text(status, "detail")
        return Sighting(detail, detail, "", host, running_since=began, cpu_milliseconds=0, peak_memory=None)

    def _ending(self, status: Element, began: float | None) -> Ending:
        finished = _entered(status, "done", "exit") or time.time()
        cause = None
        if _state(status) == "exit":
            cause = Cause(Code.ENDED_BY_BACKEND, ("Ended at its site",), _text(status, "reason")[:2000])
        outcome = Outcome(
            started_at=began or finished,
            finished_at=finished,
            exit_code=_number(status, "exitCode"),
            signal=_number(status, "exitSignal"),
            cause=cause,
            host=self._host,
        )
        return Ending(outcome, was_cancelled=_text(status, "detail") == "cancelled")

    @override
    @reaching()
    def control(self, job_id: str, action: Instruction) -> None:
        if action in ("cancel", "kill"):
            self._session.call("cancelJob", jobURI=job_id, kill=action == "kill")
        elif action != "delete":  # WS-JDML has no such operation, so that is left to the site's retention
            self._session.call(_OPERATIONS[action], jobURI=job_id)

    @override
    @reaching()
    def read(self, job_id: str, stream: str, offset: int) -> Piece:
        reply = self._session.call("getOutput", jobURI=job_id, stream=stream, offset=offset, length=CHUNK_BYTES)
        return Piece(reply.binary("data"))

    @override
    @reaching()
    def fetch(self, job_id: str, files: IO[bytes], sent: Sent) -> None:
        modes = {}
        for listed in self._session.call("listOutput", jobURI=job_id).element.iterfind("{*}file"):
            modes[from_wire(_text(listed, "name"))] = 0o600
        with tempfile.TemporaryFile(
            dir=sent.scratch
        ) as packed:  # the list leaves out inputs, which the job may have changed
            sent.pack(packed)
            for file in regular_files(packed):
                modes[file.name] = 0o600
                if file.is_executable:
                    modes[file.name] = 0o700
        with tarfile.open(fileobj=files, mode="w") as archive:
            for name, mode in modes.items():
                with (
                    tempfile.TemporaryFile(dir=sent.scratch) as content,
                    suppress(NotFoundError),
                ):  # an input that the job has deleted
                    self._download(job_id, name, content)
                    member = tarfile.TarInfo(posixpath.join(sent.folder, name))
                    member.size = content.tell()
                    member.mode = mode
                    member.mtime = time.time()
                    content.seek(0)
                    archive.addfile(member, content)

    def _download(self, job_id: str, name: str, content: IO[bytes]) -> None:
        is_full = True
        while is_full:
            reply = self._session.call(
                "getOutput", jobURI=job_id, fileName=name, offset=content.tell(), length=CHUNK_BYTES
            )
            is_full = content.write(reply.binary("data")) == CHUNK_BYTES
