"""The files that tell OpenPegasus and sfcb of the classes, and that the library serves them."""

from collections.abc import Iterable
from typing import NamedTuple

from jsim_provider import __version__
from jsim_provider.cim.mof import as_mof
from jsim_provider.cim.schema import CimClass, Schema
from jsim_provider.client.connection import NAMESPACE
from jsim_provider.cmpi.names import INDICATION_PROVIDER, LIBRARY, provider_of_class
from jsim_provider.config.cim import CimConfig
from jsim_provider.indications.events import KINDS
from jsim_provider.providers.assembly import base_class_names, configured_schema, served_classes

# PG_ProviderCapabilities.ProviderType
_PEGASUS_ROLES = {"instance": 2, "association": 3, "indication": 4, "method": 5, "query": 7}
_PEGASUS_RUNS_AS_ITSELF = 5
# OpenPegasus fails a query that spans two query providers. So only this class has one; it filters the rest itself.
_QUERIED_CLASS = "JSIM_BatchJob"


class Capability(NamedTuple):
    """What one provider does for one class."""

    provider: str
    class_name: str
    roles: list[str]


def _capabilities(served: Iterable[CimClass]) -> list[Capability]:
    """For these classes, and for the indications of their changes."""
    found = []
    for cim_class in served:
        roles = ["instance"]
        if cim_class.name == _QUERIED_CLASS:
            roles.append("query")
        if cim_class.references:
            roles.append("association")
        if cim_class.methods:
            roles.append("method")
        found.append(Capability(provider_of_class(cim_class.name), cim_class.name, roles))
    return found + [Capability(INDICATION_PROVIDER, kind, ["indication"]) for kind in KINDS]


def _instance(class_name: str, **properties: str | int | list[int] | list[str]) -> str:
    lines = [f"    {name} = {_literal(value)};" for name, value in properties.items()]
    return "\n".join([f"instance of {class_name} {{", *lines, "};", ""])


def _literal(value: str | int | list[int] | list[str]) -> str:
    """Every string here is a CIM name or a version, so none needs escaping."""
    if isinstance(value, list):
        return "{" + ", ".join(_literal(each) for each in value) + "}"
    if isinstance(value, str):
        return f'"{value}"'
    return str(value)


def _pegasus_registration(offered: list[Capability], namespace: str) -> str:
    """MOF for the server's interop namespace."""
    module = _instance(
        "PG_ProviderModule",
        Name=LIBRARY,
        Location=LIBRARY,
        Vendor="jsim",
        Version=__version__,
        InterfaceType="CMPI",
        InterfaceVersion="2.0.0",
        UserContext=_PEGASUS_RUNS_AS_ITSELF,  # never as the client, who must not read the gateway's token
    )
    providers = [
        _instance("PG_Provider", ProviderModuleName=LIBRARY, Name=name)
        for name in dict.fromkeys(each.provider for each in offered)
    ]
    classes = [
        _instance(
            "PG_ProviderCapabilities",
            ProviderModuleName=LIBRARY,
            ProviderName=each.provider,
            CapabilityID=each.class_name,
            ClassName=each.class_name,
            Namespaces=[namespace],
            ProviderType=[_PEGASUS_ROLES[role] for role in each.roles],
        )
        for each in offered
    ]
    return "\n".join([module, *providers, *classes])


def _sfcb_registration(offered: list[Capability], namespace: str) -> str:
    """Entries for its providerRegister. One group means one process, and so one Python."""
    entries = []
    for each in offered:
        roles = [role for role in each.roles if role != "query"]  # it puts queries to every instance provider
        settings = {
            "provider": each.provider,
            "location": LIBRARY,
            "group": LIBRARY,
            "type": " ".join(roles),
            "namespace": namespace,
        }
        lines = [f"   {key}: {value}" for key, value in settings.items()]
        entries.append("\n".join([f"[{each.class_name}]", *lines, "#", ""]))
    return "".join(entries)


def _sfcb_classes(schema: Schema, offered: list[Capability]) -> str:
    """sfcbrepos compiles on DMTF's schema, of which it keeps only the classes that have a subclass here."""
    base = set(base_class_names())
    own = [each for each in schema.in_dependency_order() if each.name not in base]
    anchors = [
        f"class JSIM_AnchorOf{each.class_name.removeprefix('CIM_')} : {each.class_name} {{}};\n"
        for each in offered
        if each.class_name in base
    ]
    return as_mof(schema, [], own) + "".join(anchors)


def registration_files(config: CimConfig, namespace: str) -> dict[str, str]:
    """Their contents by name, for every class that jsim serves under this configuration."""
    schema = configured_schema(config)
    offered = _capabilities(map(schema.require, served_classes(config, NAMESPACE)))
    return {
        "pegasus-classes.mof": as_mof(schema, schema.qualifiers.values(), schema.in_dependency_order()),
        "pegasus-registration.mof": _pegasus_registration(offered, namespace),
        "jsim-sfcb.mof": _sfcb_classes(schema, offered),
        "jsim-sfcb.reg": _sfcb_registration(offered, namespace),
    }
