"""Schedules and windows across clock changes, and what is typed for them."""

from datetime import datetime
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jsim_provider.batch import notation
from jsim_provider.batch.calendar import longest_stretch, window_state
from jsim_provider.batch.recurrence import Recurrence
from jsim_provider.batch.schedule import Calendar, Cron, Interval
from jsim_provider.batch.spec import Array, JobSpec, Window
from jsim_provider.errors import InvalidError
from jsim_provider.formats.units import format_duration, parse_duration, parse_size

PARIS = ZoneInfo("Europe/Paris")  # in 2027: 02:00 becomes 03:00 on 28 March, 03:00 becomes 02:00 on 31 October


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=PARIS).timestamp()


def recurrence(schedule, **settings):
    spec = JobSpec(executable=b"x")
    return Recurrence(id=1, name="r", owner="a", spec=spec, schedule=schedule, time_zone=PARIS.key, **settings)


def times(schedule, start, count, form="%m-%d %H:%M%z"):
    moments = islice(recurrence(schedule).times_after(at(start)), count)
    return [datetime.fromtimestamp(moment, PARIS).strftime(form) for moment in moments]


@pytest.mark.parametrize("daily", [Cron("30 2 * * *"), Calendar(seconds=2.5 * 3600)])
def test_a_daily_time_comes_once_on_both_days_that_clocks_change(daily):
    assert times(daily, "2027-03-27", 3) == ["03-27 02:30+0100", "03-28 03:00+0200", "03-29 02:30+0200"]
    assert times(daily, "2027-10-30", 3) == ["10-30 02:30+0200", "10-31 02:30+0200", "11-01 02:30+0100"]
    in_the_repeated_hour = at("2027-10-31 02:10") + 3600
    assert daily.after(in_the_repeated_hour, PARIS) == at("2027-11-01 02:30")


@pytest.mark.parametrize("start", ["2027-03-28", "2027-10-31"])
@pytest.mark.parametrize("schedule", [Cron("*/30 * * * *"), Interval(1800, 0)])
def test_frequent_runs_keep_their_pace_across_a_change(schedule, start):
    moments = islice(recurrence(schedule).times_after(at(start)), 12)
    assert {later - earlier for earlier, later in pairwise(moments)} == {1800}


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (Calendar(day=-1), ["2027-01-31", "2027-02-28"]),
        (Calendar(day=31), ["2027-01-31", "2027-03-31"]),
        (Calendar(month=1, day=29, day_of_week=0), ["2028-02-29", "2032-02-29"]),
        (Calendar(day=15, day_of_week=6), ["2027-01-15", "2027-02-19"]),  # the Friday on or after the 15th
        (Calendar(day=-1, day_of_week=-7), ["2027-01-30", "2027-02-27"]),  # the last Saturday
        (Calendar(day_of_week=2), ["2027-01-04", "2027-01-11"]),
        (Calendar(month=1, day=30), []),
        (Cron("@monthly"), ["2027-02-01", "2027-03-01"]),
    ],
)
def test_calendar_rules(schedule, expected):
    assert times(schedule, "2027-01-02", 2, "%Y-%m-%d") == expected


def test_missed_runs_make_one_and_a_clock_set_back_repeats_none():
    due = recurrence(Interval(60, 0)).rescheduled(1000)
    assert due.why_skipped(5000, up_since=4999, last_run_unfinished=False) is None
    fired = due.after_occurrence(5000, 7, None)
    assert (fired.runs, fired.next_due) == (1, 5040)
    assert fired.rescheduled(900).next_due > due.next_due
    assert "missed" in recurrence(Interval(60, 0), catch_up=False).rescheduled(1000).why_skipped(1021, 1020.5, False)
    assert "not finished" in due.why_skipped(1020, 0, last_run_unfinished=True)


@pytest.mark.parametrize(
    ("windows", "now", "is_open", "changes"),
    [
        (["mon-fri 20:00-06:00"], "2027-01-09 05:00", True, "2027-01-09 06:00"),
        (["mon-fri 20:00-06:00"], "2027-01-09 06:00", False, "2027-01-11 20:00"),
        (["sat", "sunday 0-12"], "2027-01-09 05:00", True, "2027-01-10 12:00"),
        (["sun 02:30-04:00"], "2027-03-28 01:00", False, "2027-03-28 03:00"),
        (["sun 02:10-02:50"], "2027-03-28 01:00", False, "2027-04-04 02:10"),
        (["sun 01:00-04:00"], "2027-10-31 01:30", True, "2027-10-31 04:00"),
    ],
)
def test_windows(windows, now, is_open, changes):
    assert window_state(tuple(map(notation.parse_window, windows)), PARIS, at(now)) == (is_open, at(changes))


@given(st.sets(st.integers(0, 6), min_size=1), st.integers(0, 86399), st.integers(0, 86400))
def test_a_window_reads_back(days, start, end):
    window = Window(tuple(sorted(days)), start, end)
    assert notation.parse_window(notation.format_window(window)) == window


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (parse_duration, "90", 90),
        (parse_duration, "90s", 90),
        (parse_duration, "1h30m", 5400),
        (parse_duration, " 2 Days ", 172800),
        (parse_duration, "5min", 300),
        (parse_duration, "250ms", 0.25),
        (parse_duration, "1:30:00", 5400),
        (parse_size, "4G", 4 * 2**30),
        (parse_size, "1.5 MiB", 1.5 * 2**20),
        (parse_size, "512", 512),
        (notation.parse_array, "0-90:10%4", Array(0, 90, 10, 4)),
        (notation.parse_window, "fri-mon", Window((0, 4, 5, 6), 0, 86400)),
    ],
)
def test_as_people_type_them(parse, text, expected):
    assert parse(text) == expected


@given(st.integers(0, 10**8))
def test_a_duration_reads_back(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


@pytest.mark.parametrize("text", ["", "-5", "1:30", "5 parsecs", "1e9", "2h x"])
@pytest.mark.parametrize(
    "parse", [parse_duration, parse_size, notation.parse_array, notation.parse_window, notation.parse_dependency]
)
def test_nonsense_is_refused(parse, text):
    with pytest.raises(InvalidError):
        parse(text)


@given(st.text("0123456789*/-,#LW @jandly", max_size=20))
def test_any_cron_text_gives_a_later_time_or_a_clear_error(text):
    try:
        assert (Cron(text).after(1000, PARIS) or 2000) > 1000
    except InvalidError as error:
        assert "cron" in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("windows", "hours", "expected"),
    [
        ([Window(tuple(range(7)), 0, 86400)], 5, 5),
        ([Window(tuple(range(7)), 22 * 3600, 6 * 3600)], 1, 16 + 1 + 1),
        ([Window(tuple(range(7)), 22 * 3600, 6 * 3600)], 9, 16 + 8 + 16 + 1 + 1),
        ([Window(tuple(range(5)), 9 * 3600, 17 * 3600)], 2, 64 + 2 + 1),
        ([Window((3,), 0, 3600)], 2.5, 3 * 167 + 2.5 + 1),
    ],
)
def test_the_longest_that_a_run_time_can_take_in_windows(windows, hours, expected):
    """With an hour to spare, for a change of the clocks."""
    assert longest_stretch(tuple(windows), hours * 3600) == expected * 3600
