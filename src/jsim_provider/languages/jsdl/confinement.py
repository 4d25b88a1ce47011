"""The Network and JobFaultTolerance elements of XtreemOS."""

from typing import Any

from jsim_provider.batch.checkpoints import CRIU, checkpointer_of, uses_ipc
from jsim_provider.batch.confinement import FaultTolerance, NetworkRule
from jsim_provider.languages.jsdl.section import Section
from jsim_provider.languages.jsdl.terms import FLAGS
from jsim_provider.languages.reading import invalid, loose_text


def read_network(resources: Section) -> tuple[NetworkRule, ...] | None:
    """An empty Network allows nothing."""
    networks = resources.sections("Network")
    for network in networks:
        if loose_text(network.element):
            raise invalid(network.element, "must hold Netmask, Ports or Proto, not text")
    rules = tuple(
        NetworkRule(
            network.values("Netmask", index),
            tuple(span for spans in network.values("Ports") for span in spans),
            network.values("Proto"),
        )
        for index, network in enumerate(each for each in networks if each.leaves)
    )
    return rules if networks else None


def read_fault_tolerance(section: Section, has_firewall: bool) -> FaultTolerance | None:
    if not section:
        return None
    initiator, parameters = section.section("Initiator"), section.section("CheckpointProtocolParameter")
    container, protocol = section.value("ContainerType"), section.value("CheckpointProtocol")
    namespaces = section.section("ContainerParameter")
    wanted = FaultTolerance(
        initiators=_chosen(initiator) if initiator else None,
        checkpointer=section.value("Checkpointer"),
        checkpointer_version=section.value("CheckpointerVersion"),
        container=container and container.lower().replace("cgroups", "cgroup"),
        namespaces=_chosen(namespaces),
        software_resources=_chosen(section.section("ApplicationSoftwareResources")),
        protocol=protocol and protocol.lower(),
        period_seconds=parameters.value("Periodinseconds"),
        modes=_chosen(parameters),
    )
    _warn_of_overruled(namespaces, wanted, has_firewall)
    return wanted


def _warn_of_overruled(namespaces: Section, wanted: FaultTolerance, has_firewall: bool) -> None:
    needed_by = dict.fromkeys(["NetworkNS", "PidNS"] * has_firewall, "Network")
    if checkpointer_of(wanted) == CRIU:
        needed_by |= dict.fromkeys(["PidNS"] + ["IpcNS"] * uses_ipc(wanted), "CRIU")
    for name, reason in needed_by.items():
        for leaf in namespaces.all(name):
            if not leaf.value:
                namespaces.reading.warn(
                    leaf.element, f"the job gets its {name} all the same, because {reason} needs it"
                )


def _chosen(section: Section) -> tuple[Any, ...]:
    return tuple(word for name, word in FLAGS.get(section.kind or "", {}).items() if section.value(name))
