"""When a backend fails on the server's side, the job's status says why, and the job goes on once that is mended."""

import fcntl
from contextlib import closing

import pytest

from support import eventually
from support.backends import group
from support.preludes import after, failing
from support.servers import Server

# Linux's NFS client turns flock into a lock on the whole file's bytes, which needs a descriptor of the right mode.
FLOCK_AS_ON_NFS = """
import fcntl, struct
def flock(file, operation):
    kinds = {fcntl.LOCK_SH: fcntl.F_RDLCK, fcntl.LOCK_EX: fcntl.F_WRLCK, fcntl.LOCK_UN: fcntl.F_UNLCK}
    fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", kinds[operation & ~fcntl.LOCK_NB], 0, 0, 0, 0))
fcntl.flock = flock
"""
BUG = "ZeroDivisionError()"
FAULTS = [
    ("slurm", "fcntl.flock", "OSError(37, 'No locks available')", "lock on its spool can't be taken: No locks"),
    ("slurm", "jsim_provider.backends.slurm.backend.SlurmAdapter.submission", BUG, "ZeroDivisionError"),
    ("slurm", "jsim_provider.backends.slurm.backend.SlurmAdapter.listing", BUG, "ZeroDivisionError"),
    ("ssh", "jsim_provider.backends.ssh.facts.FactReader.read", BUG, "ZeroDivisionError"),
    ("ssh", "jsim_provider.backends.ssh.host.Session.connect", "ModuleNotFoundError()", "ModuleNotFoundError"),
]


def serve(system, tmp_path, prefix):
    server = Server(tmp_path / "state", config=system.config, prefix=prefix).start()
    system.create_queue(server, "far")
    return closing(server)


@group("slurm")
def test_jobs_are_submitted_where_locks_work_as_on_nfs(systems, tmp_path):
    with serve(systems("slurm"), tmp_path, after(FLOCK_AS_ON_NFS)) as server:
        assert server.finished(server.shell("true", queue="far")).state == "succeeded"


@group("slurm")
def test_a_running_server_keeps_the_spool_locked(systems, tmp_path):
    with serve(systems("slurm"), tmp_path, ()) as server:
        server.finished(server.shell("true", queue="far"))
        with (server.state / "slurm.spool").open("r+b") as file, pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@pytest.mark.parametrize(
    ("name", "function", "error", "words"),
    [pytest.param(*fault, marks=group(fault[0]), id=fault[1].rpartition(".")[2]) for fault in FAULTS],
)
def test_a_job_says_what_holds_it_up_and_then_runs_once(systems, tmp_path, name, function, error, words):
    switch, ledger = tmp_path / "broken", tmp_path / "ledger"
    switch.touch()
    with serve(systems(name), tmp_path, failing(function, error, switch)) as server:
        job = server.shell(f"echo ran >> {ledger}", queue="far")
        eventually(lambda: words in server.client.job(job).status)
        assert words in server.log.read_text()
        switch.unlink()
        assert (server.finished(job).state, ledger.read_text()) == ("succeeded", "ran\n")
        server.log.write_text("")  # its tracebacks were called for


@group("forward")
def test_the_poll_of_another_server_outlives_a_fault(systems, tmp_path):
    switch, go = tmp_path / "broken", tmp_path / "go"
    prefix = failing("jsim_provider.backends.forward.cim_peer.CimPeer.unfinished", BUG, switch)
    with serve(systems("forward"), tmp_path, prefix) as server:
        first = server.shell(f"until [ -e {go} ]; do sleep 0.05; done", queue="far")
        eventually(lambda: server.client.job(first).backend_job_id)
        switch.touch()
        eventually(lambda: "ZeroDivisionError" in server.log.read_text())
        second = server.shell("true", queue="far")
        eventually(lambda: "ZeroDivisionError" in server.client.job(second).status)
        switch.unlink()
        go.touch()
        assert [server.finished(job).state for job in (first, second)] == ["succeeded"] * 2
        server.log.write_text("")


def test_a_launch_that_breaks_fails_its_job_with_the_cause(tmp_path):
    switch = tmp_path / "broken"
    switch.touch()
    prefix = failing("jsim_provider.backends.local.pool.Pool.launch", BUG, switch)
    with closing(Server(tmp_path / "state", prefix=prefix).start()) as server:
        assert "Could not start: an unexpected ZeroDivisionError" in server.finished(server.shell("true")).status
        switch.unlink()
        assert server.finished(server.shell("true")).state == "succeeded"
        server.log.write_text("")
