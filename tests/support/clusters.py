"""What the tests of clusters share. Each takes the parameter `name`, and the fixtures `system` and `serve`."""

import pytest

from support import eventually
from support.backends import group


def only(*names):
    return pytest.mark.parametrize("name", [pytest.param(name, marks=group(name)) for name in names])


each_cluster = only("slurm", "htcondor", "gridengine", "lsf")
slurm = only("slurm")
htcondor = only("htcondor")

NEVER_RUNS = {
    "slurm": "partition=closed",
    "htcondor": 'requirements=TARGET.Machine == "nowhere"',
    "gridengine": "queue=closed",
    "lsf": "queue=closed",
}


def handed_over(server, job):
    return eventually(lambda: server.client.job(job).backend_job_id)
