"""What the tests of clusters share. Each takes the parameter `name`, and the fixtures `system` and `serve`."""

import os
import shutil

import pytest

from support import eventually
from support.backends import group


def only(*names):
    return pytest.mark.parametrize("name", [pytest.param(name, marks=group(name)) for name in names])


each_cluster = only("slurm", "htcondor", "gridengine", "lsf")
slurm = only("slurm")
htcondor = only("htcondor")

SUBMIT_TOOLS = {"slurm": "sbatch", "htcondor": "condor_submit", "gridengine": "qsub", "lsf": "bsub"}
NEVER_RUNS = {
    "slurm": "partition=closed",
    "htcondor": 'requirements=TARGET.Machine == "nowhere"',
    "gridengine": "queue=closed",
    "lsf": "queue=closed",
}


def handed_over(server, job):
    return eventually(lambda: server.client.job(job).backend_job_id)


def part_of_spool(name, system, server):
    return system.folder / "spool" / (server.state / f"{name}.spool").read_text()


def with_submit_tool_wrapped(name, system, folder, wrapper):
    """A server's configuration under which it calls this shell code to submit. `$real` is the cluster's tool."""
    tool, tools = SUBMIT_TOOLS[name], folder / "tools"
    real = shutil.which(tool, path=system.daemons.environment["PATH"])
    tools.mkdir()
    for each in os.scandir(os.path.dirname(real)):
        if each.name != tool:
            (tools / each.name).symlink_to(each.path)
    (tools / tool).write_text(f"#!/bin/sh\nreal={real}\n{wrapper}\n")
    (tools / tool).chmod(0o755)
    return f'{system.config.partition("tools =")[0]}tools = "{tools}"'
