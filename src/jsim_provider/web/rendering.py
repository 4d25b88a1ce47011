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

from jsim_provider import __version__
from jsim_provider.batch import notation
from jsim_provider.batch.job import FINISHED, STARTED, WAITING, Job, array_name
from jsim_provider.batch.spec import JobSpec
from jsim_provider.providers.job_columns import SHOWN
from jsim_provider.units import format_duration, format_size
from jsim_provider.web.replies import Reply

SHELL = (b"/bin/sh", b"-c")


def url(path: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value}, errors="surrogateescape")
    return f"{path}?{given}" if given else path


def command_line(spec: JobSpec) -> str:
    words = (spec.executable, *spec.arguments)
    if words[:-1] == SHELL:
        return words[-1].decode(errors="replace")
    return shlex.join(word.decode(errors="replace") for word in words) if spec.executable else ""


def short_time(moment: float, zone: ZoneInfo) -> str:
    return _short_time(int(moment), zone, int(time.time()))


@lru_cache(maxsize=256)  # the jobs of a busy server change in the same few seconds
def _short_time(second: int, zone: ZoneInfo, present_second: int) -> str:
    then, now = datetime.fromtimestamp(second, zone), datetime.fromtimestamp(present_second, zone)
    if then.date() == now.date():
        return f"{then:%H:%M:%S}"
    return f"{then:%b} {then.day}, {then:%H:%M}" if then.year == now.year else f"{then:%Y-%m-%d %H:%M}"


def _run_time(job: Job) -> float | None:
    if job.running_since is not None:
        return max(round(time.time() - job.running_since), 0)
    return job.outcomes[-1].wall_seconds if job.outcomes else None


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(url=url, version=__version__, FINISHED=FINISHED, STARTED=STARTED, WAITING=WAITING)
_templates.filters.update(
    number="{:,}".format,
    duration=format_duration,
    size=format_size,
    short_time=short_time,
    run_time=_run_time,
    state=lambda job: SHOWN[job.state].state,
    command=command_line,
    text=lambda data: data.decode(errors="replace"),
    segment=lambda text: quote(text, safe="", errors="surrogateescape"),
    array_name=array_name,
    array=notation.format_array,
    window=notation.format_window,
    resource=notation.format_resource,
)
# Now, for this module is imported off the event loop, and pages are rendered on it.
_compiled = {name: _templates.get_template(name) for name in _templates.list_templates()}


def render(template: str, status: int = 200, /, **values: Any) -> Reply:
    return Reply(_compiled[f"{template}.html"].render(values).encode(errors="replace"), status=status)
