"""The real systems behind the backends. Each module here is named for a backend, and has a subclass `System`.

Every module is put through tests/integration/backends/test_contract.py.
"""

import pkgutil
from pathlib import Path

import pytest

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]


def group(name):
    """Keeps a system's tests in one worker, so that it starts once."""
    return pytest.mark.xdist_group(f"backend-{name}")


class BaseSystem:
    """It runs at least two jobs at once, on this host, as the user who runs the tests."""

    config = ""  # our server's jsim.toml; it has no [jobs] section

    def __init__(self, folder: Path):
        self.folder = folder  # empty, with a short path that every user can reach

    def start(self):
        """Returns once it takes jobs."""

    def stop(self):
        """Leaves no process behind, even after a `start` that failed."""

    def create_queue(self, server, name):
        raise NotImplementedError

    # A system that can be out of reach also has `interrupt()`, after which its jobs run on, and `restore()`.
