"""A bound on the CPU time for judging one row, during which the server answers nobody else."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from jsim_provider.cim.query.errors import CostlyQueryError

MAX_ROW_MILLISECONDS = 50
# The CPU clock is slow to read, so it starts only after this. That also forgives a pause to collect garbage.
_UNCOUNTED_SECONDS = 0.002


class CpuBudget(threading.local):
    """The CPU time left for the row that this thread is judging. Outside `enforced` there is no bound."""

    _counts_from = math.inf  # by the monotonic clock
    _ends_at: float | None = None  # by the thread's CPU clock, once that has been read

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Enclose the judging of rows, and lift the bound afterwards. Call `renew` inside it, before each row."""
        try:
            yield
        finally:
            self._counts_from = math.inf

    def renew(self) -> None:
        """Grant the whole budget again, for the next row."""
        self._counts_from = time.monotonic() + _UNCOUNTED_SECONDS
        self._ends_at = None

    def check(self) -> None:
        """Raise CostlyQueryError if the budget is spent. It is cheap enough to call after every comparison."""
        if time.monotonic() < self._counts_from:
            return
        if self._ends_at is None:
            self._ends_at = time.thread_time() + MAX_ROW_MILLISECONDS / 1000
        elif time.thread_time() > self._ends_at:
            raise CostlyQueryError(
                f"the query takes more than {MAX_ROW_MILLISECONDS} ms of CPU time for one instance; "
                "use fewer or simpler conditions on long values"
            )

    @contextmanager
    def long_step(self) -> Iterator[None]:
        """Enclose work that cannot stop to call `check`. All of its time counts, and is checked when it ends."""
        if self._counts_from != math.inf:
            self._counts_from = time.monotonic()
        self.check()
        yield
        self.check()


row_budget = CpuBudget()
