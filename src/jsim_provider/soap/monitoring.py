"""The monitoring port type."""

import os

from jsim_provider.batch.job import FINISHED
from jsim_provider.batch.notation import Target
from jsim_provider.engine.access import as_seen_by
from jsim_provider.engine.streams import open_stream
from jsim_provider.errors import InvalidError, NotFoundError
from jsim_provider.providers.job_columns import job_columns
from jsim_provider.soap.access_point import SoapAccessPoint
from jsim_provider.soap.messages import Call, is_true, text_in
from jsim_provider.soap.mime import INCLUDE_DATA, Attached
from jsim_provider.soap.polls import Lasting
from jsim_provider.soap.states import STATE_FIELDS, describe_states
from jsim_provider.soap.writing import date_time, fields
from jsim_provider.wire.xml_text import from_wire


class Monitoring:
    def __init__(self, point: SoapAccessPoint) -> None:
        self._engine = point.engine
        self._uris = point.uris
        self._history = point.history
        self._notifier = point.notifier
        self._shown = job_columns(point.engine)  # a job reads the same here as in CIM

    def _job_id(self, call: Call) -> int:
        return self._uris.job_id(call.text("jobURI"))

    def _target(self, call: Call) -> Target:
        return self._uris.target(call.text("jobURI"))

    async def get_job_status(self, call: Call) -> str | Lasting:
        job, shown = as_seen_by(call.caller, self._engine.jobs.require(self._job_id(call))), self._shown
        status = fields(
            reason=shown["JobStatus"](job),
            exitCode=shown["ExitCode"](job),
            exitSignal=shown["ExitSignal"](job),
            attempts=job.attempt,
        )
        is_current, steps = self._engine.jobs.watch(job.id), await self._history.of(job)
        if (ended_at := shown["TimeCompleted"](job)) is not None:
            steps[-1] = steps[-1]._replace(since=max(ended_at, steps[-2].since))
        history, previous = [], None
        for state, since in steps:
            if STATE_FIELDS[state] != previous:
                previous = STATE_FIELDS[state]
                history.append(f"<history>{previous}<time>{date_time(since)}</time></history>")
        identity = fields(
            jobURI=self._uris.of(job.id), jobID=str(job.id), name=job.name, owner=job.owner, queue=job.queue
        )
        xml = f"{identity}{STATE_FIELDS[job.state]}{status}{''.join(history)}"
        return Lasting(xml, is_current) if is_current else xml

    async def cancel_job(self, call: Call) -> str:
        await self._engine.control.cancel(call.caller, self._target(call), is_true(call.text("kill")))
        return ""

    async def suspend_job(self, call: Call) -> str:
        await self._engine.control.hold_or_suspend(call.caller, self._target(call))
        return ""

    async def resume_job(self, call: Call) -> str:
        await self._engine.control.release_or_resume(call.caller, self._target(call))
        return ""

    async def list_output(self, call: Call) -> str:
        files = await self._engine.control.files.list_files(call.caller, self._job_id(call))
        return "".join(f"<file>{fields(name=each.name, size=each.size)}</file>" for each in files if not each.is_input)

    async def get_output(self, call: Call) -> Attached:
        job = self._engine.jobs.require(self._job_id(call))  # first, so that `final` never comes with too few bytes
        name, stream, attempt = call.text("fileName"), call.text("stream"), call.number("attempt")
        offset, length = call.number("offset") or 0, call.number("length")
        if name is None:
            file = await open_stream(self._engine, call.caller, job.id, stream or "stdout", attempt)
        elif stream or attempt:
            raise InvalidError("A fileName goes without a stream and an attempt")
        else:
            file = await self._engine.control.files.open(call.caller, job.id, from_wire(name))
        size = os.fstat(file.fileno()).st_size
        span = range(size)[offset:][:length]
        facts = fields(offset=span.start, length=len(span), size=size, final=job.state in FINISHED)
        return Attached(f"{facts}<data>{INCLUDE_DATA}</data>", file, span)

    async def transfer_output(self, call: Call) -> str:
        stage_out, job_id = self._engine.control.files.stage_out, self._job_id(call)
        if not (files := call.all("file")):
            await stage_out(call.caller, job_id)
        for file in files:
            await stage_out(call.caller, job_id, from_wire(text_in(file, "name") or ""), text_in(file, "target"))
        return ""

    async def describe_queues(self, call: Call) -> str:
        wanted = call.text("queue")
        queues = [view.settings for view in self._engine.queues.all() if wanted in (None, view.settings.name)]
        if wanted is not None and not queues:
            raise NotFoundError(f"There is no queue named {wanted[:300]!r}")
        return "".join(
            f"<queue>{fields(name=queue.name, backend=queue.backend)}{''.join(describe_states(queue))}</queue>"
            for queue in queues
        )

    async def subscribe(self, call: Call) -> str:
        target = None if call.text("jobURI") is None else self._target(call)
        sink = (call.text("sink") or "").strip()
        return fields(subscriptionID=await self._notifier.subscribe(call.caller, sink, target))

    async def unsubscribe(self, call: Call) -> str:
        await self._notifier.unsubscribe(call.caller, call.text("subscriptionID") or "")
        return ""

    async def list_subscriptions(self, call: Call) -> str:
        return "".join(
            "<subscription>{}</subscription>".format(
                fields(subscriptionID=each.id, owner=channel.record.owner, sink=channel.record.url)
                + fields(jobURI=self._uris.of(*each.target) if each.target else None)
                + fields(undelivered=channel.undelivered, dropped=channel.record.dropped, lastError=channel.last_error)
            )
            for each, channel in self._notifier.visible(call.caller)
        )
