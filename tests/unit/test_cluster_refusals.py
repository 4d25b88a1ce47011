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


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000, monotonic=lambda: clock.now)
    monkeypatch.setattr(outbox, "time", clock)
    return clock


class Attempt(SimpleNamespace):
    __hash__ = object.__hash__


def attempt(turn, lane="a", *, last=None):
    """One of an array, if the turn of that array's last is given."""
    is_in_array = last is not None
    return Attempt(
        turn=turn, lane=lane, is_in_array=is_in_array, is_last_of_array=turn == last, goes_with=lambda _: is_in_array
    )


def test_pauses_double_up_to_a_bound_and_spare_other_lanes(clock):
    first, second, other = (attempt(turn, lane) for turn, lane in enumerate("aab"))
    box = outbox.Outbox(first_pause=2)
    for each in (first, second, other):
        box.add(each)
    assert box.take(10) == [first]
    assert box.put_off([first], "closed") == [second]
    assert box.take(10) == [other]
    pauses = []
    for _ in range(7):
        assert box.add(first) == "closed"
        began = clock.now
        while box.take(10) != [first]:
            clock.now += 1
        assert not box.take(10)
        pauses.append(clock.now - began)
        box.put_off([first], "closed")
    assert pauses == [2, 4, 8, 16, 32, 64, 64]
    box.reopen([first])
    assert box.take(10) == [second]


def test_an_array_waits_a_moment_for_its_other_jobs(clock):
    box = outbox.Outbox(first_pause=2)
    for turn in range(5):
        box.add(attempt(turn, last=99))
    assert [len(box.take(4)), len(box.take(4)), box.is_gathering(4)] == [4, 0, True]
    clock.now += 1
    assert len(box.take(4)) == 1


def test_after_a_refusal_arrays_grow_again_from_one_job(clock):
    box = outbox.Outbox(first_pause=2)
    for turn in range(40):
        box.add(attempt(turn, last=39))
    refused = box.take(10)
    box.put_off(refused, "too many")
    clock.now += 2
    assert not box.take(10)  # the later ones wait to hear whether those arrived
    for each in refused:
        box.add(each)
    offers = []
    for _ in range(5):
        offers.append(box.take(10))
        assert not box.take(10)
        box.reopen(offers[-1])
    assert list(map(len, offers)) == [1, 2, 4, 8, 10]
    assert [each.turn for offer in offers for each in offer] == list(range(25))
