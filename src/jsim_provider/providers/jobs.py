"""Jobs."""

import base64
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from jsim_provider.batch.job import STARTED, Job, State, Submission
from jsim_provider.batch.notation import Target
from jsim_provider.cim.provider import Context, Method, Page, Reference, Request, Required, Scan, Values
from jsim_provider.cim.writing import refuse_unused
from jsim_provider.engine import MAX_READ_BYTES, Caller, Engine, JobFilter
from jsim_provider.errors import InvalidError, NotFoundError
from jsim_provider.providers.base import EngineProvider
from jsim_provider.providers.job_columns import SHOWN, job_columns
from jsim_provider.providers.job_names import write_names
from jsim_provider.providers.prerendered.listing import PrerenderedBlock
from jsim_provider.providers.prerendered.renderer import Renderer
from jsim_provider.providers.specs import spec_from
from jsim_provider.providers.terms import TERMS

JOB_CLASS = "JSIM_BatchJob"
MAX_WAIT_SECONDS = 300
_START, _SUSPEND, _TERMINATE, _KILL = 2, 3, 4, 5


def wait_seconds(arguments: Values) -> float:
    """How long a method may wait, from its Timeout in milliseconds."""
    milliseconds: int = arguments.get("Timeout", 0)
    return min(milliseconds / 1000, MAX_WAIT_SECONDS)


def job_number(text: str) -> int | None:
    """None if the text can't be a job's ID."""
    if text.isascii() and text.isdigit() and len(text) < 15:
        return int(text)
    return None


def _find_job(engine: Engine, caller: Caller, job_id: str) -> Job | None:
    return engine.jobs.get(caller, job_number(job_id) or 0)


def required_job(engine: Engine, caller: Caller, job_id: str) -> Job:
    """The job that a client's JobID names, as the caller may see it. Raises NotFoundError."""
    job = _find_job(engine, caller, job_id)
    if job is None:
        raise NotFoundError(f"There is no job {job_id[:80]}")
    return job


def _possible_states(required: Required) -> frozenset[State] | None:
    states = frozenset(State)
    if "state" in required:
        states &= {state for state in State if SHOWN[state].state in required["state"]}
    if "batchjobstatus" in required:
        states &= {state for state in State if SHOWN[state].batch_job_status in required["batchjobstatus"]}
    if len(states) == len(State):
        return None
    return states


def _possible_names(required: Required, key: str) -> frozenset[str] | None:
    if key not in required:
        return None
    return frozenset(name for name in required[key] if name.isprintable())


def _members(array: Submission, indexes: frozenset[Any] | None) -> frozenset[int] | range:
    """The IDs of an array's jobs: all, or at least those with these indexes."""
    assert array.spec.array
    if indexes is None or not all(isinstance(index, int) for index in indexes):
        return array.job_ids
    offsets = map(array.spec.array.indexes.offset_of, indexes)
    return frozenset(array.id + offset for offset in offsets if offset is not None)


