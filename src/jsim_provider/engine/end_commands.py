"""The commands of `--on-end`: each is run once, on this host and as its job's owner."""

import asyncio
import logging
import math
import os
import subprocess
from collections import defaultdict
from pathlib import Path

from jsim_provider.backends.local import lone_commands
from jsim_provider.backends.local.command import describe_launch
from jsim_provider.backends.protocol import STREAMS, BackendContext, Order
from jsim_provider.batch.job import Job, Outcome, State, Submission, array_name
from jsim_provider.batch.job_table import Change
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.reasons import ending_of_attempt
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.states import Pending
from jsim_provider.engine.core import Core
from jsim_provider.engine.jobs import Jobs
from jsim_provider.engine.once import Deed, Deeds, finished_wholes, new_key
from jsim_provider.errors import JsimError, described
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.unix_users import unix_user
from jsim_provider.runner.messages import Launch, plain_cause

logger = logging.getLogger(__name__)

MAX_AT_ONCE_A_USER = 4
_MAX_OUTPUT_BYTES = 1 << 20
_QUOTED_BYTES = 1000
_POLL_SECONDS = 0.02


class EndCommand(Deed, frozen=True):
    """All that it takes to run one, for its job may be deleted before."""

    job_id: int  # of an array, the job that finished last
    owner: str
    queue: str
    spec: JobSpec
    variables: dict[str, str]


def _variables(job: Job) -> dict[str, str]:
    whole = job.submission
    if whole.spec.array and whole.failed:
        return {"JSIM_JOB_ID": array_name(whole.id), "JSIM_STATE": "failed", "JSIM_EXIT_CODE": "1"}
    if whole.spec.array:
        return {"JSIM_JOB_ID": array_name(whole.id), "JSIM_STATE": "succeeded", "JSIM_EXIT_CODE": "0"}
    return {"JSIM_JOB_ID": str(job.id), "JSIM_STATE": job.state.name.lower(), "JSIM_EXIT_CODE": _exit_code(job)}


def _exit_code(job: Job) -> str:
    """As a shell has it. Empty if the job did not end with a program of its own."""
    if not job.counted_attempts:
        return ""
    last = job.outcomes[-1]
    if job.state is not State.SUCCEEDED and job.cause != last.cause:  # it was waiting for a retry
        return ""
    if last.signal is not None:
        return str(128 + last.signal)
    if last.exit_code is None:
        return ""
    return str(last.exit_code)


