"""Writes the Resources element."""

from jsim_provider.batch.network import format_ports
from jsim_provider.batch.requirements import Bound, Requirements, Span
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.sweep import Path
from jsim_provider.languages.jsdl.builder import Builder, drop_if_empty, nc_name
from jsim_provider.languages.jsdl.formats import ARCHITECTURES
from jsim_provider.languages.jsdl.terms import JSDL_TERMS
from jsim_provider.languages.reading import Element

_SYSTEMS = {name.lower(): name for name in ("LINUX", "MACOS", "FreeBSD", "NetBSD", "OpenBSD", "Solaris", "AIX")}
_PREFIXES = {"Uptime": "jsim", "IdlePercentage": "jsim"}  # of the quantities that JSDL lacks


def write_resources(builder: Builder, description: Element, spec: JobSpec) -> None:
    """Append what the job asks of its hosts, in the schema's order; nothing if it asks for nothing."""
    wanted = spec.requirements or Requirements()
    element = builder.section(description, "jsdl:Resources")
    if wanted.candidate_hosts:
        hosts = builder.section(element, "jsdl:CandidateHosts")
        builder.put_each(hosts, "jsdl:HostName", wanted.candidate_hosts, path=("requirements", "candidate_hosts"))
    for name, file_system in {nc_name(each.name): each for each in spec.file_systems}.items():
        section = builder.section(element, "jsdl:FileSystem", name=name)
        builder.put(section, "jsdl:FileSystemType", file_system.type)
        builder.put(section, "jsdl:MountPoint", file_system.mount_point)
        _demand(builder, section, wanted, quantity="DiskSpace", file_system=file_system.name)
    builder.put(element, "jsdl:ExclusiveExecution", spec.exclusive or None, ("exclusive",))
    _platform(builder, element, wanted)
    # JSDL cannot have fewer hosts than the processes need, or fewer CPUs than hosts.
    host_count = max(wanted.host_count, 1)
    if spec.parallel:
        host_count = max(wanted.host_count, spec.parallel.least_hosts)
    cpus = max(spec.cpus, host_count)
    for term in JSDL_TERMS["Resources"]:
        if term.name == "TotalCPUCount" and (cpus != 1 or spec.parallel or spec.sweep):
            builder.put(builder.section(element, "jsdl:TotalCPUCount"), "jsdl:Exact", cpus, ("cpus",))
        elif term.name == "TotalResourceCount" and host_count != 1:
            builder.put(builder.section(element, "jsdl:TotalResourceCount"), "jsdl:Exact", host_count)
        else:
            _demand(builder, element, wanted, quantity=term.name, file_system=None)
    _network(builder, element, spec)
    drop_if_empty(element)


def _platform(builder: Builder, resources: Element, wanted: Requirements) -> None:
    system = builder.section(resources, "jsdl:OperatingSystem")
    if wanted.operating_system is not None:
        name = _SYSTEMS.get(wanted.operating_system.lower(), "other")
        builder.put(builder.section(system, "jsdl:OperatingSystemType"), "jsdl:OperatingSystemName", name)
    builder.put(system, "jsdl:OperatingSystemVersion", wanted.operating_system_version)
    drop_if_empty(system)
    if wanted.architecture is not None:
        name = wanted.architecture
        if name not in ARCHITECTURES:
            name = "other"
        builder.put(builder.section(resources, "jsdl:CPUArchitecture"), "jsdl:CPUArchitectureName", name)


def _demand(builder: Builder, parent: Element, wanted: Requirements, quantity: str, file_system: str | None) -> None:
    for index, demand in enumerate(wanted.demands):
        if (demand.quantity, demand.file_system) == (quantity, file_system):
            prefix = _PREFIXES.get(quantity, "jsdl")
            element = builder.section(parent, f"{prefix}:{quantity}")
            _spans(builder, element, demand.spans, ("requirements", "demands", index, "spans"))
            return


def _spans(builder: Builder, element: Element, spans: tuple[Span, ...], path: Path) -> None:
    def put(parent: Element, name: str, bound: Bound, *, at: Path = (), epsilon: float | None = None) -> None:
        attributes: dict[str, object] = {}
        if bound.exclusive and name != "Exact":
            attributes["exclusiveBound"] = True
        attributes["epsilon"] = epsilon
        attributes["jsim:tolerance"] = bound.tolerance
        builder.put(parent, f"jsdl:{name}", bound.value, at, **attributes)

    # The schema fixes the order of the forms, and allows one of each open-ended one.
    for index, span in enumerate(spans):
        if span.upper and not span.lower:
            put(element, "UpperBoundedRange", span.upper, at=(*path, index, "upper", "value"))
            break
    for index, span in enumerate(spans):
        if span.lower and not span.upper and span.epsilon is None:
            put(element, "LowerBoundedRange", span.lower, at=(*path, index, "lower", "value"))
            break
    for index, span in enumerate(spans):
        if span.lower and not span.upper and span.epsilon is not None:
            put(element, "Exact", span.lower, at=(*path, index, "lower", "value"), epsilon=span.epsilon or None)
    for span in spans:
        if span.lower and span.upper:
            both = builder.section(element, "jsdl:Range")
            put(both, "LowerBound", span.lower)
            put(both, "UpperBound", span.upper)


def _network(builder: Builder, resources: Element, spec: JobSpec) -> None:
    if spec.network == ():
        builder.section(resources, "net:Network")
    for index, rule in enumerate(spec.network or ()):
        element = builder.section(resources, "net:Network")
        builder.put_each(element, "net:Netmask", rule.netmasks, path=("network", index, "netmasks"))
        ports = ",".join(format_ports(first, last) for first, last in rule.ports)
        builder.put(element, "net:Ports", ports or None)
        builder.put_each(element, "net:Proto", tuple(protocol.upper() for protocol in rule.protocols))
