"""What a test says that a simulated job does."""

import math
import os
from dataclasses import dataclass
from datetime import timedelta
from fnmatch import fnmatchcase

from jsim_provider.batch.job import Job
from jsim_provider.batch.names import base_name
from jsim_provider.errors import InvalidError
from jsim_provider.formats.units import parse_duration

Span = float | str | timedelta  # seconds, or text such as "1h30m"


def seconds_in(span: Span) -> float:
    """Raises InvalidError for what is no length of time."""
    if isinstance(span, str):
        return parse_duration(span)
    if isinstance(span, timedelta):
        span = span.total_seconds()
    if math.isnan(span) or span < 0:
        raise InvalidError(f"A length of time must be 0 seconds or more, not {span}")
    return span


@dataclass(frozen=True, kw_only=True)
class Behaviour:
    """One attempt of a job, if nothing ends it sooner. With a `run_time` of `math.inf` it never ends by itself."""

    run_time: Span = 60
    exit_code: int = 0
    stdout: bytes | str = b""  # both streams are written as it starts
    stderr: bytes | str = b""
    cpu_load: float = 0.0  # how many CPUs it keeps busy
    memory: int = 0  # bytes, from its start

    def __post_init__(self) -> None:
        seconds_in(self.run_time)
        if self.exit_code not in range(256):
            raise InvalidError(f"exit_code must be from 0 to 255, not {self.exit_code!r}")
        if not (0 <= self.cpu_load < math.inf and self.memory >= 0):
            raise InvalidError("cpu_load and memory must be numbers, 0 or more")
        if not (isinstance(self.stdout, bytes | str) and isinstance(self.stderr, bytes | str)):
            raise InvalidError("stdout and stderr must be bytes or text")


class Script:
    """Which jobs behave how. The latest rule that fits a job holds."""

    def __init__(self) -> None:
        self._rules: list[tuple[str, tuple[Behaviour, ...]]] = [("*", (Behaviour(),))]

    def add(self, pattern: str, attempts: tuple[Behaviour, ...]) -> None:
        """The last of `attempts` holds for any further ones."""
        self._rules.append((pattern, attempts))

    def behaviour_of(self, job: Job) -> Behaviour:
        """For the attempt that is starting."""
        names = (job.name, base_name(job.spec), os.fsdecode(job.spec.executable))
        attempts = next(attempts for pattern, attempts in reversed(self._rules) if _fits(pattern, names))
        return attempts[min(job.attempt, len(attempts)) - 1]


def _fits(pattern: str, names: tuple[str, ...]) -> bool:
    literal_brackets = pattern.replace("[", "[[]")  # as in the name of an array's job
    return any(fnmatchcase(name, literal_brackets) for name in names)
