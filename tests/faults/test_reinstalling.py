"""Jobs that fall due while jsim's own files are away wait for them."""

import compileall
import shutil
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import jsim_provider
from support import ROOT, eventually, until_exists
from support.jsdl import shell_job, staged
from support.preludes import after
from support.servers import Server

PACKAGE = Path(jsim_provider.__file__).parent
FROM_A_COPY = """
import sys
sys.path[:] = [{site!r}, *(path for path in sys.path if path != {source!r})]
sys.executable = {site!r} + "/python"
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with a copy of the package and a link to the interpreter."""
    checkout = tmp_path_factory.mktemp("checkout")
    for name in ("mof", "providers"):
        (checkout / name).symlink_to(ROOT / name)
    folder = checkout / "src"
    shutil.copytree(PACKAGE, folder / "jsim_provider")
    compileall.compile_dir(folder, quiet=2)
    (folder / "python").symlink_to(sys.executable)
    return folder


@pytest.fixture
def server(site, tmp_path):
    prefix = after(FROM_A_COPY.format(site=str(site), source=str(PACKAGE.parent)))
    with closing(Server(tmp_path / "state", slots=4, prefix=prefix).start()) as server:
        yield server
        for log in (server.log, server.folder.runners / "log"):  # they name the modules that were missing
            log.write_text("")


@contextmanager
def missing(path):
    away = path.rename(path.with_name("away"))
    try:
        yield
    finally:
        away.rename(path)


def waits(server, job, doing):
    eventually(lambda: f"{doing}: waiting" in server.client.job(job).status)


@pytest.mark.parametrize("part", ["jsim_provider", "jsim_provider/staging/stager.py", "python"])
def test_staging_waits_and_can_be_cancelled(server, site, tmp_path, part):
    (tmp_path / "source").write_text("data")
    files = [staged("in", source=f"file://{tmp_path}/source"), staged("out", target=f"file://{tmp_path}/target")]
    script = f"echo up; {until_exists(tmp_path / 'go')}; cp in out"
    running = server.client.submit_document(shell_job(script, *files)).id
    due, unwanted = (server.client.submit_document(shell_job("cat in", files[0]), hold=True).id for _ in range(2))
    server.first_output(running)
    assert server.client.job(due).state == "held"  # this loads what the server needs for queries
    with missing(site / part):
        (tmp_path / "go").touch()
        waits(server, running, "Staging out")
        for job in (due, unwanted):
            server.client.release(job)
            waits(server, job, "Staging in")
        server.client.cancel(unwanted)
        assert server.finished(unwanted).state == "cancelled"
    assert [(job.state, job.attempts) for job in map(server.finished, (running, due))] == [("succeeded", 1)] * 2
    assert (server.client.output(due), (tmp_path / "target").read_text()) == (b"data", "data")


def test_an_interactive_job_waits_for_its_code(server, site):
    job = server.shell("true", hold=True, open_session=True)
    with missing(site / "jsim_provider/runner/interactive/daemon.py"):
        server.client.release(job)
        eventually(lambda: "daemon" in (server.folder.runners / "log").read_text())
    assert server.finished(job).state == "succeeded"
