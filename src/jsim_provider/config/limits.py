"""What one user may take of the server."""

from jsim_provider.config.section import Positive, Section, Size


class LimitsConfig(Section, frozen=True):
    """`[limits]`: the bounds that keep one user from exhausting the server for the others."""

    max_waiting_jobs: Positive = 2_000_000
    backlog_memory: Size | None = None  # for all users' unfinished jobs; by default found from the host
    max_connections: Positive = 256
    max_stored_output: Size | None = None  # None: it depends on the disk's size

    def __post_init__(self) -> None:
        if self.max_stored_output is not None:
            self.require_above_zero("max_stored_output")
