"""The pages and forms for those who are signed in, by their paths below /console."""

from collections.abc import Awaitable, Callable

from starlette.convertors import IntegerConvertor, register_url_convertor
from starlette.responses import Response

from jsim_provider.errors import NotFoundError
from jsim_provider.web.pages import (
    job,
    job_control,
    jobs,
    model,
    output,
    overview,
    queues,
    recurring,
    submitting,
    terms,
    usage,
)
from jsim_provider.web.visit import Visit

# It is given the Visit, and then the path's parameters in order.
Handler = Callable[..., Awaitable[Response]]


class _Serial(IntegerConvertor):
    """An ID that the store can hold. Starlette's `int` takes any number of digits."""

    regex = "[0-9]{1,14}"


register_url_convertor("serial", _Serial())


async def _no_such_page(visit: Visit, path: str) -> Response:
    raise NotFoundError("The console has no such page")


HANDLERS: list[tuple[str, str, Handler]] = [
    ("GET", "/", overview.show),
    ("POST", "/drain", overview.drain),
    ("GET", "/jobs", jobs.show),
    ("POST", "/jobs", job_control.control),
    ("GET", "/jobs/matching", jobs.matching),
    ("GET", "/jobs/terms", terms.show_change),
    ("POST", "/jobs/terms", terms.change),
    ("GET", "/jobs/rerun", terms.show_rerun),
    ("POST", "/jobs/rerun", terms.rerun),
    ("GET", "/jobs/{job_id:serial}", job.show),
    ("GET", "/jobs/{job_id:serial}/files", job.download_files),
    ("GET", "/jobs/{job_id:serial}/file", job.download_file),
    ("GET", "/jobs/{job_id:serial}/jsdl", job.download_description),
    ("GET", "/jobs/{job_id:serial}/output", output.more),
    ("GET", "/jobs/{job_id:serial}/output/download", output.download),
    ("GET", "/submit", submitting.show_command),
    ("POST", "/submit", submitting.submit_command),
    ("GET", "/submit/lines", submitting.show_lines),
    ("POST", "/submit/lines", submitting.submit_lines),
    ("GET", "/submit/file", submitting.show_document),
    ("POST", "/submit/file", submitting.submit_document),
    ("POST", "/uploads", submitting.upload),
    ("POST", "/uploads/discard", submitting.discard_upload),
    ("GET", "/queues", queues.show),
    ("GET", "/queues/new", queues.show_new),
    ("POST", "/queues/new", queues.create),
    ("GET", "/queues/edit", queues.show_settings),
    ("POST", "/queues/edit", queues.modify),
    ("POST", "/queues/state", queues.set_state),
    ("POST", "/queues/delete", queues.delete),
    ("GET", "/recurring", recurring.show),
    ("GET", "/recurring/new", recurring.show_new),
    ("POST", "/recurring/new", recurring.create),
    ("GET", "/recurring/{recurring_id:serial}", recurring.show_settings),
    ("POST", "/recurring/{recurring_id:serial}", recurring.modify),
    ("POST", "/recurring/{recurring_id:serial}/state", recurring.set_state),
    ("POST", "/recurring/{recurring_id:serial}/delete", recurring.delete),
    ("GET", "/usage", usage.show),
    ("GET", "/model", model.show_classes),
    ("GET", "/model/class", model.show_instances),
    ("GET", "/model/instance", model.show_instance),
    ("GET", "/model/associators", model.show_associators),
    ("GET", "/{other:path}", _no_such_page),
    ("POST", "/{other:path}", _no_such_page),
]
