import os
import signal
from contextlib import ExitStack

import pytest
from hypothesis import settings

from support.disks import small_disk_for
from support.servers import Server

os.environ["JSIM_SHARED_DIR"] = ""  # no test may offer this machine a shared server, or use one that it has

# Under nohup or `&` these are ignored, and the programs that tests signal would inherit that.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI installs everything that tests need, so there a skip is a failure, unless no package has the program."""
    report = yield
    if report.skipped and os.environ.get("CI") and not report.longrepr[2].startswith("Skipped: no package has"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr[2]}"
    return report


@pytest.fixture
def start_server(tmp_path):
    """Takes Server's options. Each call gives another server."""
    with ExitStack() as stack:

        def start(name="state", **options):
            server = Server(tmp_path / name, **options)
            stack.callback(server.close)
            return server.start()

        yield start


@pytest.fixture
def small_disk(tmp_path):
    """The disk of 8 MiB that holds the server's state. Ask for this before the server."""
    with small_disk_for(tmp_path / "state") as disk:
        yield disk


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    """For tests that don't mind each other's jobs."""
    server = Server(tmp_path_factory.mktemp("shared") / "state", slots=8, config='[jobs]\ngrace = "1s"').start()
    yield server
    server.close()
