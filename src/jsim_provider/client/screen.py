"""The user's own X display, to which a job's X connections are led."""

import os
import re
import socket
import struct
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress

from jsim_provider.wire.frames import PIECE_BYTES, SCHEME, Frame, Kind, byte_order, padded

_DISPLAY = re.compile(r"(?P<host>[^/]*):(?P<number>[0-9]{1,4})(\.[0-9]+)?")
_FIRST_PORT = 6000


def _cookie(display: str) -> bytes:
    """Empty for a display that asks for none."""
    with suppress(FileNotFoundError):
        listed = subprocess.run(["xauth", "-n", "list", display], stdin=subprocess.DEVNULL, capture_output=True).stdout
        for _, scheme, cookie in (line.split() for line in listed.splitlines() if len(line.split()) == 3):
            if scheme == SCHEME:
                return bytes.fromhex(cookie.decode())
    return b""


def _connect(display: str) -> socket.socket:
    parts = _DISPLAY.fullmatch(display)
    if parts and parts["host"] not in ("", "unix"):
        return socket.create_connection((parts["host"].strip("[]"), _FIRST_PORT + int(parts["number"])))
    connection = socket.socket(socket.AF_UNIX)
    path = display  # XQuartz names its socket
    if parts:
        path = f"/tmp/.X11-unix/X{int(parts['number'])}"
    if not os.path.exists(path):
        path = f"\0{path}"  # in the abstract namespace
    try:
        connection.connect(path)
    except OSError:
        connection.close()
        raise
    return connection


class Screen:
    """Joins each X connection that comes over one line to a connection of its own to the display."""

    def __init__(self, display: str, send: Callable[[Frame], None], warn: Callable[[str], None]) -> None:
        self._display = display
        self._send = send
        self._warn = warn
        self._cookie = _cookie(display)
        self._connections: dict[int, socket.socket] = {}

    def take(self, frame: Frame) -> None:
        """Open a connection, pass data on, or end a connection's input, as the frame says."""
        if frame.kind == Kind.X_OPEN:
            self._open(frame.number, frame.data)
        elif frame.number in self._connections:
            with suppress(OSError):  # its reader tells the job
                if frame.data:
                    self._connections[frame.number].sendall(frame.data)
                else:
                    self._connections.pop(frame.number).shutdown(socket.SHUT_WR)

    def _open(self, number: int, version: bytes) -> None:
        scheme = b""
        if self._cookie:
            scheme = SCHEME
        lengths = struct.pack(f"{byte_order(version)}HH2x", len(scheme), len(self._cookie))
        try:
            self._connections[number] = connection = _connect(self._display)
            connection.sendall(version + lengths + padded(scheme) + padded(self._cookie))
        except OSError as error:
            self._warn(f"The display {self._display} can't be reached: {error.strerror}")
            self._send(Frame(Kind.X_DATA, number))
        else:
            threading.Thread(target=self._copy, args=(number, connection), daemon=True).start()

    def _copy(self, number: int, connection: socket.socket) -> None:
        with suppress(OSError):
            for data in iter(lambda: connection.recv(PIECE_BYTES), b""):
                self._send(Frame(Kind.X_DATA, number, data))
        self._send(Frame(Kind.X_DATA, number))

    def close(self) -> None:
        """Tell the display that no more comes on any connection."""
        for number in list(self._connections):
            self.take(Frame(Kind.X_DATA, number))
