"""The parts of a job that it names and the site supplies: applications, launchers and file systems."""

from typing import Literal

from msgspec import Struct

AnchoredField = Literal["executable", "arguments", "environment", "working_directory", "stdin", "stdout", "stderr"]


class Application(Struct, frozen=True, omit_defaults=True):
    """A program by name, which the site's table turns into a command. With no version, any will do."""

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
        """How many hosts the processes need; 1 unless both their number and the number on a host are given."""
        if not self.processes or not self.processes_per_host:
            return 1
        return (self.processes + self.processes_per_host - 1) // self.processes_per_host  # rounded up


class FileSystem(Struct, frozen=True, omit_defaults=True):
    """A file system that the job needs, by name. With no mount point, the site's is used."""

    name: str
    mount_point: str | None = None
    type: Literal["swap", "temporary", "spool", "normal"] | None = None


class Anchor(Struct, frozen=True, omit_defaults=True):
    """Marks a value of the spec as a path below the mount point of a file system."""

    file_system: str
    field: AnchoredField
    index: int = 0  # among the arguments or the environment
