"""New terms for a job or an array: while it is unfinished, or as it is run again."""

from typing import Any

from msgspec.structs import replace
from starlette.responses import Response

from jsim_provider.batch.job import STARTED, array_name
from jsim_provider.batch.notation import Target
from jsim_provider.batch.spec import JobSpec
from jsim_provider.engine import OPEN_TO_STARTED_JOBS
from jsim_provider.options.lookup import CHANGEABLE_OPTIONS
from jsim_provider.web.forms import Field, blaming, read_fields
from jsim_provider.web.job_fields import field_for
from jsim_provider.web.pages.job_control import notice_for
from jsim_provider.web.rendering import page_of
from jsim_provider.web.replies import done
from jsim_provider.web.visit import Visit


def _target(visit: Visit) -> Target:
    return Target.parse(visit.query.get("job", ""))


def _fields(visit: Visit) -> list[Field]:
    return [field_for(visit, keyword) for keyword, option in CHANGEABLE_OPTIONS.items() if option.form]


def _present_terms(visit: Visit, target: Target) -> JobSpec:
    """An array's are those that it was submitted with."""
    if target.whole_array:
        array = visit.engine.jobs.require_array(target.id)
        visit.caller.require_control(array, target)
        return replace(array.spec, queue=None)
    job = visit.engine.control.require_job(visit.caller, target)
    return replace(job.spec, queue=job.queue, priority=job.priority)


def _with_blank_choice(field: Field) -> Field:
    """An array's jobs may have been moved, so any queue must be a change."""
    if field.name != "queue":
        return field
    return field._replace(choices=["", *field.choices], hint="Blank leaves each job where it is")


def _form(visit: Visit, target: Target, fields: list[Field], *, is_rerun: bool) -> Response:
    spec = _present_terms(visit, target)
    array = None
    if target.whole_array:
        array = array_name(target.id)
        fields = [_with_blank_choice(field) for field in fields]
    texts = {field.name: field.text(spec) for field in fields}
    return visit.page("terms", target=target, array=array, fields=fields, texts=texts, is_rerun=is_rerun)


async def _changed_terms(visit: Visit) -> dict[str, Any]:
    return read_fields(_fields(visit), await visit.form(), is_new=False)


async def show_change(visit: Visit) -> Response:
    """The form for an unfinished job or array, with the terms that can still be changed."""
    target = _target(visit)
    fields = _fields(visit)
    if not target.whole_array and visit.engine.jobs.require(target.id).state in STARTED:
        fields = [field for field in fields if field.name in OPEN_TO_STARTED_JOBS]
    return _form(visit, target, fields, is_rerun=False)


async def show_rerun(visit: Visit) -> Response:
    """The form that runs a finished job, or an array's finished jobs, again."""
    return _form(visit, _target(visit), _fields(visit), is_rerun=True)


async def change(visit: Visit) -> Response:
    """Apply the fields that were sent, and leave the other terms as they are."""
    target = _target(visit)
    terms = await _changed_terms(visit)
    if not terms:
        return done("Nothing was changed", then=page_of(target))
    with blaming(_fields(visit)):
        affected = await visit.engine.control.modify(visit.caller, target, terms)
    return done(notice_for("Changed", target, affected), then=page_of(target))


async def rerun(visit: Visit) -> Response:
    """Run again with the fields that were sent. With `failed` in the query, an array's successful jobs stay."""
    target = _target(visit)
    terms = await _changed_terms(visit)
    failed_only = bool(visit.query.get("failed"))
    with blaming(_fields(visit)):
        result = await visit.engine.rerunner.rerun(visit.caller, target, terms, failed_only=failed_only)
    return done(notice_for("Reran", target, result), then=page_of(target))
