"""Which refusals of a cluster's submit tool are waited out, and for how long."""

from types import SimpleNamespace

import pytest

from jsim_provider.backends.cluster import outbox
from jsim_provider.backends.slurm.errors import passing_error

FAILED = "sbatch: error: Batch job submission failed: "
POLICY = FAILED + "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)\n"


@pytest.mark.parametrize(
    "error",
    [
        "Rate limit exceeded, please retry later",
        "Protocol authentication error",
        "Unexpected message received",
        "System submissions disabled",
        "Resource temporarily unavailable",
        "Unable to contact slurm controller (connect failure)",
    ],
)
def test_an_error_that_passes_is_found_after_any_words_of_the_site(error):
    assert passing_error("sbatch: Welcome to the cluster\n" * 50 + f"{FAILED}{error}\n") == error


@pytest.mark.parametrize(
    "complaint",
    [
        f"sbatch: error: Your project is temporarily over its quota\n{FAILED}Access/permission denied\n",
        f"sbatch: error: invalid partition specified: connection\n{FAILED}Invalid partition name specified\n",
        f"sbatch: error: QOSMaxWallDurationPerJobLimit\n{POLICY}",
        "sbatch: error: Invalid --time specification\n",
        "",
    ],
)
def test_a_lasting_refusal_is_not_waited_out(complaint):
    assert passing_error(complaint) is None


def test_a_limit_on_submitted_jobs_is_waited_out():
    assert passing_error(f"sbatch: error: AssocMaxSubmitJobLimit\n{POLICY}") == "AssocMaxSubmitJobLimit"


def test_pauses_double_up_to_a_bound_and_spare_other_lanes(monkeypatch):
    clock = SimpleNamespace(now=1000, monotonic=lambda: clock.now)
    monkeypatch.setattr(outbox, "time", clock)
    first, second, other = (SimpleNamespace(turn=turn, lane=lane) for turn, lane in enumerate("aab"))
    box = outbox.Outbox(first_pause=2)
    for attempt in (first, second, other):
        box.add(attempt)
    assert box.take() is first
    assert box.put_off(first, "closed") == [second]
    assert box.take() is other
    pauses = []
    for _ in range(7):
        assert box.add(first) == "closed"
        began = clock.now
        while box.take() is not first:
            clock.now += 1
        assert box.take() is None
        pauses.append(clock.now - began)
        box.put_off(first, "closed")
    assert pauses == [2, 4, 8, 16, 32, 64, 64]
    box.reopen(first)
    assert box.take() is second
