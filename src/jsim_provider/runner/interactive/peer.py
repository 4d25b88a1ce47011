"""The daemon's end of its connection to one terminal."""

import asyncio
from contextlib import suppress

from jsim_provider.wire.frames import HEAD, MAX_FRAME_BYTES, Frame, Kind

_ALIVE_SECONDS = 30  # proxies drop a response that stays silent


class Peer:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._show_life()

    def _show_life(self) -> None:
        if not self._writer.is_closing():
            self.post(Frame(Kind.ALIVE))
            asyncio.get_running_loop().call_later(_ALIVE_SECONDS, self._show_life)

    async def receive(self) -> Frame | None:
        """None once it has gone."""
        with suppress(EOFError, ConnectionError):
            kind, number, length = HEAD.unpack(await self._reader.readexactly(HEAD.size))
            if length <= MAX_FRAME_BYTES:
                return Frame(kind, number, await self._reader.readexactly(length))
        return None

    def post(self, frame: Frame) -> None:
        if not self._writer.is_closing():
            self._writer.write(frame.packed())

    async def send(self, frame: Frame) -> None:
        """Waits for a terminal that reads slowly."""
        self.post(frame)
        with suppress(ConnectionError):
            await self._writer.drain()

    def close(self) -> None:
        self._writer.close()
