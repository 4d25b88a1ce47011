"""Causes: their words, their privacy, and the sentences that store format 4 had in their place."""

import msgspec
import pytest

from jsim_provider.batch.causes import Cause, failure
from jsim_provider.batch.format4_causes import cause_from_sentence
from jsim_provider.formats.status_codes import Code

SECRET = "/home/ada/plans: {0} secret"


@pytest.mark.parametrize("code", Code)
def test_every_code_has_words_and_keeps_its_private_part_from_others(code):
    cause = Cause(code, ("one", "two"), SECRET, earlier=failure(Code.STAGE_OUT_FAILED, SECRET))
    assert str(cause).count(SECRET) == 2
    assert "{}" not in str(cause)
    assert "secret" not in str(cause.without_private_part())
    assert cause.without_private_part().code is code


def test_a_public_part_may_hold_a_colon_and_braces():
    cause = Cause(Code.QUEUE_DISABLED, ("a: {b}",))
    assert str(cause.without_private_part()) == "Waiting: queue 'a: {b}' is disabled"


def test_a_problem_that_quotes_any_bytes_can_be_stored():
    cause = failure(Code.START_FAILED, "no file \udcff" * 1000)
    assert msgspec.json.decode(msgspec.json.encode(cause), type=Cause) == cause


@pytest.mark.parametrize(
    ("sentence", "code"),
    [
        ("Cancelled by ada", Code.CANCELLED),
        ("Killed by ada", Code.KILLED),
        ("Killed by signal SIGSEGV", Code.SIGNAL),
        ("Killed by signal SIGSEGV before its first checkpoint", Code.CRASHED),
        ("Cancelled by ada on hub", Code.CANCELLED_IN_BACKEND),
        ("Killed by ada while out of reach, so it may still be running", Code.ABANDONED),
        ("Exceeded its wall time limit of 1m", Code.WALL_TIME_LIMIT),
        ("Exceeded its memory limit of 1G", Code.MEMORY_LIMIT),
        ("Exceeded the output limit of 1M (stdout)", Code.OUTPUT_LIMIT),
        ("Its deadline passed", Code.DEADLINE),
        ("Its dependency can never be met: job 3 did not succeed", Code.DEPENDENCY_NEVER_MET),
        ("Its result is unknown, because the host was restarted", Code.RESULT_UNKNOWN),
        (f"Could not start: {SECRET}", Code.START_FAILED),
        (f"Stage-in failed: {SECRET}", Code.STAGE_IN_FAILED),
        (f"Stage-out failed: {SECRET}", Code.STAGE_OUT_FAILED),
        (f"Exited with code 3. Stage-out failed: {SECRET}", Code.STAGE_OUT_FAILED),
        (
            f"Its files were delivered by a later stage-out. Before that: Stage-out failed: {SECRET}",
            Code.DELIVERED_LATER,
        ),
        (f"It crashed, and checkpoint 2 could not be restored: {SECRET}", Code.RESTORE_FAILED),
        (f"The run of 2026-03-01 09:00:00 UTC was skipped, as it was refused: {SECRET}", Code.RUN_SKIPPED),
        (f"Slurm ended it: {SECRET}", Code.ENDED_BY_BACKEND),
    ],
)
def test_a_stored_sentence_gets_its_code_and_reads_as_before(sentence, code):
    cause = cause_from_sentence(sentence)
    assert cause.code is code
    assert str(cause) == sentence
    assert "secret" not in str(cause.without_private_part())
