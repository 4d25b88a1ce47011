"""The forwarding backend."""

from collections import defaultdict
from functools import partial

from typing_extensions import override

from jsim_provider.backends.forward.attempt import ForwardAttempt
from jsim_provider.backends.forward.route import target_of
from jsim_provider.backends.forward.session import PeerSession
from jsim_provider.backends.protocol import BackendContext, Order
from jsim_provider.backends.remote import RemoteAttempt, RemoteBackend
from jsim_provider.batch.job import Job
from jsim_provider.batch.placement import Busy
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import DeniedError
from jsim_provider.options.declaration import Backends
from jsim_provider.options.lookup import features_offered_by

# The rest wait here, in order of priority, while the other server takes none.
_MOST_UNSENT = 8


class ForwardBackend(RemoteBackend):
    """Makes each attempt a job of another server, under its owner's account there."""

    description = "Jobs of another jsim server"
    # All that needs no connection to the job. The other server refuses, by name, what its queue lacks.
    features = features_offered_by(Backends.FORWARD) | {
        *("script", "redirection", "rlimits", "PipeSizeLimit", "ThreadCountLimit"),
        *("SPMD", "multiple hosts", "requirements"),
    }

    def __init__(self, context: BackendContext) -> None:
        super().__init__(context)
        self._sessions: dict[tuple[str, str], PeerSession] = {}
        self._unsent: defaultdict[str, set[tuple[int, int]]] = defaultdict(set)  # by queue: jobs and attempts

    @override
    def check_queue(self, queue: Queue) -> None:
        target_of(queue).settings(self.context.config)

    @override
    def check(self, spec: JobSpec, owner: str, queue: Queue) -> None:
        self._session(owner, queue)

    def _session(self, owner: str, queue: Queue) -> PeerSession:
        target = target_of(queue)
        name = target.server
        server = target.settings(self.context.config)
        if owner not in server.accounts:
            raise DeniedError(f"{owner} has no account on {name} (hosts.servers.{name}.accounts)")
        if (name, owner) not in self._sessions:
            self._sessions[name, owner] = PeerSession(name, server, owner, self.listener.has_room)
        return self._sessions[name, owner]

    @override
    def reserve(self, job: Job, queue: Queue) -> str | Busy | None:
        name = target_of(queue).server
        session = self._sessions.get((name, job.owner))
        if session and session.problem:
            return Busy(f"the server it goes to can't be reached ({session.problem})", is_outage=True)
        if len(self._unsent[queue.name]) >= _MOST_UNSENT:
            return Busy(f"{name} has yet to take the jobs ahead of it")
        self._unsent[queue.name].add((job.id, job.attempt + 1))
        return None

    @override
    def follow(self, order: Order, is_new: bool) -> RemoteAttempt:
        session = self._session(order.job.owner, order.queue)
        return ForwardAttempt(order, self.context, is_new, session, partial(self._make_room, order.job))

    def _make_room(self, job: Job) -> None:
        self._unsent[job.queue].discard((job.id, job.attempt))
        self.listener.has_room()

    @override
    def forget(self, job: Job) -> None:
        super().forget(job)
        self._make_room(job)

    @override
    async def close(self) -> None:
        await super().close()
        for session in self._sessions.values():
            await session.close()
