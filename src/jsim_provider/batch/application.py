"""The parts of a job that it names and the site supplies: applications, launchers and file systems."""

from typing import Literal

from msgspec import Struct

AnchoredField = Literal["executable", "arguments", "environment", "working_directory", "stdin", "stdout", "stderr"]


class Application(Struct, frozen=True, omit_defaults=True):
    name: str
    version: str | None = None


class Parallel(Struct, frozen=True, omit_defaults=True):
    """One program run as many processes (SPMD)."""

    variation: str  # a URI whose last part names the launcher
    processes: int | None = None  # one for each of the job's CPUs if None
    processes_per_host: int | None = None
    threads: int | None = None  # of each process

    @property
    def least_hosts(self) -> int:
        return -(-self.processes // self.processes_per_host) if self.processes and self.processes_per_host else 1


class FileSystem(Struct, frozen=True, omit_defaults=True):
    name: str
    mount_point: str | None = None
    type: Literal["swap", "temporary", "spool", "normal"] | None = None


class Anchor(Struct, frozen=True, omit_defaults=True):
    """Marks a value of the spec as a path below the mount point of a file system."""

    file_system: str
    field: AnchoredField
    index: int = 0  # among the arguments or the environment
