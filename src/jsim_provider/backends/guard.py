"""The server's side of guard.sh, which holds an attempt to its limits on another host: what it is told, and reports."""

import math
import re
from importlib import resources
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from jsim_provider.backends.attempt import limits_of, output_limit
from jsim_provider.backends.protocol import Order, Usage
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import Outcome
from jsim_provider.config import Config
from jsim_provider.runner.leftovers import describe_leftovers

GUARD = (resources.files(__package__) / "guard.sh").read_bytes()
# Files in the attempt's folder.
CAUSE = "cause"
USAGE = "usage"
LEFTOVERS = "leftovers"


class Settings(NamedTuple):
    """By the guard's names, in its units."""

    grace: int
    linger: int
    wall: int
    cpu: int
    memory: int
    output: int


def settings_of(order: Order, config: Config) -> Settings:
    limits = limits_of(order)
    return Settings(
        math.ceil(config.jobs.grace * 10),
        math.ceil(config.jobs.linger * 100),
        math.ceil(limits.wall[0] * 100) if limits.wall else 0,
        math.ceil(limits.cpu[0] * 100) if limits.cpu else 0,
        math.ceil(limits.memory[0] / 1024) if limits.memory else 0,
        output_limit(config)[0],
    )


def cause_of(halted_by: str, order: Order, config: Config) -> Cause | None:
    """If that word names a limit of the job."""
    limits = limits_of(order)
    limit = {"wall": limits.wall, "cpu": limits.cpu, "memory": limits.memory, "output": output_limit(config)}.get(
        halted_by
    )
    return limit[1] if limit else None


def parse_leftovers(line: bytes) -> Cause | None:
    """What the guard had to end. The job can write to the file."""
    match = re.match(rb"(\d{1,9}) (.*)", line)
    if match is None:
        return None
    return msgspec.convert(describe_leftovers(int(match[1]), match[2].split(b"/")), Cause)


class Measured(NamedTuple):
    usage: Usage = Usage()
    paused_seconds: float = 0.0

    @classmethod
    def parse(cls, line: bytes) -> "Measured":
        """The job can write to the file, which also does not exist for the first half second."""
        if not (numbers := re.match(rb"(\d{1,12}) (\d{1,12}) (\d{1,12})", line)):
            return cls()
        cpu, kilobytes, paused = map(int, numbers.groups())
        return cls(Usage(cpu * 10, kilobytes * 1024 or None), paused / 100)

    def added_to(self, outcome: Outcome) -> Outcome:
        return replace(
            outcome,
            cpu_milliseconds=max(outcome.cpu_milliseconds, self.usage.cpu_milliseconds),
            peak_memory=self.usage.peak_memory,
            wall_seconds=max(outcome.wall_seconds - self.paused_seconds, 0),
        )
