"""The submission port type."""

import asyncio
import base64
import hashlib
import secrets
from collections.abc import AsyncIterator, Iterator
from functools import cache
from itertools import chain

from lxml import etree
from msgspec.structs import replace

from jsim_provider.backends.features import required_features
from jsim_provider.batch.expansion import client_files
from jsim_provider.batch.queue import DEFAULT_QUEUE
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.transfers import StagedFile
from jsim_provider.engine import Described
from jsim_provider.errors import InvalidError, NotFoundError, UnsupportedError
from jsim_provider.languages.errors import InvalidTermError
from jsim_provider.languages.jdml.terms import JDML_TERMS
from jsim_provider.languages.jsdl.terms import JSDL_TERMS
from jsim_provider.languages.reading import Element
from jsim_provider.soap.access_point import SoapAccessPoint
from jsim_provider.soap.messages import Attachments, Call, is_true, text_in
from jsim_provider.soap.writing import date_time, fields


class Submission:
    """One method for each operation of JobSubmission. Each gives the content of its response element."""

    def __init__(self, point: SoapAccessPoint) -> None:
        self._engine = point.engine
        self._uris = point.uris

    async def submit_job(self, call: Call) -> str | Iterator[str]:
        """Submit a JDML or JSDL document with its input files. Gives the URIs of the jobs, and any warnings."""
        spec, warnings = await self._engine.descriptions.read(call.caller, _document(call))
        spec = replace(spec, warnings=warnings)
        queue = call.text("queue")
        if queue is not None:
            spec = replace(spec, queue=queue)
        if is_true(call.text("hold")):
            spec = replace(spec, hold=True)
        files = call.all("inputFile")
        if files or call.package:
            ids, described = await self._submit_with(files, call, spec)
        else:
            ids, described = await self._submit(call, spec)
        first = fields(jobURI=self._uris.of(ids[0]), jobID=str(ids[0]))
        warned = "".join(fields(warning=warning) for warning in (*warnings, *described.warnings))
        if described.spec.array:
            return chain([first], self._sweep(ids), [warned])
        return first + warned

    async def request_grid_proxy(self, call: Call) -> str:
        """Begin a delegation. Gives the request that the caller is to sign."""
        return fields(request=await self._engine.grid_proxies.request(call.caller))

    async def put_grid_proxy(self, call: Call) -> str:
        """Complete a delegation. Gives whom the proxy stands for, and until when."""
        proxy = await self._engine.grid_proxies.put(call.caller, call.text("chain") or "")
        return fields(subject=proxy.subject, expires=date_time(proxy.expires_at))

    async def delete_grid_proxy(self, call: Call) -> str:
        """Delete the proxy that the caller has delegated."""
        await self._engine.grid_proxies.remove(call.caller)
        return ""

    def _sweep(self, ids: range) -> Iterator[str]:
        """In pieces, since it may name a million jobs."""
        yield f"<sweep>{fields(arrayURI=self._uris.of(ids[0], whole_array=True))}"
        for job_id in ids:
            yield f"<jobURI>{self._uris.of(job_id)}</jobURI>"
        yield "</sweep>"

    async def _submit(self, call: Call, spec: JobSpec, upload: str | None = None) -> tuple[range, Described]:
        submitter = self._engine.submitter
        try:
            described = await self._engine.descriptions.scripts.from_command(call.caller, spec, upload=upload)
            spec = replace(described.spec, warnings=(*spec.warnings, *described.warnings))
            return await submitter.submit(call.caller, spec, call.origin, call.text("requestID"), upload), described
        except (NotFoundError, UnsupportedError) as error:
            term = self._term_at_fault(spec)
            if term:
                raise InvalidTermError(str(error), None, term, term) from None
            raise

    def _term_at_fault(self, spec: JobSpec) -> str | None:
        """The paper counts a value that this site can't honour, such as a way to transfer, as an invalid term."""
        queue_name = spec.queue
        if queue_name is None:
            queue_name = DEFAULT_QUEUE
        view = self._engine.queues.get(queue_name)
        if view is None:
            return "Queue"
        offered = self._engine.backends[view.settings.backend].features
        return next((name for name in required_features(spec, view.settings) if name not in offered), None)

    async def _submit_with(self, files: list[Element], call: Call, spec: JobSpec) -> tuple[range, Described]:
        names = [text_in(file, "name") or "" for file in files]
        if len(set(names)) < len(names):
            raise InvalidError("Two inputFile elements have the same name")
        named = await asyncio.to_thread(client_files, spec)
        added = (StagedFile(name, sources=("",)) for name in names if name not in named)
        spec = replace(spec, transfers=(*spec.transfers, *added))
        upload = f"soap-{secrets.token_hex(12)}"
        try:
            async for content, package in Attachments(call.package, call.attached):
                await self._store(call, upload, next(content.iterancestors()), package.content())
            for file in files:
                if file[-1] not in call.attached:
                    await self._store(call, upload, file, _decoded(file[-1]))
            return await self._submit(call, spec, upload)
        finally:
            await self._engine.files.discard_upload(call.caller, upload)  # unless the job has taken it

    async def _store(self, call: Call, upload: str, file: Element, pieces: AsyncIterator[bytes]) -> None:
        name = text_in(file, "name") or ""
        digest = text_in(file, "sha256")
        if digest is not None:
            pieces = _checked(pieces, digest, name)
        executable = is_true(text_in(file, "executable"))
        await self._engine.files.upload(call.caller, upload, name, pieces, executable=executable)

    async def get_job_terms(self, call: Call) -> str:
        """The terms that a document may use, in the named language or in both."""
        wanted = call.text("language")
        return "".join(_terms(language) for language in ("JDML", "JSDL") if wanted in (None, language))


def _document(call: Call) -> bytes | str:
    for holder in call.all("document"):
        return etree.tostring(holder[0], encoding="utf-8", with_tail=False)
    return (call.text("documentText") or "").lstrip()


async def _decoded(content: Element) -> AsyncIterator[bytes]:
    try:
        yield await asyncio.to_thread(base64.b64decode, "".join((content.text or "").split()), validate=True)
    except ValueError:
        raise InvalidError("The content of an inputFile is not base64") from None


async def _checked(pieces: AsyncIterator[bytes], expected: str, name: str) -> AsyncIterator[bytes]:
    digest = hashlib.sha256()
    async for piece in pieces:
        digest.update(piece)
        yield piece
    if digest.hexdigest() != expected.strip().lower():
        raise InvalidError(f"The content of {name[:200]!r} does not match its sha256")


@cache
def _terms(language: str) -> str:
    sections = {"JDML": JDML_TERMS, "JSDL": JSDL_TERMS}[language]
    entries = []
    for section, terms in sections.items():
        for term in terms:
            content = fields(
                language=language,
                section=section,
                name=term.name,
                type=term.type,
                unit=term.unit,
                repeats=term.repeats,
                meaning=term.meaning,
            )
            entries.append(f"<term>{content}</term>")
    return "".join(entries)
