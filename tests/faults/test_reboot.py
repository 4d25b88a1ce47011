"""A PID namespace is the host: when it ends every process is gone, and the next hands out the same PIDs."""

import re
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from support import eventually, is_alive, program
from support.servers import Server

# Strangers block every signal, so one that is sent stays pending for the test to see.
BOOT = """
import os, signal, subprocess, sys
boot_id, strangers, *server = sys.argv[1:]
subprocess.run(["mount", "--bind", boot_id, "/proc/sys/kernel/random/boot_id"], check=True)
for _ in range(int(strangers)):
    quiet = [(os.POSIX_SPAWN_CLOSE, 1)]
    os.posix_spawnp("sleep", ["sleep", "601"], {}, file_actions=quiet, setsid=True, setsigmask=signal.valid_signals())
os.execv(server[0], server)
"""


@contextmanager
def booted(state, boot_id, strangers):
    unshare = [program("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("a PID namespace needs root")
    server = Server(state, prefix=[*unshare, sys.executable, "-c", BOOT, boot_id, str(strangers)]).start()
    try:
        yield server
    finally:
        processes = psutil.Process(server.process.pid).children(recursive=True)
        server.client.close()
        server.kill()
        eventually(lambda: not (any(is_alive(each.pid) for each in processes) or server.folder.is_locked()))


def strangers_of(server):
    """By PID in the namespace: whether it is stopped or has a signal pending."""
    found = {}
    for process in psutil.Process(server.process.pid).children()[0].children():
        if process.cmdline() == ["sleep", "601"]:
            status = dict(re.findall(r"(\w+):\s+(.*)", Path(f"/proc/{process.pid}/status").read_text()))
            pending = int(status["ShdPnd"], 16) or int(status["SigPnd"], 16)
            found[int(status["NSpid"].split()[-1])] = bool(pending) or status["State"].startswith("T")
    return found


@pytest.mark.parametrize("restarts", ["host", "container"])
def test_strangers_with_the_jobs_pids_are_never_signalled(tmp_path, restarts):
    (boot_id := tmp_path / "boot_id").write_text(str(uuid.uuid4()))
    script = f"echo $JSIM_JOB_ID >> {tmp_path}/ledger; sleep 600 & echo $$ $! $PPID; wait"
    with booted(tmp_path / "state", boot_id, strangers=0) as server:
        running, suspended, waiting = server.shell(script), server.shell(script), server.shell("exit 5")
        pids = {int(pid) for job in (running, suspended) for pid in server.first_output(job).split()}
        eventually(lambda: all(job.peak_memory for job in server.client.jobs(running, suspended)))  # PIDs are recorded
        server.client.drain()
        server.client.suspend(suspended)
    if restarts == "host":
        boot_id.write_text(str(uuid.uuid4()))

    with booted(tmp_path / "state", boot_id, strangers=max(pids)) as server:
        server.client.drain(False)
        assert all("result is unknown" in server.finished(job).status for job in (running, suspended))
        assert server.finished(waiting).exit_code == 5
        strangers = strangers_of(server)
    assert len(strangers) == max(pids)
    assert pids <= strangers.keys()
    assert not any(strangers.values())
    assert sorted((tmp_path / "ledger").read_text().split()) == [running, suspended]
