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
    link = socket.socket(socket.AF_UNIX)
    path = f"/tmp/.X11-unix/X{int(parts['number'])}" if parts else display  # XQuartz names its socket
    try:
        link.connect(path if os.path.exists(path) else f"\0{path}")
    except OSError:
        link.close()
        raise
    return link


class Screen:
    """For the connections of one line."""

    def __init__(self, display: str, send: Callable[[Frame], None], warn: Callable[[str], None]) -> None:
        self._display, self._send, self._warn = display, send, warn
        self._cookie = _cookie(display)
        self._links: dict[int, socket.socket] = {}

    def take(self, frame: Frame) -> None:
        if frame.kind == Kind.X_OPEN:
            self._open(frame.number, frame.data)
        elif link := self._links.get(frame.number):
            with suppress(OSError):  # its reader tells the job
                if frame.data:
                    link.sendall(frame.data)
                else:
                    self._links.pop(frame.number).shutdown(socket.SHUT_WR)

    def _open(self, number: int, version: bytes) -> None:
        scheme = SCHEME if self._cookie else b""
        lengths = struct.pack(f"{byte_order(version)}HH2x", len(scheme), len(self._cookie))
        try:
            self._links[number] = link = _connect(self._display)
            link.sendall(version + lengths + padded(scheme) + padded(self._cookie))
        except OSError as error:
            self._warn(f"The display {self._display} can't be reached: {error.strerror}")
            self._send(Frame(Kind.X_DATA, number))
        else:
            threading.Thread(target=self._copy, args=(number, link), daemon=True).start()

    def _copy(self, number: int, link: socket.socket) -> None:
        with suppress(OSError):
            while data := link.recv(PIECE_BYTES):
                self._send(Frame(Kind.X_DATA, number, data))
        self._send(Frame(Kind.X_DATA, number))

    def close(self) -> None:
        for number in list(self._links):
            self.take(Frame(Kind.X_DATA, number))
