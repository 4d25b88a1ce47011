"""What a cluster last said of its nodes, kept fresh, and what that means for a job."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping

from jsim_provider.backends.cluster.adapter import Adapter
from jsim_provider.backends.cluster.nodes import Node, NodeChoice, choose, has_say_in_nodes, shortage
from jsim_provider.batch.matching import Fit
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config.clusters import ClustersConfig
from jsim_provider.errors import JsimError, RefusedError
from jsim_provider.host.findings import NotYetKnownError

logger = logging.getLogger(__name__)

_SILENT = "the cluster does not answer"


class NodeWatch:
    """`options` are those of a job's queue, which may offer it only some of the nodes."""

    def __init__(self, adapter: Adapter, config: ClustersConfig) -> None:
        self._adapter = adapter
        self._config = config
        self.nodes: list[Node] = []
        self._problem: str | None = f"{adapter.title} has not listed its nodes yet"
        self._asked_at = -math.inf
        self._asking = asyncio.Lock()
        self._last_obstacle: tuple[object, str | None] = None, None

    async def keep_fresh(self) -> None:
        """Runs until it is cancelled."""
        while True:
            await self.refresh()
            if self._problem:
                await asyncio.sleep(min(self._config.node_poll, self._config.poll * 5))
            else:
                await asyncio.sleep(self._config.node_poll)

    @property
    def _is_fresh(self) -> bool:
        return time.monotonic() < self._asked_at + self._config.poll

    async def refresh(self) -> None:
        """Ask the cluster, unless it was asked within the last `poll`."""
        async with self._asking:
            if self._is_fresh:
                return
            try:
                self.nodes = await self._adapter.nodes()
                self._problem = None
            except Exception as error:
                if not isinstance(error, JsimError):
                    logger.exception("The nodes of %s could not be read", self._adapter.title)
                self._problem = f"{self._adapter.title} does not list its nodes: {error}"
                self.nodes = [node._replace(problem=_SILENT) for node in self.nodes]
            self._asked_at = time.monotonic()

    def is_ours_to_choose(self, spec: JobSpec) -> bool:
        """Whether the job has a say in its nodes, and the cluster can't see to that itself."""
        return has_say_in_nodes(spec) and not self._adapter.matches_itself

    def _offered(self, options: Mapping[str, str]) -> list[Node]:
        return [node for node in self.nodes if self._adapter.offers(node, options)]

    def check(self, spec: JobSpec, options: Mapping[str, str]) -> None:
        """Refuse a job that no node will ever suit. Raises NotYetKnownError rather than refuse on old news."""
        if self._problem or spec.sweep or not self.is_ours_to_choose(spec):
            return
        reason = shortage(spec, self._offered(options), time.time(), at_least=Fit.NOT_NOW)
        if reason and not self._is_fresh:
            raise NotYetKnownError(asyncio.run_coroutine_threadsafe(self.refresh(), asyncio.get_running_loop()))
        if reason:
            raise RefusedError(f"The job can never run: {reason}")

    def obstacle(self, spec: JobSpec, options: Mapping[str, str]) -> str | None:
        """Why the job must not be handed over now."""
        if not self.is_ours_to_choose(spec):
            return None
        if self._problem:
            return self._problem
        now = time.time()
        question = spec.requirements, options, self._asked_at, int(now)
        if question != self._last_obstacle[0]:  # each job of an array asks the same, of all the nodes
            self._last_obstacle = question, shortage(spec, self._offered(options), now, at_least=Fit.YES)
        return self._last_obstacle[1]

    def choose(self, spec: JobSpec, options: Mapping[str, str], jobs: int = 1) -> NodeChoice | None:
        """For so many such jobs. None if there is an obstacle."""
        if self._problem:
            return None
        choice = choose(spec, jobs, self._offered(options), self.nodes, time.time())
        if len(choice.suitable) < spec.host_count:
            return None
        return choice
