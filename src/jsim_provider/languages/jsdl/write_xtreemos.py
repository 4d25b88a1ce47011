"""Writes the XtreemOS terms of a JobDescription, in our namespace where the paper gives none."""

from datetime import UTC, datetime

from jsim_provider.batch.calendar import DAY
from jsim_provider.batch.confinement import FaultTolerance
from jsim_provider.batch.requirements import Requirements
from jsim_provider.batch.spec import JobSpec
from jsim_provider.languages.jsdl.builder import Builder, drop_if_empty
from jsim_provider.languages.jsdl.terms import FLAGS
from jsim_provider.languages.reading import Element

_LAST_DATE = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def write_xtreemos(builder: Builder, description: Element, spec: JobSpec) -> None:
    """Append whichever of LifeTime, SchedulingHint, JobFaultTolerance, delegation and opensession the job has."""
    _lifetime(builder, description, spec)
    if spec.requirements:
        _hint(builder, description, spec.requirements)
    if spec.fault_tolerance:
        _fault_tolerance(builder, description, spec.fault_tolerance)
    builder.put(description, "jsim:delegation", spec.delegation or None)
    builder.put(description, "jsim:opensession", spec.open_session or None)


def _lifetime(builder: Builder, description: Element, spec: JobSpec) -> None:
    element = builder.section(description, "jsim:LifeTime")
    if spec.start_at is not None and 0 <= spec.start_at < _LAST_DATE:
        builder.put(element, "jsim:StartTime", datetime.fromtimestamp(spec.start_at, UTC).isoformat())
    builder.put(element, "jsim:ExecutionTime", spec.expected_seconds, ("expected_seconds",))
    constraints = builder.section(element, "jsim:Constraints")
    for window in spec.windows:
        constraint = builder.section(constraints, "jsim:Constraint")
        builder.put_each(constraint, "jsim:DayOfWeek", window.days)
        interval = builder.section(constraint, "jsim:TimeInterval")
        for tag, seconds in (("jsim:Start", window.start % DAY), ("jsim:End", window.end)):
            builder.put(interval, tag, f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}")
    drop_if_empty(constraints)
    drop_if_empty(element)


def _hint(builder: Builder, description: Element, wanted: Requirements) -> None:
    element = builder.section(description, "sdl:SchedulingHint")
    for volume in wanted.volumes:
        file_system = builder.section(element, "sdl:FileSystem", type=volume.file_system_type)
        builder.put_each(
            builder.section(file_system, "sdl:Volume", id=volume.id.strip() or "Default"),
            "sdl:File",
            volume.files,
        )
    builder.put(element, "sdl:Scheduler", wanted.scheduler)
    drop_if_empty(element)


def _fault_tolerance(builder: Builder, description: Element, wanted: FaultTolerance) -> None:
    element = builder.section(description, "jsim:JobFaultTolerance")

    def flags(name: str, chosen: tuple[str, ...]) -> Element:
        section = builder.section(element, f"jsim:{name}")
        for flag, word in FLAGS[name].items():
            builder.put(section, f"jsim:{flag}", word in chosen or None)
        return section

    if wanted.initiators is not None:
        flags("Initiator", wanted.initiators)
    builder.put(element, "jsim:Checkpointer", wanted.checkpointer)
    builder.put(element, "jsim:CheckpointerVersion", wanted.checkpointer_version)
    builder.put(element, "jsim:ContainerType", wanted.container)
    drop_if_empty(flags("ContainerParameter", wanted.namespaces))
    drop_if_empty(flags("ApplicationSoftwareResources", wanted.software_resources))
    builder.put(element, "jsim:CheckpointProtocol", wanted.protocol)
    parameters = flags("CheckpointProtocolParameter", wanted.modes)
    builder.put(parameters, "jsim:Periodinseconds", wanted.period_seconds, ("fault_tolerance", "period_seconds"))
    drop_if_empty(parameters)
