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
        path = f"/tmp/.X11-unix/X{number}"
        if not os.path.exists(path):
            with suppress(OSError):
                listener.bind(f"\0{path}")
                listener.listen()
                return number, listener
    raise OSError(errno.EADDRINUSE, "no X display number is free")


async def _read_padded(reader: asyncio.StreamReader, length: int) -> bytes:
    padding = -length % 4
    field = await reader.readexactly(length + padding)
    return field[:length]


def _refusal(setup: bytes) -> bytes:
    """The X protocol's answer to a client that may not connect."""
    reason = b"This display takes only its job's cookie\n"
    words = len(padded(reason)) // 4
    return struct.pack(f"{byte_order(setup)}BBHHH", 0, len(reason), 11, 0, words) + padded(reason)


class Display:
    """Looks like an X server to a program that is given `variables`, and forwards it to a terminal's."""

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
        """Delete the file that holds the job's cookie."""
        with suppress(FileNotFoundError):
            os.unlink(self._authority)

    def add(self, peer: Peer) -> None:
        """Send new X clients to this terminal's display."""
        self._screens.append(peer)
        self._has_screen.set()

    def remove(self, peer: Peer) -> None:
        """Stop using a terminal's display, and disconnect the X clients that were on it."""
        self._screens = [each for each in self._screens if each is not peer]
        if not self._screens:
            self._has_screen.clear()
        for (screen, _), writer in self._clients.items():
            if screen is peer:
                writer.close()

    def deliver(self, peer: Peer, frame: Frame) -> None:
        """Hand an X client what the terminal's display sent it. An empty frame ends that connection."""
        writer = self._clients.get((peer, frame.number))
        if writer is None or writer.is_closing():
            return
        if frame.data:
            writer.write(frame.data)
        else:
            writer.close()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Carry one X client's connection if it has the job's cookie. It waits until a terminal has a display."""
        with suppress(EOFError, OSError):
            async with asyncio.timeout(_SETUP_SECONDS):
                setup = await reader.readexactly(12)
                scheme_length, cookie_length = struct.unpack_from(f"{byte_order(setup)}HH", setup, 6)
                scheme = await _read_padded(reader, scheme_length)
                cookie = await _read_padded(reader, cookie_length)
            if scheme == SCHEME and hmac.compare_digest(cookie, self._cookie):
                await self._forward(setup[:6], reader, writer)
            else:
                writer.write(_refusal(setup))
        writer.close()

    async def _forward(self, version: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while not self._screens:
            await self._has_screen.wait()
        peer = self._screens[-1]
        number = next(self._numbers)
        self._clients[peer, number] = writer
        try:
            await peer.send(Frame(Kind.X_OPEN, number, version))
            while True:
                data = await reader.read(PIECE_BYTES)
                if not data:
                    break
                await peer.send(Frame(Kind.X_DATA, number, data))
        finally:
            del self._clients[peer, number]
            peer.post(Frame(Kind.X_DATA, number))
