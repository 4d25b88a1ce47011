"""SOAP's mapping to HTTP, at /ws-jdml."""

import logging
import re
from collections.abc import Awaitable, Callable, Iterator
from importlib import resources
from typing import cast

from jsim_provider.errors import InvalidError, JsimError
from jsim_provider.languages.reading import local_name
from jsim_provider.server.compression import send_whole
from jsim_provider.server.exchange import ClientGoneError, Exchange, HttpError
from jsim_provider.server.occupancy import CrowdedError
from jsim_provider.server.parts import Parts
from jsim_provider.server.refusals import require_method
from jsim_provider.soap.access_point import SoapAccessPoint
from jsim_provider.soap.faults import FaultError
from jsim_provider.soap.job_uris import ForeignUriError
from jsim_provider.soap.memory_budget import MemoryBudget
from jsim_provider.soap.messages import Call, call_in, receive
from jsim_provider.soap.mime import Attached
from jsim_provider.soap.monitoring import Monitoring
from jsim_provider.soap.replies import XML, Answer, Reply
from jsim_provider.soap.security import Security
from jsim_provider.soap.submission import Submission
from jsim_provider.soap.writing import envelope, envelope_in_pieces, ours
from jsim_provider.soap.wsdl import PORTS, wsdl

logger = logging.getLogger(__name__)


class SoapRoute:
    """A POST calls an operation, and any refusal comes back as a fault. A GET fetches the WSDL or JDML's schema."""

    def __init__(self, parts: Parts) -> None:
        point = cast(SoapAccessPoint, parts.broker.provider_of("root/cimv2", "JSIM_SoapSAP"))
        ports = {"JobSubmission": Submission(point), "JobMonitoring": Monitoring(point)}
        self._operations: dict[str, Callable[[Call], Awaitable[str | Attached]]] = {}
        for port, names in PORTS.items():
            for name in names:
                self._operations[name] = getattr(ports[port], _snake_case(name))
        self._documents = {
            b"wsdl": wsdl(point.url),
            b"xsd=jdml": (resources.files("jsim_provider.languages.jdml") / "jdml.xsd").read_bytes(),
        }
        self._point = point
        self._authenticator = parts.authenticator
        self._security = Security(parts)
        self._signer = point.signer
        self._memory_budget = MemoryBudget()

    async def __call__(self, exchange: Exchange) -> None:
        if exchange.method != "POST":
            return await self._describe(exchange)
        reply = Reply(exchange, self._signer)
        try:
            answer = await self._answer(exchange, reply)
        except JsimError as error:
            return await reply.refuse(error)
        except CrowdedError as error:
            return await reply.refuse(FaultError("soap:Server", str(error)))
        except ClientGoneError:
            raise
        except Exception:
            logger.exception("A SOAP request failed")
            return await reply.refuse(FaultError("soap:Server", "The server failed; its log says why"))
        return await reply.send(answer)

    async def _describe(self, exchange: Exchange) -> None:
        await self._authenticator.caller(exchange)
        require_method(exchange, "GET", "POST")
        document = self._documents.get(exchange.query.lower())
        if not document:
            raise HttpError(404, "The WSDL is at /ws-jdml?wsdl, and JDML's schema at /ws-jdml?xsd=jdml")
        await send_whole(exchange, XML, document)

    async def _answer(self, exchange: Exchange, reply: Reply) -> Answer:
        with self._memory_budget.metering(exchange.pieces()) as pieces:
            message = await receive(exchange.headers.get(b"content-type", b""), pieces)
            caller, body, package, reply.confirmed = await self._security.authenticate(exchange, message)
        exchange.count_against(caller.name)
        call = call_in(body, caller, f"WS-JDML from {exchange.client[0]}", package)
        name = local_name(call.element)
        if name not in self._operations:
            raise InvalidError(f"{name} is not an operation of this service")
        try:
            answer = await self._operations[name](call)
        except ForeignUriError as error:
            raise await self._point.referral(error) from None
        if isinstance(answer, Iterator):
            return envelope_in_pieces(f"{name}Response", answer)
        if isinstance(answer, str):
            return envelope(ours(f"{name}Response", answer))
        return envelope(ours(f"{name}Response", answer.xml)), answer


def _snake_case(name: str) -> str:
    return re.sub("(?=[A-Z])", "_", name).lower()
