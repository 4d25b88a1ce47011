"""A server under conda-forge's Python, whose posix_spawn can't start a session."""

import os
import shutil
import sys
import sysconfig
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from support import eventually, is_alive
from support.servers import Server

PYTHON = Path(f"/opt/jsim-conda-{sysconfig.get_python_version()}/bin/python")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not (PYTHON.exists() or shutil.which("micromamba")):
        pytest.skip("no package has micromamba, which installs conda-forge's Python")
    if not PYTHON.exists():
        pytest.skip(f"{PYTHON} is missing; .ci/setup.d/conda.sh installs it")
    server = Server(tmp_path_factory.mktemp("conda") / "state", prefix=[PYTHON])
    server.environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    with closing(server.start()):
        yield server


def test_a_job_has_its_folder_its_umask_and_a_session_of_its_own(server, tmp_path):
    job = server.shell("pwd; umask; echo $$; sleep 600", working_directory=tmp_path, umask=0o027)
    eventually(lambda: server.client.output(job).count(b"\n") == 3)
    folder, umask, pid = server.client.output(job).decode().split()
    assert (folder, umask) == (str(tmp_path), "0027")
    assert os.getsid(int(pid)) == int(pid)
    assert Path(psutil.Process(int(pid)).parent().exe()) == PYTHON.resolve()
    server.client.cancel(job)
    assert server.finished(job).state == "cancelled"
    assert not is_alive(int(pid))


def test_every_job_of_an_array_runs_once(server, tmp_path):
    array = server.shell(f"echo $JSIM_ARRAY_INDEX >> {tmp_path}/ran", array="1-200")
    assert server.client.wait(array, timeout=60) == (200, 0, 0)
    assert sorted(map(int, (tmp_path / "ran").read_text().split())) == list(range(1, 201))


def test_a_folder_that_has_gone_is_named(server, tmp_path):
    folder = tmp_path / "folder"
    folder.mkdir()
    job = server.shell("true", working_directory=folder, hold=True)
    folder.rmdir()
    server.client.release(job)
    assert f"working directory {folder}: No such file" in server.finished(job).status
