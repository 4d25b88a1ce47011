"""Sending the answer to one request: whole, in pieces or with an attachment, and signed if the site has a key."""

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING

from jsim_provider.errors import JsimError
from jsim_provider.server.compression import send_pieces, send_whole
from jsim_provider.server.exchange import Exchange
from jsim_provider.soap.faults import fault
from jsim_provider.soap.mime import Attached, send_package
from jsim_provider.soap.writing import CONTENT_TYPE

if TYPE_CHECKING:
    from jsim_provider.soap.answer_signing import AnswerSigner

XML = [(b"content-type", CONTENT_TYPE.encode())]

Answer = bytes | Iterator[bytes] | tuple[bytes, Attached]  # an envelope


class Reply:
    """Call `send` or `refuse` once."""

    def __init__(self, exchange: Exchange, signer: "AnswerSigner | None") -> None:
        self._exchange = exchange
        self._signer = signer
        self.confirmed: str | None = None  # the request's SignatureValue, once that has been accepted

    async def send(self, answer: Answer) -> None:
        """Closes an attachment's file."""
        if isinstance(answer, tuple):
            envelope, attached = answer
            with attached.file:
                await send_package(self._exchange, await self._signed(envelope, attached), attached)
        elif isinstance(answer, bytes):
            await send_whole(self._exchange, XML, await self._signed(answer))
        elif self._signer:  # the signature goes before the Body, so all of that must be known
            await self.send(await asyncio.to_thread(b"".join, answer))
        else:
            await send_pieces(self._exchange, XML, answer)

    async def refuse(self, error: JsimError) -> None:
        """With a fault."""
        await self._exchange.respond(500, XML, await self._signed(fault(error)))

    async def _signed(self, envelope: bytes, attached: Attached | None = None) -> bytes:
        if self._signer is None:
            return envelope
        return await self._signer.signed(envelope, self.confirmed, attached)
