"""How much of the host each user has, and has had lately. Whoever has least goes next."""

import math
from collections import Counter
from operator import truediv
from typing import NamedTuple

from msgspec import Struct

from jsim_provider.batch.resources import GPU, Amounts, Resources

DEFAULT_HALF_LIFE = 3600.0
_RECENT_WEIGHT = 0.5  # so that what a user holds now counts for more than what they held
# Of what has just been freed. At 1, a user with short jobs would lose their slot to one who holds as much for long.
_FREED_WEIGHT = 0.75
_RESOURCE_NAMES = ("CPUs", "memory", "GPUs")

Three = tuple[float, float, float]  # CPUs, bytes of memory, GPUs
_NOTHING: Three = (0, 0, 0)


class Turns:
    """Who was served longest ago, which decides between equals."""

    def __init__(self) -> None:
        self.last: Counter[str] = Counter()
        self._count = 0

    def served(self, name: str) -> None:
        """Note a turn."""
        self._count += 1
        self.last[name] = self._count


class RecentUse(Struct, array_like=True):
    """A fading average of what one user has held, as it stood at a time."""

    at: float
    average: Three = _NOTHING


class Share(NamedTuple):
    """A user's dominant share: of the resource of which they have the largest part. The parts are from 0 to 1."""

    resource: str
    held: float
    recent: float

    @property
    def total(self) -> float:
        """What users are ordered by."""
        return self.held + _RECENT_WEIGHT * self.recent


class UserShares:
    """Dominant resource fairness over the host's CPUs, memory and GPUs. Set `now` before each use."""

    def __init__(self, resources: Resources) -> None:
        self.half_life = DEFAULT_HALF_LIFE
        self.now = 0.0
        self.turns = Turns()
        self.recent: dict[str, RecentUse] = {}
        self._resources = resources
        self._held: dict[str, Three] = {}
        self._just_freed: dict[str, Three] = {}

    def _three(self, amounts: Amounts) -> Three:
        gpus = 0
        if self._resources.gpus:
            gpus = amounts[2 + list(self._resources.named).index(GPU)]
        return amounts[0], amounts[1], gpus

    def take(self, owner: str, amounts: Amounts) -> None:
        """A job of this user's begins to hold these."""
        self._bring_up_to_date(owner)
        self._held[owner] = _added(self._held.get(owner, _NOTHING), self._three(amounts))

    def give_back(self, owner: str, amounts: Amounts, *, has_ended: bool) -> None:
        """What an attempt frees counts in part until `end_round`, or its owner would always be first to get it."""
        self._bring_up_to_date(owner)
        cpus, memory, gpus = self._three(amounts)
        self._held[owner] = _added(self._held[owner], (-cpus, -memory, -gpus))
        if has_ended:
            freed = cpus * _FREED_WEIGHT, memory * _FREED_WEIGHT, gpus * _FREED_WEIGHT
            self._just_freed[owner] = _added(self._just_freed.get(owner, _NOTHING), freed)

    def end_round(self) -> None:
        """All that could be started has been."""
        self._just_freed.clear()

    def _bring_up_to_date(self, owner: str) -> None:
        recent = self.recent.get(owner)
        if recent is None or recent.at != self.now:
            self.recent[owner] = RecentUse(self.now, self._average_now(owner))

    def _average_now(self, owner: str) -> Three:
        recent = self.recent.get(owner)
        if recent is None:
            return _NOTHING
        kept = 0.5 ** (max(self.now - recent.at, 0) / self.half_life)
        cpus, memory, gpus = self._held.get(owner, _NOTHING)
        return (
            cpus + (recent.average[0] - cpus) * kept,
            memory + (recent.average[1] - memory) * kept,
            gpus + (recent.average[2] - gpus) * kept,
        )

    def snapshot(self) -> dict[str, RecentUse]:
        """Every user's recent use as of now, to be put back into `recent` after a restart."""
        return {owner: RecentUse(self.now, self._average_now(owner)) for owner in self.recent}

    def share(self, owner: str) -> Share:
        """The user's dominant share, as of now."""
        totals = [total or math.inf for total in self._three(self._resources.total)]
        held = _added(self._held.get(owner, _NOTHING), self._just_freed.get(owner, _NOTHING))
        held_parts = map(truediv, held, totals)
        recent_parts = map(truediv, self._average_now(owner), totals)
        return max(map(Share, _RESOURCE_NAMES, held_parts, recent_parts), key=lambda share: share.total)

    def in_slots(self, owner: str) -> float:
        """The share, as so many of the host's slots. Rounded, so that equal shares are equal."""
        return round(self.share(owner).total * self._resources.total[0], 9)


def _added(left: Three, right: Three) -> Three:
    return left[0] + right[0], left[1] + right[1], left[2] + right[2]
