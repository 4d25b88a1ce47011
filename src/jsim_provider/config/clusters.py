"""Slurm, HTCondor, Grid Engine and LSF."""

from msgspec import field

from jsim_provider.config.section import Duration, FilePath, Section


class ToolsConfig(Section, frozen=True):
    """Where to find a batch system's commands and its own configuration."""

    tools: FilePath | None = None  # the folder of the system's commands, if they are not in PATH
    configuration: FilePath | None = None  # the system's own file or folder, if not where its commands look
    environment: dict[str, str] = field(default_factory=dict)  # for its commands


class SlurmConfig(ToolsConfig, frozen=True):
    """`[clusters.slurm]`: its commands, and whether to show the jobs that were submitted to it directly."""

    watch: bool = False
    watch_poll: Duration = Duration(5)


class ClustersConfig(Section, frozen=True):
    """`[clusters]`: the folder that is shared with the nodes, and how often the batch systems are asked for news."""

    spool: FilePath | None = None
    poll: Duration = Duration(2)
    file_delay: Duration = Duration(60)  # how long a file that a node wrote may take to show on this host
    slurm: SlurmConfig = field(default_factory=SlurmConfig)
    htcondor: ToolsConfig = field(default_factory=ToolsConfig)
    gridengine: ToolsConfig = field(default_factory=ToolsConfig)
    lsf: ToolsConfig = field(default_factory=ToolsConfig)

    def __post_init__(self) -> None:
        if min(self.poll, self.slurm.watch_poll) < 0.1:
            raise ValueError("poll and watch_poll must be at least 100ms")
