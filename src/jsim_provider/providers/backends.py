"""Backends, and the other servers that queues forward to."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from jsim_provider.backends.forward.route import routes_of
from jsim_provider.backends.remote import server_identity
from jsim_provider.batch.notation import Target
from jsim_provider.cim.association import Pair
from jsim_provider.cim.provider import Method, Request, Values
from jsim_provider.engine import QueueView
from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.providers.base import HEALTHY, SYSTEM_CLASS, EngineAssociation, EngineProvider

_ERROR = 6  # OperationalStatus
_OTHER_PROTOCOL = 1


class _Declaration(NamedTuple):
    name: str
    description: str
    features: list[str]
    is_loaded: bool


def _operational_status(backend: _Declaration) -> Any:
    if backend.is_loaded:
        return HEALTHY["OperationalStatus"]
    return [_ERROR]


class BackendProvider(EngineProvider[_Declaration]):
    """JSIM_Backend: one for each backend that is installed, whether or not it can be loaded."""

    def rows(self, request: Request) -> Iterable[_Declaration]:
        """Listing them loads each."""
        return map(self._declaration, self.engine.backends.names)

    def _declaration(self, name: str) -> _Declaration:
        try:
            backend = self.engine.backends.require(name)
            return _Declaration(name, backend.description, sorted(backend.features), True)
        except Exception as error:  # anyone's code has run
            return _Declaration(name, str(error), [], False)

    def columns(self) -> Mapping[str, Any]:
        """One that can't be loaded has the reason as its description."""
        return {
            "Name": lambda row: row.name,
            "ElementName": lambda row: row.name,
            "Description": lambda row: row.description,
            "Features": lambda row: row.features,
            "OperationalStatus": _operational_status,
        }

    def methods(self) -> Mapping[str, Method[_Declaration]]:
        """Those that a server calls which forwards to this one."""
        return {
            "CheckRoute": self._check_route,
            "DescribeSite": self._describe_site,
            "MakeOffer": self._make_offer,
            "SettleRequest": self._settle_request,
            "WithdrawJob": self._withdraw_job,
            "DepartJob": self._depart_job,
            "PutCheckpoint": self._put_checkpoint,
        }

    async def _check_route(self, request: Request, row: _Declaration, arguments: Values) -> Values:
        await self.engine.queues.check_route(request.caller, arguments.get("QueueName"), arguments.get("Via", ()))
        return {"Identity": server_identity(self.engine.folder)}

    async def _describe_site(self, request: Request, row: _Declaration, arguments: Values) -> Values:
        description = self.engine.hand_overs.describe(self.engine.identities())
        return {
            "Identities": list(description.identities),
            "Host": msgspec.json.encode(description.host).decode(),
            "LocalQueues": list(description.local_queues),
        }

    async def _make_offer(self, request: Request, row: _Declaration, arguments: Values) -> Values:
        spec, _ = await self.engine.descriptions.read(request.caller, arguments["Document"])
        offer = await self.engine.hand_overs.offer(request.caller, spec)
        return {
            "Answer": offer.answer.value,
            "Reason": offer.reason,
            "Load": offer.load,
            "Slots": offer.slots,
            "Room": offer.room,
            "Host": msgspec.json.encode(offer.host).decode(),
            "Backend": offer.backend,
        }

    async def _settle_request(self, request: Request, row: _Declaration, arguments: Values) -> Values:
        made = await self.engine.submitter.settle(request.caller, arguments["RequestID"])
        if not made:
            return {}
        return {"JobID": str(made[0])}

    async def _withdraw_job(self, request: Request, row: _Declaration, arguments: Values) -> Values:
        return {"Withdrawn": await self.engine.hand_overs.withdraw(request.caller, Target.parse(arguments["JobID"]))}

    async def _depart_job(self, request: Request, row: _Declaration, arguments: Values) -> None:
        await self.engine.moving.depart(request.caller, Target.parse(arguments["JobID"]))

    async def _put_checkpoint(self, request: Request, row: _Declaration, arguments: Values) -> None:
        await self.engine.moving.put_state(request.caller, Target.parse(arguments["JobID"]), arguments["Upload"])


class BackendOfQueueProvider(EngineAssociation):
    """A backend, then a queue."""

    def joins(self, first: _Declaration, second: QueueView) -> bool:
        """Whether the queue runs its jobs on that backend."""
        return first.name == second.settings.backend


class RemoteAccessPointProvider(EngineProvider[str]):
    """JSIM_RemoteBatchSAP. A row is the name of another server."""

    def rows(self, request: Request) -> Iterable[str]:
        """Those in the settings. None is contacted."""
        return self.engine.config.hosts.servers

    def columns(self) -> Mapping[str, Any]:
        """Where the server is, and nothing of the login to it."""
        servers = self.engine.config.hosts.servers
        return {
            "SystemCreationClassName": SYSTEM_CLASS,
            "SystemName": lambda name: urlsplit(servers[name].url).hostname,
            "CreationClassName": self.cim_class.name,
            "Name": str,
            "ElementName": str,
            "BatchProtocol": [_OTHER_PROTOCOL],
            "BatchProtocolInfo": lambda name: [servers[name].protocol.upper()],
            "URL": lambda name: servers[name].url,
        }


def _queue_there(pair: Pair) -> str | None:
    server, queue = pair
    return dict(routes_of(queue.settings)).get(server)


class ForwardingProvider(EngineAssociation):
    """The other server, then the queue."""

    def joins(self, first: str, second: QueueView) -> bool:
        """Whether the queue forwards to that server."""
        return _queue_there((first, second)) is not None

    def columns(self) -> Mapping[str, Any]:
        """With the name of the queue there."""
        return {**super().columns(), "RemoteQueueName": _queue_there}

    async def create(self, request: Request, values: Values) -> Pair:
        """Add the server to those that the queue forwards to."""
        server, queue = values.get("Antecedent"), values.get("Dependent")
        if server and server.provider.cim_class.isa("JSIM_BatchSAP"):
            raise RefusedError("Forwarding to this server's own access point would make a loop")
        if not (server and queue) or (server.provider, queue.provider) != self.ends:
            raise InvalidError("Forwarding needs a JSIM_RemoteBatchSAP as Antecedent, and a queue as Dependent")
        name = queue.row.settings.name
        await self.engine.queues.forward(request.caller, name, server.row, values.get("RemoteQueueName"))
        return server.row, self.engine.queues.get(name) or queue.row

    async def delete(self, request: Request, row: Pair) -> None:
        """Make the queue stop forwarding to the server."""
        await self.engine.queues.stop_forwarding(request.caller, row[1].settings.name, row[0])
