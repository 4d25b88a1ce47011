"""The local backend: hands jobs to runners, and works out what became of them after a crash."""

import asyncio
import logging
import os
import shutil
import time
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import msgspec
from typing_extensions import override

from jsim_provider.backends.attempt import disk_reserve, limits_of
from jsim_provider.backends.local.command import check_command, describe_launch, job_limits
from jsim_provider.backends.local.confinement import Planner, has_checkpoint, image_folder, is_confined
from jsim_provider.backends.local.facts import Facts
from jsim_provider.backends.local.pool import Pool
from jsim_provider.backends.local.waitlists import Waitlists
from jsim_provider.backends.protocol import STREAMS, Backend, BackendContext, Order, Usage
from jsim_provider.backends.tasks import fault_in_words, start_task
from jsim_provider.batch.causes import Cause, failure
from jsim_provider.batch.checkpoints import checkpointer_of
from jsim_provider.batch.format4_causes import cause_from_sentence
from jsim_provider.batch.job import Job, Outcome, State
from jsim_provider.batch.matching import Fit, HostFacts, Verdict, judge
from jsim_provider.batch.network import policy_of
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import JsimError, RefusedError, UnsupportedError
from jsim_provider.formats.status_codes import Code
from jsim_provider.formats.variables import GPU_VARIABLES
from jsim_provider.host.findings import NotYetKnownError, once_known
from jsim_provider.host.unix_users import unix_user
from jsim_provider.options.declaration import Backends
from jsim_provider.options.lookup import features_offered_by
from jsim_provider.runner import process_tree
from jsim_provider.runner.confinement.container import remove_cgroups
from jsim_provider.runner.interactive.address import socket_path
from jsim_provider.runner.messages import Launch, Record
from jsim_provider.state_folder import write_private

logger = logging.getLogger(__name__)

_CAUSE_FIELD = Outcome.__struct_fields__.index("cause")
_RELAUNCH_AFTER_SECONDS = 1
_SWEEP_AGAIN_SECONDS = 0.25


