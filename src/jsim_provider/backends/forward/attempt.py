"""One attempt as a job of another server."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.archives import PORTABLE_TOP, unpack
from jsim_provider.backends.forward.choice import Chooser
from jsim_provider.backends.forward.hand_over import ClosedError, hand_over_to
from jsim_provider.backends.forward.moving import drop_carried, fetch_carried
from jsim_provider.backends.forward.peer import Ending, Instruction, Peer, Piece, Sighting
from jsim_provider.backends.forward.remains import Remain, note_remain
from jsim_provider.backends.forward.route import Target
from jsim_provider.backends.forward.session import PeerSession
from jsim_provider.backends.forward.terminal import FarLine
from jsim_provider.backends.protocol import STREAMS, BackendContext, Order, Usage
from jsim_provider.backends.remote import NeverSentError, OutOfReachError, RemoteAttempt
from jsim_provider.batch.causes import Cause, failure
from jsim_provider.batch.checkpoints import initiators_of
from jsim_provider.batch.job import Outcome, State, Stop
from jsim_provider.errors import JsimError, NotFoundError, RefusedError
from jsim_provider.formats.status_codes import Code
from jsim_provider.wire.frames import Greeting, Kind
from jsim_provider.wire.rewrites import CHECKED_BYTES, checksum_of

T = TypeVar("T")

_TERMINAL_SECONDS = 0.05  # between looks at output that someone at a terminal waits for
# Why a job may wait there that could start at another site.
_STUCK = (Code.DRAINING, Code.QUEUE_DISABLED, Code.REQUIREMENTS, Code.STORAGE)
# By whether the job is to be paused, and whether its program has begun.
_PAUSING: dict[tuple[bool, bool], Instruction] = {
    (True, False): "hold",
    (False, False): "release",
    (True, True): "suspend",
    (False, True): "resume",
}


def _is_rewritten(path: str, offset: int, piece: Piece) -> bool:
    if piece.preceding_checksum is None:
        return False
    size = min(offset, CHECKED_BYTES)
    with open(path, "rb") as file:
        return checksum_of(os.pread(file.fileno(), size, offset - size)) != piece.preceding_checksum


class ForwardAttempt(RemoteAttempt):
    """Hands a job over, follows it there, and brings its output and sandbox back."""

    def __init__(
        self,
        order: Order,
        context: BackendContext,
        is_new: bool,
        target: Target,
        session: PeerSession,
        chooser: Chooser,
    ) -> None:
        super().__init__(order, context, is_new)
        self._target = target
        self._session = session
        self._chooser = chooser
        self._hand_over = hand_over_to(session, order, context.folder, target, self.name)
        self._seen: Sighting | None = None
        self._stop_sent: Stop | None = None
        self._held_there: bool | None = None
        self._has_output = True
        self._has_ended = False
        self._takes_checkpoints = bool(initiators_of(order.spec.fault_tolerance))
        self._streams_in_doubt: set[str] = set()
        self._is_staying = False  # it has started there
        self.where = replace(self.where, site=target.server)
        if not self._id_there:
            self.where = replace(self.where, host=None)

    @property
    def _id_there(self) -> str:
        return (self.where.foreign_id or "").rpartition("@")[0]

    @override
    async def advance(self) -> Outcome | None:
        if not self._id_there:
            await self._send()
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

    async def _send(self) -> None:
        """Raises NeverSentError unless the site has the job, and OutOfReachError while that is not known."""
        if self.may_be_there:
            remain = await self._hand_over.settle()
        else:
            remain = await self._submit()
        note_remain(self.context.folder, self.job, remain)
        self.report(state=State.HANDED_OVER, foreign_id=f"{remain.job_id}@{remain.identity}", detail=None)
        self._chooser.arrived(self.job, self._target.server)

    async def _submit(self) -> Remain:
        def begin() -> bool:
            if self.stop:
                raise NeverSentError
            self.may_be_there = True
            self._held_there = self.paused or self._hand_over.is_always_held
            return self.paused

        try:
            return await self._hand_over.submit(begin)
        except OutOfReachError:
            self._held_there = None
            raise
        except JsimError as error:
            if isinstance(error, ClosedError):
                self._chooser.note_closing()
            else:
                self._chooser.note_refusal(self.job, self._target, str(error))
            if self.may_be_there and isinstance(error, RefusedError):
                self._held_there = None
                return await self._hand_over.settle_refusal()
            raise NeverSentError from error

    def _look(self, peer: Peer) -> Sighting | Ending:
        # A server that was set up anew gives the same IDs to other jobs.
        if f"{self._id_there}@{peer.check_route(None, [])}" != self.where.foreign_id:
            raise NotFoundError
        return peer.look(self._id_there)

    def _on_poll(self, seen: Sighting | None) -> None:
        if seen:
            self.usage = Usage(seen.cpu_milliseconds, seen.peak_memory)
        if seen is None or self._is_news(seen) or self._should_move_on(seen):
            self.nudge.set()

    def _is_news(self, seen: Sighting) -> bool:
        return self._seen is None or (seen.state, seen.status) != (self._seen.state, self._seen.status)

    def _should_move_on(self, seen: Sighting) -> bool:
        if self.stop or self._is_staying or seen.status_code not in _STUCK:
            return False
        return self._chooser.has_better_site(self.job, self.order.queue, self._target)

    async def _move_on(self) -> None:
        """Raises NeverSentError if the site gives the job back."""
        if await self._session.call(lambda peer: peer.withdraw(self._id_there)):
            raise NeverSentError
        self._is_staying = True

    async def _control(self, seen: Sighting) -> Outcome | None:
        self._seen = seen
        stop = self.stop
        paused = self.paused
        self._report_sighting(seen)
        if self._should_move_on(seen):
            await self._move_on()
        if stop and stop != self._stop_sent:
            if stop.kill:
                await self._instruct("kill")
            else:
                await self._instruct("cancel")
            self._stop_sent = stop
        elif not stop and paused != self._held_there:
            self._held_there = None
            is_held = seen.state in ("held", "suspended")
            if seen.state == "held" and not paused:
                await self._give_checkpoint()
            if paused == is_held or await self._set_paused(paused, has_run=seen.running_since is not None):
                self._held_there = paused
        return None

    async def _give_checkpoint(self) -> None:
        """If the job has brought one along. Raises NeverSentError if the site refuses it, and gives the job back."""
        carried = self._hand_over.carried
        if carried is None or self.where.running_since is not None:
            return
        try:
            await self._session.call(lambda peer: peer.put_checkpoint(self._id_there, carried))
        except OutOfReachError:
            raise
        except JsimError as error:
            self._chooser.note_refusal(self.job, self._target, str(error))
            await self._move_on()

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
        if outcome.cause and outcome.cause.code is Code.WITHDRAWN:  # and the answer to that was lost
            raise NeverSentError
        if self._takes_checkpoints and not self._has_ended:  # a checksum covers only the end of what was copied
            self._streams_in_doubt = set(STREAMS)
        self._has_ended = True
        has_departed = outcome.cause is not None and outcome.cause.code is Code.DEPARTED
        if ending.was_cancelled and self.stop:
            outcome = replace(outcome, cause=self.stop.cause)
        elif has_departed:
            return await self._collect(outcome)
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

    async def _collect(self, outcome: Outcome) -> Outcome:
        """Fetch all that a job which has departed needs, to go on in its next attempt."""
        outcome = replace(outcome, exit_code=None, signal=None)
        try:
            if self.order.sandbox:
                await self._session.call(self._fetch)
            await self._session.call(lambda peer: fetch_carried(peer, self._id_there, self.context.folder, self.job))
        except RefusedError as error:
            return replace(outcome, cause=failure(Code.FILES_NOT_RETURNED, error))
        return replace(outcome, cause=Cause(Code.MOVED, (self._session.name,)))

    def _fetch(self, peer: Peer) -> None:
        assert self.order.sandbox
        with tempfile.TemporaryFile(dir=self.context.folder.path) as archive:
            peer.fetch(self._id_there, archive, self._hand_over.sent)
            unpack(self.job.owner, self.order.sandbox, archive, packed_at=PORTABLE_TOP)

    @override
    async def read(self, stream: str, offset: int) -> bytes:
        if self._id_there and self._has_output:
            with suppress(NotFoundError):
                return await self._read(stream, offset)
        return b""

    async def _read(self, stream: str, offset: int) -> bytes:
        """A restart from a checkpoint rewrites output there. What was copied is then dropped, and copied anew."""
        piece = await self._session.call(lambda peer: peer.read(self._id_there, stream, offset))
        path = self.output_file(stream)
        is_in_doubt = stream in self._streams_in_doubt
        if offset and (is_in_doubt or await asyncio.to_thread(_is_rewritten, path, offset, piece)):
            piece = await self._session.call(lambda peer: peer.read(self._id_there, stream, 0))
            await asyncio.to_thread(os.truncate, path, 0)
        self._streams_in_doubt.discard(stream)
        return piece.data

    @property
    def is_running_there(self) -> bool:
        """Whether its program had begun when the site was last heard from, and the site can be reached."""
        return self._seen is not None and self._seen.running_since is not None and not self._session.problem

    @property
    @override
    def activity(self) -> Cause | None:
        if super().activity or not (self._takes_checkpoints and self._seen):
            return super().activity
        return Cause(Code.RUNNING, (f" at {self._session.name}",), self._seen.status)  # it tells of checkpoints

    async def checkpoint(self) -> int:
        """Gives its number once it is on disk there."""
        return await self._ask(lambda peer: peer.checkpoint(self._id_there))

    async def depart(self) -> None:
        """Have the job take a checkpoint and end there. Its end is then noticed as any other is."""
        await self._ask(lambda peer: peer.depart(self._id_there))

    async def _ask(self, request: Callable[[Peer], T]) -> T:
        try:
            return await self._session.call_apart(request)
        except JsimError as error:
            raise RefusedError(f"{self._session.name}: {error}") from error

    async def open_line(self, kind: Kind, greeting: Greeting) -> FarLine | None:
        """None if the site can't be reached, or the job has just ended there."""
        try:
            return await self._session.call_apart(lambda peer: peer.open_line(self._id_there, kind, greeting))
        except (OutOfReachError, RefusedError):
            return None
        except JsimError as error:
            raise RefusedError(f"{self._session.name}: {error}") from error

    @override
    def seconds_to_next_step(self) -> float | None:
        if self.watched and self.job.spec.inout:
            return _TERMINAL_SECONDS
        return super().seconds_to_next_step()

    @override
    def release(self) -> None:
        self._session.watchers.pop(self._on_poll, None)
        self._hand_over.release()
        if self._has_ended and self._hand_over.carried:
            drop_carried(self.context.folder, self.job)
