"""What a job needs of its backend, by name."""

from collections.abc import Container

from jsim_provider.batch.features import needed_features
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec

CONTROLS = ("wall time limit", "CPU time limit", "memory limit", "warning signal", "exclusive", "resources", "windows")


def required_features(spec: JobSpec, queue: Queue) -> list[str]:
    asked = (
        queue.wall_limit(spec),
        queue.cpu_limit(spec),
        spec.memory_bytes,
        spec.warning_signal,
        spec.exclusive,
        spec.resources,
        spec.windows,
    )
    return [name for name, needed in zip(CONTROLS, asked, strict=True) if needed] + needed_features(spec)


def remedy_for(missing: list[str], offered: Container[str]) -> str:
    """The end of a refusal, where the job could ask in another way."""
    if "ThreadCountLimit" in missing and "JobFaultTolerance" in offered:
        return ". It holds a job to ThreadCountLimit only with --container cgroup, or JSDL's ContainerType cgroup"
    return ""
