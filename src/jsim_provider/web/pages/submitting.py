"""Submitting a command, a job for each line or a job file, each with files to stage in."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace
from starlette.responses import Response

from jsim_provider.batch.checkpoints import substitution_warnings
from jsim_provider.batch.each_line import for_each_line
from jsim_provider.batch.expansion import client_files
from jsim_provider.batch.notation import Target
from jsim_provider.batch.spec import JobSpec
from jsim_provider.options.declaration import Section
from jsim_provider.options.lookup import RUN_OPTIONS, SINGLE_JOB_OPTIONS
from jsim_provider.providers.specs import amended, with_inputs
from jsim_provider.providers.terms import TERMS
from jsim_provider.web import job_fields
from jsim_provider.web.forms import Field, Sections, blaming, fields_of, read_fields
from jsim_provider.web.rendering import page_of
from jsim_provider.web.replies import done
from jsim_provider.web.visit import Visit

_DOCUMENT = Field("document", "JSDL or JDML", kind="lines", hint="Choose a file above, or paste one", required=True)
_INPUTS = Field("inputs", "Input files", stands_for=("transfers",))


def _command_sections(visit: Visit) -> Sections:
    options = SINGLE_JOB_OPTIONS | RUN_OPTIONS
    return {
        "main": (job_fields.COMMAND, *job_fields.section_fields(visit, Section.MAIN, options)),
        "limits": job_fields.section_fields(visit, Section.LIMITS, options),
        "more": job_fields.section_fields(visit, Section.MORE, options),
        "last": job_fields.section_fields(visit, Section.LAST, options),
    }


def _lines_sections(visit: Visit) -> Sections:
    sections = _command_sections(visit)
    _, *others = sections["main"]
    return sections | {"main": (job_fields.lines_field(visit), job_fields.COMMAND_FOR_EACH_LINE, *others)}


def _document_sections(visit: Visit) -> Sections:
    queue = job_fields.field_for(visit, "queue")
    optional_queue = queue._replace(choices=["", *queue.choices], hint="Blank: as the file says")
    return {"main": (_DOCUMENT, optional_queue), "last": (job_fields.field_for(visit, "hold"),)}


def _input_names(form: dict[str, str]) -> list[str]:
    return [name for name in form.get(_INPUTS.name, "").split("\n") if name]


async def show_command(visit: Visit) -> Response:
    """The form that submits a shell command."""
    visit.caller.require_submitter()
    return visit.page("submit", kind="command", fields=_command_sections(visit))


async def show_lines(visit: Visit) -> Response:
    """The form that submits an array with a job for each line."""
    visit.caller.require_submitter()
    return visit.page("submit", kind="lines", fields=_lines_sections(visit))


async def show_document(visit: Visit) -> Response:
    """The form that submits a job file."""
    visit.caller.require_submitter()
    return visit.page("submit", kind="file", fields=_document_sections(visit))


async def submit_command(visit: Visit) -> Response:
    """Submit the form's command, with the input files that were uploaded for it."""
    form = await visit.form()
    fields = fields_of(_command_sections(visit))
    settings = read_fields(fields, form)
    named = JobSpec(executable=b"", name=job_fields.program_name(settings["command"]))
    spec = job_fields.with_settings(named, settings)
    with blaming([*fields, _INPUTS]):
        spec = with_inputs(spec, {"Inputs": _input_names(form)})
        return await _submit(visit, spec, form)


async def submit_lines(visit: Visit) -> Response:
    """Submit a job for each of the form's lines."""
    form = await visit.form()
    fields = fields_of(_lines_sections(visit))
    settings = await asyncio.to_thread(read_fields, fields, form)  # there may be a million lines
    executable, *arguments = settings.pop("command", None) or [b""]
    spec = job_fields.with_settings(JobSpec(executable=executable, arguments=tuple(arguments)), settings)
    with blaming([*fields, _INPUTS]):
        spec = with_inputs(for_each_line(spec), {"Inputs": _input_names(form)})
        return await _submit(visit, spec, form)


async def submit_document(visit: Visit) -> Response:
    """Submit the form's job file. An input file that it does not name is staged in under its own name."""
    form = await visit.form()
    fields = fields_of(_document_sections(visit))
    settings = read_fields(fields, form)
    text = settings["document"].replace("\r\n", "\n")  # as a browser sends the lines of a form
    with blaming([], otherwise=_DOCUMENT.name):
        spec, warnings = await visit.engine.descriptions.read(visit.caller, text)
    # An empty field or an unticked box leaves the matter to the document.
    terms = {name: settings[term.field] for name, term in TERMS.items() if settings.get(term.field)}
    named_by_document = await asyncio.to_thread(client_files, spec)  # it may look at each job of a large sweep
    other_inputs = [name for name in _input_names(form) if name not in named_by_document]
    with blaming([*fields, _INPUTS], otherwise=_DOCUMENT.name):
        spec = with_inputs(amended(spec, terms), {"Inputs": other_inputs})
        return await _submit(visit, spec, form, warnings=warnings)


async def _submit(visit: Visit, spec: JobSpec, form: dict[str, str], *, warnings: Sequence[str] = ()) -> Response:
    spec, of_script = await job_fields.with_script(visit, spec, form.get("upload"))
    spec = replace(spec, warnings=(*warnings, *of_script, *substitution_warnings(spec.fault_tolerance)))
    ids = await visit.engine.submitter.submit(
        visit.caller,
        spec,
        origin=f"Console from {visit.exchange.client[0]}",
        request_id=form.get("request"),
        upload=form.get("upload"),
    )
    target = Target(ids[0], whole_array=bool(spec.array))
    return done("\n".join([f"Submitted {target}", *spec.warnings]), then=page_of(target))


async def upload(visit: Visit) -> Response:
    """Keep the request's body as one file of an upload, for a submission to take."""
    name = visit.query.get("name", "")
    with blaming([], otherwise=_INPUTS.name):
        await visit.engine.files.upload(
            visit.caller,
            upload=visit.query.get("upload", ""),
            name=name,
            pieces=visit.request.stream(),
            size=visit.exchange.announced_bytes,
            executable=bool(visit.query.get("executable")),
        )
    return done(f"Uploaded {name}")


async def discard_upload(visit: Visit) -> Response:
    """Delete an upload, unless a submission has taken it."""
    await visit.engine.files.discard_upload(visit.caller, visit.query.get("upload", ""))
    return done("Discarded what no job has taken")
