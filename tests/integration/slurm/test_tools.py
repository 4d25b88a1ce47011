"""Tools that drive Slurm run a workflow on jsim, unpatched. `make slurm-tools` installs them."""

import shlex
from collections import Counter
from pathlib import Path

import pytest

from support import BIN, eventually

WORKFLOWS = Path(__file__).with_name("tools")
TOOLS = BIN.parent / "slurm-tools/bin"

pytestmark = pytest.mark.skipif(not TOOLS.exists(), reason="run `make slurm-tools`")


@pytest.fixture
def server(start_server):
    return start_server(slots=4, config='[jobs]\ngrace = "5s"')


@pytest.fixture
def run(shell):
    """Gives the lines that a command prints, with the tools' programs first on its PATH."""

    def lines(command):
        script = f"PATH={shlex.quote(str(TOOLS))}:$PATH; ({command}) 2>errors || cat errors"
        return shell.run(script).splitlines()

    return lines


def python(name):
    return f"python {shlex.quote(str(WORKFLOWS / name))}"


def final_states(server):
    eventually(lambda: not server.client.unfinished_ids())
    return Counter(job.state for job in server.client.jobs())


def test_dask_jobqueue(server, run):
    assert run(python("with_dask.py")) == ["sum 328350", "jobs 1 2"]
    assert final_states(server).total() == 2


def test_submitit(server, run):
    assert run(python("with_submitit.py")) == [
        "cluster slurm",
        "squares [0, 1, 4, 9]",
        "ranks [0, 1]",
        "failure True",
        "resumed (2, '1')",
        "state COMPLETED",
    ]
    assert final_states(server) == {"succeeded": 6, "failed": 1}


def test_psij(server, run):
    assert run(python("with_psij.py")) == ["pair COMPLETED 0 1", "failing FAILED 3", "endless CANCELED"]
    assert final_states(server) == {"succeeded": 2, "cancelled": 1}  # its script passes the exit code on in a file


def test_parsl(server, run):
    assert run(python("with_parsl.py")) == ["total 285 1 0", "block RUNNING"]
    assert final_states(server).total() == 1


def test_snakemake(server, run):
    command = f"snakemake --snakefile {shlex.quote(str(WORKFLOWS / 'Snakefile'))} --executor slurm --jobs 2 --cores 4"
    command += " --retries 1 --slurm-init-seconds-before-status-checks 1 --seconds-between-status-checks 1"
    assert run(f"{command} >&2 && cat joined.txt") == ["a 2", "b 2"]
    assert final_states(server) == {"succeeded": 3, "failed": 1}
