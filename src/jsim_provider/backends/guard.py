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
    """By the guard's names, in its units. A limit of 0 is none."""

    grace: int  # tenths of a second
    linger: int  # hundredths of a second, as are the next two
    wall: int
    cpu: int
    memory: int  # KiB
    output: int  # bytes


def settings_of(order: Order, config: Config) -> Settings:
    """What the guard is to hold this attempt to. Each figure is rounded up."""
    limits = limits_of(order)
    return Settings(
        grace=math.ceil(config.jobs.grace * 10),
        linger=math.ceil(config.jobs.linger * 100),
        wall=math.ceil(_amount(limits.wall) * 100),
        cpu=math.ceil(_amount(limits.cpu) * 100),
        memory=math.ceil(_amount(limits.memory) / 1024),
        output=output_limit(config)[0],
    )


def _amount(limit: tuple[float, Cause] | None) -> float:
    if limit is None:
        return 0
    return limit[0]


def cause_of(halted_by: str, order: Order, config: Config) -> Cause | None:
    """If that word names a limit of the job."""
    limits = limits_of(order)
    by_word = {"wall": limits.wall, "cpu": limits.cpu, "memory": limits.memory, "output": output_limit(config)}
    limit = by_word.get(halted_by)
    if limit is None:
        return None
    return limit[1]


def parse_leftovers(line: bytes) -> Cause | None:
    """What the guard had to end. The job can write to the file."""
    match = re.match(rb"(\d{1,9}) (.*)", line)
    if match is None:
        return None
    return msgspec.convert(describe_leftovers(int(match[1]), match[2].split(b"/")), Cause)


class Measured(NamedTuple):
    """What the guard has seen an attempt use, over all of its processes."""

    usage: Usage = Usage()
    paused_seconds: float = 0.0

    @classmethod
    def parse(cls, line: bytes) -> "Measured":
        """The job can write to the file, which also does not exist for the first half second."""
        numbers = re.match(rb"(\d{1,12}) (\d{1,12}) (\d{1,12})", line)
        if numbers is None:
            return cls()
        cpu, kilobytes, paused = map(int, numbers.groups())
        return cls(Usage(cpu * 10, kilobytes * 1024 or None), paused / 100)

    def added_to(self, outcome: Outcome) -> Outcome:
        """The outcome with these figures, which the script's own record lacks."""
        return replace(
            outcome,
            cpu_milliseconds=max(outcome.cpu_milliseconds, self.usage.cpu_milliseconds),
            peak_memory=self.usage.peak_memory,
            wall_seconds=max(outcome.wall_seconds - self.paused_seconds, 0),
        )
