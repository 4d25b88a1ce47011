"""What `jsim wait` covers, and what it says."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jsim_provider.batch.spans import in_shares, merged, within, without
from jsim_provider.client.calls import SERVICE
from jsim_provider.errors import InvalidError
from support import BIN
from support.accounts import unix_account


def submit(server, *command, options=()):
    return server.jsim("submit", *options, "--", *command).stdout.split()


def test_a_bare_wait_names_a_job_that_failed_before_it_began_and_does_so_once(server):
    (failed,) = submit(server, "false")
    server.finished(failed)
    submit(server, "sleep", "0.3")
    said = server.jsim("wait", code=1).stderr.splitlines()
    assert said == [f"jsim: job {failed}: Exited with code 1", "jsim: 1 of 2 jobs did not succeed"]
    assert [job.state for job in server.client.jobs()] == ["failed", "succeeded"]
    server.stop()
    assert server.start().jsim("wait").stderr == ""


def test_a_bare_wait_leaves_out_what_run_and_other_waits_have_reported(server):
    (forgotten,) = submit(server, "sh", "-c", "exit 7")
    server.jsim("run", "--", "false", code=1)
    first, second, third = submit(server, "false", options=["--array", "1-3"])
    server.jsim("wait", third, first, code=1)
    server.jsim("run", "--array", "1-2", "--", "false", code=1)
    assert server.jsim("wait", code=1).stderr.splitlines() == [
        f"jsim: job {forgotten}: Exited with code 7",
        f"jsim: job {second}: Exited with code 1",
        "jsim: 2 of 2 jobs did not succeed",
    ]
    assert server.client.start_wait().progress() == (0, 0, 0)
    server.jsim("wait", forgotten, code=1)


def test_a_wait_that_gives_up_has_reported_nothing(server):
    (failed,) = submit(server, "false")
    (held,) = submit(server, "true", options=["--hold"])
    server.finished(failed)
    assert "1 of 2 jobs have not finished" in server.jsim("wait", "--timeout", "0.1", code=124).stderr
    server.client.release(held)
    assert f"job {failed}:" in server.jsim("wait", code=1).stderr


def test_waits_side_by_side_each_report_and_leave_later_jobs_alone(server):
    job = server.client.submit(["false"], hold=True)
    one, other = server.client.start_wait(), server.client.start_wait()
    assert one.progress(0) == other.progress(0) == (1, 1, 0)
    later = server.shell("exit 2")
    server.client.release(job)
    assert one.progress() == (1, 0, 1)
    one.mark_reported()
    assert (other.progress(), other.unsuccessful_ids) == ((1, 0, 1), [job.id])
    assert server.jsim("wait", code=1).stderr == f"jsim: job {later}: Exited with code 2\n"


def test_of_many_failures_the_first_are_named(server):
    array = server.shell("false", array="1-25")
    for ids in ([], [array]):
        lines = server.jsim("wait", *ids, code=1).stderr.splitlines()
        assert (len(lines), lines[-1]) == (21, "jsim: 25 of 25 jobs did not succeed")


def test_each_user_has_their_own_reports(server):
    with unix_account() as account:
        other = server.client_as(account.name, server.client.add_account(account.name, "user"))
        theirs, ours = other.submit(["false"]).id, server.shell("true")
        server.jsim("wait", theirs, ours, code=1)
        server.jsim("wait")
        assert other.start_wait().progress() == (1, 0, 1)


def test_a_bare_wait_in_a_job_covers_its_children_alone(server):
    (outsider,) = submit(server, "false")
    script = f"{BIN}/jsim submit -- sh -c 'exit 5'; {BIN}/jsim wait"
    parent = server.finished(server.shell(script, delegation=True))
    child = server.client.output(parent.id).decode().strip()
    assert server.client.output(parent.id, "stderr").decode() == f"jsim: job {child}: Exited with code 5\n"
    rest = server.client.start_wait()
    assert (rest.progress(), rest.unsuccessful_ids) == ((2, 0, 2), [outsider, parent.id])


def test_jobs_that_do_not_exist_yet_can_not_be_reported(server):
    server.wbem().InvokeMethod("MarkReported", "JSIM_BatchService", Ranges=["1-1000"])
    submit(server, "false")
    server.jsim("wait", code=1)
    with pytest.raises(InvalidError, match="range of job IDs"):
        server.client.connection.invoke(SERVICE, "MarkReported", Ranges=["9-3"])


spans = st.lists(st.builds(range, st.integers(0, 30), st.integers(0, 30)), max_size=6).map(merged)


@given(spans, spans)
def test_spans_behave_as_sets(some, others):
    def ids(listed):
        assert listed == merged(listed)
        return {each for span in listed for each in span}

    assert ids(without(some, others)) == ids(some) - ids(others)
    assert ids(within(some, others)) == ids(some) & ids(others)


@given(st.lists(st.builds(range, st.integers(0, 30), st.integers(0, 30))), st.integers(1, 12))
def test_shares_of_spans_are_full_and_hold_the_same_ids(listed, size):
    shares = [[number for span in share for number in span] for share in in_shares(listed, size)]
    assert [number for share in shares for number in share] == [number for span in listed for number in span]
    assert all(len(share) == size for share in shares[:-1])
    assert all(0 < len(share) <= size for share in shares)


def test_more_jobs_than_are_counted_in_one_turn(server):
    large = server.client.submit(["true"], array="1-25000", hold=True).id
    small = server.client.submit(["true"], array="1-3", hold=True).id
    waiting = server.client.submit(["true"], hold=True).id
    server.client.cancel(large)
    server.client.cancel(small)
    assert server.client.wait(large, small, waiting, timeout=0) == (25_004, 1, 25_003)
    assert server.client.start_wait(None).progress(timeout=0) == (25_004, 1, 25_003)
