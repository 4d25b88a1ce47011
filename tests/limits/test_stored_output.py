"""The bound on what one user's jobs keep, and the count of what a user has uploaded."""

import asyncio
import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from jsim_provider.config import Config
from jsim_provider.config.staging import StagingConfig
from jsim_provider.errors import RefusedError
from jsim_provider.staging.uploads import TooLargeError, Uploads
from jsim_provider.state_folder import StateFolder
from support import eventually, until_exists
from support.accounts import unix_account

BOUND = '[limits]\nmax_stored_output = "1M"'
WRITE = "head -c 600000 /dev/zero"


def stored(server):
    with closing(sqlite3.connect(server.folder.database)) as database:
        if database.execute("SELECT count(*) FROM stored_by_job WHERE NOT is_measured").fetchone()[0]:
            return -1
        return database.execute("SELECT total(bytes) FROM stored_by_owner").fetchone()[0]


def test_a_user_at_the_bound_waits_for_a_deletion_and_others_go_on(start_server):
    server = start_server(slots=1, config=BOUND)
    first = server.shell(WRITE, array="1-4")
    ids = [job.id for job in server.client.jobs(first)]
    assert "limits.max_stored_output" in server.reaches(ids[3], "blocked").status
    server.stop()
    server.start()
    assert [job.state for job in server.client.jobs()] == ["succeeded", "succeeded", "blocked", "blocked"]
    with pytest.raises(RefusedError, match=r"limits\.max_stored_output.*jsim rm"):
        server.shell("true")
    with unix_account() as account:
        token = server.jsim("user", "add", account.name, "--role", "user").stdout.strip()
        other = server.client_as(account.name, token).submit(["echo", "mine"]).id
        assert server.finished(other).state == "succeeded"
    server.client.delete(ids[0])
    server.client.delete(ids[1])
    assert server.finished(ids[3]).state == "succeeded"


def test_a_growing_sandbox_ends_its_job_and_spares_a_quiet_one(start_server, tmp_path):
    server = start_server(config=BOUND)
    (tmp_path / "input").touch()
    quiet = server.shell(f"until [ -e {tmp_path}/go ]; do echo working; sleep 0.1; done")
    growing = f"for n in $(seq 200); do {WRITE} >> file; sleep 0.2; done"
    job = server.finished(server.shell(growing, inputs={"input": tmp_path / "input"}))
    assert job.state == "failed"
    assert "limits.max_stored_output" in job.status
    (tmp_path / "go").touch()
    assert server.finished(quiet).state == "succeeded"
    eventually(lambda: stored(server) > 2 << 20)
    server.client.delete(job.id)
    assert server.finished(server.shell("true")).state == "succeeded"


def test_a_checkpoint_counts_while_its_job_runs_and_while_it_waits_to_go_on(start_server):
    server = start_server(config=BOUND)
    save = "head -c 1500000 /dev/urandom > state; echo > request; read reply < reply"
    job = server.shell(f"cd $JSIM_CHECKPOINT_DIR; {save}; echo $PPID; sleep 300", checkpointer="signal")
    runner = int(server.first_output(job))

    def is_refused():
        try:
            server.shell("true", hold=True)
        except RefusedError as error:
            return "limits.max_stored_output" in str(error)
        return False

    eventually(is_refused)
    os.kill(runner, signal.SIGKILL)
    server.reaches(job, "blocked")
    eventually(lambda: stored(server) >= 1_500_000)
    server.client.cancel(job)
    server.client.delete(job)
    assert server.finished(server.shell("true")).state == "succeeded"


def test_each_attempt_counts_once(server, tmp_path):
    job = server.shell(f"{WRITE}; {until_exists(tmp_path / 'go')}; false", retries=1, retry_delay=0)
    server.first_output(job)
    server.kill()
    (tmp_path / "go").touch()
    server.start().finished(job)
    assert stored(server) == 1_200_000


def test_an_upload_counts_until_the_last_job_of_its_array_goes(server, tmp_path):
    (tmp_path / "input").write_bytes(os.urandom(500_000))
    array = server.shell("true", array="1-2", hold=True, inputs={"input": tmp_path / "input"})
    for job in server.client.jobs(array):
        eventually(lambda: 500_000 <= stored(server) < 600_000)
        server.client.delete(job.id)
    assert stored(server) == 0


def add(uploads, upload, name, size):
    async def pieces():
        yield bytes(size)

    asyncio.run(uploads.add("ann", upload, name, pieces(), 0, False))


def test_uploads_are_counted_as_they_come_and_go(tmp_path):
    config = Config(staging=StagingConfig(max_upload=30_000))
    uploads = Uploads(StateFolder(tmp_path), config)
    for _ in range(4):
        add(uploads, "one", "replaced", 10_000)
    add(uploads, "two", "file", 15_000)
    key = uploads.claim("ann", "two", [])
    add(uploads, "three", "file", 15_000)
    uploads.discard("ann", "three")
    uploads.give_back("ann", "two", key)
    for each in (uploads, Uploads(StateFolder(tmp_path), config)):
        with pytest.raises(TooLargeError):
            add(each, "four", "file", 5_001)
        add(each, "four", "file", 5_000)
        each.discard("ann", "four")


def test_adding_a_file_looks_at_no_earlier_one(tmp_path, monkeypatch):
    uploads = Uploads(StateFolder(tmp_path), Config())
    looks, stat = [], Path.stat
    monkeypatch.setattr(Path, "stat", lambda path, **options: looks.append(path) or stat(path, **options))
    counts = []
    for number in range(30):
        looks.clear()
        add(uploads, "many", f"file{number}", 1)
        counts.append(len(looks))
    assert counts[-1] == counts[1] > 0
