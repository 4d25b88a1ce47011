"""One step of a job, from its options to srun's exit code."""

import os
import pwd
import signal
import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial

from jsim_provider.client import Client
from jsim_provider.errors import JsimError, described
from jsim_provider.languages.sbatch.file_names import NO_ARRAY_INDEX
from jsim_provider.slurm import notation
from jsim_provider.slurm.command_line import Values
from jsim_provider.slurm.reporting import complain, say
from jsim_provider.slurm.step_plan import Allocation, Plan, allocation_in, plan_of, step_environment, task_environment
from jsim_provider.slurm.step_shares import take_share
from jsim_provider.slurm.step_streams import Streams
from jsim_provider.slurm.tasks import Tasks
from jsim_provider.state_folder import StateFolder

_UNRECORDED_FROM = 1_000_000  # above the number of any step that the server knows


def run_step(options: Values, command: list[str], folder: StateFolder) -> int:
    """Gives srun's exit code."""
    job = allocation_in(os.environ)
    plan = plan_of(options, job, os.environ)
    if "chdir" in options:
        os.chdir(options["chdir"])
        os.environ["PWD"] = os.getcwd()
    gpus = _share(options, job, plan, folder)
    tasks = Tasks(share_our_terminal="pty" in options)
    name = options.get("job-name") or os.path.basename(command[0])
    number, job_seconds = _announce(folder, job, plan, name)
    try:
        streams = Streams(options, plan.tasks, _name_fields(job, number, name))
        descriptors = [streams.of_task(rank) for rank in range(plan.tasks)]
    except (JsimError, OSError):
        _report(folder, job, number, tasks, 1)
        raise
    if "verbose" in options:
        ranks = notation.ranges(range(plan.tasks))
        say(f"srun: launching StepId={job.job_id}.{number} on host {job.node}, {plan.tasks} tasks: [{ranks}]")
    environment = step_environment(options, plan, job, number, os.environ)
    for rank in range(plan.tasks):
        tasks.start(rank, command, task_environment(environment, plan, gpus, rank), descriptors[rank])
    streams.start()
    _set_alarms(tasks, options, f"{job.job_id}.{number} ON {job.node}", job_seconds)
    tasks.wait(partial(_task_ended, tasks, options))
    streams.finish()

    _name_failures(job, tasks.statuses)
    worst = max(tasks.statuses.values(), key=_exit_code)
    _report(folder, job, number, tasks, worst)
    return _exit_code(worst)


def _share(options: Values, job: Allocation, plan: Plan, folder: StateFolder) -> list[str]:
    """Wait for the step's CPUs, and give its GPUs. A step within a step would wait for itself."""
    if "overlap" in options or "SLURM_STEP_ID" in os.environ:
        return job.gpus[: plan.gpus]

    @cache
    def tell_once() -> None:
        if "quiet" not in options:
            say(f"srun: Job {job.job_id} step creation temporarily disabled, retrying (Requested nodes are busy)")

    return take_share(folder, job, plan, tell_once)


def _announce(folder: StateFolder, job: Allocation, plan: Plan, name: str) -> tuple[int, float]:
    """The step's number, and how long the job has run. A job goes on without its server, and so does a step."""
    try:
        with Client(state_dir=folder.path) as client:
            return client.start_step(job.job_id, name, tasks=plan.tasks, cpus=plan.cpus)
    except (JsimError, OSError) as error:
        say(f"srun: warning: sacct will not list this step: {described(error)}")
        return _UNRECORDED_FROM + os.getpid(), _age_of_session()


def _age_of_session() -> float:
    """A job's program is the first process of its session."""
    with suppress(OSError), open(f"/proc/{os.getsid(0)}/stat", "rb") as file:
        ticks = int(file.read().rpartition(b")")[2].split()[19])
        return time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return 0


def _report(folder: StateFolder, job: Allocation, number: int, tasks: Tasks, status: int) -> None:
    if number >= _UNRECORDED_FROM:
        return
    try:
        with Client(state_dir=folder.path) as client:
            client.end_step(
                job.job_id,
                number,
                exit_code=max(status, 0),
                exit_signal=max(-status, 0),
                cpu_time_used=tasks.cpu_seconds,
                peak_memory=tasks.peak_memory,
            )
    except (JsimError, OSError) as error:
        say(f"srun: warning: sacct will not show how this step ended: {described(error)}")


def _name_fields(job: Allocation, number: int, name: str) -> dict[str, int | str]:
    return {
        "j": int(job.job_id),
        "J": f"{job.job_id}.{number}",
        "s": number,
        "A": int(os.environ.get("JSIM_ARRAY_ID", job.job_id).removeprefix("A")),
        "a": int(os.environ.get("JSIM_ARRAY_INDEX", NO_ARRAY_INDEX)),
        "N": job.node,
        "n": 0,
        "u": os.environ.get("SLURM_JOB_USER") or pwd.getpwuid(os.getuid()).pw_name,
        "x": os.environ.get("SLURM_JOB_NAME", name),
    }


def _set_alarms(tasks: Tasks, options: Values, step_and_node: str, job_seconds: float) -> None:
    def time_out() -> None:
        now = notation.timestamp(datetime.now(UTC))
        complain("slurmstepd", f"*** STEP {step_and_node} CANCELLED AT {now} DUE TO TIME LIMIT ***")
        tasks.terminate()

    if options.get("time"):
        tasks.after(options["time"], time_out)
    number, _, due = os.environ.get("JSIM_STEP_WARNING", "").partition("@")  # from sbatch's --signal
    if due and float(due) > job_seconds:
        tasks.after(float(due) - job_seconds, partial(tasks.send, int(number)))


def _task_ended(tasks: Tasks, options: Values, status: int) -> None:
    failures = sum(map(bool, tasks.statuses.values()))
    if status and failures == 1 and options.get("kill-on-bad-exit"):
        tasks.terminate()
    if len(tasks.statuses) == 1 and options.get("wait"):
        tasks.after(options["wait"], partial(tasks.send, signal.SIGKILL))


def _exit_code(status: int) -> int:
    if status < 0:
        return 128 - status
    return status


def _name_failures(job: Allocation, statuses: dict[int, int]) -> None:
    ranks = defaultdict(list)
    for rank, status in sorted(statuses.items()):
        if status:
            ranks[status].append(rank)
    for status, some in ranks.items():
        ending = f"Exited with exit code {status}"
        if status < 0:
            ending = signal.strsignal(-status) or f"Signal {-status}"
        plural = "s" * (len(some) > 1)
        complain("srun", f"{job.node}: task{plural} {notation.ranges(some)}: {ending}")
