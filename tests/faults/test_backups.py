"""Backups are whole whatever users do, and a restored server repeats nothing and shows nobody another's files."""

import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from jsim_provider.config import load_config
from jsim_provider.errors import DeniedError, NotFoundError
from jsim_provider.store.tree_copy import remove_trees
from support import BIN, eventually, until_exists
from support.servers import Server
from support.soap import Soap, fault


def refusal_to_serve(server):
    refusal = server.jsim("serve", "--port", "0", code=1, timeout=60).stderr
    assert "Traceback" not in refusal
    return refusal


def in_sandbox(server, script, tmp_path, **options):
    (tmp_path / "input").write_text("uploaded")
    return server.client.submit(["sh", "-c", script], inputs={"input": tmp_path / "input"}, **options).id


@pytest.mark.parametrize("way", ["serve the backup", "restore", "restore a lost folder", "copy the store"])
def test_a_restored_server_starts_drained_and_gives_no_id_again(server, start_server, tmp_path, way):
    ledger, backup = tmp_path / "ledger", tmp_path / "backup"
    kept = server.finished(server.shell("echo kept")).id
    server.client.create_queue("later", enabled=False)
    waiting = server.shell(f"echo ran >> {ledger}", queue="later")
    server.client.back_up(backup)
    secret = server.finished(server.shell("echo secret")).id
    silent = server.finished(server.shell("true")).id
    server.stop()
    if way == "serve the backup":
        server = start_server("backup")
    else:
        if way == "restore a lost folder":
            shutil.rmtree(server.state)
        if way == "copy the store":
            shutil.copy(backup / "jsim.db", server.state)
        else:
            assert "drain" in server.jsim("restore", backup).stdout
        server.start()
    assert "restored" in server.log.read_text()
    assert "restored" in server.jsim("status").stdout
    assert server.client.output(kept) == b"kept\n"
    with pytest.raises(NotFoundError):
        server.client.job(secret)
    new = server.shell("true")
    assert int(new) > int(silent)
    server.stop()
    assert "draining, because it" in server.start().client.job(new).status
    assert (server.client.job(waiting).state, ledger.exists()) == ("pending", False)
    server.client.drain(False)
    assert server.client.output(server.finished(new).id) == b""
    server.stop()
    service = server.start().client.service()
    assert (service.draining, service.drain_reason) == (False, None)


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_restore_brings_back_no_right_that_was_taken_away(server, tmp_path, end):
    names = ("removed", "renewed")
    tokens = {name: server.jsim("user", "add", name, "--role", "viewer").stdout.strip() for name in names}
    server.client.back_up(tmp_path / "backup")
    server.jsim("user", "rm", "removed")
    renewed = server.jsim("user", "token", "renewed").stdout.strip()
    getattr(server, end)()
    assert "tokens stay as they were" in server.jsim("restore", tmp_path / "backup").stdout
    server.start()
    assert server.client_as("renewed", renewed).queues()
    for name, token in tokens.items():
        with pytest.raises(DeniedError):
            server.client_as(name, token).queues()


def test_restoring_twice_gives_no_id_twice(server, tmp_path):
    server.client.back_up(tmp_path / "backup")
    ids = [int(server.shell("true"))]
    for _ in range(2):
        server.stop()
        server.jsim("restore", tmp_path / "backup")
        ids.append(int(server.start().shell("true")))
    assert ids[0] < ids[1] < ids[2]


@pytest.mark.parametrize("way", ["restore", "copy the store"])
def test_jobs_that_started_since_the_backup_do_not_start_again(start_server, tmp_path, way):
    server, ledger, go = start_server(slots=1), tmp_path / "ledger", tmp_path / "go"
    first = server.shell(f"echo first >> {ledger}; echo up; {until_exists(go)}")
    second = server.shell(f"echo second >> {ledger}; echo up; {until_exists(tmp_path / 'end')}; echo down")
    server.first_output(first)
    server.client.back_up(tmp_path / "backup")
    go.touch()
    server.first_output(second)
    server.stop()
    if way == "restore":
        server.jsim("restore", tmp_path / "backup")
    else:
        shutil.copy(tmp_path / "backup/jsim.db", server.state)
    server.start().client.drain(False)
    (tmp_path / "end").touch()
    server.finished(first)
    assert server.finished(second).state == "succeeded"
    assert server.client.output(second) == b"up\ndown\n"
    assert ledger.read_text() == "first\nsecond\n"


