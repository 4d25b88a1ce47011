"""Submitting a command or a job file, each with files to stage in."""

from collections.abc import Sequence
from itertools import chain

from jsim_provider.batch.job import array_name
from jsim_provider.batch.spec import JobSpec
from jsim_provider.providers.specs import TERMS, amended, with_inputs
from jsim_provider.web import job_fields
from jsim_provider.web.forms import Field, blaming, read_fields
from jsim_provider.web.rendering import url
from jsim_provider.web.replies import Reply, done
from jsim_provider.web.visit import Visit

_DOCUMENT = Field("document", "JSDL or JDML", kind="lines", hint="Choose a file above, or paste one", required=True)
_INPUTS = Field("inputs", "Input files", refusals="client's file|staged file|upload")


def _command_fields(visit: Visit) -> dict[str, Sequence[Field]]:
    return {
        "main": (job_fields.COMMAND, job_fields.NAME, job_fields.queue_field(visit), job_fields.PRIORITY),
        "limits": job_fields.LIMITS,
        "more": (*job_fields.timing_fields(visit), *job_fields.EXTRAS),
        "last": (job_fields.HOLD,),
    }


def _document_fields(visit: Visit) -> dict[str, Sequence[Field]]:
    return {"main": (_DOCUMENT, job_fields.queue_field(visit, may_be_blank=True)), "last": (job_fields.HOLD,)}


async def show_command(visit: Visit) -> Reply:
    visit.caller.require_submitter()
    return visit.page("submit", is_document=False, fields=_command_fields(visit))


async def show_document(visit: Visit) -> Reply:
    visit.caller.require_submitter()
    return visit.page("submit", is_document=True, fields=_document_fields(visit))


async def submit_command(visit: Visit) -> Reply:
    form, fields = await visit.form(), list(chain(*_command_fields(visit).values()))
    settings = read_fields(fields, form)
    spec = job_fields.with_settings(
        JobSpec(executable=b"", name=job_fields.program_name(settings["command"])), settings
    )
    inputs = list(filter(None, form.get("inputs", "").split("\n")))
    with blaming([*fields, _INPUTS]):
        return await _submit(visit, with_inputs(spec, {"Inputs": inputs}), form, ())


async def submit_document(visit: Visit) -> Reply:
    form, fields = await visit.form(), list(chain(*_document_fields(visit).values()))
    settings = {name: value for name, value in read_fields(fields, form).items() if value}
    with blaming([], _DOCUMENT.name):
        spec, warnings = await visit.engine.submitter.descriptions.read(visit.caller, settings["document"])
    terms = {name: settings[term.field] for name, term in TERMS.items() if term.field in settings}
    with blaming([*fields, _INPUTS], _DOCUMENT.name):
        return await _submit(visit, amended(spec, terms), form, warnings)


async def _submit(visit: Visit, spec: JobSpec, form: dict[str, str], warnings: Sequence[str]) -> Reply:
    origin = f"Console from {visit.exchange.client[0]}"
    ids = await visit.engine.submitter.submit(visit.caller, spec, origin, form.get("request"), form.get("upload"))
    if spec.array:
        subject, then = f"array {array_name(ids[0])}", url("/console/jobs", search=array_name(ids[0]), rising=1)
    else:
        subject, then = f"job {ids[0]}", f"/console/jobs/{ids[0]}"
    return done("\n".join([f"Submitted {subject}", *warnings]), then)


async def upload(visit: Visit) -> Reply:
    exchange, name = visit.exchange, visit.query.get("name", "")
    size = int(exchange.headers.get(b"content-length", 0))
    with blaming([], _INPUTS.name):
        await visit.engine.control.files.upload(
            visit.caller, visit.query.get("upload", ""), name, exchange.pieces(), size
        )
    return done(f"Uploaded {name}")


async def discard_upload(visit: Visit) -> Reply:
    await visit.engine.control.files.discard_upload(visit.caller, visit.query.get("upload", ""))
    return done("Discarded what no job has taken")
