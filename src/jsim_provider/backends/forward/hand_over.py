"""Giving one attempt to a site, and finding out afterwards whether it got there.

A submission whose answer is lost is never repeated, for a refusal of the repeat would say nothing of the first. The
site is asked to settle its RequestID instead: to name the job, or to refuse that ID from then on. WS-JDML has no
such operation, so there a job is submitted held, and released only once its URI is on disk here.
"""

import asyncio
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import IO

import msgspec
from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.archives import pack
from jsim_provider.backends.attempt import variables_of
from jsim_provider.backends.forward.moving import carried_file
from jsim_provider.backends.forward.offer import Answer
from jsim_provider.backends.forward.peer import Peer, Sent
from jsim_provider.backends.forward.remains import Remain
from jsim_provider.backends.forward.route import VIA, Target, servers_passed
from jsim_provider.backends.forward.session import PeerSession
from jsim_provider.backends.forward.surveys import needs_of
from jsim_provider.backends.protocol import Order
from jsim_provider.backends.remote import NeverSentError, OutOfReachError, server_identity
from jsim_provider.backends.slurm_variables import identity_of
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import DeniedError, InvalidError, JsimError, NotFoundError, RefusedError, UnsupportedError
from jsim_provider.formats.variables import JOB_VARIABLES
from jsim_provider.host.disk import sync
from jsim_provider.state_folder import StateFolder, write_private

_REFUSALS_TO_BELIEVE = 3  # a queue that is open now may have opened only since


class ClosedError(RefusedError):
    """The site has refused the job, and no longer offers to take it."""


def _environment(order: Order) -> tuple[bytes, ...]:
    """With the job's place in its array, but without what the other server sets itself."""
    variables = variables_of(order)
    for name in JOB_VARIABLES:
        variables.pop(name.encode(), None)
    return tuple(b"%s=%s" % each for each in variables.items())


def _forwarded(order: Order, target: Target, identity: str) -> JobSpec:
    """One plain job. Whatever decides when it starts, and whether again, has been settled here."""
    spec = order.spec
    queue = order.queue
    directory = spec.working_directory
    if directory and order.sandbox:
        directory = os.path.relpath(directory, order.sandbox)
    return replace(
        spec,
        name=order.job.name[:1024],
        queue=target.queue,
        environment=_environment(order),
        earlier_attempts=spec.earlier_attempts + order.job.attempt - 1,
        working_directory=directory,
        wall_seconds=queue.wall_limit(spec),
        cpu_milliseconds=queue.cpu_limit(spec),
        annotations=(*spec.annotations, VIA + identity),
        priority=None,
        start_at=None,
        deadline=None,
        array=None,
        sweep=None,
        application=None,
        user_name=None,
        group_name=None,
        windows=(),
        restart_each_window=False,
        after=(),
        file_systems=(),
        retries=0,
        requeue=False,
        mail_to=(),
        mail_events=(),
        on_end=None,
        slurm=spec.slurm and replace(spec.slurm, first_identity=tuple(identity_of(order).items())),
    )


