"""What a user asks to run. Every job language and interface produces this one description.

Specs are stored by field name, so a new field with a default needs no migration.
"""

from typing import Literal

from msgspec import Struct

Condition = Literal["success", "failure", "any"]


class Dependency(Struct, frozen=True):
    """Wait for a job, or for the whole array whose first job it is."""

    target: int
    whole_array: bool = False
    condition: Condition = "success"


class Window(Struct, frozen=True):
    """A weekly stretch of local time. An end at or before the start falls on the next day."""

    days: tuple[int, ...]  # 0 is Monday
    start: int  # seconds after midnight
    end: int  # at most 86,400


class Array(Struct, frozen=True):
    first: int
    last: int
    step: int = 1
    max_running: int | None = None

    @property
    def indexes(self) -> range:
        return range(self.first, self.last + 1, self.step)


class JobSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    # Bytes, because that is what a process receives.
    executable: bytes
    arguments: tuple[bytes, ...] = ()
    environment: tuple[bytes, ...] = ()  # NAME=value; a later entry wins
    working_directory: bytes | None = None

    name: str | None = None
    queue: str | None = None
    priority: int | None = None
    hold: bool = False

    wall_seconds: int | None = None
    cpu_milliseconds: int | None = None
    warning_signal: int | None = None
    warning_seconds: int = 60  # how long before the wall limit the warning comes

    cpus: int = 1
    memory_bytes: int | None = None
    exclusive: bool = False
    resources: tuple[tuple[str, int], ...] = ()  # countable ones, such as ("gpu", 2)

    start_at: float | None = None  # seconds since the epoch
    deadline: float | None = None
    windows: tuple[Window, ...] = ()
    time_zone: str | None = None  # of the windows; the server's if None

    after: tuple[Dependency, ...] = ()
    retries: int = 0
    retry_seconds: float = 10.0  # before the first retry; it doubles each time
    array: Array | None = None
