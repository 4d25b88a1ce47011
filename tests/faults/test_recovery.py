"""What a new server finds, and what it leaves when it can't start."""

import shutil
import sqlite3
from contextlib import closing, suppress

import psutil

from support import eventually, is_alive, until_exists

UNWELL = """
from jsim_provider.backends.missing import MissingBackend
from jsim_provider.errors import RefusedError

class Unwell(MissingBackend):
    def __init__(self, context):
        super().__init__(context, "")

    async def recover(self, started):
        raise RefusedError("It can't recover")
"""


def test_a_start_that_fails_half_way_forgets_no_result(server, tmp_path):
    def rename_backend(old, new):
        with closing(sqlite3.connect(server.folder.database)) as database, database:
            renamed = "CAST(replace(body, ?, ?) AS BLOB)"
            database.execute(f"UPDATE documents SET body = {renamed} WHERE key = 'far'", [old, new])

    server.client.create_queue("far")
    job = server.shell(f"echo ran >> {tmp_path}/ledger; echo $PPID; {until_exists(tmp_path / 'go')}; exit 7")
    runner = int(server.first_output(job))
    server.kill()
    (tmp_path / "go").touch()
    eventually(lambda: not is_alive(runner))
    (installed := tmp_path / "unwell-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: unwell\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text("[jsim.backends]\nunwell = unwell:Unwell\n")
    (tmp_path / "unwell.py").write_text(UNWELL)
    rename_backend("local", "unwell")  # which recovers after the local one
    refusal = server.jsim("serve", "--port", "0", code=1, env={"PYTHONPATH": str(tmp_path)}, timeout=60).stderr
    rename_backend("unwell", "local")
    assert "It can't recover" in refusal
    assert server.start().finished(job).exit_code == 7
    assert (tmp_path / "ledger").read_text() == "ran\n"


def test_stopped_runners_and_spawners_hold_up_no_server(server, tmp_path):
    job = server.shell(f"echo $PPID; {until_exists(tmp_path / 'go')}; exit 7")
    runner = psutil.Process(int(server.first_output(job)))
    stopped = [runner, runner.parent()]
    try:
        for process in stopped:
            process.suspend()
        later = server.shell(f"echo ran >> {tmp_path}/ledger")  # its runner is yet to be forked
        server.kill()
        server.prefix = ["timeout", "--foreground", "--preserve-status", "--kill-after=5", "60"]
        server.start()
        (tmp_path / "go").touch()
        assert server.finished(job).exit_code == 7
        assert server.finished(later).state == "succeeded"
        assert (tmp_path / "ledger").read_text() == "ran\n"

        runner = psutil.Process(int(server.first_output(server.shell("echo $PPID"))))
        stopped.append(runner.parent())
        stopped[-1].suspend()
        server.stop()
    finally:
        for process in stopped:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def test_a_runner_is_adopted_for_its_job_alone_whatever_dead_runners_recorded(start_server, tmp_path):
    server = start_server(slots=1)
    first, second = server.shell(f"echo $PPID; {until_exists(tmp_path / 'go')}; exit 7"), server.shell("echo $PPID")
    adopted = int(server.first_output(first))
    server.kill()
    # As when an attempt goes on from its checkpoint, while the file of its first runner is kept for another job.
    (record,) = server.folder.runners.glob("*.record")
    for number in range(20):  # a folder is read in no set order
        shutil.copy(record, record.with_stem(f"dead{number}"))
    server.start()
    (tmp_path / "go").touch()
    assert server.finished(first).exit_code == 7
    assert int(server.first_output(second)) != adopted
    eventually(lambda: not is_alive(adopted))
