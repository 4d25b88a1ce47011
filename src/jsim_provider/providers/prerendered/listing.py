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
        if rendering:
            outdated = self._block.changed_since(rendering.records).intersection(positions)
        else:
            outdated = set(positions)
        if len(outdated) > _MOST_ENCODED_SINGLY:
            rendering = self._renderer.render(self._block)
            outdated = set()
        if not (rendering and rendering.ids):
            return [b""] * len(positions)
        with_own_reason = self._jobs.with_own_reason()
        if with_own_reason is not None and with_own_reason in positions:
            outdated.add(with_own_reason)
        # It is quicker to write the outdated rows too, and drop them, than to pick the others from each column.
        rows = self._written(layout(self._provider, shape), rendering, positions, outdated)
        for job_id in outdated:
            rows[positions.index(job_id)] = b""
        return rows

    def _written(
        self, parts: Sequence[bytes | Slot], rendering: Rendering, ids: Sequence[int], outdated: set[int]
    ) -> list[bytes]:
        """The XML of each job as it was rendered, or empty. Any that turn out not to hold are added to `outdated`."""
        rows = _rows_of(rendering, ids)
        own_rows = self._controlled(rendering, rows)
        other_rows = rows.translate(None, delete=own_rows)
        by_id: dict[int, bytes] = {}
        for view, seen_rows in ((rendering.private, own_rows), (rendering.public, other_rows)):
            if not seen_rows:
                continue
            columns = rendering.private.columns | view.columns
            if view.waiting:
                reasons = [part for part in parts if isinstance(part, Slot) and part.name in REASONS]
                if reasons:
                    groups = _groups_among(rendering, view, seen_rows, outdated)
                    outdated |= self._explain_waits(reasons, rendering, groups, columns)
            written = list(write_rows(parts, columns, seen_rows))
            if len(written) == len(ids):  # as for most blocks of most listings
                return written
            by_id.update(zip(map(rendering.ids.__getitem__, seen_rows), written, strict=True))
        return [by_id.get(job_id, b"") for job_id in ids]

    def _controlled(self, rendering: Rendering, rows: bytes) -> bytes:
        """Those of the rows whose private parts the caller may see."""
        if self._caller.is_administrator:
            return rows
        owners = set(rendering.owners)
        controlled = set(filter(self._caller.may_manage, owners))
        if controlled == owners:
            return rows
        return bytes([row for row in rows if rendering.owners[row] in controlled])

    def _explain_waits(
        self, reasons: list[Slot], rendering: Rendering, groups: list[set[int]], columns: dict[str, Column]
    ) -> set[int]:
        """Put today's reasons into `columns`, asking one job of each group. Gives the IDs of those left without."""
        by_asked_id = {rendering.ids[min(rows)]: rows for rows in groups}
        asked = self.load(list(by_asked_id))
        for slot in reasons:
            texts = [(by_asked_id[job.id], slot.to_xml(slot.read(job))) for job in asked.values()]
            columns[slot.name] = columns[slot.name].replaced(texts, len(rendering.ids))
        just_deleted = by_asked_id.keys() - asked.keys()
        return {rendering.ids[row] for job_id in just_deleted for row in by_asked_id[job_id]}


def _rows_of(rendering: Rendering, ids: Sequence[int]) -> bytes:
    if ids == rendering.ids:  # as for most blocks of most listings
        return ALL_ROWS[: len(ids)]
    wanted = set(ids)
    return bytes([row for row, job_id in enumerate(rendering.ids) if job_id in wanted])


def _groups_among(rendering: Rendering, view: View, rows: bytes, outdated: set[int]) -> list[set[int]]:
    """The sets of these rows that wait for one reason. A job that has changed may wait for another."""
    usable = set(rows)
    if outdated:
        usable = {row for row in rows if rendering.ids[row] not in outdated}
    return list(filter(None, map(usable.intersection, view.waiting)))
