"""A server that may take only so much memory, and a check on the time that it spends."""

from contextlib import contextmanager

import psutil

from support import program
from support.servers import Server

MEMORY_BYTES = 1 << 30
CPU_SECONDS = 5  # the server's own, so that a busy machine fails no test


def capped_server(folder, config=""):
    server = Server(folder / "state", config=config, prefix=[program("prlimit"), f"--data={MEMORY_BYTES}"]).start()
    server.client.drain()
    return server


@contextmanager
def quickly(server):
    """And the server is well afterwards."""
    process = psutil.Process(server.process.pid)
    before = sum(process.cpu_times()[:2])
    yield
    assert sum(process.cpu_times()[:2]) - before < CPU_SECONDS
    assert server.client.service().slots
