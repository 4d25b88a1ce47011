"""The templates, and how they write times, sizes and commands."""

import shlex
import time
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

import jinja2
from starlette.responses import HTMLResponse, Response

from jsim_provider import __version__
from jsim_provider.batch import notation
from jsim_provider.batch.job import FINISHED, STARTED, WAITING, Job, array_name
from jsim_provider.batch.names import base_name
from jsim_provider.batch.spec import JobSpec
from jsim_provider.formats.units import format_duration, format_size
from jsim_provider.providers.job_columns import SHOWN

SHELL = (b"/bin/sh", b"-c")  # what runs a command that was typed into a form


def url(path: str, /, **query: object) -> str:
    """The path with a query string, which leaves out empty values."""
    given = {name: value for name, value in query.items() if value}
    if not given:
        return path
    return f"{path}?{urlencode(given, errors='surrogateescape')}"


def page_of(target: notation.Target) -> str:
    """The path of a job's page, or of the list of an array's jobs."""
    if target.whole_array:
        return url("/console/jobs", search=array_name(target.id), rising=1)
    return f"/console/jobs/{target.id}"


def as_text(data: bytes) -> str:
    """For display only: what is not UTF-8 is replaced."""
    return data.decode(errors="replace")


def command_line(spec: JobSpec) -> str:
    """The job's command as one would type it into a shell; empty for a job that runs no program."""
    if not spec.executable:
        return ""
    words = (spec.executable, *spec.arguments)
    if words[:-1] == SHELL:
        return as_text(words[-1])
    return shlex.join(as_text(word) for word in words)


def short_time(moment: float, zone: ZoneInfo) -> str:
    """A time without the date if that is today's, and without the year if that is this one."""
    return _short_time(int(moment), zone, int(time.time()))


@lru_cache(maxsize=256)  # the jobs of a busy server change in the same few seconds
def _short_time(second: int, zone: ZoneInfo, present_second: int) -> str:
    then = datetime.fromtimestamp(second, zone)
    now = datetime.fromtimestamp(present_second, zone)
    if then.date() == now.date():
        return f"{then:%H:%M:%S}"
    if then.year == now.year:
        return f"{then:%b} {then.day}, {then:%H:%M}"
    return f"{then:%Y-%m-%d %H:%M}"


def _zoned_time(moment: float, zone: ZoneInfo) -> str:
    return f"{short_time(moment, zone)} {datetime.fromtimestamp(moment, zone):%Z}"


def _name_parts(job: Job) -> tuple[str, str]:
    """What may be cut short, and what tells the job from the others of its array."""
    stem = base_name(job.spec)
    if job.spec.input_line is None:
        return stem, job.name.removeprefix(stem)
    return f"{stem}:\N{NO-BREAK SPACE}", as_text(job.spec.input_line)


def _run_time(job: Job) -> float | None:
    seconds = job.run_seconds(time.time())
    if seconds is not None and job.running_since is not None:
        return round(seconds)  # tenths would only flicker
    return seconds


def _state_name(job: Job) -> str:
    return SHOWN[job.state].state


def _percent_encoded(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(
    url=url,
    page_of=page_of,
    Target=notation.Target,
    version=__version__,
    FINISHED=FINISHED,
    STARTED=STARTED,
    WAITING=WAITING,
)
_templates.filters.update(
    number="{:,}".format,
    duration=format_duration,
    size=format_size,
    short_time=short_time,
    zoned_time=_zoned_time,
    name_parts=_name_parts,
    base_name=base_name,
    percent="{:.0%}".format,
    run_time=_run_time,
    state=_state_name,
    command=command_line,
    text=as_text,
    segment=_percent_encoded,
    array_name=array_name,
    array=notation.format_array,
    window=notation.format_window,
    resource=notation.format_resource,
)
# Now, for this module is imported off the event loop, and pages are rendered on it.
_compiled = {name: _templates.get_template(name) for name in _templates.list_templates()}


def render(template: str, status: int = 200, /, **values: Any) -> Response:
    """A page from `templates/`. Values are escaped, so users' text stays text."""
    page = _compiled[f"{template}.html"].render(values)
    return HTMLResponse(page.encode(errors="replace"), status)
