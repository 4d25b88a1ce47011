"""The script that a cluster runs for an attempt: it starts the file `script` under the guard."""

from importlib import resources
from pathlib import Path

from jsim_provider.backends.guard import GUARD, settings_of
from jsim_provider.backends.protocol import Order
from jsim_provider.config import Config

_SUPERVISOR = (resources.files(__package__) / "supervisor.sh").read_bytes()


def supervisor(order: Order, config: Config, folder: Path, job_variable: str) -> bytes:
    """The cluster gives `job_variable` another value for each job. Memory is for the cluster to enforce."""
    settings = settings_of(order, config)._replace(memory=0)._asdict()
    settings |= {"name": f"{folder.parent.name}.{folder.name}", "own": f'"{job_variable}=${job_variable}"'}
    assignments = " ".join(f"{name}={value}" for name, value in settings.items())
    return b"#!/bin/sh\n%s\n%s\n%s" % (assignments.encode(), GUARD, _SUPERVISOR)