def test_a_plain_copy_of_the_store_that_is_put_back_is_noticed(server, tmp_path):
    held = server.shell("true", hold=True)
    server.stop()
    shutil.copy(server.folder.database, tmp_path / "saved.db")
    server.start().client.release(held)
    server.finished(held)
    server.stop()
    shutil.copy(tmp_path / "saved.db", server.folder.database)
    assert "earlier time" in server.start().client.service().drain_reason


@pytest.mark.parametrize("mishap", ["another server's", "is gone", "does not match the log"])
def test_a_store_that_does_not_match_its_folder_is_refused_and_can_be_restored(server, start_server, tmp_path, mishap):
    job = server.finished(server.shell("echo ours")).id
    server.client.back_up(tmp_path / "backup")
    if mishap == "does not match the log":
        server.kill()
        shutil.copy(tmp_path / "backup/jsim.db", server.state)
    elif mishap == "is gone":
        server.stop()
        server.folder.database.unlink()
    else:
        server.stop()
        start_server("other").client.back_up(tmp_path / "others")
        shutil.copy(tmp_path / "others/jsim.db", server.state)
    refusal = refusal_to_serve(server)
    assert mishap in refusal
    assert "jsim restore" in refusal
    assert "tokens are the backup's" in server.jsim("restore", tmp_path / "backup").stdout
    assert server.start().client.output(job) == b"ours\n"


