"""Every order, filter and direction of paging, against a plain sort of all the jobs."""

import asyncio
import itertools
import random
import sqlite3
from collections import Counter
from contextlib import closing

import msgspec
import pytest
from msgspec.structs import replace

from jsim_provider.batch.job import FINISHED, State
from jsim_provider.batch.notation import Target
from jsim_provider.batch.spec import Array, JobSpec
from jsim_provider.batch.sweep import Assignment, Level, Splice, Sweep, SweptValue, Values
from jsim_provider.config import Config
from jsim_provider.engine.access import Caller
from jsim_provider.engine.engine import open_engine
from jsim_provider.engine.jobs import JobFilter
from jsim_provider.host.unix_users import own_name
from jsim_provider.state_folder import StateFolder
from jsim_provider.store import job_index
from support import ROOT
from support.console import Visitor

ADMIN = Caller(own_name(), "administrator")
ORDERS = {
    "id": lambda job: 0,
    "name": lambda job: job.spec.name.casefold(),
    "state": lambda job: job.state,
    "queue": lambda job: job.queue,
    "owner": lambda job: job.owner,
    "changed": lambda job: int(job.changed_at),
}
FILTERS = [
    JobFilter(),
    JobFilter(FINISHED),
    JobFilter(frozenset({State.HELD}), queues=frozenset({"b"})),
    JobFilter(owners=frozenset({"nobody"})),
    JobFilter(ids=frozenset({1, 2, 10, 17, 30, 500})),
    JobFilter(FINISHED, ids=range(5, 40), text="a"),
    JobFilter(recurrence=1),
    JobFilter(text="ÍND"),
    JobFilter(FINISHED, text="%"),
    JobFilter(text="A1"),
    JobFilter(text="beta"),
    JobFilter(text="ALPHA[1]"),
    JobFilter(text="eta[9]"),
    JobFilter(text="[6]"),
    JobFilter(text="[7]"),
]


def matches(wanted, job):
    is_named = wanted.text.casefold() in job.name.casefold() or wanted.text == f"A{job.submission.id}"
    return (
        is_named
        and (wanted.states is None or job.state in wanted.states)
        and (wanted.queues is None or job.queue in wanted.queues)
        and (wanted.owners is None or job.owner in wanted.owners)
        and (wanted.ids is None or job.id in wanted.ids)
        and wanted.recurrence in (None, job.submission.recurrence)
    )


def swept_names(*names):
    place = SweptValue(("name",), "string", "x")
    sweep = Sweep((place,), (Level((Assignment(Values(names), (Splice(0, 0, 1),)),)),))
    return JobSpec(executable=b"true", hold=True, name=names[0], array=Array(1, len(names)), sweep=sweep)


async def fill(engine):
    chance = random.Random(1)
    await engine.queues.create(ADMIN, "b", {})
    for number in range(20):
        spec = JobSpec(
            executable=b"true",
            hold=True,
            name=chance.choice(["índice", "Índice 2", "zeta", "Alpha", "100%"]),
            queue=chance.choice(["default", "b"]),
            array=Array(1, 9) if number % 7 == 0 else None,
        )
        await engine.submitter.submit(ADMIN, spec, "test")
    await engine.submitter.submit(ADMIN, replace(spec, name="zeta[6] and more", array=Array(3, 9, 3)), "test")
    await engine.submitter.submit(ADMIN, swept_names("Alpha", "beta", "beta", "índice", "Alpha"), "test")
    system = engine._core.system
    for job in chance.sample(list(system.jobs.values()), 20):
        system.job_table.put(replace(job, changed_at=job.changed_at - chance.randint(0, 5)))
    for job_id in chance.sample(sorted(system.jobs), 15):
        await engine.control.cancel(ADMIN, Target(job_id))
    await engine.control.move(ADMIN, Target(min(system.jobs)), "b")
    await engine.control.delete(ADMIN, Target(10))
    return engine._core.store.jobs_by_id(range(100))


