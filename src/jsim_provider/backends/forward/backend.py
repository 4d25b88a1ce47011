"""The forwarding backend."""

from collections.abc import Sequence

from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.forward.attempt import ForwardAttempt
from jsim_provider.backends.forward.choice import Chooser
from jsim_provider.backends.forward.offer import Answer
from jsim_provider.backends.forward.peer import NO_CHECKPOINTS
from jsim_provider.backends.forward.route import Target, check_passage, servers_passed, site_of, targets_of
from jsim_provider.backends.forward.sessions import Sessions
from jsim_provider.backends.forward.surveys import needs_of
from jsim_provider.backends.forward.terminal import FarLine
from jsim_provider.backends.protocol import BackendContext, Order
from jsim_provider.backends.remote import RemoteAttempt, RemoteBackend
from jsim_provider.batch.job import Job
from jsim_provider.batch.placement import Busy
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import DeniedError, JsimError, NotFoundError, RefusedError, UnsupportedError
from jsim_provider.options.declaration import Backends
from jsim_provider.options.lookup import features_offered_by
from jsim_provider.wire.frames import Greeting, Kind

_NOWHERE = ""  # in place of a site's name


class ForwardBackend(RemoteBackend):
    """Makes each attempt a job of another server, under its owner's account there.

    Each launch is for one site, which is on disk before anything is sent. A job goes on to another only by being
    reported as never started, and so only once the first site is sure never to run it.
    """

    description = "Jobs of other servers"
    # A site refuses, by name, what its queue lacks.
    features = features_offered_by(Backends.FORWARD) | {
        *("script", "redirection", "rlimits", "PipeSizeLimit", "ThreadCountLimit"),
        *("SPMD", "multiple hosts", "requirements"),
    }

    def __init__(self, context: BackendContext) -> None:
        super().__init__(context)
        self._sessions = Sessions(context.config, self.listener.has_room)
        self._chooser = Chooser(context, self._sessions, self.listener.has_room)
        self._unwanted: dict[int, str] = {}  # why no site takes a job that is about to be launched

    @override
    def check_queue(self, queue: Queue) -> None:
        for target in targets_of(queue):
            target.settings(self.context.config)
        for attempt in self.attempts.values():
            if isinstance(attempt, ForwardAttempt) and queue.adds_sites_to(attempt.order.queue):
                attempt.order = attempt.order._replace(queue=queue)  # so that it can move on to a new site

    @override
    def check(self, spec: JobSpec, owner: str, queue: Queue) -> None:
        via = servers_passed(spec)
        if via:  # one that came through WS-JDML has not been checked
            check_passage(self.context.folder, via)
        problems = []
        for target in targets_of(queue):
            try:
                self._sessions.of(target, owner)
                return
            except JsimError as error:
                problems.append(str(error))
        raise DeniedError("; ".join(problems))

    @override
    def obstacle(self, job: Job, queue: Queue) -> str | None:
        return self._chooser.obstacle(job, queue)

    @override
    def reserve(self, job: Job, queue: Queue) -> str | Busy | None:
        try:
            choice = self._chooser.reserve(job, queue)
        except RefusedError as error:
            self._unwanted[job.id] = str(error)  # the launch fails with it
            return _NOWHERE
        if isinstance(choice, Busy):
            return choice
        return choice.server

    @override
    async def recover(self, started: Sequence[Order]) -> None:
        sent = []
        for order in started:
            if _reserved(order.job) == _NOWHERE:
                self.listener.never_started(order.job)
            else:
                sent.append(order)
        await super().recover(sent)

    @override
    def launch(self, order: Order) -> None:
        if _reserved(order.job) == _NOWHERE:
            raise RefusedError(self._unwanted.get(order.job.id, "no site takes it"))
        super().launch(order)

    @override
    def follow(self, order: Order, is_new: bool) -> RemoteAttempt:
        target = site_of(order.job, order.queue)
        session = self._sessions.of(target, order.job.owner)
        return ForwardAttempt(order, self.context, is_new, target, session, self._chooser)

    def _attempt_of(self, job: Job) -> ForwardAttempt | None:
        attempt = self.attempts.get(job.id)
        if isinstance(attempt, ForwardAttempt) and attempt.is_running_there:
            return attempt
        return None

    def _running(self, job: Job) -> ForwardAttempt:
        attempt = self._attempt_of(job)
        if attempt is None:
            raise RefusedError(f"The program of job {job.id} is not running, or its site can't be reached")
        return attempt

    async def checkpoint(self, job: Job) -> int:
        """Have the job's site take one. Gives its number once it is on disk there."""
        return await self._running(job).checkpoint()

    async def migrate(self, job: Job, queue: Queue, server: str) -> None:
        """Stop the job at a checkpoint, if that site would take it. Its next attempt goes there if it still would."""
        target = next((each for each in targets_of(queue) if each.server == server), None)
        if target is None:
            raise NotFoundError(f"Queue {queue.name!r} does not forward its jobs to {server[:80]!r}")
        if target == site_of(job, queue):
            raise RefusedError(f"Job {job.id} is at {server} already")
        await self._require_taker(job, queue, target)
        attempt = self._running(job)
        self._chooser.prefer(job, target)
        await attempt.depart()

    async def _require_taker(self, job: Job, queue: Queue, target: Target) -> None:
        session = self._sessions.of(target, job.owner)
        if session.server.speaks_soap:
            raise UnsupportedError(f"{target.server}: {NO_CHECKPOINTS}")
        needs = replace(needs_of(job.spec, queue), queue=target.queue)
        try:
            offer = await session.call_apart(lambda peer: peer.offer(needs))
        except JsimError as error:
            raise RefusedError(f"{target.server}: {error}") from error
        if offer.answer is not Answer.YES:
            raise RefusedError(f"{target.server}: {offer.reason}")

    async def open_line(self, job: Job, kind: Kind, greeting: Greeting) -> FarLine | None:
        """To the job's daemon. None while the job does not run at its site, or that can't be reached."""
        attempt = self._attempt_of(job)
        if attempt is None:
            return None
        return await attempt.open_line(kind, greeting)

    @override
    def forget(self, job: Job) -> None:
        super().forget(job)
        server = _reserved(job)
        if server == _NOWHERE:
            self._unwanted.pop(job.id, None)
        elif server:  # it may not have come as far as its hand-over
            self._chooser.arrived(job, server)

    @override
    async def close(self) -> None:
        await super().close()
        await self._chooser.close()
        await self._sessions.close()


def _reserved(job: Job) -> str | None:
    """What `reserve` gave, for a job of which nothing has been reported since."""
    if job.where is None or job.where.site is not None:
        return None
    return job.where.host
