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


class _Allowance(threading.local):
    _counts_from = math.inf
    _ends_at: float | None = None

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Call `renew` inside it, before each row."""
        try:
            yield
        finally:
            self._counts_from = math.inf

    def renew(self) -> None:
        self._counts_from, self._ends_at = time.monotonic() + _UNCOUNTED_SECONDS, None

    def check(self) -> None:
        if time.monotonic() < self._counts_from:
            return
        if self._ends_at is None:
            self._ends_at = time.thread_time() + MAX_ROW_MILLISECONDS / 1000
        elif time.thread_time() > self._ends_at:
            raise CostlyQueryError(
                f"the query takes more than {MAX_ROW_MILLISECONDS} ms of CPU time for one instance; "
                "use fewer or simpler conditions on long values"
            )


allowance = _Allowance()
