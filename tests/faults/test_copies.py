"""A state folder that is moved just works, and a copy never touches the original."""

import os
import shutil
import subprocess

import pytest

from support import eventually, until_exists
from support.servers import Server


def copy_folder(source, destination):
    # A live store's files may come and go.
    subprocess.run(["cp", "-a", source, destination], check=False)


def test_a_copy_has_sandboxes_of_its_own(start_server, tmp_path):
    server = start_server(config=f'[staging]\nsandboxes = "{tmp_path}/shared"')
    (tmp_path / "input").write_text("uploaded")
    job = server.finished(server.client.submit(["cp", "input", "made"], inputs={"input": tmp_path / "input"}).id).id
    copy_folder(server.state, tmp_path / "copy")
    copy = start_server("copy")
    assert (copy.sandbox_path(job) / "made").read_text() == "uploaded"
    copy.client.delete(job)
    assert sorted(os.listdir(server.sandbox_path(job))) == ["input", "made"]


@pytest.mark.parametrize("original", ["running", "stopped", "killed"])
def test_a_copy_is_another_server_and_the_original_stays_itself(server, start_server, tmp_path, original):
    identity = server.folder.identity.read_text()
    job = server.shell(f"echo up; {until_exists(tmp_path / 'go')}; echo down")
    server.first_output(job)
    {"running": lambda: None, "stopped": server.stop, "killed": server.kill}[original]()
    copy_folder(server.state, tmp_path / "copy")
    copy = start_server("copy")
    assert "result is unknown" in copy.finished(job).status
    assert "copy" in copy.client.service().drain_reason
    assert copy.folder.identity.read_text() != identity
    if original != "running":
        server.start()
    (tmp_path / "go").touch()
    assert server.finished(job).state == "succeeded"
    assert server.client.output(job) == b"up\ndown\n"
    assert (server.client.service().draining, server.folder.identity.read_text()) == (False, identity)


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_moved_folder_keeps_its_jobs_and_their_output(start_server, tmp_path, end):
    server = Server(tmp_path / "state").start()
    identity = server.folder.identity.read_text()
    meanwhile = server.shell(
        f"touch {tmp_path}/a; {until_exists(tmp_path / 'moved')}; echo early; touch {tmp_path}/done"
    )
    later = server.shell(f"touch {tmp_path}/b; {until_exists(tmp_path / 'served')}; echo late")
    eventually(lambda: (tmp_path / "a").exists() and (tmp_path / "b").exists())
    server.client.close()
    getattr(server, end)()
    server.state.rename(tmp_path / "elsewhere")
    (tmp_path / "moved").touch()
    eventually((tmp_path / "done").exists)
    moved = start_server("elsewhere")
    (tmp_path / "served").touch()
    assert [moved.finished(job).state for job in (meanwhile, later)] == ["succeeded"] * 2
    assert [moved.client.output(job) for job in (meanwhile, later)] == [b"early\n", b"late\n"]
    assert (moved.shell("true"), moved.folder.identity.read_text()) == ("3", identity)
    assert not moved.client.service().draining
    assert not server.state.exists()


def test_a_folder_that_is_moved_by_copying_is_the_same_server(start_server, tmp_path):
    server = Server(tmp_path / "state").start()
    identity = server.folder.identity.read_text()
    job = server.finished(server.shell("echo kept")).id
    server.client.close()
    server.stop()
    copy_folder(server.state, tmp_path / "elsewhere")
    shutil.rmtree(server.state)
    moved = start_server("elsewhere")
    assert (moved.client.output(job), moved.folder.identity.read_text()) == (b"kept\n", identity)
    assert moved.finished(moved.shell("true")).id == "2"


def test_a_whole_folder_that_is_put_back_starts_drained(server, tmp_path):
    server.stop()
    copy_folder(server.state, tmp_path / "saved")
    job = server.start().finished(server.shell("true")).id
    server.stop()
    shutil.rmtree(server.state)
    copy_folder(tmp_path / "saved", server.state)
    assert server.start().client.service().draining
    assert int(server.shell("true")) > int(job)
