"""A JobSpec as JSDL that is valid against OGF's schemas and reads back equal."""

from copy import deepcopy
from datetime import UTC
from typing import Any

from lxml import etree
from msgspec.structs import replace

from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.sweep import Path
from jsim_provider.languages.jsdl.builder import Builder, drop_if_empty, nc_name
from jsim_provider.languages.jsdl.fields import field_text
from jsim_provider.languages.jsdl.reader import read_jsdl
from jsim_provider.languages.jsdl.terms import JSDL_TERMS, RLIMITS
from jsim_provider.languages.jsdl.write_resources import write_resources
from jsim_provider.languages.jsdl.write_sweep import write_sweep
from jsim_provider.languages.jsdl.write_xtreemos import write_xtreemos
from jsim_provider.languages.reading import Element, Reading


def write_jsdl(spec: JobSpec) -> bytes:
    """A document that reads back as this spec, passwords included, but for the warnings about its own document.

    Raises DocumentError for a spec that no job could have.
    """
    spec = replace(spec, warnings=())
    builder = Builder()
    description = builder.section(builder.root, "jsdl:JobDescription")
    _identification(builder, description, spec)
    _application(builder, description, spec)
    write_resources(builder, description, spec)
    _staging(builder, description, spec)
    write_xtreemos(builder, description, spec)
    if spec.sweep:
        write_sweep(builder, spec.sweep)

    # Whatever the terms above failed to say, or to say exactly, shows when they are read back.
    said = read_jsdl(deepcopy(builder.root), Reading(0, UTC))
    for name in spec.__struct_fields__:
        if getattr(said, name) != getattr(spec, name):
            builder.put(description, "jsim:Field", field_text(getattr(spec, name)), name=name)
    etree.cleanup_namespaces(builder.root)
    return etree.tostring(builder.root, encoding="UTF-8", xml_declaration=True, pretty_print=True)


def _identification(builder: Builder, description: Element, spec: JobSpec) -> None:
    element = builder.section(description, "jsdl:JobIdentification")
    builder.put(element, "jsdl:JobName", spec.name, ("name",))
    builder.put(element, "jsdl:Description", spec.description, ("description",))
    builder.put_each(element, "jsdl:JobAnnotation", spec.annotations, path=("annotations",))
    builder.put_each(element, "jsdl:JobProject", spec.projects, path=("projects",))
    drop_if_empty(element)


def _application(builder: Builder, description: Element, spec: JobSpec) -> None:
    element = builder.section(description, "jsdl:Application")
    if spec.application:
        builder.put(element, "jsdl:ApplicationName", spec.application.name, ("application", "name"))
        builder.put(element, "jsdl:ApplicationVersion", spec.application.version, ("application", "version"))
    if spec.parallel:
        program = builder.section(element, "spmd:SPMDApplication")
        _command(builder, program, spec)
        builder.put(program, "posix:UserName", spec.user_name)
        builder.put(program, "spmd:NumberOfProcesses", spec.parallel.processes, ("parallel", "processes"))
        builder.put(program, "spmd:ProcessesPerHost", spec.parallel.processes_per_host)
        builder.put(program, "spmd:ThreadsPerProcess", spec.parallel.threads, ("parallel", "threads"))
        builder.put(program, "spmd:SPMDVariation", spec.parallel.variation)
        _limits(builder, program, spec)  # this schema has room for them only at the end
    else:
        program = builder.section(element, "posix:POSIXApplication")
        _command(builder, program, spec)
        _limits(builder, program, spec)
        builder.put(program, "posix:UserName", spec.user_name)
    builder.put(program, "posix:GroupName", spec.group_name)
    drop_if_empty(program)
    builder.put(element, "jsim:inout", spec.inout)
    builder.put(element, "jsim:x11", spec.x11 or None)
    drop_if_empty(element)


def _command(builder: Builder, program: Element, spec: JobSpec) -> None:
    anchors = {(str(anchor.field), anchor.index): nc_name(anchor.file_system) for anchor in spec.anchors}
    for term in JSDL_TERMS["program"]:
        if "filesystemname" not in term.attributes:
            continue
        field = str(term.field).removesuffix(".*")
        values: Any = getattr(spec, field)
        if not term.repeats:
            values = [values or None]
        for index, value in enumerate(values):
            attributes = {"filesystemName": anchors.get((field, index))}
            if field == "environment":
                name, _, value = value.partition(b"=")
                attributes["name"] = nc_name(name.decode(errors="replace"))
            elif value is None and attributes["filesystemName"]:
                value = b""
            path: Path = (field,)
            if term.repeats:
                path = (field, index)
            builder.put(program, f"posix:{term.name}", value, path, **attributes)


def _limits(builder: Builder, program: Element, spec: JobSpec) -> None:
    cpu_seconds = None
    if spec.cpu_milliseconds is not None:
        cpu_seconds = (spec.cpu_milliseconds + 999) // 1000  # rounded up
    rlimits = {str(limit.name): (limit.value, ("rlimits", index, "value")) for index, limit in enumerate(spec.rlimits)}
    limits: dict[str, tuple[int | None, Path]] = {
        "WallTimeLimit": (spec.wall_seconds, ("wall_seconds",)),
        "MemoryLimit": (spec.memory_bytes, ("memory_bytes",)),
        "CPUTimeLimit": (cpu_seconds, ("cpu_milliseconds",)),
        **{term: rlimits[name] for term, name in RLIMITS.items() if name in rlimits},
    }
    for term in JSDL_TERMS["program"]:
        if term.name in limits:
            builder.put(program, f"posix:{term.name}", *limits[term.name])


def _staging(builder: Builder, description: Element, spec: JobSpec) -> None:
    for index, file in enumerate(spec.transfers):
        element = builder.section(description, "jsdl:DataStaging")
        builder.put(element, "jsdl:FileName", file.name, ("transfers", index, "name"))
        builder.put(element, "jsdl:FilesystemName", nc_name(file.file_system))
        builder.put(element, "jsdl:CreationFlag", file.creation, ("transfers", index, "creation"))
        builder.put(element, "jsdl:DeleteOnTermination", file.delete_on_termination)
        for tag, field, uris in (("Source", "sources", file.sources), ("Target", "targets", file.targets)):
            if uris:
                end = builder.section(element, f"jsdl:{tag}")
                builder.put(end, "jsdl:URI", uris[0], ("transfers", index, field, 0))
        if not file.sources:
            builder.put(element, "jsim:InlineData", file.content)
        if file.credential:
            token = builder.section(builder.section(element, "ac:Credential"), "wsse:UsernameToken")
            builder.put(token, "wsse:Username", file.credential.user)
            builder.put(token, "wsse:Password", file.credential.password)
