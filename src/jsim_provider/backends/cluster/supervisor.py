"""The script that a cluster runs for an attempt: it starts the file `script` under the guard."""

import math
from importlib import resources

from jsim_provider.backends.guard import GUARD, settings_of
from jsim_provider.backends.protocol import Order
from jsim_provider.batch.calendar import longest_stretch
from jsim_provider.config import Config

_SUPERVISOR = (resources.files(__package__) / "supervisor.sh").read_bytes()
_GUARDS_LEAD_SECONDS = 5
# A file in the attempt's folder: the cluster told the job to end. A job may answer that with exit code 0.
REMOVED = "removed"


def clock_seconds(order: Order) -> float | None:
    """The job's wall limit on a clock that runs on between its windows, as most clusters' do."""
    wall = order.queue.wall_limit(order.spec)
    if wall and order.spec.windows:
        return longest_stretch(order.spec.windows, wall)
    return wall


def backstop_seconds(order: Order, config: Config) -> int | None:
    """A wall limit for a cluster that gives no grace, late enough for the guard to have ended the job."""
    wall = clock_seconds(order)
    if not wall:
        return None
    return math.ceil(wall + config.jobs.grace) + _GUARDS_LEAD_SECONDS


def supervisor(
    order: Order, config: Config, job_variable: str, *, guards_memory: bool = False, removal_notice: str = ""
) -> bytes:
    """The cluster gives `job_variable` another value for each job. Most clusters enforce memory themselves.

    `removal_notice` is what the cluster writes to the standard error of a job that it ends. The shell expands it.
    """
    settings = settings_of(order, config)._asdict()
    if not guards_memory:
        settings["memory"] = 0
    settings["own"] = f'"{job_variable}=${job_variable}"'
    settings["removal_notice"] = f'"{removal_notice}"'
    assignments = " ".join(f"{name}={value}" for name, value in settings.items())
    return b"#!/bin/sh\n%s\n%s\n%s" % (assignments.encode(), GUARD, _SUPERVISOR)
