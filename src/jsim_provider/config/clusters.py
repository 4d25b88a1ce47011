"""Slurm, HTCondor, Grid Engine and LSF."""

from msgspec import field

from jsim_provider.config.section import Duration, FilePath, Section

CLUSTERS = ("slurm", "htcondor", "gridengine", "lsf")  # the backends, and their sections
_SHORTEST_POLL = 0.1


class ToolsConfig(Section, frozen=True):
    """Where to find a batch system's commands and its own configuration."""

    tools: FilePath | None = None  # the folder of the system's commands, if they are not in PATH
    configuration: FilePath | None = None  # the system's own file or folder, if not where its commands look
    environment: dict[str, str] = field(default_factory=dict)  # for its commands


class WatchableConfig(ToolsConfig, frozen=True):
    """Such as `[clusters.slurm]`: its commands, and whether to show the jobs that were submitted to it directly."""

    watch: bool = False
    watch_poll: Duration = Duration(5)

    def __post_init__(self) -> None:
        if self.watch_poll < _SHORTEST_POLL:
            raise ValueError("watch_poll must be at least 100ms")


class ClustersConfig(Section, frozen=True):
    """`[clusters]`: the folder that is shared with the nodes, and how often the batch systems are asked for news."""

    spool: FilePath | None = None
    poll: Duration = Duration(2)
    node_poll: Duration = Duration(30)
    file_delay: Duration = Duration(60)  # how long a file that a node wrote may take to show on this host
    slurm: WatchableConfig = field(default_factory=WatchableConfig)
    htcondor: WatchableConfig = field(default_factory=WatchableConfig)
    gridengine: WatchableConfig = field(default_factory=WatchableConfig)
    lsf: ToolsConfig = field(default_factory=ToolsConfig)

    @property
    def watched(self) -> dict[str, WatchableConfig]:
        """By backend."""
        sections = {"slurm": self.slurm, "htcondor": self.htcondor, "gridengine": self.gridengine}
        return {name: section for name, section in sections.items() if section.watch}

    def __post_init__(self) -> None:
        if min(self.poll, self.node_poll) < _SHORTEST_POLL:
            raise ValueError("poll and node_poll must be at least 100ms")
