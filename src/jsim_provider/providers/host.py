"""This computer, the SSH hosts and other servers' hosts; the operating systems of these and of the clusters' nodes."""

import platform
import time
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, cast

import psutil

from jsim_provider.backends.cluster.nodes import Node
from jsim_provider.backends.ssh.backend import SSH, SshBackend, host_names
from jsim_provider.backends.ssh.host import Host
from jsim_provider.batch.matching import HostFacts
from jsim_provider.batch.queue import Queue
from jsim_provider.cim.association import Association
from jsim_provider.cim.provider import Provider, Request
from jsim_provider.engine import Engine, QueueView, Site
from jsim_provider.errors import UnsupportedError
from jsim_provider.providers.base import HEALTHY, SYSTEM_CLASS, SYSTEM_NAME, EngineAssociation, EngineProvider
from jsim_provider.providers.cluster_nodes import NODE_CLASS, NODE_STATUS, cluster_nodes, node_key, node_serves

_SSH_HOST_CLASS = "JSIM_SSHHost"
_SITE_HOST_CLASS = "JSIM_SiteHost"
_UNKNOWN, _LINUX = 0, 36  # OSType
_LOST_COMMUNICATION = 13  # OperationalStatus

FarHost = Host | Node | Site


class ComputerSystemProvider(Provider[str]):
    """The computer that runs the server."""

    def rows(self, request: Request) -> Iterable[str]:
        """Just one."""
        return [SYSTEM_NAME]

    def columns(self) -> Mapping[str, Any]:
        """All are fixed when the server starts."""
        return {
            "CreationClassName": SYSTEM_CLASS,
            "Name": SYSTEM_NAME,
            "NameFormat": "IP",
            "ElementName": SYSTEM_NAME,
            "Description": f"{platform.machine()}, {psutil.cpu_count()} CPUs",
            "EnabledState": 2,
            **HEALTHY,
        }


def _distribution() -> str:
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return platform.system()


def ssh_hosts(engine: Engine) -> dict[str, Host]:
    """By name. Empty if none is configured, or the SSH backend can't be loaded."""
    if not engine.config.hosts.ssh:
        return {}
    try:
        return cast(SshBackend, engine.backends.require(SSH)).hosts
    except UnsupportedError:  # its JSIM_Backend says why
        return {}


def serves(engine: Engine, host: FarHost | None, queue: Queue) -> bool:
    """None is this host."""
    if host is None:
        return queue.is_local
    if isinstance(host, Node):
        return node_serves(engine, host, queue)
    if isinstance(host, Site):
        return host.runs_jobs_of(queue)
    return queue.backend == SSH and host.name in host_names(queue, engine.config)


def _reachability(host: Host | Site) -> dict[str, Any]:
    if host.problem:
        return _UNREACHABLE
    return _REACHABLE


_REACHABLE = {**HEALTHY, "EnabledState": 2}
_UNREACHABLE = {"OperationalStatus": [_LOST_COMMUNICATION], "Status": "Lost Comm", "EnabledState": 0}
_REACHABILITY: dict[str, Callable[[Host | Site], Any]] = {
    "OperationalStatus": lambda host: _reachability(host)["OperationalStatus"],
    "Status": lambda host: _reachability(host)["Status"],
    "StatusDescriptions": lambda host: [host.problem or "Connected"],
    "EnabledState": lambda host: _reachability(host)["EnabledState"],
}


class SshHostProvider(EngineProvider[Host]):
    """JSIM_SSHHost: the computers that jobs are sent to over SSH."""

    def rows(self, request: Request) -> Iterable[Host]:
        """Each configured host, reachable or not."""
        return ssh_hosts(self.engine).values()

    def columns(self) -> Mapping[str, Any]:
        """From what the host last reported; reading them does not contact it."""
        return {
            "CreationClassName": _SSH_HOST_CLASS,
            "Name": attrgetter("name"),
            "NameFormat": "Other",
            "ElementName": attrgetter("name"),
            "Description": _of_facts(lambda facts: f"{facts.architecture}, {facts.cpus} CPUs"),
            "Slots": attrgetter("settings.slots"),
            "FreeSlots": lambda host: max(host.settings.slots - host.taken, 0),
            **_REACHABILITY,
        }


class SiteHostProvider(EngineProvider[Site]):
    """JSIM_SiteHost: the computers that run the other servers."""

    def rows(self, request: Request) -> Iterable[Site]:
        """Each that is reached over CIM-XML, whether or not it answers."""
        return self.engine.sites.all()

    def columns(self) -> Mapping[str, Any]:
        """From what the server last said."""
        return {
            "CreationClassName": _SITE_HOST_CLASS,
            "Name": attrgetter("name"),
            "NameFormat": "Other",
            "ElementName": attrgetter("name"),
            "Description": _of_facts(lambda facts: f"{facts.name}: {facts.architecture}, {facts.cpus} CPUs"),
            **_REACHABILITY,
        }


def _of_facts(read: Callable[[HostFacts], Any]) -> Callable[[FarHost], Any]:
    return lambda host: host.facts and read(host.facts)


def _kilobytes(fact: str, part: str) -> Callable[[FarHost], Any]:
    def read(facts: HostFacts) -> int | None:
        amount = getattr(facts, fact)
        if amount is None:
            return None
        return int(getattr(amount, part)) // 1024

    return _of_facts(read)