class HandOver:
    """Both calls give the job as the site has it, and raise OutOfReachError while it may or may not have it."""

    def __init__(self, order: Order, folder: StateFolder, target: Target, session: PeerSession, name: str) -> None:
        self._order = order
        self._scratch = folder.path
        self._session = session
        self._spec = _forwarded(order, target, server_identity(folder))
        self.carried = carried_file(folder, order.job)  # which the job must be given before it is released
        self.is_always_held = self.carried is not None
        self._needs = replace(needs_of(order.spec, order.queue), queue=target.queue)
        self._request_id = f"forwarded {name} {order.job.submission.submitted_at}"

    async def submit(self, begin: Callable[[], bool]) -> Remain:
        """`begin` is called just before the job is sent, and says whether to hold it. Raises the site's refusal."""
        for _ in range(_REFUSALS_TO_BELIEVE - 1):
            try:
                return await self._submit_once(begin)
            except RefusedError as error:
                offer = await self._session.call(lambda peer: peer.offer(self._needs))
                if offer.answer is not Answer.YES:
                    raise ClosedError(str(error)) from error
        return await self._submit_once(begin)

    async def _submit_once(self, begin: Callable[[], bool]) -> Remain:
        session = self._session
        async with session.turn:
            if session.problem:
                raise OutOfReachError(session.problem)
            identity = await session.call(lambda peer: peer.check_route(None, servers_passed(self._spec)))
            spec = replace(self._spec, hold=begin() or self.is_always_held)
            job_id = await session.call(lambda peer: self._send(peer, spec))
        return Remain(server=session.name, identity=identity, owner=self._order.job.owner, job_id=job_id)

    def _send(self, peer: Peer, spec: JobSpec) -> str:
        order = self._order
        if not order.sandbox:
            return peer.submit(spec, self._request_id, None, self._scratch)
        with tempfile.TemporaryFile(dir=self._scratch) as archive:
            self._pack(archive)
            return peer.submit(spec, self._request_id, archive, self._scratch)

    def _pack(self, archive: IO[bytes]) -> None:
        order = self._order
        assert order.sandbox
        pack(order.job.owner, order.spec.working_directory or order.sandbox, archive)

    @property
    def sent(self) -> Sent:
        """For a job that has a sandbox."""
        return Sent(os.fsdecode(self._spec.working_directory or b"."), self._pack, self._scratch)

    async def settle_refusal(self) -> Remain:
        """As `settle`. A server that fails after it has made the job answers as one does that refuses it."""
        return await self.settle()

    def release(self) -> None:
        """What became of the attempt is on disk."""

    async def settle(self) -> Remain:
        """For a job that may have been sent. Raises NeverSentError if the site does not have it, and never will."""
        session = self._session
        if session.problem:
            raise OutOfReachError(session.problem)
        try:
            identity = await session.call(lambda peer: peer.check_route(None, []))
            job_id = await session.call(lambda peer: peer.settle(self._request_id))
        except OutOfReachError:
            raise
        except JsimError as error:  # it has not said whether it has the job
            raise OutOfReachError(f"{session.name}: {error}") from error
        if job_id is None:
            raise NeverSentError
        return Remain(server=session.name, identity=identity, owner=self._order.job.owner, job_id=job_id)


class HeldHandOver(HandOver):
    """For a site that can't settle a request. A job that it has, and that is not in our file, stays held for ever."""

    def __init__(self, order: Order, folder: StateFolder, target: Target, session: PeerSession, name: str) -> None:
        super().__init__(order, folder, target, session, name)
        self.is_always_held = True
        self._file = folder.path / f"forwarded-{name}"

    @override
    async def submit(self, begin: Callable[[], bool]) -> Remain:
        remain = await super().submit(begin)
        await asyncio.to_thread(self._save, remain)
        return remain

    def _save(self, remain: Remain) -> None:
        write_private(self._file, msgspec.json.encode(remain))
        sync(self._file.parent)

    @override
    async def settle(self) -> Remain:
        with suppress(FileNotFoundError):
            remain = msgspec.json.decode(self._file.read_bytes(), type=Remain)
            await asyncio.to_thread(sync, self._file.parent)
            return remain
        if self._session.problem:
            raise OutOfReachError(self._session.problem)
        with suppress(DeniedError, InvalidError, NotFoundError, RefusedError, UnsupportedError):
            await self._session.call(self._cancel_stray)
        raise NeverSentError

    def _cancel_stray(self, peer: Peer) -> None:
        """The same RequestID gives the job that the site may have. Otherwise it makes a stand-in, which uses it up."""
        stand_in = JobSpec(executable=self._needs.executable, name=self._spec.name, queue=self._spec.queue, hold=True)
        peer.control(peer.submit(stand_in, self._request_id, None, self._scratch), "cancel")

    @override
    async def settle_refusal(self) -> Remain:
        raise NeverSentError

    @override
    def release(self) -> None:
        self._file.unlink(missing_ok=True)


def hand_over_to(session: PeerSession, order: Order, folder: StateFolder, target: Target, name: str) -> HandOver:
    """In the way that the site's protocol allows. `name` tells this launch from every other."""
    if session.server.speaks_soap:
        return HeldHandOver(order, folder, target, session, name)
    return HandOver(order, folder, target, session, name)
