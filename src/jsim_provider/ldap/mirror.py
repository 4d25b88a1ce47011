"""Keeps the configured directory in step: changes as they happen, and a sweep over everything for the rest.

Jobs never wait for it. It notes a bounded number of changes, reads a slice at a time, and rests between slices.
"""

import asyncio
import importlib.util
import logging
import math
import ssl
import sys
import time
from asyncio.subprocess import PIPE, Process
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from jsim_provider.batch.job_table import Change
from jsim_provider.cim.broker import Broker
from jsim_provider.cim.provider import Provider, Reference, rows_of
from jsim_provider.cim.static import StaticProvider
from jsim_provider.config.ldap import LdapConfig
from jsim_provider.errors import InvalidError, JsimError
from jsim_provider.ldap.ldif import dn_and_digest
from jsim_provider.ldap.messages import EVERYTHING, Answer, Begin, Command, End, Put, Settings
from jsim_provider.ldap.tree import VIEWER, Tree
from jsim_provider.providers.base import RowChange, SeenBy, Services
from jsim_provider.providers.jobs import JobProvider

logger = logging.getLogger(__name__)

MAX_NOTED = 5000  # changes; more are left to a sweep
_BULK_CHANGES = 64  # a commit with more is part of a burst, such as an array that is being made
_SLICE_SECONDS = 0.002
_LOOP_SHARE = 0.05
_GATHER_SECONDS = 0.2
# These have few instances, which change with jobs or without notice, so they are read again after every commit.
_FEW = ("CIM_BatchQueue", "CIM_RecurringBatchJob", "CIM_BatchService")


def _settings(config: LdapConfig, tree: Tree) -> Settings:
    """Refuses at the start what no retry would mend."""
    assert config.url
    assert config.bind_dn
    assert config.password_file
    if importlib.util.find_spec("ldap3") is None:
        raise InvalidError("ldap.url needs the extra `ldap`: pip install 'jsim-provider[ldap]'")
    try:
        if not Path(config.password_file).read_bytes().strip():
            raise InvalidError(f"ldap.password_file: {config.password_file} is empty")
    except OSError as error:
        raise InvalidError(f"ldap.password_file: {config.password_file}: {error.strerror}") from None
    try:
        ssl.create_default_context(cafile=config.ca_file)
    except OSError as error:
        raise InvalidError(f"ldap.ca_file: {config.ca_file} can't be used: {error.strerror}") from None
    root, root_digest = dn_and_digest(tree.root_record)
    return Settings(
        url=config.url,
        root=root,
        root_digest=root_digest,
        bind_dn=config.bind_dn,
        password_file=config.password_file,
        ca_file=config.ca_file,
        timeout=float(config.timeout),
    )


