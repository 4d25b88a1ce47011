"""Creating, changing and deleting queues."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jsim_provider.backends.forward.route import Target, check_routes, forwarding_options, routes_of
from jsim_provider.batch.chores import Reordering
from jsim_provider.batch.job import Job
from jsim_provider.batch.job_table import Change
from jsim_provider.batch.network import Rules, default_rules
from jsim_provider.batch.queue import DEFAULT_QUEUE, FORWARD, Queue
from jsim_provider.batch.recurrence import Recurrence
from jsim_provider.batch.run_queue import ID_MASK, RunQueue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.engine.access import Caller, Permit
from jsim_provider.engine.core import Core
from jsim_provider.engine.sharing import check_allowed_users
from jsim_provider.engine.updates import Update
from jsim_provider.errors import AlreadyExistsError, InvalidError, JsimError, NotFoundError, RefusedError, concerning

MAX_QUEUES = 1000


class QueueView(NamedTuple):
    """A queue's settings, with its gauges at one moment."""

    settings: Queue
    running: int
    waiting: int
    is_draining: bool  # the server is
    lacks_backend: bool

    @property
    def is_full(self) -> bool:
        """Whether it holds as many unfinished jobs as it may."""
        return self.settings.is_full(self.running + self.waiting)

    @property
    def waiting_limit(self) -> int | None:
        """How many jobs may wait beside those that run, which is 0 if they alone fill the queue. None is no limit."""
        if not self.settings.max_total_jobs:
            return None
        return max(self.settings.max_total_jobs - self.running, 0)


