"""What needs cgroup v2, soft-dirty tracking and CAP_SYS_RESOURCE. Its name keeps it out of other runs: see ./run."""

import signal
import sys
from pathlib import Path

import pytest

from jsim_provider.errors import RefusedError
from support import eventually, program
from support.accounts import unix_account
from support.confinement import CRIU, traced
from support.counting import assert_completes, crash, leader, start
from support.jsdl import shell_job, staged
from support.servers import Server

HELD_BYTES = 32 << 20
# At each USR2 it marks one more page, and prints how many it has marked and how many marks it finds.
HOLDER = f"""
import os, signal
memory, marked = bytearray(b"x") * {HELD_BYTES}, 0
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
while True:
    os.write(1, b"%d %d\\n" % (marked, {HELD_BYTES // 4096} - memory[::4096].count(b"x")))
    signal.sigwait([signal.SIGUSR2])
    marked += 1
    memory[marked << 20] = 1
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its dumps fail once CRIU has done all its work, while the file `spoil` is in the state folder."""
    folder = tmp_path_factory.mktemp("full")
    (criu := folder / "criu").write_text(
        f'#!/bin/sh\n[ -e {folder}/state/spoil ] || exec {program(CRIU)} "$@"\n{CRIU} "$@"\nexit 1\n'
    )
    criu.chmod(0o755)
    server = Server(folder / "state", config=f'[confinement]\ncriu = "{criu}"').start()
    yield server
    server.close()


@pytest.fixture(scope="module")
def ada(server):
    with unix_account() as account:
        yield account, server.client_as(account.name, server.client.add_account(account.name, "user"))


def images_of(server, job):
    (folder,) = server.state.glob(f"checkpoints/{job}.*")
    return folder


def restarts_from(server, job, number):
    crash(server, job)
    eventually(lambda: f"Restarted from checkpoint {number}" in server.client.job(job).status)


def test_incremental_checkpoints_hold_only_what_changed(server, tmp_path):
    def mark():
        before = server.client.output(job)
        leader(server, job).send_signal(signal.SIGUSR2)
        eventually(lambda: server.client.output(job) != before)

    def checkpoint():
        """The bytes of each image that is kept."""
        mark()
        server.client.checkpoint(job)
        folders = images_of(server, job).glob("[0-9]*")
        sizes = {int(each.name): sum(file.lstat().st_size for file in each.iterdir()) for each in folders}
        print(sizes)
        return sizes

    script, environment = f'exec {sys.executable} -S -c "$HOLDER"', traced(server) | {"HOLDER": HOLDER}
    job = start(server, tmp_path, script, checkpoint_modes="incremental", environment=environment)
    sizes = [checkpoint() for _ in range(3)][-1]
    # One byte may dirty a huge page of 2 MiB.
    assert sizes[1] > HELD_BYTES > 10 * max(sizes[2], sizes[3])
    mark()
    restarts_from(server, job, 3)
    assert set(checkpoint()) == {4}

    # A dump that fails has wiped the kernel's marks, so an increment after it would lack this page.
    (server.state / "spoil").touch()
    with pytest.raises(RefusedError):
        checkpoint()
    (server.state / "spoil").unlink()
    assert set(checkpoint()) == {5}
    assert set(checkpoint()) == {5, 6}
    leader(server, job).parent().kill()
    eventually(lambda: "Restarted from checkpoint 6" in server.client.job(job).status)
    mark()
    assert server.client.output(job).decode().splitlines() == [f"{count} {count}" for count in range(9)]
    server.client.cancel(job, kill=True)


def test_another_users_job_resumes_as_that_user_from_images_out_of_their_reach(server, ada):
    account, client = ada
    job = start(server, account.home, client=client, container_type="cgroup", memory=64 << 20, network="none")
    client.checkpoint(job)
    images = images_of(server, job)
    for folder in (server.state, *server.state.parents[:-2]):  # so that only the images' own modes protect them
        folder.chmod(0o711)
    before = {path: path.read_bytes() for path in images.rglob("*") if path.is_file()}
    changing = f"echo >> {images}/latest || echo >> {images}/1/inventory.img || mv {images} {images}.old"
    refused = server.finished(client.submit(["sh", "-c", changing]).id)
    assert client.output(refused.id, "stderr").count(b"Permission denied") == 3
    assert before == {path: path.read_bytes() for path in images.rglob("*") if path.is_file()}

    restarts_from(server, job, 1)
    restored = leader(server, job)
    assert set(restored.uids()) == {account.uid}
    assert "CapEff:\t0000000000000000" in Path(f"/proc/{restored.pid}/status").read_text()
    cgroup = Path("/sys/fs/cgroup" + Path(f"/proc/{restored.pid}/cgroup").read_text().removeprefix("0::").strip())
    limits = [(cgroup / name).read_text().strip() for name in ("memory.max", "memory.swap.max", "cpu.max")]
    assert limits == [str(64 << 20), "0", "100000 100000"]
    assert_completes(server, job, account.home)
    (account.home / "stop").unlink()
    assert not cgroup.exists()


def test_a_restore_gives_another_user_no_file_of_roots(server, ada, tmp_path):
    account, client = ada
    job = start(server, account.home, "echo mine > input; exec 7< input; echo up; exec sleep 600", client)
    client.checkpoint(job)
    (private := tmp_path / "private").write_text("ours\n")
    (account.home / "input").unlink()
    (account.home / "input").symlink_to(private)
    leader(server, job).kill()
    assert "private is not the file that the job had open" in server.finished(job).status


def test_another_users_deleted_file_is_not_saved(server, ada):
    account, client = ada
    job = start(server, account.home, "exec 7> gone; rm gone; echo up; exec sleep 600", client)
    with pytest.raises(RefusedError, match="no deleted file"):
        client.checkpoint(job)
    assert server.client.job(job).state == "running"
    client.cancel(job, kill=True)


def test_another_users_sandbox_outlasts_its_runner(server, ada):
    account, client = ada
    script = f"echo first > out; echo up; until [ -e {account.home}/go ]; do sleep 0.2; done; echo second >> out"
    document = shell_job(script, staged("out", target=f"file://{account.home}/out"))
    job = client.submit_document(document, checkpointer="criu", environment=traced(server)).id
    server.first_output(job)
    client.checkpoint(job)
    leader(server, job).parent().kill()
    eventually(lambda: "Restarted" in server.client.job(job).status)
    (account.home / "go").touch()
    assert server.finished(job).status == "Completed"
    assert (account.home / "out").read_text() == "first\nsecond\n"
