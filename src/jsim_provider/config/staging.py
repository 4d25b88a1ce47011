"""File transfers."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from jsim_provider.config.section import Duration, FilePath, Section, Size


class StagingConfig(Section, frozen=True):
    """`[staging]`: where sandboxes lie, whom transfers trust, and how they are retried."""

    sandboxes: FilePath | None = None
    timeout: Duration = Duration(60)
    retries: Annotated[int, Meta(ge=0, le=20)] = 3
    retry_delay: Duration = Duration(1)
    ca_file: FilePath | None = None
    known_hosts: FilePath | None = None
    max_upload: Size = Size(64 << 30)

    def __post_init__(self) -> None:
        self.require_above_zero("timeout")

    @property
    def reachable_folder(self) -> Path:
        """For what must lie outside the state folder, so that a job's owner can reach it."""
        return Path(self.sandboxes or "/var/spool/jsim")