class EndCommands:
    """They take no slot, so each has a time limit and a user has only a few running."""

    def __init__(self, core: Core, jobs: Jobs) -> None:
        self._core = core
        self._jobs = jobs
        self._deeds = Deeds(core, "on-end", EndCommand, self._perform)
        self._output = core.folder.path / "on-end"
        self._running: defaultdict[str, set[str]] = defaultdict(set)  # the keys of each user's
        self._reapers: set[asyncio.Task[None]] = set()
        core.events.on_change.append(self._note)

    def start(self) -> None:
        """Go on where the last server stopped."""
        self._deeds.start()

    def stop(self) -> None:
        """Commands that are running go on."""
        self._deeds.stop()
        for reaper in self._reapers:
            reaper.cancel()

    def _note(self, changes: list[Change]) -> None:
        asking = [(before, after) for before, after in changes if after and after.submission.spec.on_end]
        for job in finished_wholes(self._core, asking):
            if job.cause and job.cause.code is Code.NOT_SAVED:  # its submitter was told that there is no such job
                continue
            now = self._core.clock.now()
            self._deeds.add(EndCommand(new_key(), now, job.id, job.owner, job.queue, self._spec(job), _variables(job)))
            self._core.journal.after_commit(self._deeds.try_now)

    def _spec(self, job: Job) -> JobSpec:
        """The job's surroundings, and none of its terms."""
        spec = job.spec
        return JobSpec(
            executable=b"/bin/sh",
            arguments=(b"-c", spec.on_end or b""),
            environment=spec.environment,
            working_directory=self._directory(job),
            umask=spec.umask,
            niceness=spec.niceness,
            soft_limits=spec.soft_limits,
            wall_seconds=math.ceil(self._core.config.jobs.on_end_time),
        )

    def _directory(self, job: Job) -> bytes | None:
        """None for the owner's home folder, as where the job's directory is on another host only."""
        queue = self._core.system.queue(job.queue)
        try:
            spec = self._core.backends.order(job, queue).spec
            folder = self._core.backends.staging.sandboxes.places(job.id, spec, unix_user(job.owner)).folder
        except (JsimError, OSError):
            return None
        if not os.path.isabs(folder) or not os.path.isdir(folder):
            return None
        return os.fsencode(folder)

    async def _perform(self, command: EndCommand, receipt: Path) -> bool:
        running = self._running[command.owner]
        if len(running) >= MAX_AT_ONCE_A_USER and command.key not in running:
            return False
        if lone_commands.is_running(receipt):
            self._watch(command, receipt, None)
            return False
        had_started = command.key in running
        running.discard(command.key)
        outcome = lone_commands.outcome_in(receipt)
        if outcome:
            self._conclude(command, outcome)
            return True
        if had_started:  # its runner failed before it could, as while jsim is reinstalled; so not again at once
            return False
        try:
            self._watch(command, receipt, lone_commands.start_alone(self._launch(command), receipt))
        except JsimError as error:
            self._report(command, f"Could not start: {error}")
            return True
        except OSError as error:
            logger.warning(
                "The command for the end of job %d will be tried again: %s", command.job_id, described(error)
            )
        return False

    def _launch(self, command: EndCommand) -> Launch:
        core = self._core
        submission = Submission(command.job_id, command.owner, command.since, command.spec)
        job = Job(command.job_id, submission, command.queue, 0, Pending(), command.since)
        context = BackendContext("local", core, core.folder, core.config)
        launch = describe_launch(Order(job, command.spec, Queue(name=command.queue)), unix_user(job.owner), context)
        launch["environment"].pop(b"JSIM_ATTEMPT")
        launch["environment"] |= {name.encode(): value.encode() for name, value in command.variables.items()}
        self._output.mkdir(exist_ok=True)
        launch["output"] = [str(self._output / f"{command.key}.{stream}") for stream in STREAMS]
        launch["max_output"] = _MAX_OUTPUT_BYTES, plain_cause(Code.OUTPUT_LIMIT, "1M", "of such a command")
        return launch

    def _watch(self, command: EndCommand, receipt: Path, process: subprocess.Popen[bytes] | None) -> None:
        if command.key in self._running[command.owner]:
            return
        self._running[command.owner].add(command.key)
        reaper = asyncio.create_task(self._await_end(receipt, process))
        self._reapers.add(reaper)
        reaper.add_done_callback(self._reapers.discard)

    async def _await_end(self, receipt: Path, process: subprocess.Popen[bytes] | None) -> None:
        """`process` is None for one that an earlier server started."""
        pause = _POLL_SECONDS
        while lone_commands.is_running(receipt) or (process and process.poll() is None):
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 1)
        if lone_commands.outcome_in(receipt):
            self._deeds.try_now()

    def _conclude(self, command: EndCommand, outcome: Outcome) -> None:
        stdout, stderr = (self._output / f"{command.key}.{stream}" for stream in STREAMS)
        if outcome.exit_code != 0 or outcome.cause:
            said = b""
            if stderr.exists():
                said = stderr.read_bytes()[-_QUOTED_BYTES:]
            self._report(command, str(ending_of_attempt(outcome)), said)
        stdout.unlink(missing_ok=True)
        stderr.unlink(missing_ok=True)
        self._deeds.try_now()  # another of its owner's may be waiting

    def _report(self, command: EndCommand, problem: str, said: bytes = b"") -> None:
        """To the server's log, and to the owner at the end of the job's standard error."""
        logger.warning("The command for the end of job %d failed: %r", command.job_id, problem)
        job = self._jobs.lookup(command.job_id)
        if job is None or not job.outcomes:
            return
        path = Path(self._core.folder.output_file(job.id, len(job.outcomes), "stderr"))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(f"jsim: the --on-end command failed. {problem}\n".encode(errors="replace") + said)
        except OSError as error:
            logger.warning("Its owner could not be told: %s", described(error))
