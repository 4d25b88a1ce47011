"""The server's wall clock jumps, through libfaketime. The machine's own is left alone."""

from datetime import UTC, datetime, timedelta

import psutil
import pytest

from support import eventually, until_exists
from support.clock import Clock

DAY = 86400


@pytest.fixture
def start_with_clock(start_server, tmp_path):
    """Gives a server, and a function that sets its clock to so many seconds from the true time."""
    clock = Clock(tmp_path)

    def start(**options):
        clock.set(0)
        return start_server(prefix=clock.prefix, **options), clock.set

    return start


def next_run(server):
    return server.client.recurring_jobs()[0].next_times[0]


def test_a_jump_forward_starts_what_is_due_once_and_ends_no_job_early(start_with_clock, tmp_path):
    server, set_clock = start_with_clock()
    limited = server.shell(f"echo started; {until_exists(tmp_path / 'go')}", wall_time=3600)
    timed = server.shell("true", start_at=datetime.now(UTC) + timedelta(days=1))
    server.client.create_recurring("hourly", ["sh", "-c", f"echo ran >> {tmp_path}/ledger"], every=3600)
    server.first_output(limited)
    set_clock(2 * DAY + 1800)
    server.shell("true")  # any change has the server look at its clock, which it otherwise does every 5 s
    assert server.finished(timed).state == "succeeded"
    server.finished(eventually(lambda: server.client.recurring_jobs()[0].last_job))
    set_clock(0)
    (tmp_path / "go").touch()
    assert server.finished(limited).state == "succeeded"
    assert (tmp_path / "ledger").read_text() == "ran\n"
    assert server.client.recurring_jobs()[0].runs == 1


def test_a_jump_back_delays_no_retry_and_starts_nothing_early(start_with_clock, tmp_path):
    server, set_clock = start_with_clock()
    set_clock(DAY)
    timed = server.shell("true", start_at=datetime.now(UTC) + timedelta(days=1, hours=1))
    retried = server.shell("test $JSIM_ATTEMPT = 2", retries=1, retry_delay=2)
    eventually(lambda: server.client.job(retried).state in ("scheduled", "succeeded"))
    set_clock(0)
    assert server.finished(retried).state == "succeeded"
    assert server.client.job(timed).state == "scheduled"


def test_a_recurring_job_goes_on_by_the_new_time_after_a_jump_back(start_with_clock):
    server, set_clock = start_with_clock()
    set_clock(3 * DAY)
    server.client.create_recurring("daily", ["true"], cron="@daily")
    assert next_run(server) > datetime.now(UTC) + timedelta(days=2)
    set_clock(0)
    server.shell("true")
    due = eventually(lambda: (time := next_run(server)) <= datetime.now(UTC) + timedelta(days=1) and time)
    set_clock(int((due - datetime.now(UTC)).total_seconds()) + 2)
    server.shell("true")
    assert server.finished(eventually(lambda: server.client.recurring_jobs()[0].last_job)).state == "succeeded"


def test_a_jump_back_while_no_server_runs_is_noticed(start_with_clock):
    server, set_clock = start_with_clock()
    set_clock(3 * DAY)
    server.client.create_recurring("daily", ["true"], cron="@daily")
    server.kill()
    set_clock(0)
    server.start()
    eventually(lambda: next_run(server) <= datetime.now(UTC) + timedelta(days=1))


def test_a_jump_back_repeats_no_run(start_with_clock):
    server, set_clock = start_with_clock()
    first = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=1)
    server.client.create_recurring("daily", ["true"], every=DAY, first_at=first)
    for offset in (3610, 0, 3610):
        set_clock(offset)
        server.finished(server.shell("true"))  # by when the server has looked at its clock
        eventually(lambda: server.client.recurring_jobs()[0].runs)
        assert (server.client.recurring_jobs()[0].runs, next_run(server)) == (1, first + timedelta(days=1))


def test_old_jobs_are_still_deleted_after_a_jump_back(start_with_clock):
    server, set_clock = start_with_clock(config="[retention]\nmax_count = 1")
    set_clock(-DAY)
    for _ in range(2):
        server.finished(server.shell("true"))
    eventually(lambda: len(server.client.jobs()) == 1)


def test_a_window_closes_while_no_server_runs(start_with_clock):
    server, set_clock = start_with_clock()
    set_clock(-2 * 3600)  # runners keep the true time, by which the window has closed
    now = datetime.now(UTC)
    window = f"{now - timedelta(hours=3):%H:%M}-{now - timedelta(hours=1):%H:%M}"
    job = server.shell("echo $$; exec sleep 600", windows=[window], time_zone="UTC")
    process = psutil.Process(int(server.first_output(job)))
    assert process.status() != psutil.STATUS_STOPPED
    server.kill()
    set_clock(0)
    eventually(lambda: process.status() == psutil.STATUS_STOPPED)
    assert server.start().client.job(job).state == "suspended"
    assert process.status() == psutil.STATUS_STOPPED
