"""Counts and times of the operations that clients ask for."""

import time
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field

LATENCY_BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


@dataclass(slots=True)
class Totals:
    """The sums for one operation."""

    count: int = 0
    parsing_seconds: float = 0
    answering_seconds: float = 0
    request_bytes: int = 0
    response_bytes: int = 0
    # How many took at most each of LATENCY_BOUNDS seconds and more than the one before; last, the slower ones.
    latencies: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS) + 1))


class Statistics:
    """The totals of each operation since the server started, by the operation's name."""

    def __init__(self) -> None:
        self.gathering = True
        self.since = time.time()
        self.operations: defaultdict[str, Totals] = defaultdict(Totals)

    def record(self, operation: str, parsing: float, answering: float, request_bytes: int, response_bytes: int) -> None:
        """Count one call, unless gathering is switched off. Times are in seconds."""
        if not self.gathering:
            return
        totals = self.operations[operation]
        totals.count += 1
        totals.parsing_seconds += parsing
        totals.answering_seconds += answering
        totals.request_bytes += request_bytes
        totals.response_bytes += response_bytes
        totals.latencies[bisect_left(LATENCY_BOUNDS, parsing + answering)] += 1