def _system_label(host: FarHost) -> str:
    if host.facts and host.facts.operating_system:
        return f"{host.facts.operating_system} on {host.name}"
    return host.name


def _os_type(host: FarHost) -> int:
    if host.facts and host.facts.operating_system == "Linux":
        return _LINUX
    return _UNKNOWN


def _boot_time(host: FarHost) -> float | None:
    if host.facts and host.facts.uptime_seconds:
        return host.facts_at - host.facts.uptime_seconds
    return None


def _by_kind(here: Any, over_ssh: Any, in_cluster: Any, at_site: Any) -> Callable[[FarHost | None], Any]:
    """Each is a value, or a function: of nothing for this host, and of the host for the others."""

    def read(host: FarHost | None) -> Any:
        if host is None:
            return _value(here)
        if isinstance(host, Node):
            return _value(in_cluster, host)
        if isinstance(host, Site):
            return _value(at_site, host)
        return _value(over_ssh, host)

    return read


def _value(column: Any, *arguments: FarHost) -> Any:
    if callable(column):
        return column(*arguments)
    return column


class OperatingSystemProvider(EngineProvider[FarHost | None]):
    """This host's, which is None, each SSH host's, each cluster node's, and each other server's."""

    def rows(self, request: Request) -> Iterable[FarHost | None]:
        """This host's first."""
        engine = self.engine
        return [None, *ssh_hosts(engine).values(), *cluster_nodes(engine, request.caller), *engine.sites.all()]

    def columns(self) -> Mapping[str, Any]:
        """A property that only one kind of host has is NULL for the others."""
        kinds = self._here(), self._over_ssh(), self._in_cluster(), self._at_site()
        names = dict.fromkeys(name for kind in kinds for name in kind)
        shared = {name: _by_kind(*(kind.get(name) for kind in kinds)) for name in names}
        return {"CreationClassName": self.cim_class.name, **shared}

    def _here(self) -> dict[str, Any]:
        memory, swap = psutil.virtual_memory, psutil.swap_memory
        return {
            "CSCreationClassName": SYSTEM_CLASS,
            "CSName": SYSTEM_NAME,
            "Name": platform.system(),
            "ElementName": _distribution(),
            "OSType": _LINUX,
            "Version": platform.release(),
            "EnabledState": 2,
            **HEALTHY,
            "LastBootUpTime": psutil.boot_time(),
            "LocalDateTime": time.time,
            "CurrentTimeZone": lambda: time.localtime().tm_gmtoff // 60,
            "NumberOfUsers": lambda: len(psutil.users()),
            "NumberOfProcesses": lambda: len(psutil.pids()),
            # CIM counts memory in kilobytes.
            "TotalVisibleMemorySize": lambda: memory().total // 1024,
            "FreePhysicalMemory": lambda: memory().available // 1024,
            "TotalSwapSpaceSize": lambda: swap().total // 1024,
            "FreeSpaceInPagingFiles": lambda: swap().free // 1024,
            "TotalVirtualMemorySize": lambda: (memory().total + swap().total) // 1024,
            "FreeVirtualMemory": lambda: (memory().available + swap().free) // 1024,
        }

    def _over_ssh(self) -> dict[str, Any]:
        return {"CSCreationClassName": _SSH_HOST_CLASS, "CSName": attrgetter("name"), **_REACHABILITY, **self._far()}

    def _in_cluster(self) -> dict[str, Any]:
        return {"CSCreationClassName": NODE_CLASS, "CSName": node_key, **NODE_STATUS, **self._far()}

    def _at_site(self) -> dict[str, Any]:
        return {"CSCreationClassName": _SITE_HOST_CLASS, "CSName": attrgetter("name"), **_REACHABILITY, **self._far()}

    def _far(self) -> dict[str, Callable[[FarHost], Any]]:
        return {
            "Name": attrgetter("name"),  # a key, so it can't wait for the host to answer
            "ElementName": _system_label,
            "OSType": _os_type,
            "Version": _of_facts(attrgetter("operating_system_version")),
            "LastBootUpTime": _boot_time,
            "TotalVisibleMemorySize": _kilobytes("physical_memory", "total"),
            "FreePhysicalMemory": _kilobytes("physical_memory", "free"),
            "TotalVirtualMemorySize": _kilobytes("virtual_memory", "total"),
            "FreeVirtualMemory": _kilobytes("virtual_memory", "free"),
        }


class SystemOfOsProvider(Association):
    """An operating system, then this computer, an SSH host, a cluster's node or another server's host."""

    def joins(self, first: FarHost | None, second: FarHost | str) -> bool:
        """Whether that computer runs the operating system."""
        if isinstance(second, Node):
            return isinstance(first, Node) and node_key(first) == node_key(second)
        if isinstance(second, Site):
            return isinstance(first, Site) and first.name == second.name
        if isinstance(second, Host):
            return first is second
        return first is None


class ServicingQueueProvider(EngineAssociation):
    """An operating system, then a queue."""

    def joins(self, first: FarHost | None, second: QueueView) -> bool:
        """Whether the queue's jobs may run there."""
        return serves(self.engine, first, second.settings)
