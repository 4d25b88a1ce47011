"""The states that each job has been in, saved in the commit that changes them."""

from typing import NamedTuple

import msgspec

from jsim_provider.batch.job import WAITING, Job, State
from jsim_provider.batch.job_table import Change
from jsim_provider.engine.core import Core
from jsim_provider.store.store import json_list


class StateEntry(NamedTuple):
    """A state that a job was in, and from when."""

    state: State
    since: float


_decoder = msgspec.json.Decoder(list[StateEntry])


def _goes_without_saying(left: Job, entered: Job) -> bool:
    """Most jobs are pending from their submission until they start or end, which takes no row to know."""
    return (
        left.state is State.PENDING and left.changed_at == left.submission.submitted_at and entered.state not in WAITING
    )


class History:
    """Records each state that a job leaves."""

    def __init__(self, core: Core) -> None:
        self._core = core
        core.events.on_change.append(self._record)

    def _record(self, changes: list[Change]) -> None:
        entries = [
            (before.id, (before.state, before.changed_at))
            for before, after in changes
            if before and after and before.state is not after.state and not _goes_without_saying(before, after)
        ]
        if entries:
            self._core.journal.write("extend_histories", json_list(entries))

    async def of(self, job: Job) -> list[StateEntry]:
        """Oldest first, and up to the state of this snapshot."""
        await self._core.caught_up()
        present = StateEntry(job.state, job.changed_at)
        entries = _decoder.decode(f"[{self._core.store.value('history', job.id) or ''}]")
        if (entries or [present])[0].state not in WAITING:
            entries.insert(0, StateEntry(State.PENDING, job.submission.submitted_at))
        entries.append(present)
        return entries[: entries.index(present) + 1]
