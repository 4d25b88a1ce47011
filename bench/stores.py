"""State folders of varied jobs, each built once in a run. The engine saves them without running them."""

import asyncio
import gc
import random
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

from harness import FORK

from jsim_provider.batch.job import Job, Outcome, Submission
from jsim_provider.batch.spec import Array, JobSpec
from jsim_provider.batch.states import Failed, Held, Pending, Succeeded
from jsim_provider.config import Config
from jsim_provider.engine.access import Caller
from jsim_provider.engine.engine import open_engine
from jsim_provider.host.unix_users import own_name
from jsim_provider.state_folder import StateFolder

QUEUES = ("default", "gpu", "nightly", "short")
DISABLED = "nightly"  # its waiting jobs lack only their turn; those of the other queues are held
_OWN_NAME = own_name()
_JOBS_A_COMMIT = 50_000
_scratch = tempfile.TemporaryDirectory(prefix="jsim-bench-stores-")


def varied_name(chance, number):
    return f"{chance.choice(['align', 'render', 'índice', 'R&D fit'])}-{number}"


def varied_arguments(chance, number):
    return [f"--input=sample-{chance.getrandbits(40):x}.dat", str(number)]


def _submission(chance, number, count, queue, waits, now):
    spec = JobSpec(
        executable=chance.choice([b"true", b"/bin/true", b"echo"]),
        arguments=tuple(map(str.encode, varied_arguments(chance, number))),
        name=varied_name(chance, number),
        working_directory=b"/tmp",
        wall_seconds=chance.choice([None, 900, 3600]),
        hold=waits and queue != DISABLED,
        array=Array(1, count) if count > 1 else None,
    )
    submitted_at = now - 200_000 + number / 10
    owner = _OWN_NAME if waits else f"user{chance.randrange(10)}"  # only a real account's job can be moved or run
    return Submission(number, owner, submitted_at, spec, "CIM-XML from 127.0.0.1")


def _job(chance, number, submission, queue, waits):
    priority, began, held = 1 + chance.getrandbits(6), submission.submitted_at, submission.spec.hold
    if waits:
        return Job(number, submission, queue, priority, Held() if held else Pending(), began)
    failed, took = chance.random() < 0.1, chance.random() * 600
    submission.failed |= failed
    outcome = Outcome(began + 1, began + 1 + took, int(failed), None, int(took * 900), chance.getrandbits(30), took)
    state = Failed() if failed else Succeeded()
    return Job(number, submission, queue, priority, state, outcome.finished_at, outcomes=(outcome,))


async def _fill(path, numbers, waiting, queues, largest_array):
    chance, number, saved = random.Random(numbers.start), numbers.start, numbers.start
    async with open_engine(StateFolder(path), Config()) as engine:
        core = engine._core  # no interface can make up a history
        await engine.start()
        for queue in queues:
            if not engine.queues.get(queue):
                await engine.queues.create(Caller("bench", "administrator"), queue, {"enabled": queue != DISABLED})
        while number in numbers:
            count, queue = min(chance.randint(1, largest_array), numbers.stop - number), chance.choice(queues)
            waits = number in waiting
            submission = _submission(chance, number, count, queue, waits, core.started_at)
            core.journal.put_submission(submission)
            core.system.job_table.changes += [
                (None, _job(chance, each, submission, queue, waits)) for each in submission.job_ids
            ]
            number += count
            if number - saved >= _JOBS_A_COMMIT or number not in numbers:
                await core.saved()
                saved = number


def _fill_here(*arguments):
    gc.disable()
    asyncio.run(_fill(*arguments))


def _build(numbers, waiting, queues=QUEUES, largest_array=1, base=None):
    """In a process of its own, whose memory does not then weigh on the measuring one."""
    path = Path(tempfile.mkdtemp(dir=_scratch.name))
    if base:
        shutil.copytree(base, path, dirs_exist_ok=True)
    with ProcessPoolExecutor(1, FORK) as builder:
        builder.submit(_fill_here, path, numbers, waiting, queues, largest_array).result()
    return path


def empty():
    """With the queues, and no jobs."""
    return _build(range(1, 1), ())


@cache
def mixed(count, queues=QUEUES):
    """Every third job waits and the rest have finished. Each was submitted alone."""
    return _build(range(1, count + 1), range(3, count + 1, 3), queues)


@cache
def backlog(waiting, finished=0):
    """The waiting jobs come first, each submitted alone. The finished ones were arrays of 1 to 40."""
    if finished:
        return _build(range(waiting + 1, waiting + finished + 1), (), largest_array=40, base=backlog(waiting))
    return _build(range(1, waiting + 1), range(1, waiting + 1))
