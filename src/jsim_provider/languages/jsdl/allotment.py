"""How many CPUs and hosts a job gets, and how much CPU time, from its ranges and its SPMD counts."""

import math
from typing import Any, NamedTuple

from msgspec.structs import replace

from jsim_provider.batch.application import Parallel
from jsim_provider.batch.values import LARGEST_INTEGER
from jsim_provider.languages.jsdl.ranges import greatest, least_whole, read_spans
from jsim_provider.languages.jsdl.section import Binding, Section, attribute
from jsim_provider.languages.reading import XML_SPACE, invalid

_COUNTS = ("TotalCPUCount", "IndividualCPUCount", "TotalResourceCount")
_LARGEST_COUNT = 2**53  # ranges hold doubles
_LEAST = ("Exact", "LowerBoundedRange")
_PROCESSES = ("parallel", "processes")
_THREADS = ("parallel", "threads")


class Allotment(NamedTuple):
    """What a job reserves, and its SPMD counts once those that follow the count of CPUs are filled in."""

    cpus: int
    hosts: int
    parallel: Parallel | None


def allot(resources: Section, program: Section, parallel: Parallel | None) -> Allotment:
    """The fewest hosts and CPUs that satisfy every count."""
    sections = {name: resources.section(name) for name in _COUNTS if resources.all(name)}
    if not sections and parallel is None:
        return Allotment(cpus=1, hosts=1, parallel=None)
    cpus, hosts = _least_cpus_and_hosts(sections, program, parallel or Parallel(""))
    _bind_cpus(program, sections, parallel)
    if parallel is not None:
        actual: dict[str, Any] = {}
        if _follows(program, "NumberOfProcesses", "actualTotalCPUCount"):
            actual["processes"] = cpus
        if _follows(program, "ThreadsPerProcess", "actualIndividualCPUCount"):
            actual["threads"] = cpus // hosts
        if actual:
            program.bindings.unbind(("cpus",), _PROCESSES, _THREADS)
            parallel = replace(parallel, **actual)
    return Allotment(cpus, hosts, parallel)


def _least_cpus_and_hosts(sections: dict[str, Section], program: Section, shape: Parallel) -> tuple[int, int]:
    spans = {name: read_spans(section) for name, section in sections.items()}

    def least(name: str, floor: int) -> int:
        number: int | None = floor
        if name in spans:
            number = least_whole(spans[name], floor)
        if number is None or number > _LARGEST_COUNT:
            element = sections.get(name, program).element
            raise invalid(element, f"allows no usable whole number of {floor} or more", name)
        return number

    if "TotalCPUCount" in spans:
        cpus = least("TotalCPUCount", 1)
    else:
        cpus = least("TotalCPUCount", (shape.processes or 1) * (shape.threads or 1))
    hosts = shape.least_hosts
    if "IndividualCPUCount" in spans:
        most_on_one = max(greatest(spans["IndividualCPUCount"], whole=True), 1)
        hosts = max(hosts, math.ceil(cpus / most_on_one))
    hosts = least("TotalResourceCount", hosts)
    cpus_of_hosts = least("IndividualCPUCount", 1) * hosts
    return least("TotalCPUCount", max(cpus, cpus_of_hosts)), hosts


def cpu_limit(resources: Section, hosts: int, milliseconds: int | None) -> int | None:
    """The lowest of CPUTimeLimit and the tops of the ranges of CPU time."""
    for name, factor in (("TotalCPUTime", 1), ("IndividualCPUTime", hosts)):
        section = resources.section(name)
        if not section:
            continue
        top = greatest(read_spans(section), whole=False) * factor * 1000
        if top > LARGEST_INTEGER:
            resources.reading.warn(section.element, f"{name} has no upper bound, so it sets no limit")
            continue
        resources.bindings.unbind(("cpu_milliseconds",))
        if milliseconds is None and factor == 1:
            _bind_only_bound(section, ("Exact", "UpperBoundedRange"), field="cpu_milliseconds", type="CPU time")
        if milliseconds is None or round(top) < milliseconds:
            milliseconds = round(top)
    return milliseconds


def _follows(program: Section, name: str, flag: str) -> bool:
    return any(attribute(leaf.element, flag, "boolean") for leaf in program.all(name))


def _bind_cpus(program: Section, sections: dict[str, Section], parallel: Parallel | None) -> None:
    """Let a sweep change a count only where `cpus` is that very number, or does not depend on it."""
    bindings = program.bindings
    if parallel is None:
        if len(sections) == 1 and "TotalResourceCount" not in sections:
            _bind_only_bound(next(iter(sections.values())), _LEAST, field="cpus", type="count")
    elif parallel.processes_per_host or sections.keys() - {"TotalCPUCount"}:
        bindings.unbind(_PROCESSES, _THREADS, ("parallel", "processes_per_host"))
    elif sections:
        _bind_only_bound(sections["TotalCPUCount"], _LEAST, field="cpus", type="count")
    elif parallel.processes and parallel.threads:
        bindings.unbind(_PROCESSES, _THREADS)
    else:
        binding = bindings.by_path.get(_PROCESSES) or bindings.by_path.get(_THREADS)
        if binding:
            bindings.bind(("cpus",), binding)


def _bind_only_bound(section: Section, names: tuple[str, ...], field: str, type: str) -> None:
    for name in names:
        for leaf in section.all(name):
            if len(section.element) == 1 and set(leaf.element.keys()) <= {XML_SPACE}:
                section.bindings.bind((field,), Binding(leaf.element, type))
