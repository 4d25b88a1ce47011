"""Copying a job's output to ours."""

import os
from collections.abc import Sequence
from queue import SimpleQueue
from threading import Thread

from jsim_provider.client import Client

STREAMS = ("stdout", "stderr")


def write_all(descriptor: int, data: bytes) -> None:
    """Unbuffered, so that a thread that is still writing holds no lock at exit."""
    while data:
        data = data[os.write(descriptor, data) :]


def _notify(notice: str) -> None:
    write_all(2, f"jsim: {notice}\n".encode())


def copy_output(client: Client, job_id: str, streams: Sequence[str], attempt: int | None, follow: bool) -> None:
    """Each of the job's streams to ours of the same name, or a lone one to standard output."""
    results: SimpleQueue[Exception | None] = SimpleQueue()

    def copy(reader: Client, stream: str, descriptor: int) -> None:
        for data in reader.read_output(job_id, stream, attempt, follow, _notify):
            write_all(descriptor, data)

    def copy_alongside(stream: str, descriptor: int) -> None:
        try:
            with Client(client.address) as reader:
                copy(reader, stream, descriptor)
            results.put(None)
        except Exception as error:
            results.put(error)

    for descriptor, stream in enumerate(streams, 1):
        if follow:
            Thread(target=copy_alongside, args=(stream, descriptor), daemon=True).start()
        else:
            copy(client, stream, descriptor)
    for _ in streams if follow else ():
        if error := results.get():
            raise error
