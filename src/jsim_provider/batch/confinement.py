"""What a job asks to be held to: process limits, a firewall, namespaces and checkpoints."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

# Each is RLIMIT_<name>, apart from PIPE and THREADS, for which Linux has no rlimit.
RlimitName = Literal["FSIZE", "CORE", "DATA", "MEMLOCK", "NOFILE", "PIPE", "STACK", "NPROC", "AS", "THREADS"]
Port = Annotated[int, Meta(ge=1, le=65535)]
Protocol = Literal["tcp", "udp", "icmp"]
Initiator = Literal["user", "system", "application"]
Namespace = Literal["network", "pid", "ipc", "uts"]
CheckpointMode = Literal["full", "incremental", "concurrent"]


class Rlimit(Struct, frozen=True):
    """A limit on each process of the job, in the unit that setrlimit(2) has for it."""

    name: RlimitName
    value: int


class NetworkRule(Struct, frozen=True, omit_defaults=True):
    """Outgoing connections to let through. A part that is empty matches anything."""

    netmasks: tuple[str, ...] = ()
    ports: tuple[tuple[Port, Port], ...] = ()  # first and last
    protocols: tuple[Protocol, ...] = ()


class FaultTolerance(Struct, frozen=True, omit_defaults=True):
    """XtreemOS's JobFaultTolerance, as the job gave it. `checkpoints` works out what it comes to."""

    initiators: tuple[Initiator, ...] | None = None  # who may start a checkpoint; None if not said
    checkpointer: str | None = None  # a favourite, not a demand
    checkpointer_version: str | None = None
    container: str | None = None  # in lower case, such as "cgroup"
    namespaces: tuple[Namespace, ...] = ()
    software_resources: tuple[str, ...] = ()  # what a checkpoint must cover, such as "sysipcshm"
    protocol: str | None = None  # in lower case, such as "coordinated"
    period_seconds: int | None = None
    modes: tuple[CheckpointMode, ...] = ()
