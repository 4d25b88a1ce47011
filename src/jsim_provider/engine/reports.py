"""Which of a user's jobs `jsim wait` and `jsim run` have told them the end of.

The store keeps spans of IDs, each of which stands for its owner's jobs within it. They merge, so a user has few.
"""

from jsim_provider.batch.spans import merged, within, without
from jsim_provider.engine.access import Caller, Permit
from jsim_provider.engine.core import Core
from jsim_provider.engine.updates import Update


class Reports:
    """A job's credential stands for its owner, as far as that job's children go."""

    def __init__(self, core: Core) -> None:
        self._core = core

    async def unreported(self, caller: Caller) -> list[range]:
        """Spans that hold every job of the caller's that has not been reported, and none that has."""
        await self._core.caught_up()
        owner = caller.as_submitter().name
        spans = without(self._reach(caller), self._spans("reported_spans", owner))
        return [span for span in spans if self._holds_a_job(owner, span)]

    async def mark(self, caller: Caller, spans: list[range]) -> None:
        """Note that the caller has been told how their jobs within these spans ended."""
        await self._core.caught_up()
        owner = caller.as_submitter().name
        async with Update(self._core, Permit(owner)):  # `permitted` is the check
            for span in self.permitted(caller, spans):
                if self._holds_a_job(owner, span):
                    self._core.journal.write("put_reported", owner, span.start, span.stop - 1)
                    self._core.journal.write("delete_covered_reports", owner, span.stop - 1)

    def permitted(self, caller: Caller, spans: list[range]) -> list[range]:
        """The parts of these spans that the caller speaks for."""
        return within(merged(spans), self._reach(caller))

    def _reach(self, caller: Caller) -> list[range]:
        if caller.delegation:
            return merged(self._spans("spans_of_origin", caller.delegation.job, caller.delegation.origin))
        last_id: int = self._core.store.value("last_job_id") or 0
        return [range(1, last_id + 1)]

    def _spans(self, query: str, *parameters: object) -> list[range]:
        return [range(first, last + 1) for first, last in self._core.store.rows(query, *parameters)]

    def _holds_a_job(self, owner: str, span: range) -> bool:
        first: int | None = self._core.store.value("next_job_by_owner", owner, span.start)
        return first is not None and first in span
