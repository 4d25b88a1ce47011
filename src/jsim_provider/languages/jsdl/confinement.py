"""The Network and JobFaultTolerance elements of XtreemOS."""

from itertools import chain
from typing import Any

from jsim_provider.batch.checkpoints import CRIU, checkpointer_of, uses_ipc
from jsim_provider.batch.confinement import FaultTolerance, NetworkRule
from jsim_provider.languages.jsdl.section import Section
from jsim_provider.languages.jsdl.terms import FLAGS
from jsim_provider.languages.reading import invalid, loose_text


def read_network(resources: Section) -> tuple[NetworkRule, ...] | None:
    """The job's firewall, or None if it asks for none. An empty Network allows nothing."""
    networks = resources.sections("Network")
    if not networks:
        return None
    for network in networks:
        if loose_text(network.element):
            raise invalid(network.element, "must hold Netmask, Ports or Proto, not text")
    filled = [network for network in networks if network.leaves]
    return tuple(_network_rule(network, index) for index, network in enumerate(filled))


def _network_rule(network: Section, index: int) -> NetworkRule:
    return NetworkRule(
        netmasks=network.values("Netmask", index),
        ports=tuple(chain.from_iterable(network.values("Ports"))),
        protocols=network.values("Proto"),
    )


def read_fault_tolerance(section: Section, has_firewall: bool) -> FaultTolerance | None:
    """What JobFaultTolerance asks for, or None without one. Warns of namespaces that cannot be declined."""
    if not section:
        return None
    initiator = section.section("Initiator")
    parameters = section.section("CheckpointProtocolParameter")
    container = section.value("ContainerType")
    if container:
        container = container.lower().replace("cgroups", "cgroup")
    protocol = section.value("CheckpointProtocol")
    if protocol:
        protocol = protocol.lower()
    namespaces = section.section("ContainerParameter")
    initiators = None
    if initiator:
        initiators = _chosen(initiator)
    wanted = FaultTolerance(
        initiators=initiators,
        checkpointer=section.value("Checkpointer"),
        checkpointer_version=section.value("CheckpointerVersion"),
        container=container,
        namespaces=_chosen(namespaces),
        software_resources=_chosen(section.section("ApplicationSoftwareResources")),
        protocol=protocol,
        period_seconds=parameters.value("Periodinseconds"),
        modes=_chosen(parameters),
    )
    _warn_of_overruled(namespaces, wanted, has_firewall)
    return wanted


def _warn_of_overruled(namespaces: Section, wanted: FaultTolerance, has_firewall: bool) -> None:
    needed_by = {}
    if has_firewall:
        needed_by["NetworkNS"] = "Network"
        needed_by["PidNS"] = "Network"
    if checkpointer_of(wanted) == CRIU:
        needed_by["PidNS"] = "CRIU"
        if uses_ipc(wanted):
            needed_by["IpcNS"] = "CRIU"
    for name, reason in needed_by.items():
        for leaf in namespaces.all(name):
            if not leaf.value:
                namespaces.reading.warn(
                    leaf.element, f"the job gets its {name} all the same, because {reason} needs it"
                )


def _chosen(section: Section) -> tuple[Any, ...]:
    return tuple(word for name, word in FLAGS.get(section.kind or "", {}).items() if section.value(name))
