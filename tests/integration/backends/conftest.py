import importlib
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.backends import OwnersServer
from support.clusters import NEVER_RUNS


@pytest.fixture(scope="session")
def systems():
    """Gives the running system of a name, which starts when it is first asked for."""
    started = {}
    with ExitStack() as stack:

        def get(name):
            if name not in started:
                folder = Path(tempfile.mkdtemp(prefix=f"jsim-{name}-"))
                folder.chmod(0o755)
                stack.callback(shutil.rmtree, folder)
                system = importlib.import_module(f"support.backends.{name}").System(folder)
                stack.callback(system.stop)
                system.start()
                started[name] = system
            return started[name]

        yield get


@pytest.fixture
def system(name, systems):
    return systems(name)


@pytest.fixture
def serve(name, system, tmp_path):
    """A server for a cluster, with the queues `open` and `closed`, whose jobs wait in the cluster for ever."""
    with ExitStack() as stack:

        def serve(config=system.config, account=system.account, prefix=()):
            server = OwnersServer(tmp_path / "state", account, config=config, prefix=prefix).start()
            stack.callback(server.close)
            with server.as_administrator():
                system.create_queue(server, "open")
                system.create_queue(server, "closed", NEVER_RUNS[name])
            return server

        yield serve


@pytest.fixture
def tmp_path():
    """In place of pytest's, which other users' jobs can't reach."""
    with tempfile.TemporaryDirectory(prefix="jsim-test-") as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)
