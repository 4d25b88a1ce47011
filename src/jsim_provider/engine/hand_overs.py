"""What a server that forwards jobs to this one may ask, beyond what any client does."""

from collections.abc import Iterable

from msgspec.structs import replace

from jsim_provider.backends.forward.description import Description
from jsim_provider.backends.forward.offer import Answer, Offer
from jsim_provider.backends.local.confinement import image_folder
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import WAITING, Job, Stop
from jsim_provider.batch.matching import judge, rank_hosts
from jsim_provider.batch.notation import Target
from jsim_provider.batch.queue import DEFAULT_QUEUE, Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.engine.access import Caller
from jsim_provider.engine.control import Control
from jsim_provider.engine.core import Core
from jsim_provider.engine.submitting import Submitter
from jsim_provider.engine.updates import Update
from jsim_provider.errors import InvalidError, JsimError, RefusedError
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.findings import NotYetKnownError, once_known
from jsim_provider.host.unix_users import own_name
from jsim_provider.runner.checkpoints.images import MANIFEST

_PLAIN_JOB = JobSpec(executable=b"")


class HandOvers:
    """Makes offers, and gives back jobs that have not started."""

    def __init__(self, core: Core, submitter: Submitter, control: Control) -> None:
        self._core = core
        self._system = core.system
        self._submitter = submitter
        self._control = control

    @once_known
    async def offer(self, caller: Caller, spec: JobSpec) -> Offer:
        """Whether such a job of the caller's would be taken now, by the checks that a submission goes through."""
        owner = caller.require_submitter().name
        if spec.array:
            raise InvalidError("An offer is for one job, not for an array or a sweep")
        try:
            queue = self._system.queue(spec.queue or DEFAULT_QUEUE)
            if queue.backend in self._system.missing_backends:
                return Offer(Answer.CLOSED, self._system.missing_backends[queue.backend])
            spec = queue.with_defaults(spec)
            self._submitter.check(owner, spec)
            queue.check_limits(spec)
        except NotYetKnownError:
            raise
        except JsimError as error:
            return Offer(Answer.NEVER, str(error))
        offer = self.standing_offer(queue)
        if offer.answer is not Answer.YES:
            return offer
        try:
            self._submitter.require_room(owner)
        except JsimError as error:
            return Offer(Answer.NOT_NOW, str(error))
        return self._with_host(offer, owner, spec, queue)

    def standing_offer(self, queue: Queue) -> Offer:
        """Whether the queue takes and starts jobs, and its load. Every viewer may know this much."""
        closure = self._closure(queue)
        if closure:
            return Offer(Answer.CLOSED, closure)
        return self._load_of(queue)

    def _closure(self, queue: Queue) -> str | None:
        """Why the queue takes no job, or starts none."""
        try:
            queue.check_entry(_PLAIN_JOB, 1, self._system.unfinished_in(queue.name))
        except RefusedError as error:
            return str(error)
        if not queue.enabled:
            return f"queue {queue.name!r} is disabled"
        if self._system.draining:
            return "the server is draining"
        return None

    def _with_host(self, offer: Offer, owner: str, spec: JobSpec, queue: Queue) -> Offer:
        now = self._core.clock.now()
        hosts = self._core.backends[queue.backend].host_facts(spec, owner, queue)
        suitable = rank_hosts(spec, hosts, now)
        if hosts and not suitable:
            return Offer(Answer.NOT_NOW, "; ".join(judge(spec, host, now).reason for host in hosts))
        return replace(offer, host=next(iter(suitable), None))

    def _load_of(self, queue: Queue) -> Offer:
        unfinished = self._system.unfinished_in(queue.name)
        room = None
        if queue.max_total_jobs:
            room = queue.max_total_jobs - unfinished
        resources = self._system.resources
        slots = resources.total[0]
        if queue.is_local:
            waiting = unfinished - len(self._system.job_table.run_queues[queue.name].running)
            load = slots - resources.free[0] + waiting
        else:  # the size of what lies behind the queue is not known here
            load = unfinished
            slots = queue.max_running_jobs or slots
        return Offer(Answer.YES, load=load, slots=slots, room=room, backend=queue.backend)

    def describe(self, identities: Iterable[str]) -> Description:
        """This server, which has had these identities, for any caller."""
        queues = (run_queue.queue for run_queue in self._system.job_table.run_queues.values())
        hosts = self._core.backends["local"].host_facts(_PLAIN_JOB, own_name(), Queue(name=DEFAULT_QUEUE))
        public = (replace(host, attributes=(), file_systems=()) for host in hosts)
        return Description(tuple(identities), next(public, None), tuple(each.name for each in queues if each.is_local))

    async def withdraw(self, caller: Caller, target: Target) -> bool:
        """Cancel a job if it has never started. Whether that is so and on disk, by this request or an earlier one."""
        self._core.waitlisting.recall()
        job = self._control.require_job(caller, target)
        if job.cause and job.cause.code is Code.WITHDRAWN:
            await self._core.saved()
            return True
        if not self._has_never_started(job):
            return False
        async with Update(self._core, caller.require_control_of(job), "withdraw", str(target)):
            self._system.stop(job.id, Stop(Cause(Code.WITHDRAWN, (caller.name,))), self._core.clock.now())
        return True

    def _has_never_started(self, job: Job) -> bool:
        """One that waits to go on from a checkpoint has no attempt on record either."""
        has_checkpoint = (image_folder(self._core.folder, job, attempt=1) / MANIFEST).exists()
        return job.state in WAITING and not job.attempt and not has_checkpoint
