"""The daemon's end of its connection to one terminal."""

import asyncio
from contextlib import suppress

from jsim_provider.wire.frames import HEAD, MAX_FRAME_BYTES, Frame, Kind

_ALIVE_SECONDS = 30  # proxies drop a response that stays silent


class Peer:
    """Exchanges frames with a terminal, and keeps the connection from falling silent. A lost one raises nothing."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._show_life()

    def _show_life(self) -> None:
        if not self._writer.is_closing():
            self.post(Frame(Kind.ALIVE))
            asyncio.get_running_loop().call_later(_ALIVE_SECONDS, self._show_life)

    async def receive(self) -> Frame | None:
        """The next frame. None once the terminal has gone, or has sent one that is too large."""
        with suppress(EOFError, ConnectionError):
            kind, number, length = HEAD.unpack(await self._reader.readexactly(HEAD.size))
            if length <= MAX_FRAME_BYTES:
                return Frame(kind, number, await self._reader.readexactly(length))
        return None

    def post(self, frame: Frame) -> None:
        """Queue a frame without waiting. It is dropped if the terminal has gone."""
        if not self._writer.is_closing():
            self._writer.write(frame.packed())

    async def send(self, frame: Frame) -> None:
        """Waits for a terminal that reads slowly."""
        self.post(frame)
        with suppress(ConnectionError):
            await self._writer.drain()

    def close(self) -> None:
        """Hang up, after sending what is queued."""
        self._writer.close()
