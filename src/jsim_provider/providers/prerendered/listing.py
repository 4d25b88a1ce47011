"""One page of a listing, written from a block's rendering as far as that holds."""

from collections.abc import Sequence

from jsim_provider.batch.job import Job
from jsim_provider.cim.provider import Provider
from jsim_provider.cimxml.columns import ALL_ROWS, Column, write_rows
from jsim_provider.cimxml.instances import Shape, Slot, layout
from jsim_provider.engine import Block, Caller, Engine
from jsim_provider.providers.job_columns import REASONS
from jsim_provider.providers.prerendered.renderer import Renderer
from jsim_provider.providers.prerendered.rendering import Rendering, View

_MOST_ENCODED_SINGLY = 32  # if more of the jobs asked for are out of date, the block is rendered afresh


class PrerenderedBlock:
    """A Shortcut to a block's jobs, for a caller whose rights over a job depend only on its owner."""

    def __init__(self, provider: Provider[Job], engine: Engine, renderer: Renderer, caller: Caller, block: Block):
        self._provider = provider
        self._jobs = engine.jobs
        self._renderer = renderer
        self._caller = caller
        self._block = block

    @property
    def positions(self) -> list[int]:
        """The IDs of the block's wanted jobs."""
        return self._block.ids

    def load(self, positions: Sequence[int]) -> dict[int, Job]:
        """These jobs, as the caller may see them."""
        return self._jobs.load(self._caller, self._block, positions)

    def xml(self, shape: Shape, positions: Sequence[int]) -> list[bytes]:
        """Empty for a job that is not rendered as it now is."""
        rendering = self._renderer.files.read(self._block.number)
        outdated: set[int | None]
        if rendering:
            outdated = {*self._block.changed_since(rendering.records).intersection(positions)}
        else:
            outdated = {*positions}
        if len(outdated) > _MOST_ENCODED_SINGLY:
            rendering = self._renderer.render(self._block)
            outdated = set()
        if not (rendering and rendering.ids):
            return [b""] * len(positions)
        outdated.add(self._jobs.with_own_reason())
        rows = _rows_of(rendering, positions, outdated)
        own_rows = self._controlled(rendering, rows)
        other_rows = rows.translate(None, delete=own_rows)
        parts = layout(self._provider, shape)
        by_id: dict[int, bytes] = {}
        for view, seen_rows in ((rendering.private, own_rows), (rendering.public, other_rows)):
            written_rows, written = self._written(parts, rendering, view, seen_rows)
            if len(written) == len(positions):  # as for most blocks of most listings
                return written
            by_id.update(zip(map(rendering.ids.__getitem__, written_rows), written, strict=True))
        return [by_id.get(position, b"") for position in positions]

    def _controlled(self, rendering: Rendering, rows: bytes) -> bytes:
        """Those of the rows whose private parts the caller may see."""
        if self._caller.is_administrator:
            return rows
        owners = set(rendering.owners)
        controlled = set(filter(self._caller.may_manage, owners))
        if controlled == owners:
            return rows
        return bytes([row for row in rows if rendering.owners[row] in controlled])

    def _written(
        self, parts: Sequence[bytes | Slot], rendering: Rendering, view: View, rows: bytes
    ) -> tuple[bytes, list[bytes]]:
        """Those of the rows that hold, and their XML."""
        if not rows:
            return rows, []
        columns = rendering.private.columns | view.columns
        if view.waiting:
            reasons = [part for part in parts if isinstance(part, Slot) and part.name in REASONS]
            if reasons:
                rows = self._explain_waits(reasons, rendering, view, rows, columns)
        return rows, list(write_rows(parts, columns, rows))

    def _explain_waits(
        self, reasons: list[Slot], rendering: Rendering, view: View, rows: bytes, columns: dict[str, Column]
    ) -> bytes:
        """Put today's reasons into `columns`, asking one job of each group. Gives the rows that now hold."""
        wanted = set(rows)
        groups = {}  # by the ID of the job that is asked
        for group in view.waiting:
            members = wanted.intersection(group)
            if members:
                groups[rendering.ids[min(members)]] = members
        asked = self.load(list(groups))
        for job_id in groups.keys() - asked.keys():  # it has just been deleted
            wanted -= groups[job_id]
        for slot in reasons:
            texts = [(groups[job.id], slot.to_xml(slot.read(job))) for job in asked.values()]
            columns[slot.name] = columns[slot.name].replaced(texts, len(rendering.ids))
        return bytes(sorted(wanted))


def _rows_of(rendering: Rendering, ids: Sequence[int], left_out: set[int | None]) -> bytes:
    if ids == rendering.ids and left_out.isdisjoint(ids):  # as for most blocks of most listings
        return ALL_ROWS[: len(ids)]
    usable = set(ids) - left_out
    return bytes([row for row, job_id in enumerate(rendering.ids) if job_id in usable])
