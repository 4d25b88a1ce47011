"""The Network and JobFaultTolerance elements of XtreemOS."""

from typing import Any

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


def read_fault_tolerance(section: Section) -> FaultTolerance | None:
    if not section:
        return None
    initiator, parameters = section.section("Initiator"), section.section("CheckpointProtocolParameter")
    container, protocol = section.value("ContainerType"), section.value("CheckpointProtocol")
    return FaultTolerance(
        initiators=_chosen(initiator) if initiator else None,
        checkpointer=section.value("Checkpointer"),
        checkpointer_version=section.value("CheckpointerVersion"),
        container=container and container.lower().replace("cgroups", "cgroup"),
        namespaces=_chosen(section.section("ContainerParameter")),
        software_resources=_chosen(section.section("ApplicationSoftwareResources")),
        protocol=protocol and protocol.lower(),
        period_seconds=parameters.value("Periodinseconds"),
        modes=_chosen(parameters),
    )


def _chosen(section: Section) -> tuple[Any, ...]:
    return tuple(word for name, word in FLAGS.get(section.kind or "", {}).items() if section.value(name))
