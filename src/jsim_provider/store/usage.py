"""The record of use: a row for each attempt that has ended, which outlives its job."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec

from jsim_provider.batch.job import Job, Submission
from jsim_provider.batch.names import base_name
from jsim_provider.batch.resources import GPU
from jsim_provider.batch.spec import JobSpec


class UsageRow(NamedTuple):
    """As the table `usage` has it, whose comments say what each figure is."""

    owner: str
    queue: str
    name: str
    ended_at: float
    job: int
    attempt: int
    wall_seconds: float
    cpu_seconds: float
    cpu_seconds_asked: float
    gpu_seconds: float
    memory_seconds: float
    memory_seconds_asked: float
    memory_seconds_of_asked: float


def usage_rows(job: Job, first_attempt: int, cpus: int) -> Iterator[UsageRow]:
    """For the job's ended attempts from this one on, each of which held so many CPUs."""
    spec = job.spec
    gpus = dict(spec.resources).get(GPU, 0)
    for attempt in range(first_attempt, len(job.outcomes) + 1):
        outcome = job.outcomes[attempt - 1]
        if attempt > 1 and outcome.started_at == job.outcomes[attempt - 2].started_at:
            continue  # it only delivered the files of the attempt before, whose figures it repeats
        wall = outcome.wall_seconds
        memory_seconds = (outcome.peak_memory or 0) * wall
        of_asked = 0.0
        if spec.memory_bytes:
            of_asked = memory_seconds
        yield UsageRow(
            owner=job.owner,
            queue=job.queue,
            name=base_name(spec),
            ended_at=outcome.finished_at,
            job=job.id,
            attempt=attempt,
            wall_seconds=wall,
            cpu_seconds=outcome.cpu_milliseconds / 1000,
            cpu_seconds_asked=cpus * wall,
            gpu_seconds=gpus * wall,
            memory_seconds=memory_seconds,
            memory_seconds_asked=(spec.memory_bytes or 0) * wall,
            memory_seconds_of_asked=of_asked,
        )


@lru_cache(maxsize=1)  # the jobs of an array come together
def _submission(number: int, owner: str, spec: bytes) -> Submission:
    return Submission(number, owner, 0, msgspec.msgpack.decode(spec, type=JobSpec))


def usage_rows_as_json(record: str, owner: str, spec: bytes) -> str:
    """For the migration that begins the record with the jobs that a store has."""
    job = msgspec.json.decode(record, type=Job, dec_hook=lambda _, number: _submission(number, owner, spec))
    return msgspec.json.encode(list(usage_rows(job, 1, job.spec.cpus))).decode()
