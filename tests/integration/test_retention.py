"""What retention deletes besides jobs, whose jobs it counts, and that deleting gives the space back."""

import sqlite3
from contextlib import closing

from support import ROOT, eventually
from support.servers import Server


def count(server, table):
    with closing(sqlite3.connect(server.folder.database)) as database:
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def newest_entry(server):
    with closing(sqlite3.connect(server.folder.database)) as database:
        return database.execute("SELECT max(id) FROM audit").fetchone()[0]


def store_bytes(server):
    return sum(file.stat().st_size for file in server.state.glob("jsim.db*"))


def test_an_unfinished_array_pushes_no_result_out(start_server, tmp_path):
    server = start_server(config="[retention]\nmax_count = 2")
    oldest, kept = (server.finished(server.shell("echo mine")).id for _ in range(2))
    array = server.client.submit(["sh", "-c", "[ $JSIM_ARRAY_INDEX != 9 ] || sleep 600"], array="1-9")
    eventually(lambda: len(server.client.jobs(array.id, states="succeeded")) == 8)
    server.finished(server.shell("true"))
    eventually(lambda: not server.client.jobs(oldest))
    assert server.client.output(kept) == b"mine\n"


def test_old_audit_entries_and_request_ids_go(start_server):
    server = start_server(config='[retention]\nmax_age = "1s"')
    held = server.shell("true", hold=True, request_id="held")
    done = server.shell("true", request_id="done")
    last_number = newest_entry(server)
    eventually(lambda: count(server, "requests") == 1 and count(server, "audit") == 1)
    assert server.shell("true", hold=True, request_id="held") == held
    assert server.shell("true", request_id="done") != done
    assert newest_entry(server) > last_number


def test_audit_entries_and_request_ids_can_outlast_their_jobs(start_server):
    server = start_server(config='[retention]\nmax_age = "1s"\naudit_max_age = "1d"\nrequest_max_age = "1d"')
    first = server.shell("true", request_id="once")
    eventually(lambda: not server.client.jobs())
    server.shell("true")
    eventually(lambda: not server.client.jobs())
    assert server.shell("true", request_id="once") == first
    assert f"job {first}" in [entry.target for entry in server.client.audit_log()]


def submit_and_delete_many(server):
    before = store_bytes(server)
    array = server.shell("true", array="1-8000", hold=True)
    assert store_bytes(server) > before + 1_000_000
    server.client.delete(array)
    assert store_bytes(server) < 1_000_000


def test_the_store_shrinks_as_jobs_are_deleted(server):
    submit_and_delete_many(server)


def test_a_store_of_the_previous_format_shrinks_too(start_server, tmp_path):
    old = Server(tmp_path / "state").folder
    old.create()
    with closing(sqlite3.connect(old.database)) as database:
        database.executescript((ROOT / "tests/migration/format-4.sql").read_text())
        database.executescript("CREATE TABLE gone AS SELECT zeroblob(5000000); DROP TABLE gone;")
    assert old.database.stat().st_size > 5_000_000
    server = start_server()
    assert old.database.stat().st_size < 1_000_000
    submit_and_delete_many(server)
