"""Nothing acknowledged is lost, and nothing runs twice, whatever dies."""

import os
import random
import sqlite3
import threading
from collections import Counter
from contextlib import closing, suppress

import psutil
import pytest

from jsim_provider.client import Client, UnreachableError
from jsim_provider.store.database import MIGRATIONS, StoreError, open_database
from support import eventually, is_alive, until_exists
from support.servers import Server


def test_running_jobs_are_adopted_with_their_true_results(start_server, tmp_path):
    server = start_server(slots=4)
    ends_meanwhile = server.shell(f"echo $$; {until_exists(tmp_path / 'a')}; echo late; exit 7")
    ends_later = server.shell(f"echo $$; {until_exists(tmp_path / 'b')}; exit 9")
    suspended, cancelled_later = server.shell("echo $$; sleep 600"), server.shell("echo $$; sleep 600")
    waiting, held = server.shell("true"), server.shell("true", hold=True)
    pids = {job: int(server.first_output(job)) for job in (ends_meanwhile, ends_later, suspended, cancelled_later)}
    server.client.suspend(suspended)
    server.kill()
    (tmp_path / "a").touch()
    eventually(lambda: not is_alive(pids[ends_meanwhile]))

    server.start()
    assert server.finished(ends_meanwhile).exit_code == 7
    assert server.client.output(ends_meanwhile).endswith(b"late\n")
    assert server.finished(waiting).state == "succeeded"
    assert [server.client.job(job).state for job in (ends_later, suspended, held)] == ["running", "suspended", "held"]
    eventually(lambda: psutil.Process(pids[suspended]).status() == psutil.STATUS_STOPPED)
    (tmp_path / "b").touch()
    server.client.cancel(cancelled_later)
    assert server.finished(ends_later).exit_code == 9
    assert server.finished(cancelled_later).state == "cancelled"
    assert not is_alive(pids[cancelled_later])


def test_limits_hold_while_no_server_runs(server):
    job = server.shell("echo $$; sleep 600", wall_time=1)
    pid = int(server.first_output(job))
    server.kill()
    eventually(lambda: not is_alive(pid))
    assert "wall time limit" in server.start().finished(job).status


def test_kills_in_mid_flow_lose_nothing_and_repeat_nothing(server, tmp_path):
    chance, acknowledged, ledger = random.Random(1), {}, tmp_path / "ledger"

    def submit_until_cut_off(address):
        with Client(address) as client, suppress(UnreachableError):
            while True:
                code = chance.randrange(5)
                acknowledged[client.submit(["sh", "-c", f"echo $JSIM_JOB_ID >> {ledger}; exit {code}"]).id] = code

    for _ in range(6):
        submitters = [threading.Thread(target=submit_until_cut_off, args=(server.address,)) for _ in range(2)]
        enough = len(acknowledged) + chance.randrange(5, 60)
        for thread in submitters:
            thread.start()
        eventually(lambda enough=enough: len(acknowledged) >= enough)
        server.kill()
        for thread in submitters:
            thread.join()
        server.start()
    server.client.wait(*server.client.unfinished_ids())
    jobs = {job.id: job for job in server.client.jobs()}
    assert {job: jobs[job].exit_code for job in acknowledged} == acknowledged
    assert Counter(ledger.read_text().split()) == dict.fromkeys(jobs, 1)


def test_a_dead_runner_s_job_is_ended_and_says_that_its_result_is_unknown(server):
    job = server.shell("setsid sleep 600 & echo $$ $! $PPID; sleep 600")
    *pids, runner = map(int, server.first_output(job).split())
    os.kill(runner, 9)
    assert "result is unknown" in server.finished(job).status
    eventually(lambda: not any(map(is_alive, pids)))
    assert server.finished(server.shell("true")).state == "succeeded"


