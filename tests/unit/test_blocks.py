"""The saved jobs, read in blocks of consecutive IDs."""

from contextlib import closing

import pytest
from msgspec.structs import replace

from jsim_provider.batch.job import Job, Submission
from jsim_provider.batch.job_table import BLOCK
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.states import Held
from jsim_provider.store.job_filter import EVERY_JOB, JobFilter
from jsim_provider.store.job_index import JobIndex
from jsim_provider.store.store import Store, Transaction


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "jsim.db")) as store:
        yield store


@pytest.fixture
def index(store):
    with closing(JobIndex(store)) as index:
        yield index


def add(store, ids):
    submissions = {number: Submission(number, "ada", 0.0, JobSpec(executable=b"true"), "test") for number in ids}
    jobs = {number: Job(number, submission, "default", 50, Held(), 0.0) for number, submission in submissions.items()}
    store.commit(Transaction(submissions=submissions, jobs=jobs))
    return jobs


@pytest.mark.parametrize("wanted", [EVERY_JOB, JobFilter(owners=frozenset({"ada"})), JobFilter(ids=range(10**9))])
@pytest.mark.parametrize("count", [0, 1, 32, 33, 100])
def test_only_the_blocks_with_a_job_are_found_however_far_apart(store, index, wanted, count):
    ids = [number**2 * BLOCK + number % 2 * (BLOCK - 1) for number in range(1, count + 1)]
    add(store, ids)
    assert [block.ids for block in index.blocks(wanted, after=0)] == [[job_id] for job_id in ids]
    assert [block.ids for block in index.blocks(wanted, after=4 * BLOCK)] == [[job_id] for job_id in ids[2:]]


def test_jobs_that_only_moved_to_another_line_have_not_changed(store, index):
    jobs = add(store, [2, 3, 4, 5, 6])
    (block,) = index.blocks(EVERY_JOB, after=0)
    earlier = block.records
    store.commit(Transaction(jobs={5: replace(jobs[5], priority=7)}, deleted={2: jobs[2], 3: jobs[3]}))
    add(store, [1])
    (block,) = index.blocks(EVERY_JOB, after=0)
    assert block.changed_since(earlier) == {1, 5}
    assert block.changed_since(b"") == {1, 4, 5, 6}
    assert block.changed_since(block.records) == set()


def test_a_job_is_found_by_its_whole_id(store, index):
    add(store, [1, 10, 11, 100, 110])
    (block,) = index.blocks(EVERY_JOB, after=0)
    found = store.jobs_in(block.records_of([110, 2, 10, 1]), known=[])
    assert [job.id for job in found] == [1, 10, 110]
