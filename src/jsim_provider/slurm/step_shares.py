"""Sharing a job's CPUs and GPUs among its steps.

Each is one byte of a file, which the step that has it keeps locked. So the kernel frees it however srun ends, and
steps start without the server.
"""

import fcntl
import os
import time
import zlib
from collections.abc import Callable

from jsim_provider.slurm.step_plan import Allocation, Plan
from jsim_provider.state_folder import StateFolder

_PLACES_A_JOB = 1 << 21
_FIRST_CPU, _FIRST_GPU = 1, 1 << 20  # place 0 is the turn to choose
_LOOK_AGAIN_SECONDS = 0.02


def take_share(folder: StateFolder, job: Allocation, plan: Plan, on_wait: Callable[[], None]) -> list[str]:
    """Wait until the step's share is free, and keep it until this process ends. Gives its GPUs."""
    descriptor = os.open(folder.slurm_commands / "steps.lock", os.O_RDWR | os.O_CREAT, 0o600)
    start = zlib.crc32(f"{job.job_id} {os.environ.get('JSIM_MARK')} {job.node}".encode()) * _PLACES_A_JOB
    # One step at a time chooses, and the others sleep, so that no two hold parts of what each needs.
    fcntl.lockf(descriptor, fcntl.LOCK_EX, 1, start)
    cpus: list[int] = []
    gpus: list[int] = []
    while True:
        _take_free(descriptor, start + _FIRST_CPU, job.cpus, cpus, plan.cpus)
        _take_free(descriptor, start + _FIRST_GPU, len(job.gpus), gpus, plan.gpus or 0)
        if len(cpus) == plan.cpus and len(gpus) == (plan.gpus or 0):
            break
        on_wait()
        time.sleep(_LOOK_AGAIN_SECONDS)
    fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, start)
    return [job.gpus[index] for index in sorted(gpus)]


def _take_free(descriptor: int, first: int, count: int, taken: list[int], wanted: int) -> None:
    for index in sorted(set(range(count)) - set(taken)):
        if len(taken) == wanted:
            return
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, first + index)
        except (BlockingIOError, PermissionError):
            continue
        taken.append(index)
