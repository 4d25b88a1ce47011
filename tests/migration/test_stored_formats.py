"""A populated store of each format since the first release opens whole."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from jsim_provider.store.database import MIGRATIONS

HERE = Path(__file__).parent
FIRST_RELEASED_FORMAT = 4


def test_each_format_since_the_first_release_has_its_fixture():
    wanted = {f"format-{number}.sql" for number in range(FIRST_RELEASED_FORMAT, len(MIGRATIONS) + 1)}
    assert {dump.name for dump in HERE.glob("format-*.sql")} == wanted


@pytest.mark.parametrize("dump", sorted(HERE.glob("format-*.sql")), ids=lambda path: path.stem)
def test_a_stored_format_opens_whole(dump, tmp_path, start_server):
    (tmp_path / "state").mkdir()
    with closing(sqlite3.connect(tmp_path / "state/jsim.db")) as database:
        database.executescript(dump.read_text())
    client = start_server().client
    done, retried, *others = client.jobs()
    assert (done.name, done.state, done.arguments) == ("done", "succeeded", ["\udcff \n"])
    assert (retried.exit_code, retried.attempts) == (3, 2)
    states = ["pending", "blocked", "blocked", "blocked", "scheduled", "cancelled", "held"]
    assert [job.state for job in others[:7]] == states
    assert (others[0].queue, others[0].priority, others[0].memory) == ("night", 7, 2**20)
    assert others[3].status == "Waiting for array A3 to end"
    assert others[6].arguments != others[7].arguments
    assert [(queue.name, queue.max_running) for queue in client.queues()] == [("default", None), ("night", 2)]
    assert [(each.cron, each.time_zone) for each in client.recurring_jobs()] == [("@yearly", "Europe/Paris")]
    assert ("wallboard", "viewer") in client.accounts()
    assert int(client.submit(["true"], hold=True).id) > int(others[-1].id)
    assert {each.key: each.attempts for each in client.usage("name")}["done"] == 1
