"""What this host can do for a job. Each answer comes from trying it, when first needed."""

import asyncio
import marshal
import os
import re
import socket
import subprocess
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

from jsim_provider.backends.local import cgroups
from jsim_provider.backends.local.firewall import firewall_for, system_program
from jsim_provider.batch.network import parse_rules
from jsim_provider.config.confinement import ConfinementConfig
from jsim_provider.errors import UnsupportedError
from jsim_provider.host.findings import Findings
from jsim_provider.runner.checkpoints.open_files import status_of
from jsim_provider.runner.confinement.container import try_out
from jsim_provider.runner.confinement.linux import python_calling
from jsim_provider.runner.messages import Confinement, Firewall

_TRIAL_SECONDS = 20
_CAP_SYS_RESOURCE = 24
_UNTRIED = "Its first trial is under way"
_OTHER_KERNEL = "Use a kernel with CONFIG_MEM_SOFT_DIRTY, or take full checkpoints"


class Capability(NamedTuple):
    """What one trial found, in words for an administrator."""

    name: str
    available: bool
    description: str  # or why it is not available
    remedy: str | None = None


def namespace_kinds(wanted: set[str]) -> list[str]:
    """The wanted namespaces, with those that they need."""
    kinds = sorted(wanted)
    if "pid" in wanted:  # for a /proc that matches the PIDs
        kinds.append("mnt")
    if wanted and os.geteuid() != 0:  # for the privileges to make the others
        kinds.append("user")
    return kinds


def _run(command: list[str], given: bytes = b"") -> str:
    done = subprocess.run(command, input=given, capture_output=True, timeout=_TRIAL_SECONDS, check=False)
    if done.returncode:
        complaint = " ".join(done.stderr.decode(errors="replace").split())
        raise UnsupportedError(complaint[-300:] or "Its trial failed")
    return done.stdout.decode(errors="replace")


def _try_out(
    kinds: set[str], firewall: Firewall | None = None, groups: dict[str, dict[str, str]] | None = None
) -> None:
    plan = Confinement(namespaces=namespace_kinds(kinds), firewall=firewall, cgroups=groups or {})
    _run(python_calling(try_out), marshal.dumps(cast(Any, plan)))


def _require_root() -> None:
    if os.geteuid():
        raise UnsupportedError("The server is not run by root")


class Capabilities:
    """Tries each kind of confinement and checkpoint off the event loop.

    A success is kept, and a failure is tried again later.
    """

    def __init__(self, config: ConfinementConfig) -> None:
        self._config = config
        self._criu_version: tuple[int, ...] = ()
        self._known = Findings(self._try, is_lasting=lambda found: found.available)
        self._trials: dict[str, tuple[Callable[[], str], str]] = {
            "namespaces": (self._namespaces, "Run the server as root, or allow unprivileged user namespaces"),
            "cgroup": (self._cgroup, "Run the server as root, or set confinement.cgroup to a delegated cgroup"),
            "firewall": (self._firewall, "Install nftables, slirp4netns and iproute2, and run the server as root"),
            "criu": (self._criu, "Install CRIU 4 and run the server as root, or use the checkpointer 'signal'"),
            "criu for other users": (self._criu_for_others, "Give the server CAP_SYS_RESOURCE, or use 'signal'"),
            "criu with sockets": (self._criu_with_sockets, "Install CRIU 4.2, or use the checkpointer 'signal'"),
            "criu incremental": (self._criu_incremental, _OTHER_KERNEL),
            "signal": (lambda: "Checkpoints of programs that save their own state", ""),
        }

    def __iter__(self) -> Iterator[Capability]:
        """Waits for the trials, so it is not for the event loop."""
        return map(self._known.wait_for, self._trials)

    async def try_all(self) -> None:
        """Return once every capability has been tried."""
        await asyncio.to_thread(lambda: list(self))

    def latest(self) -> list[Capability]:
        """What the last trials found. Those that are due begin now."""
        return [self._known.latest(name) or Capability(name, False, _UNTRIED) for name in self._trials]

    def require(self, name: str) -> None:
        """Raises UnsupportedError, with the remedy, if the host lacks it; NotYetKnownError while it is being tried."""
        found = self._known.get(name)
        if not found.available:
            raise UnsupportedError(f"This host lacks the capability {name!r}: {found.description}. {found.remedy}")

    def _try(self, name: str) -> Capability:
        if name.startswith("criu "):
            criu = self._known.wait_for("criu")
            if not criu.available:
                return criu._replace(name=name)
        trial, remedy = self._trials[name]
        try:
            return Capability(name, True, trial())
        except (UnsupportedError, OSError, subprocess.TimeoutExpired) as error:
            return Capability(name, available=False, description=str(error).rstrip("."), remedy=remedy)

    def _namespaces(self) -> str:
        _try_out({"net", "pid", "ipc", "uts"})
        return "Network, PID, IPC and UTS namespaces"

    def _cgroup(self) -> str:
        parent = cgroups.unified_parent(self._config.cgroup)
        version = 1
        if parent:
            version = 2
            cgroups.enable_controllers(parent)
        _try_out(set(), groups=cgroups.cgroups_for(parent, cpus=1, memory=1 << 30, tasks=100))
        return f"CPU, memory and thread limits with cgroup v{version}"

    def _firewall(self) -> str:
        _require_root()
        _try_out({"net", "pid"}, firewall_for(parse_rules(["127.0.0.1 ::1 tcp 1"])))
        return "Rules for outgoing IPv4 and IPv6, with nftables and slirp4netns"

    def _criu(self) -> str:
        _require_root()
        try:
            program = system_program(self._config.criu)
        except UnsupportedError as error:
            raise UnsupportedError(f"{error}, or confinement.criu must give its path") from None
        version = _run([program, "--version"]).split()[1]
        self._criu_version = tuple(map(int, re.findall("[0-9]+", version)))
        if self._criu_version < (4,):  # older ones pass their own check, and then fail on recent kernels
            raise UnsupportedError(f"CRIU {version} is too old")
        _run([program, "check"])
        return f"Checkpoints of unmodified programs, with CRIU {version}"

    def _criu_with_sockets(self) -> str:
        if self._criu_version < (4, 2):  # it reads this option of every socket, which newer kernels refuse
            with socket.socket() as any_socket:
                try:
                    any_socket.getsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED)
                except OSError:
                    raise UnsupportedError("This CRIU can't save an IP socket on this kernel") from None
        return "The same for jobs that declare Sockets"

    def _criu_incremental(self) -> str:
        try:
            _run([system_program(self._config.criu), "check", "--feature", "mem_dirty_track"])
        except UnsupportedError:
            raise UnsupportedError("This kernel does not track which pages a process changes") from None
        return "The same, saving only the pages that changed"

    def _criu_for_others(self) -> str:
        effective = int(status_of("self")["CapEff"][0], 16)
        if not effective & (1 << _CAP_SYS_RESOURCE):
            raise UnsupportedError("Without CAP_SYS_RESOURCE, CRIU can't read the limits of another user's process")
        return "The same for jobs that are not root's"
