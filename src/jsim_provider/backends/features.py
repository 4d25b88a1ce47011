"""What a job needs of its backend, by name."""

from collections.abc import Container

from jsim_provider.batch.features import needed_features
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.options.table import CPU_TIME_LIMIT, WALL_TIME_LIMIT


def required_features(spec: JobSpec, queue: Queue) -> list[str]:
    """What the job needs on this queue, whose limits hold for a job that names none."""
    names = needed_features(spec)
    for feature, limit in ((CPU_TIME_LIMIT, queue.max_cpu_milliseconds), (WALL_TIME_LIMIT, queue.max_wall_seconds)):
        if limit and feature.name not in names:
            names.insert(0, feature.name)
    return names


def remedy_for(missing: list[str], offered: Container[str]) -> str:
    """The end of a refusal, where the job could ask in another way."""
    if "ThreadCountLimit" in missing and "JobFaultTolerance" in offered:
        return ". It holds a job to ThreadCountLimit only with --container cgroup, or JSDL's ContainerType cgroup"
    return ""
