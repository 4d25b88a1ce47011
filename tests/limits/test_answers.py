"""The memory that large answers take, on a real server with capped memory."""

import re
from pathlib import Path

import pytest
from limits.capped import capped_server, quickly

from support.wire import connect, intrinsic, value

MIB = 1 << 20


@pytest.fixture
def server(tmp_path):
    server = capped_server(tmp_path)
    yield server
    server.close()


def peak_memory(server):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) << 10


def ask_twice(server, condition):
    """So that it would be kept. Gives the size of the answer."""
    query = value(f"SELECT Arguments FROM CIM_BatchJob WHERE {condition}")
    raw = intrinsic("ExecQuery", QueryLanguage=value("WQL"), Query=query).with_headers(Connection="close")
    for _ in range(2):
        with connect(server) as connection:
            connection.sendall(raw.head(server) + raw.body.encode())
            size = sum(map(len, iter(lambda: connection.recv(MIB), b"")))
    return size


def test_kept_answers_share_a_bounded_memory(server):
    server.client.submit(["true", "a" * 30_000], array="1-127")
    before = peak_memory(server)
    assert sum(ask_twice(server, f"Priority &lt; {1000 + number}") for number in range(70)) > 250 * MIB
    assert 100 * MIB < peak_memory(server) - before < 180 * MIB


def test_a_page_of_jobs_with_the_longest_command_is_never_held_whole(server):
    server.client.submit(["true", *["a" * 100_000] * 20], array="1-127")
    before = peak_memory(server)
    with quickly(server):
        assert ask_twice(server, "TRUE") > 240 * MIB
    assert peak_memory(server) - before < 64 * MIB
