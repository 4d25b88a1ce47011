"""The steps of running jobs, and signals to a job's processes."""

import asyncio
import signal
from typing import cast

from jsim_provider.backends.local.backend import LocalBackend
from jsim_provider.batch.job import STARTED, Job
from jsim_provider.batch.notation import Target
from jsim_provider.batch.queue import MAX_NAME_LENGTH
from jsim_provider.batch.steps import MAX_STEPS, Step, StepEnd
from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.engine.jobs import Jobs
from jsim_provider.engine.updates import Update
from jsim_provider.errors import InvalidError, NotFoundError, RefusedError, UnsupportedError
from jsim_provider.store.store import json_list

STEPS_A_PAGE = 2000
_RECIPIENTS = ("program", "steps", "all")


class Steps:
    """Only the steps of a job's latest attempt are kept, and only those who may control the job see them."""

    def __init__(self, core: Core, jobs: Jobs) -> None:
        self._core = core
        self._jobs = jobs
        self._numbering = asyncio.Lock()

    def _one_job(self, target: Target) -> Job:
        if target.whole_array:
            raise InvalidError("Name one job, not an array")
        return self._jobs.require(target.id)

    async def start(self, caller: Caller, target: Target, name: str, *, tasks: int, cpus: int) -> tuple[int, float]:
        """Note that a step begins. Gives its number, and the seconds for which the job has run."""
        if len(name) > MAX_NAME_LENGTH:
            raise InvalidError(f"A step's name may have at most {MAX_NAME_LENGTH} characters")
        caller.require_owner(self._one_job(target), "start a step in")
        async with self._numbering:  # until this step is in the store, from which the next gets its number
            await self._core.caught_up()
            job = self._one_job(target)
            async with Update(self._core, caller.require_owner(job)):
                _require_started(job)
                number = self._core.store.value("next_step", job.id, job.attempt)
                if number >= MAX_STEPS:
                    raise RefusedError(f"A job may have at most {MAX_STEPS:,} steps")
                journal = self._core.journal
                journal.write("delete_earlier_steps", job.id, job.attempt)
                stored_name = name.encode(errors="backslashreplace").decode()
                journal.write(
                    "start_step", job.id, job.attempt, number, stored_name, tasks, cpus, self._core.clock.now()
                )
        return number, job.run_seconds(self._core.clock.now()) or 0

    async def end(self, caller: Caller, target: Target, number: int, end: StepEnd) -> None:
        """Note how a step ended. Only the first report counts."""
        job = self._one_job(target)
        async with Update(self._core, caller.require_owner(job, "end a step of")):
            if self._core.store.value("is_step_running", job.id, job.attempt, number) is None:
                raise NotFoundError(f"Job {job.id} has no step {number}")
            if max(end) >= 2**63:
                raise InvalidError("A step's CPU time and memory must be less than 2**63")
            self._core.journal.write("end_step", job.id, job.attempt, number, self._core.clock.now(), *end)

    async def page(self, caller: Caller, ids: list[int], first_step: int = 0) -> list[Step]:
        """Up to STEPS_A_PAGE, in order of job and number. `first_step` is where to begin in the lowest of the IDs."""
        await self._core.caught_up()
        steps: list[Step] = []
        for (job_id,) in self._core.store.rows("jobs_with_steps", json_list(set(ids))):
            job = self._jobs.lookup(job_id)
            if job is None or not caller.may_control(job.submission):
                continue
            first = 0
            if job_id == min(ids):
                first = first_step
            for row in self._core.store.rows("steps", job_id, job.attempt, first, STEPS_A_PAGE - len(steps)):
                steps.append(Step._make([*row[:7], StepEnd._make(row[7:])]))
            if len(steps) == STEPS_A_PAGE:
                break
        return steps

    async def signal(self, caller: Caller, target: Target, number: int, recipients: str, step: int | None) -> None:
        """Send a signal to a local job's program, to the processes of its steps or of one, or to all that it has."""
        if number not in signal.valid_signals():
            raise InvalidError(f"There is no signal {number}")
        if recipients not in _RECIPIENTS or (step is not None and recipients != "steps"):
            raise InvalidError("The recipients are program, steps or all, and a step can be named only with steps")
        job = self._one_job(target)
        async with Update(self._core, caller.require_control_of(job), f"send signal {number} to", str(target)):
            _require_started(job)
            if not self._core.system.queue(job.queue).is_local:
                raise UnsupportedError(f"Job {job.id} does not run on this host, so it can't be sent a signal")
            if step is not None and not self._core.store.value("is_step_running", job.id, job.attempt, step):
                raise NotFoundError(f"Job {job.id} has no running step {step}")
        if self._core.is_current(job):
            cast(LocalBackend, self._core.backend_of(job)).signal(job, number, recipients, step)


def _require_started(job: Job) -> None:
    if job.state not in STARTED:
        raise RefusedError(f"Job {job.id} is not running")
