"""Copying a job's output to ours."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import NamedTuple

from jsim_provider.cli.reconnecting import ReconnectingClient, Reconnector
from jsim_provider.client import Client
from jsim_provider.formats.printable import printable

STREAMS = ("stdout", "stderr")


class Excerpt(NamedTuple):
    """Which of a job's output to copy, and how."""

    attempt: int | None = None  # None is the latest
    tail: int | None = None  # only so many last lines
    label: bytes = b""  # to begin each line with


_WHOLE = Excerpt()


def write_all(descriptor: int, data: bytes) -> None:
    """Unbuffered, so that a thread that is still writing holds no lock at exit."""
    while data:
        data = data[os.write(descriptor, data) :]


def notify(notice: str) -> None:
    """Print a line of our own on standard error. Any thread may."""
    write_all(2, f"jsim: {notice}\n".encode())


def interject(words: str) -> None:
    """On a line of its own, whatever the terminal's mode."""
    if os.isatty(2):
        line = f"\r\njsim: {printable(words)}\r\n"
    else:
        line = f"jsim: {printable(words)}\n"
    with suppress(OSError):
        write_all(2, line.encode())


def _labelled(pieces: Iterable[bytes], label: bytes) -> Iterator[bytes]:
    """An unfinished last line is ended, or the next job's label would stand in it."""
    is_at_line_start = True
    for piece in pieces:
        if is_at_line_start:
            yield label
        is_at_line_start = piece.endswith(b"\n")
        yield piece[:-1].replace(b"\n", b"\n" + label) + piece[-1:]
    if not is_at_line_start:
        yield b"\n"


def _copy(client: Client, job_id: str, stream: str, excerpt: Excerpt, descriptor: int, follow: bool) -> None:
    pieces = client.read_output(job_id, stream, excerpt.attempt, follow, notify, tail=excerpt.tail)
    _write_pieces(descriptor, pieces, excerpt.label)


def _write_pieces(descriptor: int, pieces: Iterable[bytes], label: bytes) -> None:
    if label:
        pieces = _labelled(pieces, label)
    for data in pieces:
        write_all(descriptor, data)


def write_output(streams: Sequence[bytes], label: bytes = b"") -> None:
    """As `copy_output`, for a job's streams that have been read whole."""
    for descriptor, data in enumerate(streams, 1):
        if data:
            _write_pieces(descriptor, [data], label)


def copy_output(client: Client, job_id: str, streams: Sequence[str], excerpt: Excerpt = _WHOLE) -> None:
    """Each of the job's streams to ours of the same name, or a lone one to standard output."""
    for descriptor, stream in enumerate(streams, 1):
        _copy(client, job_id, stream, excerpt, descriptor, follow=False)


def follow_output(reconnector: Reconnector, job_id: str, streams: Sequence[str], excerpt: Excerpt = _WHOLE) -> None:
    """The same as they are written, until the job has finished."""
    results: SimpleQueue[Exception | None] = SimpleQueue()

    def follow(stream: str, descriptor: int) -> None:
        try:
            with ReconnectingClient(reconnector) as reader:
                _copy(reader, job_id, stream, excerpt, descriptor, follow=True)
            results.put(None)
        except Exception as error:
            results.put(error)

    for descriptor, stream in enumerate(streams, 1):
        Thread(target=follow, args=(stream, descriptor), daemon=True).start()
    for _ in streams:
        error = results.get()
        if error:
            raise error
