"""Steps: the groups of tasks that a running job starts with srun. The job reports them, and the server keeps count."""

from typing import NamedTuple

MAX_STEPS = 40_000  # of one attempt, as Slurm's MaxStepCount


class StepEnd(NamedTuple):
    """How a step's worst task ended, and what the tasks used."""

    exit_code: int = 0
    signal: int = 0
    cpu_milliseconds: int = 0
    peak_memory: int = 0  # of the largest task, or 0 if it is not known


class Step(NamedTuple):
    """Numbered from 0 in each attempt."""

    job: int
    number: int
    name: str
    tasks: int
    cpus: int
    started_at: float
    finished_at: float | None
    end: StepEnd
