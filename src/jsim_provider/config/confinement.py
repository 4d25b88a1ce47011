"""Firewalls, containers and checkpoints."""

from typing import Annotated

from msgspec import Meta

from jsim_provider.config.section import AbsolutePath, Duration, Program, Section


class ConfinementConfig(Section, frozen=True):
    """`[confinement]`: the cgroup that confined jobs run under, and the bounds on checkpoints and restarts."""

    cgroup: AbsolutePath | None = None  # a delegated cgroup v2 folder, to make the jobs' own in
    criu: Program = "criu"
    checkpoint_timeout: Duration = Duration(300)
    max_restarts: Annotated[int, Meta(ge=0)] = 10

    def __post_init__(self) -> None:
        self.require_above_zero("checkpoint_timeout")
