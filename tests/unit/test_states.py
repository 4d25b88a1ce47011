"""A job's states, the moves between them, and the manual's page about both."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from jsim_provider.batch import states
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import Job, Submission
from jsim_provider.batch.job_table import JobTable
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.resources import Resources
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.states import MOVES, Attempt, State
from jsim_provider.formats.status_codes import Code
from jsim_provider.providers.job_columns import SHOWN

PAGE = (Path(__file__).parents[2] / "docs/reference/job-states.md").read_text()
ATTEMPT = Attempt(1.0)


def test_the_manual_has_each_state_with_its_name_and_its_moves():
    rows = re.findall(r"^\| ([A-Z_]+) \| `(\w+)` \| .* \| (.*) \|$", PAGE, re.MULTILINE)
    documented = {name: (shown, set(re.findall(r"\b[A-Z_]{2,}\b", moves))) for name, shown, moves in rows}
    actual = {state.name: (SHOWN[state].state, {each.name for each in MOVES[state] - {state}}) for state in State}
    assert documented == actual


def test_the_manual_has_each_code_that_a_job_can_show():
    cells = re.findall(r"^\| (`[^|]*`) \|", PAGE, re.MULTILINE)
    documented = re.findall(r"`(\w+)`", " ".join(cells))
    assert sorted(documented) == sorted(set(Code) - {Code.LEFTOVERS, Code.RUN_SKIPPED})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (states.Held(), states.Running(ATTEMPT)),
        (states.Pending(), states.Succeeded()),
        (states.Pending(), states.Suspended(ATTEMPT, suspended_at=1.0)),
        (states.Running(ATTEMPT), states.Throttled()),
        (states.Running(ATTEMPT), states.Held()),
        (states.Suspended(ATTEMPT, suspended_at=1.0), states.Pending()),
    ],
    ids=lambda phase: phase.state.name,
)
def test_a_wrong_move_is_caught_and_changes_nothing(before, after):
    table = JobTable(Resources(1, 1))
    table.add_queue(Queue(name="default"))
    job = Job(1, Submission(1, "ada", 0.0, JobSpec(executable=b"x")), "default", 50, before, 0.0)
    table.put(job)
    with pytest.raises(AssertionError, match="can't go from"):
        table.put(replace(job, phase=after))
    assert table.jobs == {1: job}
    assert table.changes == [(None, job)]


@pytest.mark.parametrize(
    "make",
    [
        lambda: states.Running(),
        lambda: states.Cancelled(),
        lambda: states.Unfit(),
        lambda: states.Pending(attempt=ATTEMPT),
        lambda: states.Succeeded(cause=Cause(Code.DEADLINE)),
        lambda: states.HandedOver(ATTEMPT),
        lambda: states.RemoteStatus(State.SUCCEEDED),
    ],
)
def test_an_impossible_state_cant_be_made(make):
    with pytest.raises((TypeError, ValueError)):
        make()
