"""A short run of the harness, and proof that its audit can fail."""

from types import SimpleNamespace

import pytest
from faults import audit, harness
from faults.workload import Task


def test_random_kills_under_mixed_work_break_no_promise(tmp_path):
    report = harness.run(tmp_path, seed=1, kills=25, seconds=10)
    assert report["faults"] == []
    assert report["kills"]
    assert report["executions"]


@pytest.mark.parametrize(
    ("ledger", "changes", "words"),
    [
        ("t 1 -5", {"arguments": ["another script"]}, "lost ['1']"),
        ("t 1 -5\nt 1 -6", {}, "started 2 times"),
        ("", {}, "never ran"),
        ("t 1 -5", {"exit_code": 0}, "exit code 0, not 7"),
        ("t 1 -5", {"state": "cancelled"}, "cancelled by nobody"),
        ("t 1 -5", {"exit_code": None, "status": "Its result is unknown"}, "though its runner lived"),
    ],
)
def test_the_audit_names_each_broken_promise(ledger, changes, words):
    sound = {"id": "1", "arguments": ["script"], "attempts": 1, "state": "failed", "exit_code": 7, "status": ""}
    tasks, jobs = [Task("t", 7, "script", job_ids=("1",))], {"1": SimpleNamespace(**sound | changes)}
    (fault,) = audit.job_faults(tasks, jobs, ledger, set(), lambda _: b"t\n")
    assert words in fault
