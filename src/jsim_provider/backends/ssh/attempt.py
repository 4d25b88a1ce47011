"""One attempt on an SSH host. All that is known of it is in its folder there."""

import logging
import math
import os
import time
from contextlib import suppress

from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.guard import Measured, cause_of, parse_leftovers, settings_of
from jsim_provider.backends.protocol import Order
from jsim_provider.backends.remote import CHUNK_BYTES, NeverSentError, OutOfReachError, RemoteAttempt
from jsim_provider.backends.script import job_script, parse_record
from jsim_provider.backends.ssh import sandbox
from jsim_provider.backends.ssh.agent import Agent
from jsim_provider.backends.ssh.host import Session
from jsim_provider.batch.causes import Cause, failure
from jsim_provider.batch.job import Outcome, State, Stop
from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.formats.status_codes import Code

logger = logging.getLogger(__name__)

_DRAIN_SECONDS = 5  # for the last output, when a process that escaped holds the pipe open


class SshAttempt(RemoteAttempt):
    """Starts a job on its host, and looks at it each second and whenever the host says that it has ended."""

    poll_seconds = 1.0

    def __init__(self, order: Order, session: Session, is_new: bool) -> None:
        super().__init__(order, session.host.context, is_new)
        self._session = session
        self._settings = settings_of(order, self.context.config)
        self._wall_there: int | None = None  # while it is not known
        self._stop_sent: Stop | None = None
        self._paused_there: bool | None = None  # None while it is not known
        if is_new:
            self._paused_there = False
            self._wall_there = self._settings.wall
        self._streams: list[str] | None = None  # those that have output, once it has ended
        self._drained_at = math.inf
        session.attempts[self.name] = self.nudge.set

    @property
    def _folder(self) -> bytes:
        return b"%s/%s" % (self._session.folder, self.name.encode())

    def set_wall_limit(self, order: Order) -> None:
        """The host hears of it at the next look."""
        self.order = self.order._replace(spec=replace(self.order.spec, wall_seconds=order.spec.wall_seconds))
        self._settings = settings_of(self.order, self.context.config)
        self.nudge.set()

    @override
    async def advance(self) -> Outcome | None:
        agent = await self._session.reach()
        if not self.may_be_there:
            return await self._launch(agent)
        summary, _, rest = (await agent.call("inspect", self.name)).partition(b"\n")
        usage, _, rest = rest.partition(b"\n")
        leftovers, _, record = rest.partition(b"\n")
        measured = Measured.parse(usage)
        self.usage = measured.usage
        state, halted_by, *streams = summary.decode().split()
        if state == "absent" and self.where.running_since is None:
            raise NeverSentError
        if state == "over":
            self._drained_at = min(self._drained_at, time.time() + _DRAIN_SECONDS)
        if state == "running" or (state == "over" and time.time() < self._drained_at):
            return await self._control(agent)
        self._streams = streams
        outcome = measured.added_to(self._outcome(record, halted_by))
        outcome = replace(outcome, leftovers=parse_leftovers(leftovers))
        if self.order.sandbox and state != "absent":
            try:
                await sandbox.fetch(self._session, self.job.owner, self.order.sandbox, self._folder + b"/sandbox")
            except RefusedError as error:
                cause = await self._keep_sandbox(agent, error)
                return replace(outcome, cause=outcome.cause or cause)
        return outcome

    async def _keep_sandbox(self, agent: Agent, error: RefusedError) -> Cause:
        """The host has the only copy of the results, so it outlasts the attempt's folder."""
        place = b"%s/.unreturned-%s" % (self._session.folder, self.name.encode())  # `settle` lists no hidden name
        await agent.call("keep", self.name, place)
        problem = f"{error}. What there is of them stays on {self._session.host.name}, in {os.fsdecode(place)}"
        logger.warning("The files of job %d could not be brought back: %s", self.job.id, problem)
        return failure(Code.FILES_NOT_RETURNED, problem)

    async def _launch(self, agent: Agent) -> Outcome | None:
        order = self.order
        spec = order.spec
        try:
            if order.sandbox:
                await sandbox.send(self._session, self.job.owner, order.sandbox, self._folder + b"/sandbox")
                inner = (spec.working_directory or b"").removeprefix(order.sandbox)
                spec = replace(spec, working_directory=self._folder + b"/sandbox" + inner)
            if self.stop:
                raise NeverSentError
            self.may_be_there = True
            script = job_script(order._replace(spec=spec), self._folder, slots=self._session.host.settings.slots)
            await agent.call("launch", self.name, *self._settings, script)
        except RefusedError as error:
            return self.without_result(failure(Code.START_FAILED, error))
        except OutOfReachError as error:
            self.report(detail=str(error))  # or a job that is launched again and again would not say why
            raise
        return await self._control(agent)

    async def _control(self, agent: Agent) -> Outcome | None:
        now = time.time()
        self.report(state=State.RUNNING, detail=None, running_since=self.where.running_since or now)
        stop = self.stop
        paused = self.paused
        with suppress(RefusedError):  # its folder has gone, as the next look will find
            wall = self._settings.wall
            if wall != self._wall_there:
                await agent.call("limit", self.name, wall)
                self._wall_there = wall
            if stop and stop != self._stop_sent:
                grace = self._settings.grace
                if stop.kill:
                    grace = 0
                await agent.call("stop", self.name, grace)
                self._stop_sent = stop
            elif not stop and paused != self._paused_there:
                self._paused_there = None
                if paused:
                    await agent.call("pause", self.name)
                else:
                    await agent.call("resume", self.name)
                self._paused_there = paused
        return None

    def _outcome(self, record: bytes, halted_by: str) -> Outcome:
        cause = cause_of(halted_by, self.order, self.context.config)
        if halted_by != "-" and cause is None:
            cause = Cause(Code.ENDED_BY_BACKEND, ("It was stopped on its host",))
            if self.stop:
                cause = self.stop.cause
        try:
            outcome = parse_record(record)
        except InvalidError:
            return self.without_result(
                cause or Cause(Code.RESULT_UNKNOWN, ("its host restarted or its supervisor there was killed",))
            )
        return replace(outcome, cause=cause or outcome.cause, host=self.where.host)

    @override
    async def read(self, stream: str, offset: int) -> bytes:
        if not self.may_be_there or (self._streams is not None and stream not in self._streams):
            return b""
        agent = await self._session.reach()
        return await agent.call("output", self.name, stream, offset + 1, CHUNK_BYTES)

    @override
    def release(self) -> None:
        """Without a connection, the next one finds the folder left over."""
        del self._session.attempts[self.name]
        if self._session.agent:
            self._session.agent.send("discard", self.name)
