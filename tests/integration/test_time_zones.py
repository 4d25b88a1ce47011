"""Schedules and windows are in the zone that their submitter meant."""

import shutil
import subprocess
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from jsim_provider.batch.calendar import time_zone
from jsim_provider.config.host_zone import host_zone_name
from jsim_provider.errors import InvalidError
from support import eventually

TOKYO = ZoneInfo("Asia/Tokyo")


@pytest.mark.parametrize(
    "setting",
    [
        *("JST-9", "<+0545>-5:45", "CET-1CEST,M3.5.0,M10.5.0/3", "AAA3BBB", "UTC+9", "GMT-3", "EST5EDT"),
        *(":Asia/Tokyo", "", "Nowhere", ":/usr/share/zoneinfo/Europe/Paris", "/no/such/file"),
    ],
)
def test_tz_means_what_it_does_to_date(setting, monkeypatch):
    monkeypatch.setenv("TZ", setting)
    for moment in (datetime(2030, 1, 15, tzinfo=UTC), datetime(2030, 7, 15, tzinfo=UTC)):
        shown = subprocess.check_output(["date", "-d", f"@{moment.timestamp():.0f}", "+%z"], text=True)
        assert moment.astimezone(time_zone(host_zone_name())).strftime("%z\n") == shown


def test_a_copied_zone_file_is_followed(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", str(shutil.copy("/usr/share/zoneinfo/Asia/Tokyo", tmp_path / "localtime")))
    assert host_zone_name() == "JST-9"


def test_an_offset_that_people_read_the_other_way_is_refused():
    with pytest.raises(InvalidError, match="not a time zone"):
        time_zone("UTC+9")


def test_a_schedule_is_in_the_submitter_s_zone_or_else_the_server_s(start_server):
    server = start_server(prefix=["env", "TZ=JST-9"])
    server.client.create_recurring("server", ["true"], cron="0 9 * * *")
    server.jsim("recur", "add", "shell", "--cron", "0 9 * * *", "true", env={"TZ": "EAT-3"})
    server.jsim("recur", "add", "named", "--every=1d", "--first-at=9:00", "--time-zone=Asia/Dubai", "true")
    assert [each.next_times[0].astimezone(UTC).hour for each in server.client.recurring_jobs()] == [0, 6, 5]


def test_a_recurring_job_s_windows_are_in_its_zone(start_server):
    server = start_server(prefix=["env", "TZ=UTC"])
    hour = datetime.now(TOKYO).hour
    window = f"{(hour - 1) % 24}:00-{(hour + 2) % 24}:00"  # shut at that time in UTC
    server.client.create_recurring("r", ["true"], every=1, max_runs=1, windows=[window], time_zone="Asia/Tokyo")
    job = server.client.job(eventually(lambda: server.client.recurring_job("r").last_job))
    assert "Asia/Tokyo" in job.scheduling
    assert server.finished(job.id).state == "succeeded"
