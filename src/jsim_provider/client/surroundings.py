"""What a new job takes from the process that submits it."""

import os
import re
import resource
from collections.abc import Mapping
from typing import Any

from jsim_provider.formats.variables import GPU_VARIABLES, sort_variables

# The fields of batch.process_settings.SoftLimits, which takes too long to import for every command.
LIMIT_NAMES = (
    *("CPU", "FSIZE", "DATA", "STACK", "CORE", "RSS", "NPROC", "NOFILE", "MEMLOCK", "AS"),
    *("SIGPENDING", "MSGQUEUE", "NICE", "RTPRIO", "RTTIME"),
)
_LIMIT_KINDS = {name: getattr(resource, f"RLIMIT_{name}") for name in LIMIT_NAMES}


def submitter_environment() -> dict[str, str]:
    """Without the credentials that reach this server, and without what describes a job that we may be running in."""
    withheld = re.compile(r"(JSIM|PYWBEMCLI)_(PASSWORD|USER|URL|SERVER)|JSIM_(ARRAY_ID|ARRAY_INDEX|SSH_MARK)")
    return {name: value for name, value in os.environ.items() if name and not withheld.fullmatch(name)}


def with_surroundings(options: Mapping[str, Any]) -> dict[str, Any]:
    """A new job's options, with this process's umask, niceness and soft limits where they name none."""
    completed = {"umask": _umask(), "niceness": os.getpriority(os.PRIO_PROCESS, 0), "soft_limits": _soft_limits()}
    completed.update(options)
    environment = options.get("environment")
    if isinstance(environment, Mapping) and "inherited_environment" not in options:
        completed.update(_sorted_environment(environment))
    return completed


def _umask() -> int:
    """os.umask can only read it by changing it, which other threads would notice."""
    descriptor = os.open("/proc/self/status", os.O_RDONLY)
    try:
        status = os.read(descriptor, 512)  # it is on the second line
    finally:
        os.close(descriptor)
    return int(status.partition(b"\nUmask:")[2].split(maxsplit=1)[0], 8)


def _soft_limits() -> dict[str, int]:
    return {name: resource.getrlimit(kind)[0] for name, kind in _LIMIT_KINDS.items()}


def _sorted_environment(environment: Mapping[str, str]) -> dict[str, Any]:
    """What names GPUs, or is passed on unchanged from os.environ, gives way to the backend as a shell's does."""
    ours = dict(os.environ)
    held = {name: value for name, value in environment.items() if name in GPU_VARIABLES or ours.get(name) == value}
    chosen = {name: value for name, value in environment.items() if name not in held}
    own, inherited = sort_variables(held)
    return {"environment": own | chosen, "inherited_environment": inherited or None}
