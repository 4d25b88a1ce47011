"""What the tests of containers, firewalls and checkpoints share."""

import os
from contextlib import suppress

import psutil
import pytest

from support import program, until_exists

CRIU = "/opt/jsim-criu/usr/sbin/criu"  # where .ci/setup.d/criu.sh puts it


def require_root():
    if os.geteuid():
        pytest.skip("confinement needs root")


def criu_config():
    require_root()
    return f'[confinement]\ncriu = "{program(CRIU)}"\n'


def gated_criu_config(folder, gate):
    """For a CRIU that starts only once the file `gate` exists, and says in `folder / "waiting"` that it was called."""
    require_root()
    (script := folder / "criu").write_text(
        f'#!/bin/sh\ntouch {folder}/waiting\n{until_exists(gate)}\nexec {program(CRIU)} "$@"\n'
    )
    script.chmod(0o755)
    return f'[confinement]\ncriu = "{script}"\n'


def processes_of(server, job_id):
    found = []
    for process in psutil.process_iter():
        try:
            variables = process.environ()
        except (psutil.Error, OSError):
            continue
        if variables.get("JSIM_JOB_ID") == job_id and variables.get("TESTED_BY") == str(server.state):
            found.append(process)
    return found


def leaders_of(server, job_id):
    """The job's first process, if it has one just now."""
    found = []
    for process in processes_of(server, job_id):
        with suppress(ProcessLookupError):
            found += [process] * (os.getsid(process.pid) == process.pid)
    return found


def traced(server):
    """An environment by which `processes_of` knows this server's jobs."""
    return {"TESTED_BY": str(server.state)}