class LocalBackend(Backend):
    """Runs each job under a runner, a process that outlives the server and writes down how the job ended."""

    description = "Processes on this host"
    features = features_offered_by(Backends.LOCAL) | {"script", "redirection", "rlimits", "requirements"}

    def __init__(self, context: BackendContext) -> None:
        super().__init__(context)
        if not Path("/proc/thread-self/children").exists():
            raise UnsupportedError("jsim runs jobs on Linux, with /proc and CONFIG_PROC_CHILDREN")
        self._loop = asyncio.get_running_loop()
        self._pool = Pool(context.folder.runners, self._on_message)
        self.waitlists = Waitlists(self._pool, context.folder.runners, self._describe_waitlisted, self._settle_replaced)
        self._pool.intercept = self.waitlists.intercept
        self._facts = Facts(context.config, context.folder.path)
        self.planner = Planner(context)
        self._checkpoints: dict[int, asyncio.Future[tuple[int | None, str]]] = {}  # that users wait for
        self._revivals = Counter[int]()
        self._delayed: dict[int, list[tuple[Any, ...]]] = {}  # messages for jobs whose launch waits for a finding
        self._launching: set[asyncio.Task[None]] = set()
        self._boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()
        self._boot_file = context.folder.runners / "boot"

    @override
    async def recover(self, started: Sequence[Order]) -> None:
        # Records are not synced as a job starts, so only within one boot does a missing one prove anything.
        same_boot = self._boot_file.exists() and self._boot_file.read_bytes() == self._boot
        recorded = await self._pool.adopt([order.job for order in started])
        for order in started:
            job = order.job
            if job.id in recorded:
                if not self._pool.runner_of(job):
                    self._settle(job, same_boot)
                self._send(job, "set_reserve", disk_reserve(self.context.config))
            elif same_boot:
                self.listener.never_started(job)
            else:
                self._lose(job, same_boot)

    @override
    def recovered(self) -> None:
        self._pool.discard_leftovers()
        if not self._boot_file.exists() or self._boot_file.read_bytes() != self._boot:
            write_private(self._boot_file, self._boot)

    @override
    def check_queue(self, queue: Queue) -> None:
        policy_of(queue)

    @override
    def check(self, spec: JobSpec, owner: str, queue: Queue) -> None:
        check_command(spec, unix_user(owner))
        if spec.requirements:
            verdict = self._judge(spec, owner)
            if verdict.fit is Fit.NEVER:
                raise RefusedError(f"The job can never run: {verdict.reason}")
        job_limits(spec, owner)
        if is_confined(spec, queue):
            self.planner.confinement(spec, owner, queue)

    @override
    def own_variables(self, spec: JobSpec) -> Collection[str]:
        if self.context.config.resources.gpus:
            return GPU_VARIABLES
        return ()

    @override
    def obstacle(self, job: Job, queue: Queue) -> str | None:
        try:
            verdict = self._judge(job.spec, job.owner)
        except JsimError:  # its owner's account is gone, which the launch reports
            return None
        if verdict.fit is Fit.YES:
            return None
        return verdict.reason

    @override
    def host_facts(self, spec: JobSpec, owner: str, queue: Queue) -> list[HostFacts]:
        return [self._facts_for(spec, owner)]

    def _judge(self, spec: JobSpec, owner: str) -> Verdict:
        return judge(spec, self._facts_for(spec, owner), time.time())

    def _facts_for(self, spec: JobSpec, owner: str) -> HostFacts:
        home = None
        if spec.requirements and any(demand.file_system == "HOME" for demand in spec.requirements.demands):
            home = os.fsdecode(unix_user(owner).home)
        return self._facts.now(home)

    @override
    def launch(self, order: Order) -> None:
        try:
            self._launch(order)
        except NotYetKnownError:
            self._delayed[order.job.id] = []
            task = start_task(self._launch_when_known(order))
            self._launching.add(task)
            task.add_done_callback(self._launching.discard)

    @once_known
    async def _launch_when_known(self, order: Order) -> None:
        job = order.job
        try:
            self._launch(order)
        except NotYetKnownError:
            raise
        except Exception as error:  # whatever it is, the job must not stay running for ever
            if not isinstance(error, JsimError):
                logger.exception("Job %d could not be launched", job.id)
            now = time.time()
            self.listener.ended(job, Outcome(now, now, cause=failure(Code.START_FAILED, fault_in_words(error))))
        for message in self._delayed.pop(job.id):
            self._send(job, *message)

    def _launch(self, order: Order) -> None:
        job = order.job
        launch = describe_launch(order, unix_user(job.owner), self.context)
        if is_confined(order.spec, order.queue):
            launch["confinement"] = self.planner.confinement(order.spec, job.owner, order.queue)
            launch["checkpoints"] = self.planner.checkpoints(job, order.spec)
        try:
            self._pool.launch(job, launch)
        except OSError as error:
            logger.warning("No runner could be made for job %d (%s); trying again", job.id, error)
            self._loop.call_later(_RELAUNCH_AFTER_SECONDS, self.listener.never_started, job)
        else:
            self._tell_window(job)

    def _describe_waitlisted(self, order: Order) -> Launch | None:
        if is_confined(order.spec, order.queue):
            return None
        try:
            return describe_launch(order, unix_user(order.job.owner), self.context)
        except JsimError:  # its own launch deals with that
            return None

    def _send(self, job: Job, *message: Any) -> None:
        runner = self._pool.runner_of(job)
        if runner:
            self.waitlists.recall_from(runner)  # or the message might reach a later job
            runner = self._pool.runner_of(job)
        if runner:
            runner.send(*message)
        elif job.id in self._delayed:
            self._delayed[job.id].append(message)

    @override
    def pause(self, job: Job) -> None:
        if job.state is State.PARKED:
            self._send(job, _parking_verb(job))
        else:
            self._send(job, "pause")

    @override
    def resume(self, job: Job) -> None:
        self._send(job, "resume")
        self._tell_window(job)

    @override
    def check_wall_change(self, order: Order) -> None:
        runner = self._pool.runner_of(order.job)
        if runner and "set_wall_limit" not in runner.verbs:
            raise RefusedError(f"Job {order.job.id} was started by an older jsim, so its wall time can't be changed")

    @override
    def set_wall_limit(self, order: Order) -> None:
        limits = limits_of(order)
        self._send(order.job, "set_wall_limit", msgspec.to_builtins(limits.wall), limits.warning)

    def _tell_window(self, job: Job) -> None:
        if job.spec.windows and job.wake_at:
            self._send(job, "window", job.wake_at, _parking_verb(job))

    @override
    def stop(self, job: Job) -> None:
        assert job.stop
        self._send(job, "stop", msgspec.to_builtins(job.stop.cause), job.stop.kill)

    def signal(self, job: Job, number: int, recipients: str, step: int | None) -> None:
        """The recipients are its program, its steps, or all its processes."""
        self._send(job, "signal", number, recipients, step)

    async def checkpoint(self, job: Job, *, departs: bool = False) -> int:
        """Gives its number once it is on disk. Requests that overlap get the same one.

        A job that `departs` ends there, and leaves its state in the folder of its next attempt.
        """
        runner = self._pool.runner_of(job)
        if not runner:
            raise RefusedError(f"The program of job {job.id} is not running")
        if departs and "depart" not in runner.verbs:
            raise RefusedError(f"Job {job.id} was started by an older jsim, so it can't be moved")
        if departs:
            self._send(job, "depart", str(image_folder(self.context.folder, job, job.attempt + 1)))
        elif job.id not in self._checkpoints:
            self._send(job, "checkpoint")
        if job.id not in self._checkpoints:
            self._checkpoints[job.id] = self._loop.create_future()
        number, words = await asyncio.shield(self._checkpoints[job.id])
        if number is None:
            raise RefusedError(f"Job {job.id} has no new checkpoint. {words}")
        return number

    def _checkpointed(self, job: Job, number: int | None = None, words: str = "It has ended") -> None:
        waiting = self._checkpoints.pop(job.id, None)
        if waiting:
            waiting.set_result((number, words))

    @override
    def activity(self, job: Job) -> Cause | None:
        record = self._pool.record_of(job)
        if record is None:
            return None
        if record.get("is_stalled"):
            return Cause(Code.OUTPUT_WAITS)
        if "checkpoint_news" in record:
            news, problem = record["checkpoint_news"]
            return Cause(Code.RUNNING, (f". {news}",), problem)
        return None

    @override
    def watch_output(self, job: Job, stream: str, offset: int) -> None:
        self._send(job, "watch", STREAMS.index(stream), offset)

    @override
    def usage(self, job: Job) -> Usage:
        runner = self._pool.runner_of(job)
        record = self._pool.record_of(job)
        if not (runner and runner.pid and record):
            return Usage()
        cpu, _ = process_tree.measure(process_tree.descendants(runner.pid))
        return Usage(round((cpu + record["reaped_cpu"]) * 1000), record["peak_memory"])

    @override
    def forget(self, job: Job) -> None:
        if job.spec.inout or job.spec.open_session or job.spec.x11:
            Path(socket_path(self.context.folder.runners, job.id, job.attempt)).unlink(missing_ok=True)
        self._checkpointed(job)
        self._pool.forget(job)

    def _on_message(self, job: Job, verb: str, *arguments: Any) -> None:
        if verb == "ended":
            self.listener.ended(job, _outcome(arguments[0]))
        elif verb == "output":
            self.listener.output_written(job)
        elif verb == "checkpointed":
            self._checkpointed(job, *arguments)
        elif verb == "gone":
            self._settle(job, same_boot=True)

    def _settle(self, job: Job, same_boot: bool) -> None:
        """Tell the listener what the record says of a job that its runner no longer supervises."""
        record = self._pool.record_of(job)
        if record is None:
            self._loop.call_later(_RELAUNCH_AFTER_SECONDS, self.listener.never_started, job)
        elif "outcome" in record:
            self.listener.ended(job, _outcome(record["outcome"]))
        elif same_boot:
            process_tree.kill_strays(record["marker"], record.get("leader"))
            self._loop.call_later(_SWEEP_AGAIN_SECONDS, self._sweep_again, job, record)
        else:
            self._lose(job, same_boot)

    def _settle_replaced(self, job: Job) -> float:
        """Report the end of a job whose runner has gone on to the next. Gives its time."""
        record = self._pool.record_of(job)
        if record and "outcome" in record:
            outcome = _outcome(record["outcome"])
        else:  # someone has deleted the file
            outcome = _lost(job, same_boot=True)
        self.listener.ended(job, outcome)
        return outcome.finished_at

    def _sweep_again(self, job: Job, record: Record) -> None:
        """A process in the middle of an exec shows no environment, so one search can miss it."""
        process_tree.kill_strays(record["marker"], record.get("leader"))
        self._loop.call_later(_RELAUNCH_AFTER_SECONDS, remove_cgroups, record.get("cgroups", []))
        self._lose(job, same_boot=True)

    def _lose(self, job: Job, same_boot: bool) -> None:
        """A job with a checkpoint goes on from it."""
        if checkpointer_of(job.spec.fault_tolerance):
            self._revivals[job.id] += 1
            may_go_on = self._revivals[job.id] <= self.context.config.confinement.max_restarts
            if may_go_on and has_checkpoint(self.context.folder, job) and not job.stop:
                self._loop.call_later(_RELAUNCH_AFTER_SECONDS, self.listener.never_started, job)
                return
            self._loop.run_in_executor(None, shutil.rmtree, image_folder(self.context.folder, job, job.attempt), True)
        self.listener.ended(job, _lost(job, same_boot))

    @override
    async def close(self) -> None:
        for task in self._launching:  # the next server finds that they never started
            task.cancel()
        self._pool.close()


def _parking_verb(job: Job) -> str:
    """A job that can take a checkpoint takes one as it is parked."""
    if job.spec.fault_tolerance:
        return "park"
    return "pause"


def _outcome(fields: Sequence[Any]) -> Outcome:
    """From a runner. One that a server of store format 4 left behind gives its cause as a sentence."""
    values = list(fields)
    if isinstance(values[_CAUSE_FIELD], str):
        values[_CAUSE_FIELD] = msgspec.to_builtins(cause_from_sentence(values[_CAUSE_FIELD]))
    return msgspec.convert(values, Outcome)


def _lost(job: Job, same_boot: bool) -> Outcome:
    now = time.time()
    event = "the host restarted, or the store was restored,"
    if same_boot:
        event = "its runner died"
    return Outcome(job.started_at or now, now, cause=Cause(Code.RESULT_UNKNOWN, (f"{event} while it ran",)))
