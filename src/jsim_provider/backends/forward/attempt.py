"""One attempt as a job of another server. Its RequestID makes a repeated hand-over find the same job."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.archives import PORTABLE_TOP, pack, unpack
from jsim_provider.backends.attempt import variables_of
from jsim_provider.backends.forward.peer import Ending, Instruction, Peer, Sighting
from jsim_provider.backends.forward.remains import Remain, note_remain
from jsim_provider.backends.forward.route import VIA, servers_passed, target_of
from jsim_provider.backends.forward.session import PeerSession
from jsim_provider.backends.protocol import BackendContext, Order, Usage
from jsim_provider.backends.remote import NeverSentError, OutOfReachError, RemoteAttempt, server_identity
from jsim_provider.backends.slurm_variables import identity_of
from jsim_provider.batch.causes import Cause, failure
from jsim_provider.batch.job import Outcome, State, Stop
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import DeniedError, JsimError, NotFoundError, RefusedError
from jsim_provider.formats.status_codes import Code
from jsim_provider.formats.variables import JOB_VARIABLES
from jsim_provider.host.disk import sync

_CLOSED_RETRY_SECONDS = 2
_REFUSALS_TO_BELIEVE = 3
# By whether the job is to be paused, and whether its program has begun.
_PAUSING: dict[tuple[bool, bool], Instruction] = {
    (True, False): "hold",
    (False, False): "release",
    (True, True): "suspend",
    (False, True): "resume",
}


def _environment(order: Order) -> tuple[bytes, ...]:
    """With the job's place in its array, but without what the other server sets itself."""
    variables = variables_of(order)
    for name in JOB_VARIABLES:
        variables.pop(name.encode(), None)
    return tuple(b"%s=%s" % each for each in variables.items())


def _forwarded(order: Order, identity: str) -> JobSpec:
    """One plain job. Whatever decides when it starts, and whether again, has been settled here."""
    spec = order.spec
    queue = order.queue
    directory = spec.working_directory
    if directory and order.sandbox:
        directory = os.path.relpath(directory, order.sandbox)
    return replace(
        spec,
        name=order.job.name[:1024],
        queue=target_of(queue).queue,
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
        after=(),
        file_systems=(),
        retries=0,
        requeue=False,
        mail_to=(),
        mail_events=(),
        on_end=None,
        slurm=spec.slurm and replace(spec.slurm, first_identity=tuple(identity_of(order).items())),
    )


