"""The options of the sbatch that hands a job to the cluster."""

import math
from collections.abc import Mapping

from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import RefusedError
from jsim_provider.languages.sbatch import options, shape
from jsim_provider.languages.sbatch.syntax import Takes
from jsim_provider.languages.sbatch.values import MEBIBYTE

# The rest of a script's options are jsim's to apply, such as when the job starts and where its output goes.
_PASSED_ON = frozenset(
    option.name
    for option in (
        *(*options.CPU_OPTIONS, *options.MEMORY_OPTIONS, *options.RESOURCE_OPTIONS),
        *(*options.HOST_OPTIONS, *options.KEPT_OPTIONS, *options.CLUSTER_OPTIONS),
    )
)


def allocation_options(spec: JobSpec) -> dict[str, str]:
    """What the job asks of the cluster, by option. An empty text is an option with no value."""
    if spec.slurm is None:
        return _of_plain_job(spec)
    values, texts = shape.options_in_force(spec)
    passed = {name: text for name, text in texts.items() if name in _PASSED_ON and _is_whole(name, text)}
    if "signal" in values and not values["signal"].is_for_script:  # the script's own comes from the guard
        passed["signal"] = texts["signal"]
    return passed


def _is_whole(name: str, text: str) -> bool:
    """Without its value, an option would take the next one for it."""
    return bool(text) or options.OPTIONS[name].takes is not Takes.VALUE


def _of_plain_job(spec: JobSpec) -> dict[str, str]:
    hosts = spec.host_count
    asked = {"nodes": str(hosts), "ntasks": str(hosts), "cpus-per-task": str(math.ceil(spec.cpus / hosts))}
    if spec.memory_bytes:
        asked["mem"] = f"{math.ceil(spec.memory_bytes / hosts / MEBIBYTE)}M"
    if spec.resources:
        asked["gres"] = ",".join(f"{name}:{math.ceil(count / hosts)}" for name, count in spec.resources)
    return asked


def check_against_queue(spec: JobSpec, of_queue: Mapping[str, str], queue_name: str) -> None:
    """Refuse a job that asks for another value of an option that its queue settles."""
    for name, text in allocation_options(spec).items():
        if of_queue.get(name, text) != text:
            raise RefusedError(f"--{name} can't be {text[:80]!r}: queue {queue_name!r} has {name}={of_queue[name]}")