class JobProvider(EngineProvider[Job]):
    """JSIM_BatchJob. A row is a Job as the caller may see it."""

    writable = frozenset({"Priority"})
    exactly_indexed = frozenset({"queuename", "owner", "state", "batchjobstatus"})

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._renderer = Renderer(self, self.engine, context.services.cleanup)

    def columns(self) -> Mapping[str, Any]:
        """SOAP shows a job through the same functions."""
        return job_columns(self.engine)

    def methods(self) -> Mapping[str, Method[Job]]:
        """What can be done to one job. The service's ControlJobs acts on many."""
        return {
            "RequestStateChange": self._request_state_change,
            "KillJob": self._kill,
            "MoveToQueue": self._move,
            "ReadOutput": self.read_output,
        }

    def scans(self, request: Request, required: Required) -> list[Scan]:
        """What a query requires of queue, owner, state, ID, array or name is looked up in an index."""
        return [self.selected(request, self._filter(required))]

    def selected(self, request: Request, wanted: JobFilter) -> Scan:
        """A scan of just these jobs, in order of ID."""
        return partial(self._pages, request, wanted)

    def _pages(self, request: Request, wanted: JobFilter, after: int | None) -> Iterator[Page]:
        jobs = self.engine.jobs
        for block in jobs.blocks(wanted, after or 0):
            shortcut = None
            if not request.caller.delegation:  # what a job may see depends on more than the owner
                shortcut = PrerenderedBlock(self, self.engine, self._renderer, request.caller, block)
            yield Page(
                provider=self,
                load=partial(jobs.load, request.caller, block),
                key=(wanted, request.caller, block.number),
                version=jobs.version(block),
                shortcut=shortcut,
                write_from_keys=partial(write_names, self, block),
            )

    def _filter(self, required: Required) -> JobFilter:
        """The part of a query that the indexes can answer."""
        queues = _possible_names(required, "queuename")
        owners = _possible_names(required, "owner")
        states = _possible_states(required)
        ids = self._possible_ids(required)
        return JobFilter(states=states, queues=queues, owners=owners, ids=ids)

    def _possible_ids(self, required: Required) -> frozenset[int] | range | None:
        if "jobid" in required:
            return frozenset(filter(None, map(job_number, required["jobid"])))
        if len(required.get("arrayid", ())) == 1:
            (name,) = required["arrayid"]
            array = self.engine.jobs.array(job_number(name[1:]) or 0)
            if array is None:
                return range(0)
            return _members(array, required.get("arrayindex"))
        names = required.get("name") or required.get("elementname")
        if names:
            return self.engine.jobs.perhaps_named(names)
        return None

    def get(self, request: Request, keys: Values) -> Iterable[Job]:
        """By JobID alone. The broker checks the other keys."""
        return filter(None, [_find_job(self.engine, request.caller, keys["JobID"])])

    def reference(self, request: Request, job_id: int) -> Reference | None:
        """None if there is no such job."""
        job = self.engine.jobs.get(request.caller, job_id)
        if job is None:
            return None
        return Reference(self, job)

    async def create(self, request: Request, values: Values) -> Job:
        """Submit a job, or an array, of which it gives the first."""
        if "ElementName" in values:
            values.setdefault("Name", values.pop("ElementName"))
        refuse_unused(JOB_CLASS, values, TERMS)
        ids = await self.engine.submitter.submit(request.caller, spec_from(values), request.origin)
        return self.engine.jobs.require(ids[0])

    async def modify(self, request: Request, row: Job, changes: Values) -> None:
        """Change its priority."""
        if changes["Priority"] is None:
            raise InvalidError("A job's Priority can't be NULL")
        await self.engine.control.reprioritize(request.caller, Target(row.id), changes["Priority"])

    async def delete(self, request: Request, row: Job) -> None:
        """Remove the job and its files."""
        await self.engine.control.delete(request.caller, Target(row.id))

    async def _request_state_change(self, request: Request, row: Job, arguments: Values) -> None:
        control, wanted = self.engine.control, arguments["RequestedState"]
        if wanted == _START:
            await control.release_or_resume(request.caller, Target(row.id))
        elif wanted == _SUSPEND:
            await control.hold_or_suspend(request.caller, Target(row.id))
        elif wanted in (_TERMINATE, _KILL):
            await control.cancel(request.caller, Target(row.id), kill=wanted == _KILL)
        else:
            raise InvalidError(
                "RequestedState must be 2 (release or resume), 3 (hold or suspend), 4 (terminate) or 5 (kill)"
            )

    async def _kill(self, request: Request, row: Job, arguments: Values) -> None:
        control, target, deleting = self.engine.control, Target(row.id), arguments.get("DeleteOnKill")
        if row.state in STARTED or not deleting:
            await control.cancel(request.caller, target, kill=True)
            await self.engine.waiting.for_targets([target], MAX_WAIT_SECONDS)
        if deleting:
            await control.delete(request.caller, target)

    async def _move(self, request: Request, row: Job, arguments: Values) -> Values:
        await self.engine.control.move(request.caller, Target(row.id), arguments["QueueName"])
        return {"Job": self.reference(request, row.id)}

    async def read_output(self, request: Request, row: Job, arguments: Values) -> Values:
        """ReadOutput, here and on the service."""
        offset = arguments.get("Offset", 0)
        stream = arguments.get("Stream", "stdout")
        attempt = arguments.get("Attempt")
        if "LastLines" in arguments:
            attempt = attempt or max(row.attempt, 1)
            offset = await self.engine.output.tail_offset(
                request.caller, row.id, stream, attempt, arguments["LastLines"]
            )
        chunk = await self.engine.output.read(
            request.caller,
            row.id,
            stream,
            attempt,
            offset,
            arguments.get("MaxBytes", MAX_READ_BYTES),
            wait_seconds(arguments),
        )
        data = chunk.data
        if arguments.get("Base64"):
            data = base64.b64encode(data)
        return {
            "Data": data.decode(errors="surrogateescape"),
            "NextOffset": offset + len(chunk.data),
            "Attempt": chunk.attempt,
            "EndOfOutput": chunk.at_end,
            "LastAttempt": chunk.is_last_attempt,
            "PrecedingCRC": await self.engine.checkpoints.checksum_before(request.caller, row, stream, offset, chunk),
        }
