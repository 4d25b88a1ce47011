"""Short jobs start between commits, and still none runs twice."""

import asyncio
import json
import sqlite3
import time
from collections import Counter
from contextlib import closing
from zoneinfo import ZoneInfo

import pytest

from jsim_provider.batch.job import Outcome, Submission
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.resources import Resources
from jsim_provider.batch.spec import Array, JobSpec
from jsim_provider.batch.system import BatchSystem
from jsim_provider.engine.clearance import MOST_CLEARED, Clearance, Cleared
from jsim_provider.engine.journal import Journal
from jsim_provider.store.store import Store
from support import eventually

NOW = 1000.0


class Bench:
    """One slot, an array, and a clock that stands still."""

    def __init__(self, store):
        self.store, self.now = store, NOW
        self.system = system = BatchSystem(Resources(1, 1), ZoneInfo("UTC"), None)
        self.journal = Journal(store)
        self.clearance = Clearance(system, self.journal, store)
        system.put_queue(queue := Queue(name="default"), NOW)
        system.submit(Submission(1, "ada", NOW, JobSpec(executable=b"x", array=Array(1, 500))), queue)
        system.advance(NOW)

    def end_one(self):
        """Whether the next job may start at once."""
        (running,) = self.system.job_table.dispatcher.holdings
        self.system.job_table.changes = []
        self.system.ended(running, Outcome(NOW, NOW, 0), self.now)
        self.clearance.note_ending(self.now)
        self.system.advance(self.now)
        return bool(self.clearance.covered(self.system.job_table.changes))

    async def commit(self):
        """Gives the jobs that are then cleared on disk."""
        self.journal.hurry()
        self.clearance.renew(self.now)
        self.journal.end_turn(commit=True)
        await self.journal.commit_under_way()
        return [job for each in self.store.documents("cleared", Cleared) for job in each.jobs]


@pytest.fixture
def on_bench(tmp_path):
    async def run(steps):
        with closing(Store(tmp_path / "store")) as store:
            bench = Bench(store)
            await steps(bench)
            bench.journal.close()

    return lambda steps: asyncio.run(run(steps))


def test_a_job_starts_early_only_once_its_clearance_is_on_disk(on_bench):
    async def steps(bench):
        assert [bench.end_one() for _ in range(4)] == [False] * 4
        assert await bench.commit() == [6, 7, 8, 9]
        bench.system.reprioritize(8, 50 if bench.system.jobs[8].priority != 50 else 51)
        bench.system.reprioritize(8, bench.system.jobs[9].priority)
        assert [bench.end_one() for _ in range(5)] == [True, True, False, True, False]

    on_bench(steps)


def test_few_are_cleared_and_none_once_jobs_slow_down(on_bench):
    async def steps(bench):
        for _ in range(200):
            bench.end_one()
        assert len(await bench.commit()) == MOST_CLEARED
        bench.now += 0.1
        assert bench.clearance.is_due(bench.now)
        assert await bench.commit() == []
        assert not bench.end_one()

    on_bench(steps)


def test_kills_amid_a_stream_of_short_jobs_repeat_none(start_server, tmp_path):
    server, ledger = start_server(slots=8), tmp_path / "ledger"
    ledger.touch()
    array = server.shell(f"echo $JSIM_ARRAY_INDEX >> {ledger}; exit $((JSIM_ARRAY_INDEX % 3))", array="1-900")
    for enough in (150, 400, 650):
        eventually(lambda enough=enough: len(ledger.read_text().split()) > enough)
        server.kill()
        server.start()
    server.client.wait(array)
    assert Counter(map(int, ledger.read_text().split())) == dict.fromkeys(range(1, 901), 1)
    assert [job.exit_code for job in server.client.jobs()] == [index % 3 for index in range(1, 901)]


@pytest.mark.parametrize("has_rebooted", [False, True])
def test_a_cleared_job_without_a_record_runs_only_if_it_is_sure_not_to_have(server, has_rebooted):
    server.client.drain()
    cleared, other = server.shell("true"), server.shell("true")
    server.kill()
    with closing(sqlite3.connect(server.folder.database)) as database, database:
        document = json.dumps({"since": time.time(), "jobs": [int(cleared)]})
        database.execute("REPLACE INTO documents VALUES ('cleared', '', ?)", [document.encode()])
        database.execute("DELETE FROM documents WHERE kind = 'draining'")
    if has_rebooted:
        (server.folder.runners / "boot").write_text("an earlier boot")
    server.start()
    assert server.finished(other).state == "succeeded"
    assert ("result is unknown" if has_rebooted else "Completed") in server.finished(cleared).status
