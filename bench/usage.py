"""Summing the records of use."""

import random
import sqlite3
import time
from contextlib import closing

import stores
from harness import expect, scratch_server, timed
from table import Row, under

_JOBS = 1_000_000
_OWNERS, _NAMES = 20, 500
_YEAR = 365 * 86400


def _records():
    """Of a year's jobs, which have since been deleted."""
    chance, now = random.Random(1), time.time()
    for job in range(1, _JOBS + 1):
        owner, name = f"user{chance.randrange(_OWNERS)}", f"step{chance.randrange(_NAMES)}"
        wall = chance.expovariate(1 / 300)
        figures = [wall * chance.random() for _ in range(6)]
        yield owner, chance.choice(stores.QUEUES), name, now - _YEAR * (1 - job / _JOBS), job, 1, wall, *figures


def rows(options):
    store = stores.empty()
    with closing(sqlite3.connect(store / "jsim.db")) as database, database:
        database.executemany(f"INSERT INTO usage VALUES ({', '.join('?' * 13)})", _records())
    with scratch_server(store=store) as server:
        for by in ("owner", "queue", "name"):
            taken, sums = timed(lambda by=by: server.client.usage(by))
            expect("Jobs summed", sum(each.jobs for each in sums), _JOBS)
            yield Row(f"The use of {_JOBS:,} jobs, by {by}", taken, "s", under(1))
