"""The other servers of the configuration, as they last described themselves."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

from jsim_provider.backends.forward.connecting import connect
from jsim_provider.backends.forward.description import Description
from jsim_provider.backends.forward.route import routes_of
from jsim_provider.batch.matching import HostFacts
from jsim_provider.batch.queue import Queue
from jsim_provider.config import Config
from jsim_provider.errors import JsimError
from jsim_provider.host.findings import Findings, NotYetKnownError


class Site(NamedTuple):
    """While it can't be reached, it keeps the description that it gave before."""

    name: str  # in the configuration
    description: Description | None = None
    facts_at: float = 0
    problem: str | None = "It has not been asked yet"  # every viewer sees it

    @property
    def facts(self) -> HostFacts | None:
        """Of the host that the server runs on."""
        if self.description is None:
            return None
        return self.description.host

    def runs_jobs_of(self, queue: Queue) -> bool:
        """Whether the queue forwards to one whose jobs run on that host itself."""
        queue_there = dict(routes_of(queue)).get(self.name)
        return self.description is not None and queue_there in self.description.local_queues


class Sites:
    """A server is asked only when someone wants to know, and then at most once in `findings.FRESH_SECONDS`."""

    def __init__(self, config: Config) -> None:
        # WS-JDML has no description of a server.
        self._servers = {name: server for name, server in config.hosts.servers.items() if not server.speaks_soap}
        self._heard = {name: Site(name) for name in self._servers}
        self._findings = Findings(self._ask)

    def all(self) -> list[Site]:
        """At once. Those whose answer is stale are asked again in the background."""
        return [self._findings.latest(name) or Site(name) for name in self._servers]

    async def with_identity(self, identity: str) -> str | None:
        """The name of the server that has this identity; or else of one that had it, before its folder was copied."""
        asking = set()
        for name in self._servers:
            try:
                self._findings.get(name)
            except NotYetKnownError as error:
                asking.add(asyncio.wrap_future(error.search))
        # Only a search that fails waits for servers that are out of reach.
        while asking and not _named_by(self._heard.values(), identity):
            _, asking = await asyncio.wait(asking, return_when=asyncio.FIRST_COMPLETED)
        return _named_by(self._heard.values(), identity)

    def _ask(self, name: str) -> Site:
        server = self._servers[name]
        if not server.accounts:
            return Site(name, problem=f"Nobody has an account on it (hosts.servers.{name}.accounts)")
        try:
            with closing(connect(server, next(iter(server.accounts)))) as peer:
                self._heard[name] = Site(name, peer.describe(), time.time(), problem=None)
        except JsimError as error:
            return self._heard[name]._replace(problem=str(error))
        return self._heard[name]


def _named_by(sites: Iterable[Site], identity: str) -> str | None:
    identities = {site.name: site.description.identities for site in sites if site.description}
    holders = [name for name in identities if identity in identities[name]]
    return max(holders, key=lambda name: identities[name][-1] == identity, default=None)
