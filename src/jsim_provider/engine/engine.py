"""The engine as its interfaces see it."""

import os
import sqlite3
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import msgspec

from jsim_provider.config import Config
from jsim_provider.config.disk_shares import with_disk_shares
from jsim_provider.engine.accounts import Accounts
from jsim_provider.engine.control import Control
from jsim_provider.engine.core import Core
from jsim_provider.engine.directory import Directory
from jsim_provider.engine.host_names import HostNames
from jsim_provider.engine.listing import Listing
from jsim_provider.engine.maintenance import Maintenance
from jsim_provider.engine.output import Output
from jsim_provider.engine.queues import Queues
from jsim_provider.engine.recurring import Recurring
from jsim_provider.engine.reports import Reports
from jsim_provider.engine.storage import Storage
from jsim_provider.engine.submitting import Submitter
from jsim_provider.engine.tenancy import Tenancy
from jsim_provider.engine.trends import Trends
from jsim_provider.engine.waiting import Waiting
from jsim_provider.host.clock import HOST_CLOCK, Clock
from jsim_provider.host.disk import disk_size
from jsim_provider.state_folder import StateFolder
from jsim_provider.state_folder.file_tags import FileTags
from jsim_provider.store.database import unreadable
from jsim_provider.store.store import Store


class Engine:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.jobs = Directory(core)
        self.queues = Queues(core)
        self.submitter = Submitter(core, self.jobs)
        self.waiting = Waiting(core, self.jobs)
        self.reports = Reports(core)
        self.host_names = HostNames(core)
        self.control = Control(core, self.jobs, self.waiting)
        self.output = Output(core, self.jobs)
        self.accounts = Accounts(core)
        self.recurring = Recurring(core, submitter=self.submitter, accounts=self.accounts, control=self.control)
        self.maintenance = Maintenance(core, self.control.eraser)
        self.listing = Listing(core)
        self.trends = Trends(core)
        self.storage = Storage(core)

    async def start(self) -> None:
        """Take up the stored jobs. Observers are added before this, so that they hear what recovery finds."""
        try:
            jobs = self.core.store.unfinished_jobs()
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            raise unreadable(self.core.folder.database, error) from error
        self.jobs.count_restored(jobs)
        await self.core.start(jobs)
        self.storage.start()
        self.control.files.forwarded.start()
        self.trends.sample()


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
        stack.callback(engine.listing.close)
        stack.push_async_callback(engine.maintenance.close)
        stack.push_async_callback(engine.storage.close)
        stack.push_async_callback(engine.control.files.forwarded.close)
        yield engine
