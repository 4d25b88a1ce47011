"""The monitoring port type."""

import os

from jsim_provider.batch.job import FINISHED
from jsim_provider.batch.notation import Target
from jsim_provider.batch.queue import Queue
from jsim_provider.engine import as_seen_by
from jsim_provider.errors import InvalidError, NotFoundError
from jsim_provider.providers.job_columns import job_columns
from jsim_provider.soap.access_point import SoapAccessPoint
from jsim_provider.soap.messages import Call, is_true, text_in
from jsim_provider.soap.mime import INCLUDE_DATA, Attached
from jsim_provider.soap.states import STATE_FIELDS, describe_states
from jsim_provider.soap.writing import date_time, fields
from jsim_provider.wire.xml_text import from_wire


class Monitoring:
    """One method for each operation of JobMonitoring. Each gives the content of its response element."""

    def __init__(self, point: SoapAccessPoint) -> None:
        self._engine = point.engine
        self._uris = point.uris
        self._history = point.engine.history
        self._notifier = point.notifier
        self._shown = job_columns(point.engine)  # a job reads the same here as in CIM

    def _job_id(self, call: Call) -> int:
        return self._uris.job_id(call.text("jobURI"))

    def _target(self, call: Call) -> Target:
        return self._uris.target(call.text("jobURI"))

    async def get_job_status(self, call: Call) -> str:
        """The job's state, its outcome, and when it entered each state so far, as this caller may see them."""
        job = as_seen_by(call.caller, self._engine.jobs.require(self._job_id(call)))
        shown = self._shown
        status = fields(
            reason=shown["JobStatus"](job),
            exitCode=shown["ExitCode"](job),
            exitSignal=shown["ExitSignal"](job),
            attempts=job.attempt,
        )
        steps = await self._history.of(job)
        ended_at = shown["TimeCompleted"](job)
        if ended_at is not None:
            steps[-1] = steps[-1]._replace(since=max(ended_at, steps[-2].since))
        history = []
        previous = None
        for state, since in steps:
            if STATE_FIELDS[state] != previous:
                previous = STATE_FIELDS[state]
                history.append(f"<history>{previous}<time>{date_time(since)}</time></history>")
        identity = fields(
            jobURI=self._uris.of(job.id), jobID=str(job.id), name=job.name, owner=job.owner, queue=job.queue
        )
        return f"{identity}{STATE_FIELDS[job.state]}{status}{''.join(history)}"

    async def cancel_job(self, call: Call) -> str:
        """End a job or an array; with `kill`, without the grace period."""
        await self._engine.control.cancel(call.caller, self._target(call), is_true(call.text("kill")))
        return ""

    async def suspend_job(self, call: Call) -> str:
        """Hold what still waits, and suspend what runs."""
        await self._engine.control.hold_or_suspend(call.caller, self._target(call))
        return ""

    async def resume_job(self, call: Call) -> str:
        """Undo `suspend_job`: release what is held, and continue what is suspended."""
        await self._engine.control.release_or_resume(call.caller, self._target(call))
        return ""

    async def list_output(self, call: Call) -> str:
        """The name and size of each file that can be fetched from a job, other than its inputs."""
        files = await self._engine.files.list_files(call.caller, self._job_id(call))
        return "".join(f"<file>{fields(name=each.name, size=each.size)}</file>" for each in files if not each.is_input)

    async def get_output(self, call: Call) -> Attached:
        """A range of a stream or a file, as an attachment. `final` says that the job will write no more."""
        job = self._engine.jobs.require(self._job_id(call))  # first, so that `final` never comes with too few bytes
        name = call.text("fileName")
        stream = call.text("stream")
        attempt = call.number("attempt")
        offset = call.number("offset") or 0
        length = call.number("length")
        if name is None:
            file = await self._engine.output.open(call.caller, job.id, stream or "stdout", attempt)
        elif stream or attempt:
            raise InvalidError("A fileName goes without a stream and an attempt")
        else:
            file = await self._engine.files.open(call.caller, job.id, from_wire(name))
        size = os.fstat(file.fileno()).st_size
        span = range(size)[offset:][:length]
        facts = fields(offset=span.start, length=len(span), size=size, final=job.state in FINISHED)
        return Attached(f"{facts}<data>{INCLUDE_DATA}</data>", file, span)

    async def transfer_output(self, call: Call) -> str:
        """Deliver the named files to their targets; with none named, those that the job's description lists."""
        stage_out = self._engine.files.stage_out
        job_id = self._job_id(call)
        files = call.all("file")
        if not files:
            await stage_out(call.caller, job_id)
        for file in files:
            await stage_out(call.caller, job_id, from_wire(text_in(file, "name") or ""), text_in(file, "target"))
        return ""

    async def describe_queues(self, call: Call) -> str:
        """The named queue, or each, with its load, the states that its jobs can be in and the moves between them."""
        wanted = call.text("queue")
        queues = [view.settings for view in self._engine.queues.all() if wanted in (None, view.settings.name)]
        if wanted is not None and not queues:
            raise NotFoundError(f"There is no queue named {wanted[:300]!r}")
        return "".join(map(self._described, queues))

    def _described(self, queue: Queue) -> str:
        offer = self._engine.hand_overs.standing_offer(queue)
        standing = fields(load=offer.load, slots=offer.slots)
        if offer.reason:
            standing = fields(closed=offer.reason)
        states = "".join(describe_states(queue))
        return f"<queue>{fields(name=queue.name, backend=queue.backend)}{states}{standing}</queue>"

    async def subscribe(self, call: Call) -> str:
        """Have a sink told of the changes of a job, of an array, or of every job. Gives the subscription's ID."""
        target = None
        if call.text("jobURI") is not None:
            target = self._target(call)
        sink = (call.text("sink") or "").strip()
        return fields(subscriptionID=await self._notifier.subscribe(call.caller, sink, target))

    async def unsubscribe(self, call: Call) -> str:
        """End one of the subscriptions that the caller can list."""
        await self._notifier.unsubscribe(call.caller, call.text("subscriptionID") or "")
        return ""

    async def list_subscriptions(self, call: Call) -> str:
        """The subscriptions that the caller may see, each with how its deliveries are going."""
        entries = []
        for subscription, channel in self._notifier.visible(call.caller):
            job_uri = None
            if subscription.target:
                job_uri = self._uris.of(*subscription.target)
            content = fields(
                subscriptionID=subscription.id,
                owner=channel.record.owner,
                sink=channel.record.url,
                jobURI=job_uri,
                undelivered=channel.undelivered,
                dropped=channel.record.dropped,
                lastError=channel.last_error,
            )
            entries.append(f"<subscription>{content}</subscription>")
        return "".join(entries)
