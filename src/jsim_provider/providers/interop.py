"""How the server describes itself to a console that knows nothing about it yet."""

import time
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from jsim_provider import __version__
from jsim_provider.cim.broker import broker_of
from jsim_provider.cim.limits import MAX_TIMEOUT_SECONDS
from jsim_provider.cim.provider import Provider, Request, Values
from jsim_provider.cim.writing import refuse_unused
from jsim_provider.errors import InvalidError
from jsim_provider.providers.base import HEALTHY, ON_THIS_SYSTEM

_MANAGER_CLASS, _MANAGER_NAME = "CIM_ObjectManager", "jsim"
_RUNNING = {"EnabledState": 2, **HEALTHY}
_FUNCTIONAL_GROUPS = (
    "Basic Read",
    "Basic Write",
    "Schema Manipulation",
    "Instance Manipulation",
    "Association Traversal",
    "Query Execution",
    "Qualifier Declaration",
    "Indications",
    "Pulled Read",
    "Pulled Read Count",
    "Pulled Query Execution",
)


def code_of(provider: Provider[Any], lower_name: str, word: str) -> int | None:
    """What stands for the word in a property's value map."""
    member = provider.cim_class.properties[lower_name]
    codes = dict(zip(member.qualifier("values"), member.qualifier("valuemap"), strict=True))
    if word not in codes:
        return None
    return int(codes[word])


class ObjectManagerProvider(Provider[str]):
    """CIM_ObjectManager: the server itself."""

    writable = frozenset({"GatherStatisticalData"})

    def rows(self, request: Request) -> Iterable[str]:
        """Just one."""
        return [_MANAGER_NAME]

    def columns(self) -> Mapping[str, Any]:
        """Clients read the version out of the description."""
        return {
            **ON_THIS_SYSTEM,
            "CreationClassName": _MANAGER_CLASS,
            "Name": _MANAGER_NAME,
            "ElementName": _MANAGER_NAME,
            "Description": f"jsim version {__version__}",
            "Started": True,
            **_RUNNING,
            "GatherStatisticalData": lambda _: broker_of(self.context).statistics.gathering,
        }

    async def modify(self, request: Request, row: str, changes: Values) -> None:
        """Turn the gathering of statistics on or off, until the server stops."""
        request.caller.require_administrator("turn statistics on or off")
        if changes["GatherStatisticalData"] is None:
            raise InvalidError("GatherStatisticalData can't be NULL")
        broker_of(self.context).statistics.gathering = changes["GatherStatisticalData"]


class NamespaceProvider(Provider[str]):
    """CIM_Namespace. A row is a namespace's name."""

    def rows(self, request: Request) -> Iterable[str]:
        """The built-in ones, and those that clients made."""
        return broker_of(self.context).namespaces.values()

    def columns(self) -> Mapping[str, Any]:
        """Only the name differs between them."""
        return {
            **ON_THIS_SYSTEM,
            "ObjectManagerCreationClassName": _MANAGER_CLASS,
            "ObjectManagerName": _MANAGER_NAME,
            "CreationClassName": self.cim_class.name,
            "Name": str,
            "ElementName": str,
            "ClassInfo": code_of(self, "classinfo", "Unknown"),
            "ClassType": code_of(self, "classtype", "CIM"),
        }

    async def create(self, request: Request, values: Values) -> str:
        """Make an empty namespace. Any property beside Name must have the value that it would get anyway."""
        refuse_unused(self.cim_class.name, values, self.own_columns)
        if "Name" not in values:
            raise InvalidError("A new namespace needs a Name")
        name: str = values["Name"].strip("/")
        for fixed in sorted(values.keys() - {"Name"}):
            if values[fixed] != self.read(name, fixed):
                raise InvalidError(f"{fixed} must be {self.read(name, fixed)!r}, or left out")
        await broker_of(self.context).editor.create_namespace(request, name)
        return name

    async def delete(self, request: Request, row: str) -> None:
        """Remove a namespace that a client made, if it is empty."""
        await broker_of(self.context).editor.delete_namespace(request, row)


class CommunicationMechanismProvider(Provider[str]):
    """What the server offers of CIM-XML."""

    def rows(self, request: Request) -> Iterable[str]:
        """Just one."""
        return ["cim-xml"]

    def _functional_groups(self) -> list[str]:
        broker = broker_of(self.context)
        groups = list(_FUNCTIONAL_GROUPS)
        if not broker.serving(self.namespace, broker.schema.require("CIM_IndicationSubscription")):
            groups.remove("Indications")
        return groups

    def columns(self) -> Mapping[str, Any]:
        """Codes are looked up in the class's value maps."""
        return {
            **ON_THIS_SYSTEM,
            "CreationClassName": self.cim_class.name,
            "Name": "cim-xml",
            "ElementName": f"{self.context.services.url}/cimom",
            **_RUNNING,
            "CommunicationMechanism": code_of(self, "communicationmechanism", "CIM-XML"),
            "Version": "1.0",
            "CIMXMLProtocolVersion": code_of(self, "cimxmlprotocolversion", "1.0"),
            "CIMValidated": False,
            "FunctionalProfilesSupported": lambda _: [
                code_of(self, "functionalprofilessupported", group) for group in self._functional_groups()
            ],
            "FunctionalProfileDescriptions": lambda _: self._functional_groups(),
            "MultipleOperationsSupported": False,
            "AuthenticationMechanismsSupported": [code_of(self, "authenticationmechanismssupported", "Basic")],
            "AdvertiseTypes": [code_of(self, "advertisetypes", "Not Advertised")],
            "PulledEnumerationClosureOnExceedingServerLimitsSupported": False,
            "PulledEnumerationContinuationOnErrorSupported": False,
            "PulledEnumerationMinimumOperationTimeout": 1,
            "PulledEnumerationMaximumOperationTimeout": MAX_TIMEOUT_SECONDS,
            "PulledEnumerationNoOperationTimeoutSupported": False,
        }


class StatisticsProvider(Provider[str]):
    """A row is the name of an operation that has been asked for."""

    def rows(self, request: Request) -> Iterable[str]:
        """Only those that were asked for while statistics were gathered."""
        return list(broker_of(self.context).statistics.operations)

    def columns(self) -> Mapping[str, Any]:
        """Parsing counts as the object manager's time, and all the rest as the provider's."""
        statistics = broker_of(self.context).statistics
        totals, other = statistics.operations, code_of(self, "operationtype", "Other")
        return {
            "InstanceID": "jsim:{}".format,
            "ElementName": str,
            "OperationType": lambda name: code_of(self, "operationtype", name) or other,
            "OtherOperationType": self._other_type,
            "NumberOfOperations": lambda name: totals[name].count,
            "CimomElapsedTime": lambda name: timedelta(seconds=totals[name].parsing_seconds),
            "ProviderElapsedTime": lambda name: timedelta(seconds=totals[name].answering_seconds),
            "RequestSize": lambda name: totals[name].request_bytes,
            "ResponseSize": lambda name: totals[name].response_bytes,
            "StartStatisticTime": statistics.since,
            "StatisticTime": lambda _: time.time(),
        }

    def _other_type(self, name: str) -> str | None:
        if code_of(self, "operationtype", name):
            return None
        return name
