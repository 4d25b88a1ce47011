"""What a job asks of the host that runs it. `matching` judges it."""

from typing import Literal

from msgspec import Struct

from jsim_provider.batch.expressions import Expression

Quantity = Literal[
    "IndividualCPUSpeed",
    "IndividualNetworkBandwidth",
    "IndividualPhysicalMemory",
    "IndividualVirtualMemory",
    "IndividualDiskSpace",
    "TotalPhysicalMemory",
    "TotalVirtualMemory",
    "TotalDiskSpace",
    "Uptime",
    "IdlePercentage",
    "DiskSpace",  # of a named file system
]


class Bound(Struct, frozen=True, omit_defaults=True):
    """One end of a span, in the quantity's own unit."""

    value: float
    exclusive: bool = False
    tolerance: float | None = None  # the same bound, times this, applies to what is free


class Span(Struct, frozen=True, omit_defaults=True):
    """One alternative of a JSDL range. An exact value is a lower bound with an epsilon."""

    lower: Bound | None = None
    upper: Bound | None = None
    epsilon: float | None = None


class Demand(Struct, frozen=True, omit_defaults=True):
    """A range that one quantity of the host must lie in. `file_system` goes with DiskSpace."""

    quantity: Quantity
    spans: tuple[Span, ...]  # any one of them will do
    file_system: str | None = None


class Volume(Struct, frozen=True, omit_defaults=True):
    """Files that the job would like to run close to."""

    id: str
    file_system_type: str | None = None
    files: tuple[str, ...] = ()


class Requirements(Struct, frozen=True, omit_defaults=True):
    """All that a job says about its host. What is left at its default asks for nothing."""

    candidate_hosts: tuple[str, ...] = ()  # names, with * and ? as wildcards
    excluded_hosts: tuple[str, ...] = ()  # names, with their domain or without
    operating_system: str | None = None
    operating_system_version: str | None = None
    architecture: str | None = None
    host_count: int = 1
    demands: tuple[Demand, ...] = ()
    condition: Expression | None = None

    # Preferences: they order hosts and rule none out.
    rank: Expression | None = None
    volumes: tuple[Volume, ...] = ()
    scheduler: str | None = None

    @property
    def rules_out_hosts(self) -> bool:
        """Whether some host could fail these. Preferences and the count of hosts are left aside."""
        platform = self.operating_system or self.operating_system_version or self.architecture
        return bool(platform or self.candidate_hosts or self.excluded_hosts or self.demands or self.condition)
