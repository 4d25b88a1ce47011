"""Floods of output on a small disk, and what an administrator can still do on a full one."""

import os
import shutil

import pytest

from jsim_provider.errors import JsimError, RefusedError
from support import eventually
from support.disks import FLOOD, fill

pytestmark = pytest.mark.usefixtures("small_disk")
UNBOUNDED = '[limits]\nmax_stored_output = "1G"'
RESERVE = 512 << 10  # a sixteenth of the disk


def stalls(server, job):
    eventually(lambda: "waits for room" in server.client.job(job).status)


def test_one_flood_leaves_half_of_the_disk_to_others(server):
    job = server.finished(server.shell(FLOOD))
    assert job.state == "failed"
    assert "4M (limits.max_stored_output)" in job.status
    assert shutil.disk_usage(server.state).free > 2 * RESERVE
    with pytest.raises(RefusedError, match="jsim rm"):
        server.shell("true")
    server.jsim("rm", str(job.id))
    assert server.finished(server.shell("true")).state == "succeeded"


def test_a_job_that_fills_the_disk_at_once_with_its_sandbox_is_ended(server, tmp_path):
    (tmp_path / "input").touch()
    job = server.finished(server.shell("cat /dev/zero > big; sleep 300", inputs={"input": tmp_path / "input"}))
    assert job.state == "failed"
    assert "4M of output and files" in job.status
    server.jsim("rm", str(job.id))
    assert server.finished(server.shell("true")).state == "succeeded"


def test_output_stops_at_the_reserve_and_short_jobs_go_on(start_server):
    server = start_server(config=UNBOUNDED)
    flood = server.shell(FLOOD)
    stalls(server, flood)
    assert RESERVE // 2 < shutil.disk_usage(server.state).free <= RESERVE
    assert server.client.output(server.finished(server.shell("echo short")).id) == b"short\n"
    server.stop()
    server.start()
    stalls(server, flood)
    server.jsim("cancel", "--kill", str(flood))
    assert server.finished(flood).state == "cancelled"
    server.jsim("rm", str(flood))
    assert shutil.disk_usage(server.state).free > 8 * RESERVE


def test_output_that_waited_for_room_is_whole(small_disk, start_server):
    server = start_server(config=UNBOUNDED)
    (small_disk / "filler").write_bytes(bytes(5 << 20))
    job = server.shell("seq 500000")
    stalls(server, job)
    (small_disk / "filler").unlink()
    assert server.finished(job).status == "Completed"
    assert server.client.output(job) == b"".join(b"%d\n" % number for number in range(1, 500001))


def test_a_wall_limit_holds_on_a_full_disk(small_disk, server):
    job = server.shell(f"echo begun; while [ ! -s {small_disk}/full ]; do sleep 0.05; done; {FLOOD}", wall_time=3)
    server.first_output(job)
    fill(small_disk / "full")
    assert server.finished(job).status.startswith("Exceeded its wall time limit")


def test_a_disk_that_something_else_filled_lets_the_server_start_cancel_and_delete(small_disk, server, tmp_path):
    done = server.finished(server.shell("echo words")).id
    waiting = server.shell("true", array="1-200", hold=True)
    writer = server.shell(f"echo begun; while [ ! -e {tmp_path}/go ]; do sleep 0.05; done; seq 9000")
    server.first_output(writer)
    server.stop()
    fill(small_disk / "filler")
    (tmp_path / "go").touch()
    server.start()
    stalls(server, writer)
    with pytest.raises(JsimError, match=r"disk is full.*not accepted"):
        server.shell("true")
    server.jsim("cancel", "--kill", str(writer), str(waiting))
    ended = server.finished(writer)
    assert ended.state == "cancelled"
    assert "The end of its output is missing" in ended.status
    server.jsim("rm", str(done), str(writer), str(waiting))
    assert server.client.jobs() == []


def test_an_upload_stops_at_the_reserve(start_server, tmp_path):
    server = start_server(config=UNBOUNDED)
    (tmp_path / "big").write_bytes(os.urandom(shutil.disk_usage(server.state).free - RESERVE // 2))
    with pytest.raises(JsimError, match=r"jobs\.disk_reserve"):
        server.client.submit(["true"], inputs={"big": tmp_path / "big"})
    assert server.finished(server.shell("echo words")).state == "succeeded"
