"""The attempts that are still to be submitted, and the pauses after a cluster has put a submission off."""

import time
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from sortedcontainers import SortedDict

from jsim_provider.backends.cluster.handover import Handover

_LONGEST_PAUSE = 32  # times the first


@dataclass
class _Lane:
    attempts: SortedDict[int, Handover] = field(default_factory=SortedDict)  # by turn
    pause: float = 0
    opens_at: float = 0
    obstacle: str | None = None

    @property
    def first(self) -> Handover:
        return self.attempts.peekitem(0)[1]


class Outbox:
    """Gives attempts in their turn. Those of one `Handover.lane` wait together, and hold up no others."""

    def __init__(self, first_pause: float) -> None:
        self._first_pause = first_pause
        self._lanes: defaultdict[Hashable, _Lane] = defaultdict(_Lane)

    def add(self, attempt: Handover) -> str | None:
        """Gives the reason why its lane waits, if it does."""
        lane = self._lanes[attempt.lane]
        lane.attempts[attempt.turn] = attempt
        return lane.obstacle

    def discard(self, attempt: Handover) -> None:
        """It need not be here."""
        self._lanes[attempt.lane].attempts.pop(attempt.turn, None)

    def take(self) -> Handover | None:
        """The next to submit now. A lane that was put off tries one at a time."""
        now = time.monotonic()
        for key, lane in list(self._lanes.items()):
            if not lane.attempts and now > lane.opens_at + self._first_pause * _LONGEST_PAUSE:
                del self._lanes[key]
        ready = [lane for lane in self._lanes.values() if lane.attempts and lane.opens_at <= now]
        if not ready:
            return None
        lane = min(ready, key=lambda each: each.first.turn)
        lane.opens_at = now + lane.pause
        return lane.attempts.popitem(0)[1]

    def put_off(self, attempt: Handover, obstacle: str) -> list[Handover]:
        """Double the pause of the attempt's lane. Gives the others in it, if the obstacle is news to them."""
        lane = self._lanes[attempt.lane]
        lane.pause = min(2 * lane.pause or self._first_pause, self._first_pause * _LONGEST_PAUSE)
        lane.opens_at = time.monotonic() + lane.pause
        if obstacle == lane.obstacle:
            return []
        lane.obstacle = obstacle
        return list(lane.attempts.values())

    def reopen(self, attempt: Handover) -> None:
        """The cluster has given a final answer about this attempt, so its lane goes on at full speed."""
        lane = self._lanes[attempt.lane]
        lane.pause = 0
        lane.obstacle = None
        lane.opens_at = time.monotonic()

    def hurry(self, owner: str | None = None) -> None:
        """End the present pause of one owner's lanes, or of all, because the obstacle may have gone."""
        for lane in self._lanes.values():
            if lane.attempts and owner in (None, lane.first.order.job.owner):
                lane.opens_at = time.monotonic()