def test_restore_sets_another_server_s_files_aside_and_leaves_the_backup_as_it_was(server, start_server, tmp_path):
    other, backup = start_server("other"), tmp_path / "backup"
    job = other.finished(other.shell("echo theirs")).id
    other.client.back_up(backup)
    before = {path: path.read_bytes() for path in backup.rglob("*") if path.is_file()}
    server.finished(server.shell("echo ours"))
    assert "already using" in server.jsim("restore", backup, code=1).stderr
    server.stop()
    server.jsim("restore", backup)
    assert server.start().client.output(job) == b"theirs\n"
    assert [path.read_text() for path in server.state.glob("replaced-*/output/*/*")] == ["ours\n"]
    assert server.folder.identity.read_text() != other.folder.identity.read_text()
    assert {path: path.read_bytes() for path in backup.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("content", [None, b"", b"garbage" * 1000])
def test_what_is_no_backup_replaces_nothing(server, tmp_path, content):
    job = server.finished(server.shell("true")).id
    server.stop()
    (tmp_path / "bad").mkdir()
    if content is not None:
        (tmp_path / "bad/jsim.db").write_bytes(content)
    assert str(tmp_path / "bad") in server.jsim("restore", tmp_path / "bad", code=2).stderr
    assert server.start().client.job(job).state == "succeeded"
    assert not server.client.service().draining


def test_a_job_keeps_its_uri_and_a_copy_answers_for_no_later_job(server, start_server, tmp_path):
    early = Soap(server).shell("true").jobURI
    server.client.back_up(tmp_path / "copy")
    late = Soap(server).shell("true").jobURI
    assert early.split(":")[3] == server.folder.identity.read_text()
    copy = start_server("copy")
    soap = Soap(copy)
    soap.monitoring.getJobStatus(early)
    assert soap.shell("true").jobURI.split(":")[3] == copy.folder.identity.read_text() != early.split(":")[3]
    with fault("not the URI of a job of this server"):
        soap.monitoring.getJobStatus(late)


def test_backups_are_whole_while_jobs_come_and_go(server, start_server, tmp_path):
    (tmp_path / "input").write_text("uploaded")
    inputs = {f"input{number}": tmp_path / "input" for number in range(10)}
    enough = threading.Event()

    def churn():
        client = server.client_as(server.address.user, server.address.password)
        while not enough.is_set():
            jobs = [client.submit(["cat", "input0"], inputs=inputs).id for _ in range(3)]
            client.wait(*jobs)
            for job in jobs:
                client.delete(job)

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        try:
            for number in range(5):
                eventually(lambda: server.client.jobs(states=["succeeded"]))
                server.client.back_up(tmp_path / f"backup{number}")
        finally:
            enough.set()
        churning.result()
    eventually(lambda: not [*server.folder.uploads.iterdir(), *server.folder.sandboxes.iterdir()])
    for number in range(5):
        restored = start_server(f"backup{number}")
        jobs = restored.client.jobs()
        assert [len(os.listdir(upload)) for upload in restored.folder.uploads.glob("*")] == [10] * len(jobs)
        for job in restored.client.jobs(states=["succeeded"]):
            assert restored.client.output(job.id) == b"uploaded"
            assert len(os.listdir(restored.sandbox_path(job.id))) == 10


AWKWARD_SANDBOX = """
truncate -s 1G sparse; echo end >> sparse; ln input twin; ln -s /etc link; mkfifo pipe
mkdir closed; echo inside > closed/file; chmod 0 closed/file closed; touch -d @1000000000 input
python3 -c '
import os
for _ in range(1100):
    os.mkdir("deeper"); os.chdir("deeper")
open("bottom", "w").write("reached")'
"""


def test_a_sandbox_is_copied_as_it_is_however_awkward(start_server, tmp_path):
    server = start_server(prefix=["prlimit", "--nofile=256"])
    job = server.finished(in_sandbox(server, AWKWARD_SANDBOX, tmp_path))
    assert job.state == "succeeded"
    try:
        server.client.back_up(tmp_path / "backup")
        copy = tmp_path / "backup" / server.sandbox_path(job.id).relative_to(server.state)
        sparse = (copy / "sparse").stat()
        assert (sparse.st_size, sparse.st_blocks < 100) == (2**30 + 4, True)
        assert (copy / "twin").samefile(copy / "input")
        assert (copy / "input").stat().st_mtime == 1_000_000_000
        assert (os.readlink(copy / "link"), (copy / "pipe").is_fifo()) == ("/etc", True)
        assert (copy / "closed").stat().st_mode & 0o777 == 0
        (copy / "closed").chmod(0o700)
        assert (copy / "closed/file").stat().st_size == len("inside\n")
        found = subprocess.run(["find", copy / "deeper", "-type", "f", "-printf", "%d %s"], capture_output=True)
        assert found.stdout == b"1100 7"
    finally:
        server.client.delete(job.id)
        remove_trees(tmp_path / "backup")


@pytest.mark.parametrize("is_running", [True, False])
def test_a_backup_has_the_given_configuration_and_the_files_that_it_names(tmp_path, is_running):
    site, server = tmp_path / "site", Server(tmp_path / "state")
    (site / "keys").mkdir(parents=True)
    (site / "keys/hosts").write_text("known")
    (site / "other.toml").write_text(
        '[resources]\ncountable = { "a-licence" = 4 }\ngpus = [0, 1]\n'
        '[staging]\nknown_hosts = "keys/hosts"\nsandboxes = "../sandboxes"\n'
    )
    expected = load_config(site / "other.toml")
    command = [BIN / "jsim", "serve", "--port", "0", "--config", site / "other.toml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=server.environment) as process:
        try:
            process.stdout.readline()
            (site / "other.toml").unlink()
            if not is_running:
                server.jsim("stop")
            server.jsim("backup", tmp_path / "backup")
        finally:
            process.terminate()
    shutil.rmtree(server.state)
    (site / "keys/hosts").unlink()
    server.jsim("restore", tmp_path / "backup")
    restored = load_config(server.folder.config)
    assert restored.resources == expected.resources
    assert restored.staging.sandboxes == expected.staging.sandboxes
    assert restored.staging.known_hosts == str(server.state / "configuration/keys/hosts")
    assert (server.state / "configuration/keys/hosts").read_text() == "known"
    with closing(server.start()):
        assert "a-licence=4" in server.client.service().resources
