"""Every order, filter and direction of paging, against a plain sort of all the jobs."""

import asyncio
import itertools
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from jsim_provider.batch.job import FINISHED, State
from jsim_provider.batch.notation import Target
from jsim_provider.batch.spec import Array, JobSpec
from jsim_provider.config import Config
from jsim_provider.engine import listing
from jsim_provider.engine.access import Caller
from jsim_provider.engine.engine import open_engine
from jsim_provider.engine.listing import Filter
from jsim_provider.state_folder import StateFolder
from jsim_provider.unix_users import own_name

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
    Filter(),
    Filter(FINISHED),
    Filter(frozenset({State.HELD}), queue="b"),
    Filter(owner="nobody"),
    Filter(text="ÍND"),
    Filter(FINISHED, text="%"),
    Filter(text="A1"),
]


def matches(wanted, job):
    is_named = wanted.text.casefold() in job.spec.name.casefold() or wanted.text == f"A{job.submission.id}"
    return (
        is_named
        and job.state in wanted.states
        and wanted.queue in (None, job.queue)
        and wanted.owner in (None, job.owner)
    )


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
    system = engine.core.system
    for job in chance.sample(list(system.jobs.values()), 20):
        system.roster.put(replace(job, changed_at=job.changed_at - chance.randint(0, 5)))
    for job_id in chance.sample(sorted(system.jobs), 15):
        await engine.control.cancel(ADMIN, Target(job_id))
    await engine.control.move(ADMIN, Target(min(system.jobs)), "b")
    await engine.control.delete(ADMIN, Target(10))
    return engine.core.store.jobs_by_id(range(100))


@pytest.mark.parametrize("few", [0, 3000], ids=["through indexes", "by sorting"])
def test_pages_hold_each_job_once_and_in_order(tmp_path, monkeypatch, few):
    monkeypatch.setattr(listing, "_FEW", few)

    async def check():
        async with open_engine(StateFolder(tmp_path / "state"), Config()) as engine:
            await engine.start()
            jobs = await fill(engine)
            counted = Counter((job.state, job.queue, job.owner) for job in jobs)
            assert engine.listing.sizes() == counted
        async with open_engine(StateFolder(tmp_path / "state"), Config()) as engine:
            assert engine.listing.sizes() == counted
            for wanted, order, descending in itertools.product(FILTERS, ORDERS, (False, True)):
                request = (ADMIN, wanted, 7, order, descending)
                pages = [await engine.listing.page(*request)]
                while pages[-1].later:
                    pages.append(await engine.listing.page(*request, pages[-1].later))
                chosen = [job for job in jobs if matches(wanted, job)]
                expected = sorted(((ORDERS[order](job), job.id) for job in chosen), reverse=descending)
                assert [job.id for page in pages for job in page.jobs] == [each[1] for each in expected], request
                for earlier, page in itertools.pairwise(pages):
                    back = await engine.listing.page(*request, page.earlier, backwards=True)
                    assert [job.id for job in back.jobs] == [job.id for job in earlier.jobs], request
                    assert back[1:] == earlier[1:], request

    asyncio.run(check())
