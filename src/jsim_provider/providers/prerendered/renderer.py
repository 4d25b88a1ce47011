"""Keeping the renderings up with the jobs, in time that the server has to spare."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress

from jsim_provider.batch.job import Job
from jsim_provider.batch.job_table import BLOCK, Change
from jsim_provider.cim.provider import Provider
from jsim_provider.engine import Block, Engine, JobFilter
from jsim_provider.errors import JsimError
from jsim_provider.providers.base import SYSTEM_NAME
from jsim_provider.providers.prerendered.files import RenderingFiles
from jsim_provider.providers.prerendered.rendering import Rendering, render_block

logger = logging.getLogger(__name__)

_ROUND_SECONDS = 1
_MANY_CHANGES = 8  # a block with fewer waits for more, since all of it is rendered again
_BURST_CHANGES = 300  # in a round: the jobs need the processor, and are likely to change again
_LONGEST_WAIT_ROUNDS = 10
_TURN_SECONDS = 0.003
_PAUSE_SECONDS = 0.002
_BUSY_CPU_SECONDS = 0.0004  # of such a pause
_BUSY_PAUSE_SECONDS = 0.2
_STOPPING_SECONDS = 1


class Renderer:
    """No answer depends on its keeping up: a listing checks what it finds against the store."""

    def __init__(self, provider: Provider[Job], engine: Engine, cleanup: AsyncExitStack) -> None:
        self._provider = provider
        self._engine = engine
        # Beside the program and the job itself, this is all that a kept value may depend on.
        types = [(each.name, each.type, each.is_array) for each in provider.cim_class.properties.values()]
        circumstances = (types, SYSTEM_NAME, engine.zone.key)
        self.files = RenderingFiles(engine.folder.renderings, engine.config.jobs.disk_reserve or 0, circumstances)
        self._changes: Counter[int] = Counter()  # by block, since it was last rendered
        self._changes_in_round = 0
        self._has_changes = asyncio.Event()
        self._writer = ThreadPoolExecutor(1, "jsim-renderings")
        self._task = asyncio.create_task(self._run())
        engine.events.on_saved.append(self._note)
        cleanup.callback(self._stop)

    def render(self, block: Block) -> Rendering:
        """Render the block now. It is written to its file soon after."""
        self._changes.pop(block.number, None)
        rendering = render_block(self._provider, self._engine, block)
        self._writer.submit(self.files.write, block.number, rendering)
        return rendering

    def _note(self, changes: list[Change]) -> None:
        for before, after in changes:
            job = after or before
            if job:
                self._changes[job.id // BLOCK] += 1
        self._changes_in_round += len(changes)
        self._has_changes.set()

    async def _run(self) -> None:
        for _ in range(_LONGEST_WAIT_ROUNDS):
            if await self._is_calm_for_a_round():
                break
        await _in_spare_time(self._check_every_block())
        while True:
            await self._has_changes.wait()
            for _ in range(_LONGEST_WAIT_ROUNDS):
                if await self._is_calm_for_a_round():
                    await _in_spare_time(self._refresh_changed(_MANY_CHANGES))
            self._has_changes.clear()
            await _in_spare_time(self._refresh_changed(1))

    async def _is_calm_for_a_round(self) -> bool:
        self._changes_in_round = 0
        await asyncio.sleep(_ROUND_SECONDS)
        return self._changes_in_round < _BURST_CHANGES

    def _check_every_block(self) -> Iterator[None]:
        """The last server may have been killed, or have been of another version."""
        without_jobs = self.files.numbers()
        for block in self._engine.jobs.blocks():
            without_jobs.discard(block.number)
            kept = self.files.read(block.number)
            if kept is None or kept.records != block.records:
                self.render(block)
            yield
        for number in without_jobs:
            self._writer.submit(self.files.write, number, None)

    def _refresh_changed(self, at_least: int) -> Iterator[None]:
        for number in [number for number, count in self._changes.items() if count >= at_least]:
            if self._changes.pop(number, None):  # a listing may have seen to it since
                self._writer.submit(self.files.write, number, self._fresh(number))
                yield

    def _fresh(self, number: int) -> Rendering | None:
        """None if the block has no job left."""
        for block in self._engine.jobs.blocks(JobFilter(ids=range(number * BLOCK, (number + 1) * BLOCK))):
            return render_block(self._provider, self._engine, block)
        return None

    def _stop(self) -> None:
        """Spend a moment on what is left, so that the next server begins with it."""
        self._task.cancel()
        self._writer.shutdown()
        give_up_at = time.monotonic() + _STOPPING_SECONDS
        with suppress(JsimError):
            for number in self._changes:
                if time.monotonic() > give_up_at:
                    break
                self.files.write(number, self._fresh(number))


async def _in_spare_time(steps: Iterator[None]) -> None:
    """Take the steps in short turns. A server that has other work gives them a few hundredths of its time."""
    turn_ends = time.monotonic() + _TURN_SECONDS
    try:
        for _ in steps:
            if time.monotonic() > turn_ends:
                await _pause()
                turn_ends = time.monotonic() + _TURN_SECONDS
    except JsimError:  # a damaged store, which a listing of those jobs reports
        pass
    except Exception:
        logger.exception("Jobs could not be rendered ahead")


async def _pause() -> None:
    used = time.thread_time()
    await asyncio.sleep(_PAUSE_SECONDS)
    if time.thread_time() - used > _BUSY_CPU_SECONDS:
        await asyncio.sleep(_BUSY_PAUSE_SECONDS)