class ForwardAttempt(RemoteAttempt):
    """Hands a job over, follows it there, and brings its output and sandbox back."""

    def __init__(
        self, order: Order, context: BackendContext, is_new: bool, session: PeerSession, on_sent: Callable[[], None]
    ) -> None:
        super().__init__(order, context, is_new)
        self._session = session
        self._on_sent = on_sent
        self._spec = _forwarded(order, server_identity(context.folder))
        self._seen: Sighting | None = None
        self._stop_sent: Stop | None = None
        self._held_there: bool | None = None
        self._has_output = True
        self._refusals_while_open = 0
        # Exists once stage-in is over. Without it, a crash there would have us send half of the files.
        self._staged_file: Path | None = None
        if order.sandbox or self.job.spec.transfers or self.job.spec.substitutions:
            self._staged_file = context.folder.path / f"forwarded-{self.name}"

    @property
    def _id_there(self) -> str:
        return (self.where.foreign_id or "").partition("@")[0]

    @override
    async def advance(self) -> Outcome | None:
        if not self._id_there:
            refusal = await self._hand_over()
            if refusal or not self._id_there:
                return refusal
        self._session.watchers[self._on_poll] = self._id_there
        self._session.keep_polling()
        problem = self._session.problem or self._session.denial
        if problem:
            raise OutOfReachError(problem)
        try:
            seen = await self._session.call(self._look)
            if isinstance(seen, Ending):
                return await self._finish(seen)
            return await self._control(seen)
        except NotFoundError:
            self._has_output = False
            return self.without_result(Cause(Code.RESULT_UNKNOWN, (f"{self._session.name} no longer has the job",)))

    async def _hand_over(self) -> Outcome | None:
        was_unsure = self.may_be_there
        session = self._session
        if self._staged_file and not self._staged_file.exists():
            if was_unsure:
                raise NeverSentError
            self._staged_file.touch()
            await asyncio.to_thread(sync, self._staged_file.parent)
        via = servers_passed(self._spec)
        try:
            async with session.turn:
                if session.problem:
                    raise OutOfReachError(session.problem)
                identity = await session.call(lambda peer: peer.check_route(None, via))
                if self.stop and not was_unsure:
                    raise NeverSentError
                self.may_be_there = True
                held = bool(self.stop or self.paused)
                job_id = await session.call(lambda peer: self._submit(peer, held))
        except OutOfReachError:
            raise
        except JsimError as error:
            if was_unsure and isinstance(error, DeniedError):  # it has not said whether it has the job
                raise OutOfReachError(f"{session.name}: {error}") from error
            self.may_be_there = False
            if isinstance(error, RefusedError) and await self._may_pass(session):
                self.poll_seconds = _CLOSED_RETRY_SECONDS
                self.report(state=State.HANDED_OVER, detail=f"{session.name}: {error}")
                return None
            return self.without_result(failure(Code.START_FAILED, f"{session.name}: {error}"))
        remain = Remain(server=session.name, identity=identity, owner=self.job.owner, job_id=job_id)
        note_remain(self.context.folder, self.job, remain)
        self.poll_seconds = None
        if not was_unsure:  # otherwise an earlier hand-over may have made the job, held or not
            self._held_there = held
        self.report(state=State.HANDED_OVER, foreign_id=f"{job_id}@{identity}", detail=None)
        self._on_sent()
        return None

    async def _may_pass(self, session: PeerSession) -> bool:
        """Whether a refusal is worth waiting out. A queue that is open now may have opened only since."""
        if await session.call(lambda peer: peer.is_closed(self._spec.queue or "")):
            self._refusals_while_open = 0
        else:
            self._refusals_while_open += 1
        return self._refusals_while_open < _REFUSALS_TO_BELIEVE

    def _submit(self, peer: Peer, held: bool) -> str:
        spec = replace(self._spec, hold=held)
        scratch = self.context.folder.path
        request_id = f"forwarded {self.name} {self.job.submission.submitted_at}"
        if not self.order.sandbox:
            return peer.submit(spec, request_id, None, scratch)
        with tempfile.TemporaryFile(dir=scratch) as archive:
            pack(self.job.owner, self.order.spec.working_directory or self.order.sandbox, archive)
            return peer.submit(spec, request_id, archive, scratch)

    def _look(self, peer: Peer) -> Sighting | Ending:
        # A server that was set up anew gives the same IDs to other jobs.
        if f"{self._id_there}@{peer.check_route(None, [])}" != self.where.foreign_id:
            raise NotFoundError
        return peer.look(self._id_there)

    def _on_poll(self, seen: Sighting | None) -> None:
        if seen:
            self.usage = Usage(seen.cpu_milliseconds, seen.peak_memory)
        if seen is None or self._seen is None or seen.state != self._seen.state or seen.status != self._seen.status:
            self.nudge.set()

    async def _control(self, seen: Sighting) -> Outcome | None:
        self._seen = seen
        stop = self.stop
        paused = self.paused
        self._report_sighting(seen)
        if stop and stop != self._stop_sent:
            if stop.kill:
                await self._instruct("kill")
            else:
                await self._instruct("cancel")
            self._stop_sent = stop
        elif not stop and paused != self._held_there:
            self._held_there = None
            is_held = seen.state in ("held", "suspended")
            if paused == is_held or await self._set_paused(paused, has_run=seen.running_since is not None):
                self._held_there = paused
        return None

    def _report_sighting(self, seen: Sighting) -> None:
        status = seen.status
        if seen.status_code in (Code.REQUIREMENTS, Code.STORAGE):  # every viewer sees this, so not its private part
            status = str(Cause(Code(seen.status_code)))
        detail: str | None = f"{self._session.name}: {status}"
        if seen.state == "running" or (seen.state == "suspended" and self.paused):
            state = State.RUNNING
            detail = None
        elif seen.state == "unknown":
            state = State.UNKNOWN
        else:
            state = State.HANDED_OVER
        self.report(state=state, detail=detail, host=seen.host, running_since=seen.running_since)

    async def _set_paused(self, paused: bool, has_run: bool) -> bool:
        """False if the job has started or ended there since it was seen, so that it takes another look."""
        try:
            await self._session.call(lambda peer: peer.control(self._id_there, _PAUSING[paused, has_run]))
        except RefusedError:
            now = await self._session.call(self._look)
            if isinstance(now, Sighting) and has_run == (now.running_since is not None):
                raise
            self.nudge.set()
            return False
        return True

    async def _instruct(self, action: Instruction) -> None:
        try:
            await self._session.call(lambda peer: peer.control(self._id_there, action))
        except RefusedError:
            if not isinstance(await self._session.call(self._look), Ending):
                raise

    async def _finish(self, ending: Ending) -> Outcome:
        outcome = ending.outcome
        if ending.was_cancelled and self.stop:
            outcome = replace(outcome, cause=self.stop.cause)
        elif ending.was_cancelled:
            outcome = replace(
                outcome, cause=Cause(Code.CANCELLED_IN_BACKEND, (self._session.name,), earlier=outcome.cause)
            )
        if self.order.sandbox and (outcome.exit_code is not None or outcome.signal is not None):
            try:
                await self._session.call(self._fetch)
            except RefusedError as error:
                return replace(outcome, cause=outcome.cause or failure(Code.FILES_NOT_RETURNED, error))
        return outcome

    def _fetch(self, peer: Peer) -> None:
        assert self.order.sandbox
        with tempfile.TemporaryFile(dir=self.context.folder.path) as archive:
            peer.fetch(self._id_there, archive)
            unpack(self.job.owner, self.order.sandbox, archive, packed_at=PORTABLE_TOP)

    @override
    async def read(self, stream: str, offset: int) -> bytes:
        if self._id_there and self._has_output:
            with suppress(NotFoundError):
                return await self._session.call(lambda peer: peer.read(self._id_there, stream, offset))
        return b""

    @override
    def release(self) -> None:
        self._session.watchers.pop(self._on_poll, None)
        if self._staged_file:
            self._staged_file.unlink(missing_ok=True)
