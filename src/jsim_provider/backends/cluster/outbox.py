"""The attempts that are still to be submitted, and the pauses after a cluster has put a submission off."""

import math
import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from sortedcontainers import SortedDict

from jsim_provider.backends.cluster.handover import Handover

_LONGEST_PAUSE = 32  # times the first
# An array may be launched bit by bit. Its jobs wait for more while these keep coming, but not for ever.
_QUIET_SECONDS = 0.25
_LONGEST_GATHERING_SECONDS = 2


@dataclass
class _Lane:
    attempts: SortedDict[int, Handover] = field(default_factory=SortedDict)  # by turn
    pause: float = 0
    opens_at: float = 0
    obstacle: str | None = None
    most: float = math.inf  # in one submission; after a refusal it grows again from 1, to find a limit on jobs
    # Offered since a refusal, and not yet known to have arrived. The others wait, or they would take their places.
    in_doubt: set[Handover] = field(default_factory=set)
    gathers_until: float = 0
    gathers_since: float = 0

    @property
    def first(self) -> Handover:
        return self.attempts.peekitem(0)[1]

    def is_gathering(self, array_limit: int, now: float) -> bool:
        """Whether more jobs are likely to come that could go with the first."""
        last = self.attempts.peekitem(-1)[1]
        if not last.is_in_array or last.is_last_of_array or len(self.attempts) >= min(array_limit, self.most):
            return False
        return now < self.gathers_until and self.first.goes_with(last)

    def take(self, array_limit: int) -> list[Handover]:
        """The first, and those behind it that can go in the same array."""
        taken = [self.attempts.popitem(0)[1]]
        most = min(array_limit, self.most)
        while self.attempts and len(taken) < most and taken[0].goes_with(self.first):
            taken.append(self.attempts.popitem(0)[1])
        if self.most < math.inf:
            self.in_doubt.update(taken)
        return taken


class Outbox:
    """Gives attempts in their turn. Those of one `Handover.lane` wait together, and hold up no others."""

    def __init__(self, first_pause: float) -> None:
        self._first_pause = first_pause
        self._lanes: defaultdict[Hashable, _Lane] = defaultdict(_Lane)

    def add(self, attempt: Handover) -> str | None:
        """Gives the reason why its lane waits, if it does."""
        lane = self._lanes[attempt.lane]
        now = time.monotonic()
        if not lane.attempts:
            lane.gathers_since = now
        lane.gathers_until = min(now + _QUIET_SECONDS, lane.gathers_since + _LONGEST_GATHERING_SECONDS)
        lane.attempts[attempt.turn] = attempt
        lane.in_doubt.discard(attempt)
        return lane.obstacle

    def discard(self, attempt: Handover) -> None:
        """It is not to be submitted, and no other waits for it. It need not be here."""
        lane = self._lanes[attempt.lane]
        lane.attempts.pop(attempt.turn, None)
        lane.in_doubt.discard(attempt)

    def is_clear(self, key: Hashable) -> bool:
        """Whether nothing waits in this lane, and the cluster has not put it off."""
        lane = self._lanes[key]
        return not (lane.attempts or lane.in_doubt or lane.obstacle)

    def _open_lanes(self, now: float) -> list[_Lane]:
        return [lane for lane in self._lanes.values() if lane.attempts and lane.opens_at <= now and not lane.in_doubt]

    @property
    def has_array_next(self) -> bool:
        """Whether `take` may give jobs of an array."""
        return any(lane.first.is_in_array for lane in self._open_lanes(time.monotonic()))

    def is_gathering(self, array_limit: int) -> bool:
        """Whether `take` holds back jobs that it will give in a moment."""
        now = time.monotonic()
        return any(lane.is_gathering(array_limit, now) for lane in self._open_lanes(now))

    def take(self, array_limit: int) -> list[Handover]:
        """Those to submit next in one call, if any. A lane that was put off tries one at a time."""
        now = time.monotonic()
        for key, lane in list(self._lanes.items()):
            if not (lane.attempts or lane.in_doubt) and now > lane.opens_at + self._first_pause * _LONGEST_PAUSE:
                del self._lanes[key]
        ready = [lane for lane in self._open_lanes(now) if not lane.is_gathering(array_limit, now)]
        if not ready:
            return []
        lane = min(ready, key=lambda each: each.first.turn)
        lane.opens_at = now + lane.pause
        lane.gathers_since = now
        return lane.take(array_limit)

    def put_off(self, attempts: Sequence[Handover], obstacle: str) -> list[Handover]:
        """Double the pause of their lane. Gives the others in it, if the obstacle is news to them."""
        lane = self._lanes[attempts[0].lane]
        lane.in_doubt.update(attempts)
        lane.pause = min(2 * lane.pause or self._first_pause, self._first_pause * _LONGEST_PAUSE)
        lane.opens_at = time.monotonic() + lane.pause
        lane.most = 1.0
        if obstacle == lane.obstacle:
            return []
        lane.obstacle = obstacle
        return list(lane.attempts.values())

    def reopen(self, attempts: Sequence[Handover]) -> None:
        """The cluster has given a final answer about these, so their lane goes on without a pause."""
        lane = self._lanes[attempts[0].lane]
        lane.in_doubt.difference_update(attempts)
        lane.pause = 0
        lane.most *= 2
        lane.obstacle = None
        lane.opens_at = time.monotonic()

    def hurry(self, owner: str | None = None) -> None:
        """End the present pause of one owner's lanes, or of all, because the obstacle may have gone."""
        for lane in self._lanes.values():
            if lane.attempts and owner in (None, lane.first.order.job.owner):
                lane.opens_at = time.monotonic()