class Mirror:
    """Copies what a viewer may see to the directory, from its creation until the server stops.

    Settings that cannot work raise InvalidError at once. Any later failure is logged once and tried again.
    """

    def __init__(self, services: Services, broker: Broker) -> None:
        engine = services.engine
        self._config = engine.config.ldap
        self._tree = Tree(broker, self._config, engine.folder)
        self._settings = _settings(self._config, self._tree)
        self._jobs = next(each for each in broker.providers if isinstance(each, JobProvider))
        self._few = [each for each in broker.providers if any(map(each.cim_class.isa, _FEW))]
        self._last_of_few: dict[str, Reference] = {}  # by DN
        self._noted: deque[tuple[Provider[Any], RowChange]] = deque()
        self._noted_in_bulk: deque[tuple[Provider[Any], RowChange]] = deque()
        self._has_news = asyncio.Event()
        self._sweep_at = 0.0
        self._writer: Process | None = None
        self._failure: str | None = None
        self._refusal_logged_at = -math.inf
        engine.events.on_saved.append(self._note_jobs)
        engine.events.alarms.append(self._note_commit)
        services.on_publish.append(self._note_published)
        self._task = asyncio.create_task(self._run())
        services.cleanup.push_async_callback(self._stop)

    def _note_commit(self, now: float) -> float:
        self._has_news.set()
        return math.inf

    def _note_jobs(self, changes: list[Change]) -> None:
        self._note(self._jobs, changes)

    def _note_published(self, provider: Provider[Any], changes: Iterable[RowChange], seen_by: SeenBy) -> None:
        if not isinstance(provider, StaticProvider):  # the LDAP schema lacks a site's classes
            self._note(provider, list(changes))

    def _note(self, provider: Provider[Any], changes: list[RowChange]) -> None:
        backlog = self._noted
        if len(changes) > _BULK_CHANGES:
            backlog = self._noted_in_bulk
        if len(backlog) + len(changes) > MAX_NOTED:
            backlog.clear()  # the sweep covers these too
            self._sweep_at = 0.0
        else:
            backlog.extend((provider, change) for change in changes)
        self._has_news.set()

    async def _run(self) -> None:
        while True:
            try:
                await self._follow()
            except (JsimError, OSError) as error:
                if str(error) != self._failure:
                    logger.warning("The directory %s is not being kept in step: %s", self._config.url, error)
                self._failure = str(error)
            except Exception as error:  # any provider's code has run
                if repr(error) != self._failure:
                    logger.exception("The instances for the directory could not be read")
                self._failure = repr(error)
            await asyncio.sleep(self._config.retry_interval)

    async def _follow(self) -> None:
        """Changes and the sweep take turns, so neither holds up the other."""
        await self._send([])
        self._noted.clear()
        self._noted_in_bulk.clear()
        self._has_news.set()
        self._sweep_at = 0.0
        sweep: Iterator[Command] | None = None
        changes: Iterator[Command] | None = None
        gathered_at = 0.0
        while True:
            now = time.monotonic()
            if sweep is None and now >= self._sweep_at:
                sweep = self._sweep()
                self._sweep_at = math.inf
            if changes is None and self._has_news.is_set() and now >= gathered_at:
                self._has_news.clear()
                changes = self._changes()
                gathered_at = now + _GATHER_SECONDS
            if sweep and not await self._send_slice(sweep):
                sweep = None
                self._swept()
            if changes and not await self._send_slice(changes):
                changes = None
            if not (sweep or changes):
                await asyncio.sleep(_GATHER_SECONDS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._has_news.wait(), self._sweep_at - time.monotonic())

    def _sweep(self) -> Iterator[Command]:
        yield Begin(EVERYTHING)
        yield from map(Put, self._tree.everything())
        yield End(EVERYTHING)

    def _swept(self) -> None:
        self._sweep_at = min(self._sweep_at, time.monotonic() + self._config.refresh)
        if self._failure:
            logger.warning("The directory %s is in step again", self._config.url)
            self._failure = None

    def _changes(self) -> Iterator[Command]:
        """One round: the small changes, the few, and then what there is time for of a burst."""
        in_bulk = len(self._noted_in_bulk)  # later ones may be in a queue that this round does not write
        changed: dict[str, Reference] = {}
        for _ in range(len(self._noted)):
            if not self._noted:  # left to a sweep meanwhile
                break
            changed |= self._places(*self._noted.popleft())
            yield Put([])
        last = self._last_of_few
        scans = chain.from_iterable(each.scans(VIEWER, {}) for each in self._few)
        self._last_of_few = {self._tree.dn(*each): each for each in rows_of(scans)}
        yield from self._rewrite(last | self._last_of_few | changed)
        yield from self._part_of_burst(in_bulk)

    def _part_of_burst(self, most: int) -> Iterator[Command]:
        """It gives way to newer changes once they have been gathered."""
        gives_way_at = time.monotonic() + _GATHER_SECONDS
        for _ in range(most):
            if not self._noted_in_bulk:  # left to a sweep meanwhile
                return
            yield from self._rewrite(self._places(*self._noted_in_bulk.popleft()))
            if self._has_news.is_set() and time.monotonic() >= gives_way_at:
                return

    def _places(self, provider: Provider[Any], change: RowChange) -> dict[str, Reference]:
        """Where a row was and where it is, by DN."""
        rows = {self._tree.dn(provider, row): Reference(provider, row) for row in change if row is not None}
        if len(rows) > 1:  # it has moved, and associations of which it is the first end must follow
            self._sweep_at = 0.0
        return rows

    def _rewrite(self, places: dict[str, Reference]) -> Iterator[Command]:
        """A noted row only says where to look: what is written is read anew, as a viewer."""
        for dn, each in places.items():
            yield Begin(dn)
            yield from map(Put, self._tree.family(*each))
            yield End(dn)

    async def _send_slice(self, source: Iterator[Command]) -> bool:
        """Send the commands that one slice of CPU time yields, then rest. Returns whether there may be more."""
        began = time.thread_time()
        commands = []
        has_more = False
        for command in source:
            if command != Put([]):  # which is only a place to pause
                commands.append(command)
            if time.thread_time() - began >= _SLICE_SECONDS:
                has_more = True
                break
        rested_at = time.monotonic() + (time.thread_time() - began) / _LOOP_SHARE
        if commands:
            await self._send(commands)
        await asyncio.sleep(rested_at - time.monotonic())
        return has_more

    async def _send(self, commands: list[Command]) -> None:
        request = msgspec.json.encode(commands) + b"\n"
        if self._writer is None or self._writer.returncode is not None:
            if commands:
                raise JsimError("the process that writes to it has ended")
            argv = sys.executable, "-P", "-m", "jsim_provider.ldap.writer"
            self._writer = await asyncio.create_subprocess_exec(*argv, stdin=PIPE, stdout=PIPE)
            request = msgspec.json.encode(self._settings) + b"\n" + request
        assert self._writer.stdin
        assert self._writer.stdout
        self._writer.stdin.write(request)
        reply = await self._writer.stdout.readline()
        if not reply:
            raise JsimError("the process that writes to it has ended")
        answer = msgspec.json.decode(reply, type=Answer)
        if answer.failure is not None:
            raise JsimError(answer.failure)
        if answer.refusal and time.monotonic() > self._refusal_logged_at + self._config.refresh:
            self._refusal_logged_at = time.monotonic()
            logger.warning("The directory %s refuses some entries: %s", self._config.url, answer.refusal)

    async def _stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        if self._writer:
            with suppress(ProcessLookupError):
                self._writer.kill()
            await self._writer.wait()
