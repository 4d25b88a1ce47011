import importlib
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest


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
def tmp_path():
    """In place of pytest's, which other users' jobs can't reach."""
    with tempfile.TemporaryDirectory(prefix="jsim-test-") as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)
