"""An array that is offered to the cluster before the engine has made its jobs."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from jsim_provider.backends.cluster.handover import Handover


@dataclass
class WholeArray:
    """Collects the attempts of its jobs, so that the cluster's answers can be applied to them."""

    model: Handover  # like its first job's, and speaks for all
    on_answer: Callable[[], None]
    attempts: list[Handover] = field(default_factory=list)
    is_complete: asyncio.Event = field(default_factory=asyncio.Event)

    def add(self, attempt: Handover) -> None:
        """They come in order."""
        self.attempts.append(attempt)
        if attempt.is_last_of_array:
            self.is_complete.set()
