"""Where a job's cgroups go, and what is written into them, on v2 and v1."""

import errno
import secrets
from pathlib import Path

from jsim_provider.errors import UnsupportedError

_MOUNT = Path("/sys/fs/cgroup")
_PERIOD_MICROSECONDS = 100_000
_MOST_TASKS = 1 << 22  # PID_MAX_LIMIT


def unified_parent(configured: str | None) -> Path | None:
    """The v2 cgroup that jobs' cgroups go in. None on a host whose controllers are v1."""
    if configured:
        return Path(configured)
    if (_MOUNT / "cgroup.controllers").exists():
        return _MOUNT / "jsim"
    return None


def enable_controllers(parent: Path) -> None:
    """Let the cgroups below `parent` limit CPU, memory and tasks, or raise UnsupportedError.

    A cgroup has only the controllers that the one above passes on, and a host's root may pass on none.
    """
    parent.mkdir(exist_ok=True)
    supplied = set((parent / "cgroup.controllers").read_text().split())
    if not supplied.issuperset({"cpu", "memory", "pids"}):
        _pass_on_controllers(parent.parent)
    _pass_on_controllers(parent)


def _pass_on_controllers(folder: Path) -> None:
    try:
        (folder / "cgroup.subtree_control").write_text("+cpu +memory +pids")
    except OSError as error:
        problem = error.strerror
        if error.errno == errno.EBUSY:
            problem = "it holds processes"
        raise UnsupportedError(f"{folder} can't pass on the controllers cpu, memory and pids: {problem}") from None


def cgroups_for(
    parent: Path | None, cpus: int | None, memory: int | None, tasks: int | None
) -> dict[str, dict[str, str]]:
    """Each folder to make, with its settings in order. Without a `parent`, they are for cgroup v1."""
    name = f"jsim-{secrets.token_hex(8)}"
    quota = None
    if cpus:
        quota = cpus * _PERIOD_MICROSECONDS
    pids = {"pids.max": "max"}
    if tasks is not None:
        pids["pids.max"] = str(min(tasks, _MOST_TASKS))
    if parent:
        unified = {"cpu.max": f"{quota or 'max'} {_PERIOD_MICROSECONDS}"}
        if memory:
            unified |= {"memory.max": str(memory), "memory.swap.max": "0", "memory.oom.group": "1"}
        return {str(parent / name): unified | pids}
    settings = {
        "cpu": {"cpu.cfs_period_us": str(_PERIOD_MICROSECONDS), "cpu.cfs_quota_us": str(quota or -1)},
        "memory": dict.fromkeys(("memory.limit_in_bytes", "memory.memsw.limit_in_bytes"), str(memory or -1)),
        "pids": pids,
    }
    return {str(_own_cgroup(controller) / name): values for controller, values in settings.items()}


def _own_cgroup(controller: str) -> Path:
    """A job goes below the server, so that the server's own limits hold for it too."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        folder = _MOUNT / controller / path.lstrip("/")
        if controller in controllers.split(",") and folder.is_dir():
            return folder
    raise UnsupportedError(f"The cgroup controller {controller} is not mounted")
