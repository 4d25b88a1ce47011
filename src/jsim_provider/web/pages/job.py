"""One job's page."""

from functools import partial
from itertools import chain, islice
from typing import NamedTuple
from urllib.parse import parse_qsl

from starlette.responses import Response

from jsim_provider.batch.checkpoints import checkpointer_of
from jsim_provider.batch.features import has_sandbox
from jsim_provider.batch.job import FINISHED, Job
from jsim_provider.batch.network import Rules, format_rules
from jsim_provider.batch.notation import Target
from jsim_provider.batch.reasons import ending_of_attempt
from jsim_provider.cim.provider import Reference
from jsim_provider.engine import as_seen_by
from jsim_provider.errors import JsimError
from jsim_provider.formats.kept_files import KeptFile
from jsim_provider.options.lookup import DETAILS
from jsim_provider.providers.job_columns import SHOWN
from jsim_provider.providers.jobs import JOB_CLASS
from jsim_provider.web.job_fields import field_for
from jsim_provider.web.option_fields import details_of
from jsim_provider.web.pages import model, output
from jsim_provider.web.replies import Download, attachment, streamed_attachment
from jsim_provider.web.visit import Visit
from jsim_provider.web.zipping import zipped

_MAX_RELATIVES = 20
_NAMESPACE = "root/cimv2"
# The template has its own wording for these fields.
_WORDED_FIELDS = ("network", "fault_tolerance", "inout", "open_session", "x11", "delegation")
_PLAIN_DETAILS = {keyword: option for keyword, option in DETAILS.items() if option.spec_field not in _WORDED_FIELDS}


class Event(NamedTuple):
    """One line of a job's timeline."""

    time: float
    what: str
    detail: str = ""
    tone: str = ""  # the state whose colour it has


def _timeline(visit: Visit, job: Job) -> list[Event]:
    def start(number: int, moment: float, host: str | None) -> Event:
        what = "Started"
        if job.spec.retries or job.attempt > 1:
            what = f"Attempt {number} started"
        return Event(moment, what, detail=host or "", tone="running")

    events = [Event(job.submission.submitted_at, "Submitted", job.submission.origin)]
    for number, outcome in enumerate(job.outcomes, 1):
        is_last = job.state in FINISHED and number == job.attempt and job.cause == outcome.cause
        tone = "failed"
        if is_last:
            tone = SHOWN[job.state].state
        events += [
            start(number, outcome.started_at, outcome.host),
            Event(outcome.finished_at, str(ending_of_attempt(outcome)), tone=tone),
        ]
    if job.running_since is not None:
        host = None
        if job.where:
            host = job.where.host
        events.append(start(job.attempt, job.running_since, host))
    for entry in visit.engine.jobs.actions_on(visit.caller, job):
        events.append(
            Event(entry.time, f"{entry.action[:1].upper()}{entry.action[1:]}".removesuffix(" of"), f"by {entry.user}")
        )
    if job.state in FINISHED and job.cause and not (job.outcomes and job.outcomes[-1].cause == job.cause):
        events.append(Event(job.changed_at, str(job.cause), tone=SHOWN[job.state].state))
    return sorted(events, key=lambda event: event.time)


def _rule_lines(rules: Rules | None) -> list[str]:
    if rules is None:
        return []
    return format_rules(rules)


async def _files(visit: Visit, job: Job) -> list[KeptFile] | str:
    """Or why there are none."""
    try:
        return await visit.engine.files.list_files(visit.caller, job.id)
    except JsimError as error:
        return str(error)


async def _directory(visit: Visit, job: Job) -> str:
    """The working directory's path, or words for it where that is not known."""
    try:
        path = await visit.engine.files.working_directory(visit.caller, job.id)
    except JsimError as error:
        return str(error)
    if path:
        return path
    if has_sandbox(job.spec):
        return "A sandbox of its own"
    return "Its owner's home folder, on the host that runs it"


async def show(visit: Visit, job_id: int) -> Response:
    """The job's page. Its output, its files and its queue's firewall are only for those who may manage it."""
    engine, caller = visit.engine, visit.caller
    job = as_seen_by(caller, engine.jobs.require(job_id))
    may_manage = caller.may_control(job.submission)
    inherited = None
    output_view = None
    files = None
    directory = None
    if may_manage:
        inherited = engine.queues.firewall_of(job)
        output_view = await output.view(visit, job)
        files = await _files(visit, job)
        directory = await _directory(visit, job)
    dependents = engine.jobs.dependents(job)
    followers = (engine.jobs.get(caller, each) for each in islice(chain(*dependents), _MAX_RELATIVES))
    return visit.page(
        "job",
        job=job,
        may_manage=may_manage,
        queue=engine.queues.require(job.queue),
        status=engine.jobs.explain(job),
        position=engine.jobs.position(job.id),
        usage=engine.jobs.usage(job),
        timeline=_timeline(visit, job),
        network=_rule_lines(job.spec.network),
        queue_network=_rule_lines(inherited),
        checkpointer=checkpointer_of(job.spec.fault_tolerance),
        awaited=[(each, engine.jobs.get(caller, each.target)) for each in job.spec.after[:_MAX_RELATIVES]],
        followers=list(filter(None, followers)),
        follower_count=sum(map(len, dependents)),
        model_link=model.link(Reference(visit.parts.broker.provider_of(_NAMESPACE, JOB_CLASS), job)),
        move_field=field_for(visit, "queue"),
        priority_field=field_for(visit, "priority"),
        details=details_of(job.spec, _PLAIN_DETAILS, visit.zone),
        output=output_view,
        output_files=engine.output.named_files(job),
        files=files,
        directory=directory,
        contenders=engine.sharing.contenders(job),
    )


async def download_file(visit: Visit, job_id: int) -> Download:
    """One of the files that the job kept, by the name in the query."""
    # Starlette would replace the bytes of a name that is not UTF-8.
    name = dict(parse_qsl(visit.exchange.query.decode("latin-1"), errors="surrogateescape")).get("name", "")
    return Download(name, await visit.engine.files.open(visit.caller, job_id, name))


async def download_files(visit: Visit, job_id: int) -> Response:
    """All the files that the job kept, as a ZIP archive."""
    files = visit.engine.files
    names = dict.fromkeys(file.name for file in await files.list_files(visit.caller, job_id))
    top = f"job-{job_id}"
    return streamed_attachment(f"{top}.zip", zipped(top, names, partial(files.open, visit.caller, job_id)))


async def download_description(visit: Visit, job_id: int) -> Response:
    """The job as a JSDL document."""
    document = await visit.engine.descriptions.export(visit.caller, Target(job_id))
    return attachment(f"job-{job_id}.jsdl", document)
