"""The engine as its interfaces see it."""

import math
import os
import sqlite3
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TypeVar

import msgspec

from jsim_provider.config import Config
from jsim_provider.config.disk_shares import with_disk_shares
from jsim_provider.engine.access import Permit
from jsim_provider.engine.accounts import Accounts
from jsim_provider.engine.backends import BackendCatalog
from jsim_provider.engine.bursts import BurstLog
from jsim_provider.engine.checkpoints import Checkpoints
from jsim_provider.engine.control import Control
from jsim_provider.engine.core import Core
from jsim_provider.engine.delivery.outbox import Outbox
from jsim_provider.engine.descriptions import Descriptions
from jsim_provider.engine.end_commands import EndCommands
from jsim_provider.engine.erasing import Eraser
from jsim_provider.engine.files import JobFiles
from jsim_provider.engine.grid_proxies import GridProxies
from jsim_provider.engine.hand_overs import HandOvers
from jsim_provider.engine.history import History
from jsim_provider.engine.host_names import HostNames
from jsim_provider.engine.jobs import Jobs
from jsim_provider.engine.mail import Mail
from jsim_provider.engine.maintenance import Maintenance
from jsim_provider.engine.moving import Moving
from jsim_provider.engine.output import Output
from jsim_provider.engine.queues import Queues
from jsim_provider.engine.recurring import Recurring
from jsim_provider.engine.replays import Replays
from jsim_provider.engine.reports import Reports
from jsim_provider.engine.rerunning import Rerunner
from jsim_provider.engine.sharing import Sharing
from jsim_provider.engine.sites import Sites
from jsim_provider.engine.steps import Steps
from jsim_provider.engine.storage import Storage
from jsim_provider.engine.submitting import Submitter
from jsim_provider.engine.tenancy import Tenancy
from jsim_provider.engine.terminals import Terminals
from jsim_provider.engine.trends import Trends
from jsim_provider.engine.updates import Update
from jsim_provider.engine.usage import Accounting
from jsim_provider.engine.waiting import Waiting
from jsim_provider.host.clock import HOST_CLOCK, Clock
from jsim_provider.host.disk import disk_size
from jsim_provider.state_folder import StateFolder
from jsim_provider.state_folder.file_tags import FileTags
from jsim_provider.store.database import unreadable
from jsim_provider.store.store import Store

T = TypeVar("T")


class Engine:
    """All that an interface can ask for, in parts by subject. `open_engine` makes one.

    Use it on the event loop only. A method that takes a Caller checks that caller's rights, and one that changes
    something returns once the change is on disk.
    """

    def __init__(self, core: Core) -> None:
        self._core = core
        self.config = core.config
        self.folder = core.folder
        self.clock = core.clock
        self.zone = core.system.zone
        self.events = core.events
        self.backends: BackendCatalog = core.backends

        # Reading
        self.jobs = Jobs(core)
        self.host_names = HostNames(core)
        self.output = Output(core, self.jobs, self.host_names)
        self.waiting = Waiting(core, self.jobs)
        self.history = History(core)
        self.sharing = Sharing(core)
        self.accounting = Accounting(core)
        self.trends = Trends(core)
        self.sites = Sites(core.config)

        # Acting
        self.queues = Queues(core)
        self.accounts = Accounts(core)
        self.grid_proxies = GridProxies(core)
        self.descriptions = Descriptions(core, self.jobs)
        self.submitter = Submitter(core, self.jobs)
        self.files = JobFiles(core, self.jobs)
        eraser = Eraser(core, self.files)
        self.control = Control(core, self.jobs, self.waiting, eraser)
        self.rerunner = Rerunner(core, self.jobs, self.control)
        self.hand_overs = HandOvers(core, self.submitter, self.control)
        self.checkpoints = Checkpoints(core, self.jobs, self.output)
        self.moving = Moving(core, self.control)
        self.steps = Steps(core, self.jobs)
        self.terminals = Terminals(core, self.jobs)
        self.reports = Reports(core)
        self.recurring = Recurring(
            core, submitter=self.submitter, accounts=self.accounts, uploads=self.files.shared_uploads, eraser=eraser
        )
        self.maintenance = Maintenance(core, eraser)
        self._storage = Storage(core)
        self._mail = Mail(core)
        self._end_commands = EndCommands(core, self.jobs)

        # What interfaces need to have kept with the jobs
        self.outbox = Outbox(core, self.accounts)
        self.bursts = BurstLog(core)
        self.replays = Replays(core)

    def documents(self, kind: str, shape: type[T]) -> list[T]:
        """What updates have stored under this kind, each as a `shape`."""
        return self._core.store.documents(kind, shape)

    def update(self, permit: Permit, verb: str | None = None, subject: str = "") -> Update:
        """For an interface that keeps documents of its own. Without a verb, the audit log gets no entry."""
        return Update(self._core, permit, verb, subject)

    def identities(self) -> dict[str, float]:
        """Each identity that the server has had, oldest first, with the ID of the last job submitted under it."""
        last_jobs: dict[str, float] = dict(self._core.store.rows("former_identities"))
        last_jobs[self._core.store.value("store_identity")] = math.inf
        return last_jobs

    def publish_changes(self) -> None:
        """Tell `events.on_change` now of the changes that it would otherwise hear of before the next commit."""
        self._core.record_changes()

    async def saved(self) -> None:
        """Wait until the updates made with a plain `with` are on disk. Raises StoreError if a try fails."""
        await self._core.saved()

    async def caught_up(self) -> None:
        """Call it before a listing, which then shows all that any client has been told."""
        await self._core.caught_up()

    async def settled(self) -> None:
        """Wait until every consequence of the present moment has been drawn. For a clock that stands still."""
        await self._core.settled()

    async def start(self) -> None:
        """Take up the stored jobs. Observers are added before this, so that they hear what recovery finds."""
        try:
            jobs = self._core.store.unfinished_jobs()
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            raise unreadable(self.folder.database, error) from error
        self._mail.start(jobs)
        self._end_commands.start()
        await self._core.start(jobs)
        self._storage.start()
        self.files.forwarded.start()
        self.trends.sample()

    def stop_waiting(self) -> None:
        """As the server begins to stop: start no more jobs, and answer every request that waits."""
        self._core.stop_waiting()

    def _close_with(self, stack: AsyncExitStack) -> None:
        stack.callback(self.jobs.close)
        stack.callback(self.sharing.save)
        stack.callback(self.trends.save)
        stack.push_async_callback(self.maintenance.close)
        stack.push_async_callback(self._storage.close)
        stack.push_async_callback(self.files.forwarded.close)
        stack.push_async_callback(self.outbox.stop)
        stack.callback(self._mail.stop)
        stack.callback(self._end_commands.stop)


@asynccontextmanager
async def open_engine(folder: StateFolder, config: Config, clock: Clock = HOST_CLOCK) -> AsyncIterator[Engine]:
    """Holds the state folder. Running jobs go on after it closes."""
    async with AsyncExitStack() as stack:
        stack.callback(os.close, folder.lock())
        tenancy = Tenancy(folder)
        store = Store(folder.database)
        stack.callback(store.close)
        tenancy.begin()
        stack.callback(tenancy.end)
        folder.file_tags = FileTags(store.rows("file_tags"))
        core = Core(folder, with_disk_shares(config, disk_size(folder.path)), store, clock=clock)
        stack.push_async_callback(core.close)
        try:
            engine = Engine(core)
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            raise unreadable(folder.database, error) from error
        engine._close_with(stack)
        yield engine