@pytest.mark.parametrize("few", [0, 3000], ids=["through indexes", "by sorting"])
def test_pages_hold_each_job_once_and_in_order(tmp_path, monkeypatch, few):
    monkeypatch.setattr(job_index, "_FEW", few)

    async def check():
        async with open_engine(StateFolder(tmp_path / "state"), Config()) as engine:
            await engine.start()
            jobs = await fill(engine)
            counted = Counter((job.state, job.queue, job.owner) for job in jobs)
            assert engine.jobs.counts() == counted
        async with open_engine(StateFolder(tmp_path / "state"), Config()) as engine:
            assert engine.jobs.counts() == counted
            for wanted in FILTERS:
                loaded = [
                    job_id
                    for block in engine.jobs.blocks(wanted)
                    for job_id in engine.jobs.load(ADMIN, block, block.ids)
                ]
                assert loaded == [job.id for job in jobs if matches(wanted, job)], wanted
            for wanted, order, descending in itertools.product(FILTERS, ORDERS, (False, True)):
                request = (ADMIN, wanted, 7, order, descending)
                pages = [await engine.jobs.page(*request)]
                while pages[-1].later:
                    pages.append(await engine.jobs.page(*request, pages[-1].later))
                chosen = [job for job in jobs if matches(wanted, job)]
                expected = sorted(((ORDERS[order](job), job.id) for job in chosen), reverse=descending)
                assert [job.id for page in pages for job in page.jobs] == [each[1] for each in expected], request
                for earlier, page in itertools.pairwise(pages):
                    back = await engine.jobs.page(*request, page.earlier, backwards=True)
                    assert [job.id for job in back.jobs] == [job.id for job in earlier.jobs], request
                    assert back[1:] == earlier[1:], request

    asyncio.run(check())


def test_a_sweeps_names_are_found_exactly_and_go_with_it(tmp_path):
    async def check():
        async with open_engine(StateFolder(tmp_path / "state"), Config()) as engine:
            await engine.start()
            ids = await engine.submitter.submit(ADMIN, swept_names("alpha", "beta", "gamma"), "test")
            assert engine.jobs.perhaps_named(["beta[2]"]) == {ids[1]}
            await engine.control.delete(ADMIN, Target(ids[0], whole_array=True))
            assert engine.jobs.perhaps_named(["beta[2]"]) == frozenset()

    asyncio.run(check())


def test_each_name_of_a_sweep_that_takes_many_commits_is_found(tmp_path):
    names = [f"run-{number}" for number in range(1500)]

    async def check():
        async with open_engine(StateFolder(tmp_path / "state"), Config()) as engine:
            await engine.start()
            ids = await engine.submitter.submit(ADMIN, swept_names(*names), "test")
            await engine.control.reprioritize(ADMIN, Target(ids[0], whole_array=True), 40)
            for offset, name in enumerate(names):
                assert engine.jobs.perhaps_named([f"{name}[{offset + 1}]"]) == {ids[offset]}
            await engine.control.delete(ADMIN, Target(ids[7]))
            assert engine.jobs.perhaps_named(["run-6[7]", "run-7[8]", "run-8[9]"]) == {ids[6], ids[8]}

    asyncio.run(check())


def test_the_names_of_a_sweep_in_a_store_of_format_4_are_found(tmp_path, start_server):
    spec = msgspec.msgpack.encode(swept_names(*"abcdef"))
    (tmp_path / "state").mkdir()
    with closing(sqlite3.connect(tmp_path / "state/jsim.db")) as database:
        database.executescript((ROOT / "tests/migration/format-4.sql").read_text())
        database.execute("UPDATE submissions SET spec = ? WHERE id = 9", (spec,))
        database.commit()
    visitor = Visitor(start_server())
    for text, found in (("f", ["f[6]"]), ("b[2]", ["b[2]"]), ("a[2]", []), ("done", ["done"])):
        assert visitor.page("/console/jobs", search=text).xpath("//tbody//bdi/@title") == found
