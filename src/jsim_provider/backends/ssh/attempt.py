"""One attempt on an SSH host. All that is known of it is in its folder there."""

import math
import time
from contextlib import suppress

from msgspec.structs import replace

from jsim_provider.backends.attempt import limits_of
from jsim_provider.backends.protocol import Order, Usage
from jsim_provider.backends.remote import CHUNK_BYTES, NeverSentError, RemoteAttempt
from jsim_provider.backends.script import job_script, parse_record
from jsim_provider.backends.ssh import sandbox
from jsim_provider.backends.ssh.agent import Agent
from jsim_provider.backends.ssh.host import Session
from jsim_provider.batch.job import Outcome, State, Stop
from jsim_provider.errors import InvalidError, RefusedError

_MARK = b"JSIM_SSH_MARK="  # a job that another job submitted must not pass for a part of it
_DRAIN_SECONDS = 5  # for the last output, when a process that escaped holds the pipe open
_LONGEST_MEASURE_SECONDS = 15


class SshAttempt(RemoteAttempt):
    poll_seconds = 1.0

    def __init__(self, order: Order, session: Session, is_new: bool) -> None:
        super().__init__(order, session.host.context, is_new)
        self._session = session
        self._grace_tenths = math.ceil(self.context.config.jobs.grace * 10)
        self._stop_sent: Stop | None = None
        self._paused_there: bool | None = False if is_new else None
        self._streams: list[str] | None = None  # those that have output, once it has ended
        self._measure_at = time.time() + 1
        self._drained_at = math.inf
        session.attempts[self.name] = self.nudge.set

    @property
    def _folder(self) -> bytes:
        return b"%s/%s" % (self._session.folder, self.name.encode())

    async def advance(self) -> Outcome | None:
        agent = await self._session.reach()
        if not self.may_be_there:
            return await self._launch(agent)
        summary, _, record = (await agent.call("inspect", self.name)).partition(b"\n")
        state, halted_by, *streams = summary.decode().split()
        if state == "absent" and self.where.running_since is None:
            raise NeverSentError
        if state == "over":
            self._drained_at = min(self._drained_at, time.time() + _DRAIN_SECONDS)
        if state == "running" or (state == "over" and time.time() < self._drained_at):
            return await self._control(agent)
        self._streams = streams
        outcome = self._outcome(record, halted_by)
        if self.order.sandbox and state != "absent":
            try:
                await sandbox.fetch(self._session, self.job.owner, self.order.sandbox, self._folder + b"/sandbox")
            except RefusedError as error:
                return replace(outcome, cause=outcome.cause or f"Its files could not be brought back: {error}")
        return outcome

    async def _launch(self, agent: Agent) -> Outcome | None:
        order, limits = self.order, limits_of(self.order)
        spec = replace(order.spec, environment=tuple(e for e in order.spec.environment if not e.startswith(_MARK)))
        try:
            if order.sandbox:
                await sandbox.send(self._session, self.job.owner, order.sandbox, self._folder + b"/sandbox")
                inner = (spec.working_directory or b"").removeprefix(order.sandbox)
                spec = replace(spec, working_directory=self._folder + b"/sandbox" + inner)
            if self.stop:
                raise NeverSentError
            self.may_be_there = True
            await agent.call(
                "launch",
                self.name,
                self._grace_tenths,
                math.ceil(limits.wall[0] * 100) if limits.wall else 0,
                math.ceil(limits.cpu[0] * 100) if limits.cpu else 0,
                math.ceil(limits.memory[0] / 1024) if limits.memory else 0,
                job_script(order._replace(spec=spec), self._folder),
            )
        except RefusedError as error:
            return self.without_result(f"Could not start: {error}")
        return await self._control(agent)

    async def _control(self, agent: Agent) -> Outcome | None:
        now = time.time()
        self.report(state=State.RUNNING, detail=None, running_since=self.where.running_since or now)
        stop, paused = self.stop, self.paused
        with suppress(RefusedError, ValueError):  # its folder has gone, as the next look will find
            if now >= self._measure_at or stop != self._stop_sent:
                age = now - (self.where.running_since or now)
                self._measure_at = now + min(age / 2, _LONGEST_MEASURE_SECONDS)
                self.usage = Usage(max(int(await agent.call("measure", self.name)) * 10, self.usage.cpu_milliseconds))
            if stop and stop != self._stop_sent:
                await agent.call("stop", self.name, 0 if stop.kill else self._grace_tenths)
                self._stop_sent = stop
            elif not stop and paused != self._paused_there:
                self._paused_there = None
                await agent.call("pause" if paused else "resume", self.name)
                self._paused_there = paused
        return None

    def _outcome(self, record: bytes, halted_by: str) -> Outcome:
        limits = limits_of(self.order)
        causes = {"wall": limits.wall, "cpu": limits.cpu, "memory": limits.memory}
        cause = limit[1] if (limit := causes.get(halted_by)) else None
        if halted_by != "-" and cause is None:
            cause = self.stop.cause if self.stop else "It was stopped on its host"
        try:
            outcome = parse_record(record)
        except InvalidError:
            return self.without_result(
                cause or "Its result is unknown, because its host restarted or its supervisor there was killed"
            )
        return replace(
            outcome,
            cpu_milliseconds=max(outcome.cpu_milliseconds, self.usage.cpu_milliseconds),
            cause=cause or outcome.cause,
            host=self.where.host,
        )

    async def read(self, stream: str, offset: int) -> bytes:
        if not self.may_be_there or (self._streams is not None and stream not in self._streams):
            return b""
        return await (await self._session.reach()).call("output", self.name, stream, offset + 1, CHUNK_BYTES)

    def release(self) -> None:
        """Without a connection, the next one finds the folder left over."""
        del self._session.attempts[self.name]
        if self._session.agent:
            self._session.agent.send("discard", self.name)
