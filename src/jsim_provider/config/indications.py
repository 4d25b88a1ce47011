"""Who may subscribe, and how deliveries are retried."""

from typing import Literal

from jsim_provider.config.section import Duration, FilePath, Positive, Section, Size


class IndicationsConfig(Section, frozen=True):
    """`[indications]`: the least role that may subscribe, and the bounds on delivering to listeners."""

    least_role: Literal["viewer", "user", "administrator"] = "administrator"
    max_per_user: Positive = 100
    ca_file: FilePath | None = None
    max_backlog: Size = Size(256 * 1024**2)
    timeout: Duration = Duration(30)
    retry_interval: Duration = Duration(10)

    def __post_init__(self) -> None:
        self.require_above_zero("max_backlog", "timeout", "retry_interval")
