"""A store that is damaged behind a sound header."""

from contextlib import closing

import pytest

from jsim_provider.errors import JsimError
from support.servers import Server


def files_of(server):
    return {path.name: path.read_bytes() for path in server.state.glob("jsim.db*") if not path.name.endswith("-shm")}


def with_history(tmp_path):
    """A stopped server, whose finished jobs fill pages that a start has no need of."""
    server = Server(tmp_path / "state").start()
    server.client.cancel(server.shell("true", array="1-2000", hold=True))
    server.client.close()
    server.stop()
    return server


@pytest.mark.parametrize("last_stop", ["clean", "killed"])
def test_damage_in_the_middle_is_refused_and_nothing_is_written(tmp_path, last_stop):
    server = with_history(tmp_path)
    if last_stop == "killed":
        server.start().client.create_queue("only-in-the-log")
        server.client.close()
        server.kill()
    sound = server.folder.database.read_bytes()
    page = sound.index(b"[1000,1,") // 4096 * 4096
    server.folder.database.write_bytes(sound[:page] + b"\xa5" * 4096 + sound[page + 4096 :])
    before = files_of(server)
    refusal = server.jsim("serve", "--port", "0", code=1, timeout=30).stderr
    assert "restore it from a backup" in refusal
    assert "Traceback" not in refusal
    assert files_of(server) == before


def test_a_garbled_record_fails_the_reads_that_meet_it_and_no_others(tmp_path):
    server = with_history(tmp_path)
    sound = server.folder.database.read_bytes()
    server.folder.database.write_bytes(sound.replace(b'[1000,1,"default"', b"[1000,1,123456789"))
    with closing(server.start()):
        with pytest.raises(JsimError, match="restore it from a backup"):
            server.client.job("1000")
        assert server.client.job("1").state == "cancelled"
        assert server.finished(server.shell("true")).state == "succeeded"


@pytest.mark.parametrize("garbled", [b"[1000,1,123456789", b'["10",1,"default"'])
def test_a_listing_fails_rather_than_leave_a_garbled_job_out(tmp_path, garbled):
    server = with_history(tmp_path)
    sound = server.folder.database.read_bytes()
    server.folder.database.write_bytes(sound.replace(b'[1000,1,"default"', garbled))
    with closing(server.start()), pytest.raises(JsimError, match="restore it from a backup"):
        server.client.jobs("1000")
