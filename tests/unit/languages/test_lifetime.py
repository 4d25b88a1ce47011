from datetime import datetime

import pytest
from unit.languages.documents import PARIS, assert_invalid, jsdl, spec_of, tags

from jsim_provider.batch.calendar import window_state
from jsim_provider.batch.spec import Window
from jsim_provider.languages.document import read_document


def days(*numbers):
    return "".join(tags(DayOfWeek=number) for number in numbers)


def interval(start, end):
    return tags(TimeInterval=tags(Start=start, End=end))


def constrained(constraint):
    return jsdl(tags(LifeTime=tags(Constraints=tags(Constraint=constraint))))


def first_and_last_moment(spec):
    now, left, first = spec.start_at, spec.expected_seconds, None
    while left:
        is_open, change = window_state(spec.windows, PARIS, now)
        if is_open:
            first, change = first or now, min(change, now + left)
            left -= change - now
        now = change
    return [datetime.fromtimestamp(moment, PARIS).strftime("%F %T") for moment in (first, now)]


def test_the_example_of_the_xtreemos_paper():
    constraints = tags(Constraint=days(2, 3, 5) + interval(" 4:00:00 ", "12:00:00")) + tags(Constraint=days(4, 5))
    lifetime = tags(StartTime=" 25.09.2009 16:00 ", ExecutionTime=200000, Constraints=constraints)
    document = read_document(jsdl(tags(LifeTime=lifetime + interval("20:00:00", "24:00:00"))), zone=PARIS)
    assert first_and_last_moment(document.spec) == ["2009-09-25 20:00:00", "2009-10-07 11:33:20"]
    assert "joins the last" in document.warnings[0]
    assert document.spec.wall_seconds is None


def test_seven_hours_at_one_a_day_end_on_sunday():
    constraints = tags(Constraint=interval("9:00", "10:00"))
    lifetime = tags(StartTime="2009-09-21T00:00:00", ExecutionTime=7 * 3600, Constraints=constraints)
    spec = spec_of(jsdl(tags(LifeTime=lifetime)))
    assert first_and_last_moment(spec) == ["2009-09-21 09:00:00", "2009-09-27 10:00:00"]


def test_days_without_hours_are_whole_days():
    assert spec_of(constrained(days(6, 5))).windows == (Window((5, 6), 0, 86400),)


def test_a_zone_in_the_document_overrules_the_servers():
    assert spec_of(jsdl(tags(LifeTime=tags(StartTime="1970-01-02T00:00:00Z")))).start_at == 86400
    assert spec_of(constrained(interval("01:00:00+02:00", "02:00:00+02:00"))).time_zone == "Etc/GMT-2"


@pytest.mark.parametrize(
    ("document", "term", "cause"),
    [
        (constrained(days(7)), "DayOfWeek", "0 to 6"),
        (constrained(interval("1:00", "24:00:01")), "End", "to 24:00:00"),
        (constrained(interval("24:00", "1:00")), "TimeInterval", "cannot start"),
        (constrained(interval("1:00Z", "2:00")), "TimeInterval", "one time zone"),
        (jsdl(tags(LifeTime=interval("1:00", "2:00"))), "TimeInterval", "in a Constraint"),
        (jsdl(tags(LifeTime=tags(StartTime="31.02.2009 16:00"))), "StartTime", "such as"),
    ],
    ids=range(6),
)
def test_invalid_times(document, term, cause):
    assert_invalid(document, term, cause)
