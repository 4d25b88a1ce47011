"""The Resources element, as requirements of the host."""

from typing import Any, get_args

from jsim_provider.batch.application import FileSystem
from jsim_provider.batch.requirements import Demand, Quantity, Requirements, Volume
from jsim_provider.languages.jsdl.ranges import read_spans
from jsim_provider.languages.jsdl.section import Section, attribute
from jsim_provider.languages.reading import invalid

_QUANTITIES = get_args(Quantity)
_NO_REQUIREMENTS = Requirements()


def read_resources(description: Section, resources: Section, host_count: int) -> dict[str, Any]:
    """The fields of the JobSpec that say which hosts will do. Counts of CPUs are `allot`'s."""
    demands: list[Demand] = []
    for quantity in _QUANTITIES:
        if quantity == "IdlePercentage":
            demands += [_idle_percentage(section) for section in resources.sections(quantity)]
        elif quantity in resources.leaves:
            demands.append(Demand(quantity, read_spans(resources.section(quantity), len(demands))))

    file_systems: dict[str, FileSystem] = {}
    for section in resources.sections("FileSystem"):
        name = attribute(section.element, "name", "name", required=True)
        if name in file_systems:
            raise invalid(section.element, f"{name} is defined twice")
        file_systems[name] = FileSystem(name, section.value("MountPoint"), section.value("FileSystemType"))
        space = section.section("DiskSpace")
        if space:
            demands.append(Demand("DiskSpace", read_spans(space, len(demands)), name))

    system = resources.section("OperatingSystem")
    hint = _scheduling_hint(description, resources)
    requirements = Requirements(
        candidate_hosts=resources.section("CandidateHosts").values("HostName"),
        operating_system=system.section("OperatingSystemType").value("OperatingSystemName"),
        operating_system_version=system.value("OperatingSystemVersion"),
        architecture=resources.section("CPUArchitecture").value("CPUArchitectureName"),
        host_count=host_count,
        demands=tuple(demands),
        volumes=_volumes(hint),
        scheduler=hint.value("Scheduler"),
    )
    return {
        "requirements": _unless_empty(requirements),
        "file_systems": tuple(file_systems.values()),
        "exclusive": bool(resources.value("ExclusiveExecution")),
    }


def _unless_empty(requirements: Requirements) -> Requirements | None:
    if requirements == _NO_REQUIREMENTS:
        return None
    return requirements


def _scheduling_hint(description: Section, resources: Section) -> Section:
    """It may stand in either parent, or be absent."""
    hints = description.sections("SchedulingHint") + resources.sections("SchedulingHint")
    if len(hints) > 1:
        raise invalid(hints[1].element, "may appear only once")
    if hints:
        return hints[0]
    return description.section("SchedulingHint")


def _idle_percentage(section: Section) -> Demand:
    spans = read_spans(section)
    for span in spans:
        if any(bound and bound.value > 100 for bound in (span.lower, span.upper)):
            raise invalid(section.element, "must be 0 to 100")
    return Demand("IdlePercentage", spans)


def _volumes(hint: Section) -> tuple[Volume, ...]:
    volumes = []
    for file_system in hint.sections("FileSystem"):
        for volume in file_system.sections("Volume"):
            volume_id = attribute(volume.element, "id", "name", required=True)
            volumes.append(Volume(volume_id, attribute(file_system.element, "type"), volume.values("File")))
    return tuple(volumes)
