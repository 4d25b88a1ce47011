"""What one user's started jobs may take in a queue."""

from operator import add, sub
from typing import NamedTuple

from jsim_provider.batch.queue import Queue
from jsim_provider.batch.resources import GPU, Resources
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import RefusedError
from jsim_provider.formats.units import format_size


class Holding(NamedTuple):
    """What jobs count for against a user's limits. A job that states no memory counts for none."""

    jobs: int = 0
    cpus: int = 0
    gpus: int = 0
    memory: int = 0

    def plus(self, other: "Holding") -> "Holding":
        """The sum, field by field."""
        return Holding._make(map(add, self, other))

    def minus(self, other: "Holding") -> "Holding":
        """The difference, field by field."""
        return Holding._make(map(sub, self, other))


def holding_of(spec: JobSpec, queue: Queue, resources: Resources) -> Holding:
    """Of one job. An exclusive one on this host takes all its CPUs."""
    cpus = spec.cpus
    if spec.exclusive and queue.is_local:
        cpus = resources.total[0]
    return Holding(1, cpus, dict(spec.resources).get(GPU, 0), spec.memory_bytes or 0)


def exceeded(queue: Queue, holding: Holding) -> list[str]:
    """The fields of the holding that are above the queue's limits for one user."""
    return [
        field
        for field, amount, limit in zip(Holding._fields, holding, queue.user_limits, strict=True)
        if limit and amount > limit
    ]


def describe_limit(queue: Queue, field: str) -> str:
    """Such as "2 GPUs"."""
    limit = queue.user_limits[Holding._fields.index(field)] or 0
    if field == "memory":
        return f"{format_size(limit)} of memory"
    noun = {"jobs": "job", "cpus": "CPU", "gpus": "GPU"}[field]
    if limit == 1:
        return f"1 {noun}"
    return f"{limit} {noun}s"


def check_alone(spec: JobSpec, queue: Queue, resources: Resources) -> None:
    """Refuse a job that is above a limit all by itself, or whose memory could not be counted."""
    if not queue.has_user_limits:
        return
    if queue.user_max_memory and not spec.memory_bytes:
        limit = describe_limit(queue, "memory")
        raise RefusedError(
            f"The job needs a memory limit: queue {queue.name!r} gives a user at most {limit}", field="memory_bytes"
        )
    for field in exceeded(queue, holding_of(spec, queue, resources)):
        raise RefusedError(
            f"The job can never run: queue {queue.name!r} gives a user at most {describe_limit(queue, field)}",
            field={"gpus": "resources", "memory": "memory_bytes"}.get(field, field),
        )
