"""The real systems behind the backends. Each module here is named for a backend, and has a subclass `System`.

Every module is put through tests/integration/backends/test_contract.py.
"""

import pkgutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.servers import Server

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]


def group(name):
    """Keeps a system's tests in one worker, so that it starts once."""
    return pytest.mark.xdist_group(f"backend-{name}")


class BaseSystem:
    """It runs at least two jobs at once, on this host, as the user who runs the tests."""

    config = ""  # our server's jsim.toml; it has no [jobs] section
    account = None  # the UnixAccount whose jobs these are, if not that user's

    def __init__(self, folder: Path):
        self.folder = folder  # empty, with a short path that every user can reach

    def start(self):
        """Returns once it takes jobs."""

    def stop(self):
        """Leaves no process behind, even after a `start` that failed."""

    def create_queue(self, server, name):
        raise NotImplementedError

    # A system that can be out of reach also has `interrupt()`, after which its jobs run on, and `restore()`.


class OwnersServer(Server):
    """Its `client` is signed in to the account, if there is one."""

    def __init__(self, state, account, **options):
        super().__init__(state, **options)
        self.account = account

    def start(self):
        self.administrator = super().start().client
        if self.account:
            self.client = self.client_as(self.account.name, self.account.password)
        return self

    @contextmanager
    def as_administrator(self):
        own, self.client = self.client, self.administrator
        yield
        self.client = own

    def close(self):
        self.account, self.client = None, self.administrator
        super().close()
