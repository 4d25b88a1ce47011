"""From a call to the pieces of its response, with errors in their place."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing

from jsim_provider.cim.broker import Broker
from jsim_provider.cim.checking import is_long_array
from jsim_provider.cim.provider import Request, Values
from jsim_provider.cim.writing import MethodResult, invoke_method
from jsim_provider.cimxml import operations, pulling, schema_changes  # noqa: F401  (they fill the table of operations)
from jsim_provider.cimxml.cache import Cache
from jsim_provider.cimxml.call import Call, not_valid
from jsim_provider.cimxml.enumerations import Enumerations
from jsim_provider.cimxml.instances import member_pieces, member_xml
from jsim_provider.cimxml.invocation import Invocation, Reply, find_operation, typed_arguments
from jsim_provider.errors import JsimError
from jsim_provider.wire.status import Status, status_of
from jsim_provider.wire.values import ObjectPath
from jsim_provider.wire.xml_reading import NotCimXmlError, read_named
from jsim_provider.wire.xml_text import attribute
from jsim_provider.wire.xml_writing import MESSAGE_END, error_xml, message_start

logger = logging.getLogger(__name__)

PROVIDER_FAULTS = (Exception, SystemExit)


class Responder:
    """Answers calls from one broker, and holds the enumerations that they leave open."""

    def __init__(self, broker: Broker, cache: Cache) -> None:
        self._broker = broker
        self._cache = cache
        self._enumerations = Enumerations()

    async def respond(self, request: Request, host: str, call: Call) -> bytes | Generator[bytes, None, None]:
        """A generator may raise: see `failure`."""
        try:
            raw = call.values or read_named(call.parameters)
            namespace = self._broker.namespace(call.namespace)
            if call.target is None:
                called = find_operation(call.name)
                invocation = Invocation(
                    broker=self._broker,
                    cache=self._cache,
                    enumerations=self._enumerations,
                    request=request,
                    namespace=namespace,
                    host=host,
                    name=call.name.lower(),
                    arguments=typed_arguments(called, raw),
                )
                reply: Reply = await called.handler(invocation)
            else:
                reply = await self._invoke(request, namespace, call.target, name=call.name, raw=raw)
        except NotCimXmlError as error:
            raise not_valid(error) from None
        except PROVIDER_FAULTS as error:
            return failure(call, error)
        start, end = _envelope(call)
        if not isinstance(reply, str):
            return _streamed(start, reply, end)
        return f"{start}{reply}{end}".encode()

    async def _invoke(self, request: Request, namespace: str, target: ObjectPath, name: str, raw: Values) -> Reply:
        result = await invoke_method(self._broker, request, namespace, path=target, name=name, raw=raw)
        pieces = _result_pieces(result)
        if any(map(is_long_array, result.outputs.values())):
            return (piece.encode() for piece in pieces)
        return "".join(pieces)


def _result_pieces(result: MethodResult) -> Iterator[str]:
    method, value, outputs = result
    yield f'<RETURNVALUE PARAMTYPE="{method.type}">{member_xml(value, method)}</RETURNVALUE>'
    for name, output in outputs.items():
        member = method.parameters[name.lower()]
        embedded = ""
        if member.embedded:
            embedded = f' EmbeddedObject="{member.embedded}"'
        yield f'<PARAMVALUE NAME="{member.name}" PARAMTYPE="{member.type}"{embedded}>'
        yield from member_pieces(output, member)
        yield "</PARAMVALUE>"


def _envelope(call: Call) -> tuple[str, str]:
    tag = "IMETHODRESPONSE"
    if call.target:
        tag = "METHODRESPONSE"
    return (
        f'{message_start(call.message_id)}<SIMPLERSP><{tag} NAME="{attribute(call.name)}">',
        f"</{tag}></SIMPLERSP>{MESSAGE_END}",
    )


def _streamed(start: str, pieces: Generator[bytes, None, None], end: str) -> Generator[bytes, None, None]:
    with closing(pieces):
        yield start.encode()
        yield from pieces
        yield end.encode()


def failure(call: Call, error: BaseException) -> bytes:
    """The whole response for an error that came before any of it was sent. A provider's bug fails only its request."""
    if isinstance(error, JsimError):
        status = status_of(error)
        description = str(error)
    else:
        logger.error("%r failed", call.name, exc_info=error)
        status = Status.FAILED
        description = f"{call.name} failed with {type(error).__name__}; the server's log has more"
    start, end = _envelope(call)
    return f"{start}{error_xml(status, description)}{end}".encode()
