"""What a terminal and a job daemon say to each other. The server passes it on unread."""

import struct
from enum import IntEnum
from typing import NamedTuple

HEAD = struct.Struct("!BII")  # kind, number, length
SIZE = struct.Struct("!HH")  # rows, columns
PIECE_BYTES = 64 * 1024
MAX_FRAME_BYTES = 1024 * 1024
SCHEME = b"MIT-MAGIC-COOKIE-1"


class Kind(IntEnum):
    """What a frame means, and so what its number and its data are."""

    # The first frame, with a Greeting as JSON
    ATTACH = 1
    EXEC = 2
    # To the daemon
    INPUT = 3  # numbered, and sent again until TAKEN; empty at the end of input
    RESIZE = 4
    INTERRUPT = 5
    # From the daemon
    TAKEN = 6
    OUTPUT = 7  # of a command, with the descriptor as its number
    EXITED = 8  # with the code that a shell would give as its number
    DISPLACED = 9
    ALIVE = 10
    # With the number of a connection to the display
    X_OPEN = 11
    X_DATA = 12  # both ways; empty when the connection closes


class Frame(NamedTuple):
    """One message, in either direction."""

    kind: int
    number: int = 0
    data: bytes = b""

    def packed(self) -> bytes:
        """The bytes to send: HEAD, and then the data."""
        return HEAD.pack(self.kind, self.number, len(self.data)) + self.data


class Greeting(NamedTuple):
    """What a terminal says of itself, and of the command to run, when it opens a line."""

    terminal: str  # stays the same when a terminal connects again
    size: tuple[int, int] | None = None
    term: str | None = None
    has_display: bool = False
    command: tuple[str, ...] = ()
    tty: bool = False  # for the command


def byte_order(setup: bytes) -> str:
    """The prefix for `struct`, from the first byte that an X client sends."""
    if setup.startswith(b"B"):
        return ">"
    return "<"


def padded(field: bytes) -> bytes:
    """With zeros up to a multiple of four bytes, as the X protocol wants."""
    return field + bytes(-len(field) % 4)
