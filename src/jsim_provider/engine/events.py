"""Where others hear what happens to jobs."""

from collections.abc import Callable
from dataclasses import dataclass, field

from jsim_provider.batch.job import Job
from jsim_provider.batch.job_table import Change


@dataclass(frozen=True, slots=True)
class Events:
    """Lists of observers, which are called on the event loop. Add yours before the engine starts, to miss nothing."""

    # With changes as they enter the open transaction, which an observer may add to.
    on_change: list[Callable[[list[Change]], None]] = field(default_factory=list)
    # With the same changes, once they are on disk.
    on_saved: list[Callable[[list[Change]], None]] = field(default_factory=list)
    # With an attempt whose end is about to be recorded.
    on_ended: list[Callable[[Job], None]] = field(default_factory=list)
    # With the time, before every commit. Each returns when it next needs to be called.
    alarms: list[Callable[[float], float]] = field(default_factory=list)
