"""Writes the Resources element."""

from jsim_provider.batch.requirements import Bound, Requirements, Span
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.sweep import Path
from jsim_provider.languages.jsdl.builder import Builder, drop_if_empty, nc_name
from jsim_provider.languages.jsdl.formats import ARCHITECTURES
from jsim_provider.languages.jsdl.terms import JSDL_TERMS
from jsim_provider.languages.reading import Element

_SYSTEMS = {name.lower(): name for name in ("LINUX", "MACOS", "FreeBSD", "NetBSD", "OpenBSD", "Solaris", "AIX")}


def write_resources(builder: Builder, description: Element, spec: JobSpec) -> None:
    wanted = spec.requirements or Requirements()
    element = builder.section(description, "jsdl:Resources")
    if wanted.candidate_hosts:
        hosts = builder.section(element, "jsdl:CandidateHosts")
        builder.put_each(hosts, "jsdl:HostName", wanted.candidate_hosts, "requirements", "candidate_hosts")
    for name, file_system in {nc_name(each.name): each for each in spec.file_systems}.items():
        section = builder.section(element, "jsdl:FileSystem", name=name)
        builder.put(section, "jsdl:FileSystemType", file_system.type)
        builder.put(section, "jsdl:MountPoint", file_system.mount_point)
        _demand(builder, section, wanted, "DiskSpace", file_system.name)
    builder.put(element, "jsdl:ExclusiveExecution", spec.exclusive or None, ("exclusive",))
    _platform(builder, element, wanted)
    # JSDL cannot have fewer hosts than the processes need, or fewer CPUs than hosts.
    host_count = max(wanted.host_count, spec.parallel.least_hosts if spec.parallel else 1)
    cpus = max(spec.cpus, host_count)
    for term in JSDL_TERMS["Resources"]:
        if term.name == "TotalCPUCount" and (cpus != 1 or spec.parallel or spec.sweep):
            builder.put(builder.section(element, "jsdl:TotalCPUCount"), "jsdl:Exact", cpus, ("cpus",))
        elif term.name == "TotalResourceCount" and host_count != 1:
            builder.put(builder.section(element, "jsdl:TotalResourceCount"), "jsdl:Exact", host_count)
        else:
            _demand(builder, element, wanted, term.name, None)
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
        name = wanted.architecture if wanted.architecture in ARCHITECTURES else "other"
        builder.put(builder.section(resources, "jsdl:CPUArchitecture"), "jsdl:CPUArchitectureName", name)


def _demand(builder: Builder, parent: Element, wanted: Requirements, quantity: str, file_system: str | None) -> None:
    for index, demand in enumerate(wanted.demands):
        if (demand.quantity, demand.file_system) == (quantity, file_system):
            prefix = "jsim" if quantity in ("Uptime", "IdlePercentage") else "jsdl"
            element = builder.section(parent, f"{prefix}:{quantity}")
            _spans(builder, element, demand.spans, ("requirements", "demands", index, "spans"))
            return


def _spans(builder: Builder, element: Element, spans: tuple[Span, ...], path: Path) -> None:
    def put(parent: Element, name: str, bound: Bound, *place: int | str, epsilon: float | None = None) -> None:
        attributes = {"exclusiveBound": (bound.exclusive and name != "Exact") or None, "epsilon": epsilon}
        attributes["jsim:tolerance"] = bound.tolerance
        builder.put(parent, f"jsdl:{name}", bound.value, (*path, *place, "value") if place else (), **attributes)

    # The schema fixes the order of the forms, and allows one of each open-ended one.
    numbered = list(enumerate(spans))
    for index, bound in [(n, span.upper) for n, span in numbered if span.upper and not span.lower][:1]:
        put(element, "UpperBoundedRange", bound, index, "upper")
    open_above = [(n, span.lower, span.epsilon) for n, span in numbered if span.lower and not span.upper]
    for index, bound in [(n, lower) for n, lower, epsilon in open_above if epsilon is None][:1]:
        put(element, "LowerBoundedRange", bound, index, "lower")
    for index, bound, epsilon in open_above:
        if epsilon is not None:
            put(element, "Exact", bound, index, "lower", epsilon=epsilon or None)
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
        builder.put_each(element, "net:Netmask", rule.netmasks, "network", index, "netmasks")
        ports = ",".join(str(first) if first == last else f"{first}-{last}" for first, last in rule.ports)
        builder.put(element, "net:Ports", ports or None)
        builder.put_each(element, "net:Proto", tuple(protocol.upper() for protocol in rule.protocols))
