"""What the tests of containers, firewalls and checkpoints share."""

import os

import psutil
import pytest

from support import program

CRIU = "/opt/jsim-criu/usr/sbin/criu"  # where .ci/setup.d/criu.sh puts it


def require_root():
    if os.geteuid():
        pytest.skip("confinement needs root")


def criu_config():
    require_root()
    return f'[confinement]\ncriu = "{program(CRIU)}"\n'


def processes_of(server, job_id):
    """Parents first."""
    found = []
    for process in psutil.process_iter():
        try:
            variables = process.environ()
        except (psutil.Error, OSError):
            continue
        if variables.get("JSIM_JOB_ID") == job_id and variables.get("TESTED_BY") == str(server.state):
            found.append(process)
    pids = {each.pid for each in found}
    return sorted(found, key=lambda each: each.is_running() and each.ppid() in pids)


def traced(server):
    """An environment by which `processes_of` knows this server's jobs."""
    return {"TESTED_BY": str(server.state)}
