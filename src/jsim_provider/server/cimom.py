"""CIM-XML's mapping to HTTP (DSP0200, 6)."""

import re
import time
from contextlib import closing
from functools import lru_cache
from urllib.parse import quote

from jsim_provider.cim.provider import Request
from jsim_provider.cimxml.cache import Cache
from jsim_provider.cimxml.call import Call, ProtocolError
from jsim_provider.cimxml.invocation import counted_name
from jsim_provider.cimxml.responder import PROVIDER_FAULTS, Responder, failure
from jsim_provider.cimxml.templates import read_call
from jsim_provider.engine import Caller
from jsim_provider.server.compression import send_pieces, send_whole
from jsim_provider.server.exchange import ClientGoneError, Exchange, Headers, HttpError
from jsim_provider.server.parts import Parts

MAX_REQUEST_BYTES = 16 * 1024 * 1024

_MAPPING = b"http://www.dmtf.org/cim/mapping/http/v1.0"
_DECLARATION = re.compile(rb'"?' + re.escape(_MAPPING) + rb'"?\s*;\s*ns\s*=\s*"?([0-9]{1,4})"?')
_XML = (b"content-type", b'application/xml; charset="utf-8"')
_CAPABILITIES = {
    b"cimprotocolversion": b"1.0",
    b"cimsupportedfunctionalgroups": b"basic-read, basic-write, schema-manipulation, instance-manipulation, "
    b"association-traversal, query-execution, qualifier-declaration",
    b"cimsupportedquerylanguages": b"WQL, DMTF:CQL",
    b"cimvalidation": b"loosely-validating",
    b"cimom": b"/cimom",
}


def _extension_prefix(exchange: Exchange) -> bytes:
    """An M-POST declares a number that its CIM headers begin with. They are made to read as a POST's."""
    declared = _DECLARATION.fullmatch(exchange.headers[b"man"])
    if not declared:
        raise HttpError(510, f"The only extension that M-POST may declare is {_MAPPING.decode()}")
    prefix = declared[1] + b"-"
    headers = exchange.headers
    headers |= {name.removeprefix(prefix): value for name, value in headers.items() if name.startswith(prefix + b"cim")}
    return prefix


def _cim_headers(prefix: bytes, *headers: tuple[bytes, bytes]) -> Headers:
    if not prefix:
        return headers
    declaration = (
        (b"ext", b""),
        (b"cache-control", b"no-cache"),
        (b"man", b"%b;ns=%b" % (_MAPPING, prefix[:-1])),
    )
    return [*declaration, *((prefix + name, value) for name, value in headers)]


@lru_cache(maxsize=16)
def _response_headers(prefix: bytes) -> Headers:
    return _XML, *_cim_headers(prefix, (b"cimoperation", b"MethodResponse"))


async def _answer_other_method(exchange: Exchange) -> None:
    if exchange.method != "OPTIONS":
        raise HttpError(405, "CIM-XML takes POST or M-POST", [(b"allow", b"POST, M-POST, OPTIONS")])
    capabilities = [(b"73-" + name, value) for name, value in _CAPABILITIES.items()]
    await exchange.respond(200, [(b"opt", _MAPPING + b";ns=73"), *capabilities], b"")


def _is_long_poll(call: Call) -> bool:
    """Whether a method is given time to wait for news."""
    for parameter in call.parameters:
        if parameter.get("NAME", "").lower() == "timeout":
            return (parameter.findtext("VALUE") or "0").strip() != "0"
    return False


class Cimom:
    """The route at /cimom: authenticates, parses and answers a CIM-XML request, and counts it in the statistics."""

    def __init__(self, parts: Parts) -> None:
        self._engine = parts.services.engine
        self._cache = Cache()
        self._responder = Responder(parts.broker, self._cache)
        self._statistics = parts.broker.statistics
        self._authenticator = parts.authenticator

    async def __call__(self, exchange: Exchange) -> None:
        caller = await self._authenticator.caller(exchange)
        if exchange.method != "POST":
            return await _answer_other_method(exchange)
        prefix = b""
        if b"man" in exchange.headers:
            prefix = _extension_prefix(exchange)
        body = await exchange.body(MAX_REQUEST_BYTES)
        received_at = time.perf_counter()
        try:
            call = read_call(self._cache, exchange.headers, body)
            parsed_at = time.perf_counter()
            try:
                await self._answer(exchange, caller, prefix=prefix, call=call)
            finally:
                self._statistics.record(
                    counted_name(call.name, is_extrinsic=call.target is not None),
                    parsing=parsed_at - received_at,
                    answering=time.perf_counter() - parsed_at,
                    request_bytes=len(body),
                    response_bytes=exchange.sent_bytes,
                )
        except ProtocolError as error:
            # pywbem shows the detail of OpenPegasus's header to its user.
            named = (
                (b"cimerror", error.cim_error.encode()),
                (b"pgerrordetail", quote(str(error)[:500]).encode()),
            )
            raise HttpError(error.status, str(error), _cim_headers(prefix, *named)) from None

    async def _answer(self, exchange: Exchange, caller: Caller, prefix: bytes, call: Call) -> None:
        await exchange.keep_in_step()
        if call.target is None:
            await self._engine.caught_up()
        elif _is_long_poll(call):
            exchange.ask_to_wait()
        host = exchange.headers.get(b"host", b"localhost")[:260].decode("latin-1")
        headers = _response_headers(prefix)
        request = Request(caller, f"CIM-XML from {exchange.client[0]}")
        response = await self._responder.respond(request, host, call)
        if isinstance(response, bytes):
            return await send_whole(exchange, headers, response)
        try:
            with closing(response):
                await send_pieces(exchange, headers, response)
        except PROVIDER_FAULTS as error:
            # Clients ignore error trailers, so only a cut connection keeps a short list from looking whole.
            if exchange.started or isinstance(error, ClientGoneError):
                raise
            await exchange.respond(200, headers, failure(call, error))