def test_after_a_reboot_a_started_job_is_not_run_again(server, tmp_path):
    job = server.shell(f"echo ran >> {tmp_path}/ledger; echo $$ $PPID; exec sleep 600")
    pids = list(map(int, server.first_output(job).split()))
    server.kill()
    for pid in reversed(pids):
        os.kill(pid, 9)
    eventually(lambda: not any(map(is_alive, pids)))
    for record in server.folder.runners.glob("*.record"):
        record.write_bytes(b"")  # it had not reached the disk
    (server.folder.runners / "boot").write_text("an earlier boot")
    assert "host restarted" in server.start().finished(job).status
    assert (tmp_path / "ledger").read_text() == "ran\n"


def test_ids_requests_queues_and_the_credential_outlast_a_restart(server):
    server.client.create_queue("kept", max_running=3)
    job, password = server.shell("true", request_id="once"), server.address.password
    server.finished(job)
    server.client.delete(job)
    server.kill()
    server.start()
    assert server.shell("true", request_id="once") == job
    assert server.client.jobs() == []
    assert int(server.shell("true")) == int(job) + 1
    assert [(queue.name, queue.max_running) for queue in server.client.queues()] == [("default", None), ("kept", 3)]
    assert server.address.password == password


def test_a_second_server_is_refused_and_the_folder_is_private(server):
    assert "already using the state folder" in server.jsim("serve", "--port", "0", code=1).stderr
    assert server.folder.address() == server.address
    assert server.state.stat().st_mode & 0o777 == 0o700
    assert (server.state / "connection.json").stat().st_mode & 0o777 == 0o600


def test_a_dead_server_s_port_is_not_sent_the_password(server):
    server.kill()
    assert "No server is running" in server.jsim("jobs", code=1).stderr


def test_a_backup_made_while_serving_can_be_served(server, start_server, tmp_path):
    done, held = server.shell("echo kept"), server.shell("echo later", hold=True)
    running = server.shell(f"echo ran >> {tmp_path}/ledger; echo started; sleep 600")
    server.finished(done)
    server.first_output(running)
    server.jsim("backup", tmp_path / "copy")
    assert "File exists" in server.jsim("backup", tmp_path / "copy", code=1).stderr
    restored = start_server("copy")
    assert restored.client.output(done) == b"kept\n"
    assert restored.client.job(held).state == "held"
    assert "result is unknown" in restored.finished(running).status
    assert (tmp_path / "ledger").read_text() == "ran\n"


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("PRAGMA user_version = 999", "from a newer jsim"),
        ("PRAGMA application_id = 7", "not a jsim store"),
        (None, "backup"),
    ],
)
def test_a_store_that_is_not_ours_to_read_is_refused_untouched(tmp_path, damage, words):
    server = Server(tmp_path / "state")
    server.folder.create()
    with closing(open_database(server.folder.database)) as database:
        database.execute(damage or "SELECT 1")
    if damage is None:
        server.folder.database.write_bytes(b"garbage" + server.folder.database.read_bytes())
    before = server.folder.database.read_bytes()
    assert words in server.jsim("serve", "--port", "0", code=1).stderr
    assert server.folder.database.read_bytes() == before


def test_migrations_apply_once_and_whole_or_not_at_all(tmp_path):
    path, good, bad = tmp_path / "jsim.db", tmp_path / "good.sql", tmp_path / "bad.sql"
    good.write_text("ALTER TABLE audit ADD COLUMN place TEXT DEFAULT 'here';")
    bad.write_text("DELETE FROM no_such_table;")
    with closing(open_database(path)) as database:
        database.execute("INSERT INTO audit (time, user, action, target) VALUES (1, 'u', 'a', 't')")
    with pytest.raises(StoreError):
        open_database(path, [*MIGRATIONS, good, bad])
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (len(MIGRATIONS),)
    for _ in range(2):
        with closing(open_database(path, [*MIGRATIONS, good])) as database:
            assert database.execute("SELECT user, place FROM audit").fetchall() == [("u", "here")]
