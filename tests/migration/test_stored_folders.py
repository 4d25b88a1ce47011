"""A state folder and a backup that an earlier release wrote open whole.

`folders-4.tar.gz` has the `state` of a stopped server of format 4 and a `backup` of it, so never make it anew. Only its
password was replaced. The jobs are root's: three finished ones, a held one with an upload, one in a disabled queue.
"""

import shutil
import subprocess
from pathlib import Path

import pytest

from support.confinement import require_root
from support.servers import Server

ARCHIVE = Path(__file__).with_name("folders-4.tar.gz")
PLAIN, RETRIED, STAGED, HELD, WAITING = "12345"


@pytest.fixture(autouse=True)
def _unpacked(tmp_path):
    require_root()
    subprocess.run(["tar", "-xf", ARCHIVE, "-C", tmp_path], check=True)


def check_whole(server, tmp_path):
    client = server.client
    assert [job.state for job in client.jobs()] == ["succeeded", "failed", "succeeded", "held", "pending"]
    assert "licence=4" in client.service().resources
    assert server.jsim("logs", PLAIN).stdout == "out\n"
    assert client.output(PLAIN, stream="stderr") == b"err\n"
    assert [client.output(RETRIED, attempt=number) for number in (1, 2)] == [b"attempt 1\n", b"attempt 2\n"]
    (tmp_path / "fetched").mkdir()
    server.jsim("fetch", STAGED, cwd=tmp_path / "fetched")
    assert (tmp_path / "fetched/result").read_text() == "UPLOADED\n"
    client.drain(False)
    client.release(HELD)
    assert client.output(server.finished(HELD).id) == b"uploaded\n"
    new = server.finished(server.shell("true")).id
    assert (int(new) > int(WAITING), client.output(new)) == (True, b"")


def test_a_state_folder_opens_whole_and_goes_on(start_server, tmp_path):
    password = (tmp_path / "state/credential").read_text()
    server = start_server()
    assert (server.client.service().draining, server.address.password) == (False, password)
    assert server.shell("true", hold=True) == "6"
    server.client.cancel("6")
    server.client.delete("6")
    check_whole(server, tmp_path)


@pytest.mark.parametrize("way", ["served", "restored", "restored over its folder", "backed up again"])
def test_a_backup_opens_whole_and_drained(start_server, tmp_path, way):
    commands = Server(tmp_path / "state")
    name = "state"
    if way == "served":
        name = "backup"
    elif way == "backed up again":
        commands.jsim("backup", tmp_path / "again")
        name = "again"
    else:
        if way == "restored":
            shutil.rmtree(tmp_path / "state")
        commands.jsim("restore", tmp_path / "backup")
    server = start_server(name)
    assert "restored" in server.client.service().drain_reason
    check_whole(server, tmp_path)