class Queues:
    """Anyone reads queues, and administrators change them. `settings` are fields of Queue, by name."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._run_queues = core.system.job_table.run_queues
        # Called with a queue before and after a change of its settings, inside that change's transaction.
        self.on_change: list[Callable[[QueueView | None, QueueView | None], None]] = []
        for queue in core.store.documents("queue", Queue):
            core.system.put_queue(queue, core.clock.now())
        if DEFAULT_QUEUE not in self._run_queues:
            self._put(Queue(name=DEFAULT_QUEUE))

    def _view(self, run_queue: RunQueue) -> QueueView:
        system, queue, running = self._core.system, run_queue.queue, len(run_queue.running)
        lacks_backend = queue.backend in system.missing_backends
        return QueueView(queue, running, run_queue.unfinished - running, system.draining, lacks_backend)

    def all(self) -> list[QueueView]:
        """In the order in which the server came to know them."""
        return [self._view(run_queue) for run_queue in self._run_queues.values()]

    def get(self, name: str) -> QueueView | None:
        """None if there is no such queue."""
        run_queue = self._run_queues.get(name)
        if run_queue is None:
            return None
        return self._view(run_queue)

    def require(self, name: str) -> Queue:
        """Its settings. Raises NotFoundError."""
        return self._core.system.queue(name)

    def started_in(self, name: str) -> list[Job]:
        """The queue's running and suspended jobs, with all that is private about them."""
        run_queue = self._run_queues[name]
        return [self._core.system.jobs[key & ID_MASK] for key in (*run_queue.running, *run_queue.paused)]

    def firewall_of(self, job: Job) -> Rules | None:
        """The rules that the job inherits from its queue, by the policy of today."""
        view = self.get(job.queue)
        if view is None:
            return None
        return default_rules(job.spec, view.settings)

    def unpublished_changes(self) -> list[Change]:
        """The changes of jobs that the gauges show already, and that `events.on_change` is yet to hear of."""
        return self._core.system.job_table.changes

    async def create(self, caller: Caller, name: str, settings: dict[str, Any]) -> None:
        """A setting that is not given has its default."""
        permit = caller.require_administrator("create a queue")
        await self._check_route_of(Queue.new(name, settings))
        if name in self._run_queues:
            raise AlreadyExistsError(f"There is already a queue named {name!r}", field="name")
        if len(self._run_queues) >= MAX_QUEUES:
            raise RefusedError(f"A server may have at most {MAX_QUEUES} queues")
        await self._save(permit, "create", Queue.new(name, settings), settings)

    async def modify(self, caller: Caller, name: str, settings: dict[str, Any]) -> None:
        """Returns once the waiting jobs are in the order that the new settings call for."""
        permit = caller.require_administrator("change a queue")
        if settings.keys() & {"backend", "backend_options"}:
            await self._check_route_of(self._core.system.queue(name).changed(settings))
        await self._save(permit, "modify", self._core.system.queue(name).changed(settings), settings)

    async def forward(self, caller: Caller, name: str, server: str, remote_queue: str | None) -> None:
        """Add a server that the configuration names to those that a queue hands its jobs to."""
        permit = caller.require_administrator("forward a queue")
        added = Target(server, remote_queue or DEFAULT_QUEUE)
        self._with_site(name, added)
        await check_routes(self._core.config, self._core.folder, [added], ())
        await self._set_sites(permit, name, self._with_site(name, added))  # it may have changed meanwhile

    def _with_site(self, name: str, added: Target) -> tuple[str, ...]:
        queue = self.require(name)
        if queue.is_local:
            return forwarding_options([added])
        if queue.backend != FORWARD:
            raise RefusedError(
                f"Queue {name!r} has the backend {queue.backend!r}, and only a local queue can be forwarded"
            )
        if added.server in (target.server for target in routes_of(queue)):
            raise AlreadyExistsError(f"Queue {name!r} already forwards its jobs to {added.server}")
        return queue.backend_options + forwarding_options([added])

    async def stop_forwarding(self, caller: Caller, name: str, server: str) -> None:
        """Take a server from those that a queue hands its jobs to. With the last, the queue is local again."""
        permit = caller.require_administrator("change a queue")
        targets = routes_of(self.require(name))
        others = [target for target in targets if target.server != server]
        if len(others) == len(targets):
            raise NotFoundError(f"Queue {name!r} does not forward its jobs to {server}")
        await self._set_sites(permit, name, forwarding_options(others))

    async def _set_sites(self, permit: Permit, name: str, options: tuple[str, ...]) -> None:
        settings = {"backend": "local", "backend_options": options}
        if options:
            settings["backend"] = FORWARD
        await self._save(permit, "modify", self.require(name).changed(settings), settings)

    async def check_route(self, caller: Caller, name: str | None, via: Sequence[str]) -> None:
        """For a server that would forward to this one: refuse if jobs would come back to any of `via`."""
        caller.require_submitter()
        targets: tuple[Target, ...] = ()
        if name is not None:
            targets = routes_of(self.require(name))
        await check_routes(self._core.config, self._core.folder, targets, via)

    async def _check_route_of(self, queue: Queue) -> None:
        """It may wait for other servers, so the queue is to be looked up again afterwards."""
        if queue.backend == FORWARD:
            await check_routes(self._core.config, self._core.folder, routes_of(queue), ())

    async def _save(self, permit: Permit, verb: str, queue: Queue, settings: dict[str, Any]) -> None:
        subject = " ".join([f"queue {queue.name!r}", *(f"{name}={value!r}" for name, value in settings.items())])
        async with Update(self._core, permit, verb, subject):
            self._check_backend_of(queue)
            if "allowed_users" in settings:
                check_allowed_users(queue)
            if settings.get("default_memory_bytes"):
                self._check_default_memory(queue)
            self._put(queue)
        await self._core.chore_done(Reordering(queue.name).key)

    def _check_backend_of(self, queue: Queue) -> None:
        before = self.get(queue.name)
        if before and before.lacks_backend and before.settings.backend == queue.backend:
            return  # its other settings can still be changed
        backend = self._core.backends.require(queue.backend)
        with concerning("backend_options"):
            backend.check_queue(queue)

    def _check_default_memory(self, queue: Queue) -> None:
        plain_job = JobSpec(executable=b"true", memory_bytes=queue.default_memory_bytes)
        try:
            self._core.system.admit_to(queue, plain_job, self._core.clock.now())
        except JsimError as error:
            raise InvalidError(f"The default memory won't do. {error}", field="default_memory_bytes") from None

    def _put(self, queue: Queue) -> None:
        before = self.get(queue.name)
        self._core.system.put_queue(queue, self._core.clock.now())
        self._core.journal.put_document("queue", queue.name, queue)
        self._announce(before, self.get(queue.name))

    async def delete(self, caller: Caller, name: str) -> None:
        """Refused while the queue holds a job, even a finished one, or a recurring job submits to it."""
        permit = caller.require_administrator("delete a queue")
        self._require_unused(name)
        async with Update(self._core, permit, "delete", f"queue {name!r}") as update:
            self._announce(self._view(self._run_queues.pop(name)), None)
            update.delete_document("queue", name)

    def _require_unused(self, name: str) -> None:
        core = self._core
        core.system.queue(name)
        if name == DEFAULT_QUEUE:
            raise RefusedError(f"The queue {DEFAULT_QUEUE!r} can't be deleted; it can be closed (QueueAccepting)")
        core.record_changes()
        unsaved = any(job.queue == name for each in core.journal.unsaved() for job in each.jobs.values())
        if unsaved or core.system.unfinished_in(name) or core.store.value("next_job_by_queue", name, 0):
            raise RefusedError(f"Queue {name!r} still holds jobs; move or delete them first, finished ones too")
        for recurrence in core.store.documents("recurrence", Recurrence):
            if recurrence.spec and recurrence.spec.queue == name:
                raise RefusedError(f"The recurring job {recurrence.owner}/{recurrence.name} submits to queue {name!r}")

    def _announce(self, before: QueueView | None, after: QueueView | None) -> None:
        for observer in self.on_change:
            observer(before, after)
