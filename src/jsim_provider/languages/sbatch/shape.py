"""How many nodes, tasks, CPUs, bytes and other resources a job's options come to."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from jsim_provider.batch.resources import GPU
from jsim_provider.batch.slurm_terms import SlurmTerms
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import InvalidError
from jsim_provider.languages.sbatch.options import CPU_OPTIONS, MEMORY_OPTIONS, OPTIONS, RESOURCE_OPTIONS
from jsim_provider.languages.sbatch.syntax import Given, Option
from jsim_provider.languages.sbatch.values import MEBIBYTE, Resource

Values = Mapping[str, Any]  # by the option's long name


class InForce(NamedTuple):
    """A job's options, as read and as written. Both are shared, so neither may be changed."""

    values: Values
    texts: Mapping[str, str]


def nodes(values: Values) -> int:
    """The fewest that will do. Slurm gives a job no more nodes than it has tasks."""
    if "nodes" in values:
        return int(min(values["nodes"], values.get("ntasks", math.inf)))
    for_tasks = math.ceil(values.get("ntasks", 1) / values.get("ntasks-per-node", math.inf))
    return int(max(1, for_tasks, len(values.get("nodelist", ()))))


def stated_tasks(values: Values) -> int | None:
    """None if no option says how many there are."""
    if "ntasks" in values:
        return int(values["ntasks"])
    if "ntasks-per-node" in values:
        return int(values["ntasks-per-node"] * nodes(values))
    if "ntasks-per-gpu" in values:
        return int(values["ntasks-per-gpu"] * max(_gpus_of_job(values), 1))
    gpus_per_task = _total(values.get("gpus-per-task", ()))
    if gpus_per_task and _gpus_of_job(values):
        return math.ceil(_gpus_of_job(values) / gpus_per_task)
    return None


def tasks(values: Values) -> int:
    """By default, one on each node."""
    return stated_tasks(values) or nodes(values)


def _total(resources: list[Resource]) -> int:
    return sum(each.amount for each in resources)


def _gpus_of_job(values: Values) -> int:
    """Without those that it asks for by the task."""
    generic = [each for each in values.get("gres", ()) if each.name == GPU]
    per_node = max(_total(generic), _total(values.get("gpus-per-node", ())))
    return max(per_node * nodes(values), _total(values.get("gpus", ())))


def resources(values: Values) -> dict[str, int]:
    """What it needs on each node, by name. None has the count 0."""
    counts: Counter[str] = Counter()
    for each in (*values.get("licenses", ()), *values.get("gres", ())):
        counts[each.name] += each.amount
    for_tasks = _total(values.get("gpus-per-task", ())) * tasks(values)
    if "ntasks" in values and "ntasks-per-gpu" in values:
        for_tasks = max(for_tasks, math.ceil(values["ntasks"] / values["ntasks-per-gpu"]))
    counts[GPU] = math.ceil(max(_gpus_of_job(values), for_tasks) / nodes(values))
    return dict(+counts)


def cpus(values: Values, gpus_per_node: int) -> int:
    """On all its nodes together."""
    sharers = tasks(values)
    if "overcommit" in values:
        sharers = nodes(values)
    per_node = max(values.get("cpus-per-gpu", 0) * gpus_per_node, values.get("mincpus", 0))
    return int(max(values.get("cpus-per-task", 1) * sharers, per_node * nodes(values)))


def memory(values: Values, cpus: int, gpus_per_node: int) -> int:
    """In bytes, on all its nodes together. 0 is no limit."""
    if "mem" in values:
        return int(values["mem"] * nodes(values))
    if "mem-per-cpu" in values:
        return int(values["mem-per-cpu"] * cpus)
    return int(values.get("mem-per-gpu", 0) * gpus_per_node * nodes(values))


def options_in_force(spec: JobSpec) -> InForce:
    """A Slurm job's options. Where it has other CPUs, memory or resources than they ask for, they say what it has.

    Raises InvalidError for options that `sbatch` would not have taken, which a job document can hold.
    """
    assert spec.slurm
    return _in_force(spec.slurm, spec.cpus, spec.memory_bytes or 0, spec.resources)


@lru_cache(maxsize=64)  # the jobs of an array share them
def _in_force(terms: SlurmTerms, own_cpus: int, own_memory: int, counts: tuple[tuple[str, int], ...]) -> InForce:
    texts = dict(terms.options)
    asked = _read(texts)
    gpus = dict(counts).get(GPU, 0)
    if resources(asked) != dict(counts):
        _drop(texts, RESOURCE_OPTIONS)
        texts["gres"] = ",".join(f"{name}:{count}" for name, count in counts)
    if cpus(asked, gpus) != own_cpus:
        _drop(texts, CPU_OPTIONS)
        task_count = min(tasks(asked), own_cpus)
        texts |= {"nodes": str(nodes(asked)), "ntasks": str(task_count), "cpus-per-task": str(own_cpus // task_count)}
    if memory(asked, own_cpus, gpus) != own_memory:
        _drop(texts, MEMORY_OPTIONS)
        texts["mem"] = f"{math.ceil(own_memory / nodes(asked) / MEBIBYTE)}M"
    return InForce(_read(texts), texts)


def _drop(texts: dict[str, str], options: tuple[Option, ...]) -> None:
    for option in options:
        texts.pop(option.name, None)


def _read(texts: Mapping[str, str]) -> Values:
    for name in texts.keys() - OPTIONS.keys():
        raise InvalidError(f"{name[:80]!r} is not an option of sbatch")
    return {name: Given(OPTIONS[name], text).value() for name, text in texts.items()}
