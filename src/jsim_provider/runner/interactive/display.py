"""The job's X display: it takes only this job's cookie, and leads to the display of an attached terminal.

The cookie of the user's real display never leaves the user's machine.
"""

import asyncio
import errno
import hmac
import itertools
import os
import socket
import struct
import tempfile
from contextlib import suppress

from jsim_provider.runner.interactive.peer import Peer
from jsim_provider.wire.frames import PIECE_BYTES, SCHEME, Frame, Kind, byte_order, padded

_NUMBERS = range(1000, 6000)  # clear of those that X servers and sshd choose
_ANY_HOST = b"\xff\xff"  # FamilyWild, since the job may have a host name of its own
_SETUP_SECONDS = 10


def _listen() -> tuple[int, socket.socket]:
    """X clients try the abstract socket first. It belongs to the job's network namespace, and leaves no file."""
    listener = socket.socket(socket.AF_UNIX)
    for number in _NUMBERS:
        if not os.path.exists(path := f"/tmp/.X11-unix/X{number}"):
            with suppress(OSError):
                listener.bind(f"\0{path}")
                listener.listen()
                return number, listener
    raise OSError(errno.EADDRINUSE, "no X display number is free")


class Display:
    def __init__(self) -> None:
        number, self.listener = _listen()
        self._cookie = os.urandom(16)
        descriptor, self._authority = tempfile.mkstemp(prefix="jsim-xauthority-", dir="/tmp")
        with open(descriptor, "wb") as file:
            fields = (b"", b"%d" % number, SCHEME, self._cookie)
            file.write(_ANY_HOST + b"".join(len(field).to_bytes(2) + field for field in fields))
        self.variables = {b"DISPLAY": b":%d" % number, b"XAUTHORITY": os.fsencode(self._authority)}
        self._screens: list[Peer] = []
        self._has_screen = asyncio.Event()
        self._clients: dict[tuple[Peer, int], asyncio.StreamWriter] = {}
        self._numbers = itertools.count()

    def close(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._authority)

    def add(self, peer: Peer) -> None:
        self._screens.append(peer)
        self._has_screen.set()

    def remove(self, peer: Peer) -> None:
        self._screens = [each for each in self._screens if each is not peer]
        if not self._screens:
            self._has_screen.clear()
        for (screen, _), writer in self._clients.items():
            if screen is peer:
                writer.close()

    def deliver(self, peer: Peer, frame: Frame) -> None:
        if (writer := self._clients.get((peer, frame.number))) and not writer.is_closing():
            if frame.data:
                writer.write(frame.data)
            else:
                writer.close()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(EOFError, OSError):
            async with asyncio.timeout(_SETUP_SECONDS):
                setup = await reader.readexactly(12)
                scheme, cookie = [
                    (await reader.readexactly(length + -length % 4))[:length]
                    for length in struct.unpack_from(f"{byte_order(setup)}HH", setup, 6)
                ]
            if scheme == SCHEME and hmac.compare_digest(cookie, self._cookie):
                await self._forward(setup[:6], reader, writer)
            else:
                reason = b"This display takes only its job's cookie\n"
                words = len(padded(reason)) // 4
                writer.write(struct.pack(f"{byte_order(setup)}BBHHH", 0, len(reason), 11, 0, words) + padded(reason))
        writer.close()

    async def _forward(self, version: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while not self._screens:
            await self._has_screen.wait()
        peer, number = self._screens[-1], next(self._numbers)
        self._clients[peer, number] = writer
        try:
            await peer.send(Frame(Kind.X_OPEN, number, version))
            while data := await reader.read(PIECE_BYTES):
                await peer.send(Frame(Kind.X_DATA, number, data))
        finally:
            del self._clients[peer, number]
            peer.post(Frame(Kind.X_DATA, number))
