"""The profiles that the server advertises (DSP1033), and what its queries can do."""

from collections.abc import Iterable, Mapping
from typing import Any

from jsim_provider.cim.association import Association
from jsim_provider.cim.broker import broker_of
from jsim_provider.cim.provider import Method, Provider, Reference, Request, Values, rows_of
from jsim_provider.cim.traversal import Route, traverse
from jsim_provider.providers.interop import code_of


class ProfileProvider(Provider[Values]):
    """A row is one of the `profiles` of its registration."""

    def rows(self, request: Request) -> Iterable[Values]:
        """The same for every caller."""
        profiles: list[Values] = self.context.options["profiles"]
        return profiles

    def columns(self) -> Mapping[str, Any]:
        """The organization is named as in the class's value map."""
        return {
            "InstanceID": lambda row: f"jsim:{row['organization']}+{row['label']}+{row['version']}",
            "ElementName": lambda row: row["label"],
            "RegisteredOrganization": lambda row: code_of(self, "registeredorganization", row["organization"]),
            "RegisteredName": lambda row: row["name"],
            "RegisteredVersion": lambda row: row["version"],
            "SpecificationType": code_of(self, "specificationtype", "Profile"),
            "AdvertiseTypes": [code_of(self, "advertisetypes", "Not Advertised")],
        }

    def methods(self) -> Mapping[str, Method[Values]]:
        """GetCentralInstances, for clients that don't follow the association."""
        return {"GetCentralInstances": self._central_instances}

    async def _central_instances(self, request: Request, row: Values, arguments: Values) -> Values:
        route = Route("CIM_ElementConformsToProfile", role="ConformantStandard")
        path = Reference(self, row).path()
        scans = traverse(broker_of(self.context), request, self.namespace, path, route, to_far_end=True)
        return {"CentralInstances": list(rows_of(scans))}


class ConformanceProvider(Association):
    """Joins the profile whose label is the `profile` of its registration to every instance at the other end."""

    def joins(self, first: Values, second: Any) -> bool:
        """Whether this is the registration's profile."""
        return bool(first["label"] == self.context.options["profile"])


class OwnRegistrationProvider(ConformanceProvider):
    """Profile Registration's central instance is its own registration.

    The other profiles reach it by CIM_ReferencedProfile, so that conformance leads from them only to their services.
    """

    def joins(self, first: Values, second: Values) -> bool:
        """Whether both ends are the registration's profile."""
        return first is second and super().joins(first, second)


class ReferencedProfileProvider(Association):
    """A profile, then one that builds on it."""

    def joins(self, first: Values, second: Values) -> bool:
        """Whether the second builds on the first."""
        return first["label"] in second["builds_on"]


class QueryCapabilitiesProvider(Provider[str]):
    """What queries and indication filters may use of CQL."""

    def rows(self, request: Request) -> Iterable[str]:
        """One, for all namespaces."""
        return ["queries"]

    def columns(self) -> Mapping[str, Any]:
        """Only features that are there in full are listed."""
        return {
            "InstanceID": "jsim:QueryCapabilities",
            "ElementName": "jsim queries",
            "CQLFeatures": [code_of(self, "cqlfeatures", "Basic Query")],
            "XPathFeatures": None,
        }
