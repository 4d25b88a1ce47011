"""Schedules and datetimes as people and their clients write them."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import pywbem

from jsim_provider.batch.schedule import Cron
from jsim_provider.cim.query import literals
from jsim_provider.errors import InvalidError
from jsim_provider.wire.values import coerce, read_datetime


def times(expression):
    moments = [datetime(2030, 1, 1, tzinfo=UTC).timestamp()]
    for _ in range(20):
        moments.append(Cron(expression).after(moments[-1], ZoneInfo("UTC")))
    return moments


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("0 9 * * sat-sun", "0 9 * * 6,0"),
        ("0 9 * * MON-SUN", "0 9 * * *"),
        ("0 9 * * fri-mon", "0 9 * * 5,6,0,1"),
        ("0 9 * * 6-0", "0 9 * * 6,0"),
        ("0 9 * * 7-2", "0 9 * * 0-2"),
        ("0 9 * * Monday, tues, thurs", "0 9 * * 1,2,4"),
        ("0 22-5/2 * * *", "0 22,0,2,4 * * *"),
        ("0 0 30-2 november-feb *", "0 0 30,31,1,2 11,12,1,2 *"),
        ("58-1 0 9 ? * fri#2", "58,59,0,1 0 9 * * 5#2"),
    ],
)
def test_a_cron_expression_means_what_it_says(written, plain):
    assert times(written) == times(plain)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [("0 25-2 * * *", "hour"), ("0 9 * * sat-sunny", "day-of-week"), ("0 9 * mon *", "month"), ("0 9", "fields")],
)
def test_a_wrong_cron_expression_is_refused_by_its_field(expression, cause):
    with pytest.raises(InvalidError, match=cause):
        times(expression)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("20300131180530.12****+000", datetime(2030, 1, 31, 18, 5, 30, 120000, UTC)),
        ("20300131180530.******+000", datetime(2030, 1, 31, 18, 5, 30, tzinfo=UTC)),
        ("203001311805**.******+060", datetime(2030, 1, 31, 17, 5, tzinfo=UTC)),
        ("20300131******.******-300", datetime(2030, 1, 31, 5, tzinfo=UTC)),
        ("2030**********.******+000", datetime(2030, 1, 1, tzinfo=UTC)),
        ("000000000130**.******:000", timedelta(minutes=90)),
        ("00000002******.******:000", timedelta(days=2)),
    ],
)
def test_a_datetime_with_asterisks_is_the_start_of_its_period(text, value):
    assert read_datetime(text) == literals.read_datetime(text) == value
    theirs = pywbem.CIMDateTime(text)
    assert value in (theirs.datetime, theirs.timedelta)


@pytest.mark.parametrize(
    "text",
    [
        "****0131180530.000000+000",
        "203001311805**.000000+000",
        "2030013118053*.******+000",
        "0000**********.******:000",
    ],
)
def test_asterisks_elsewhere_are_refused(text):
    with pytest.raises(InvalidError, match=r"UntilTime .* asterisks"):
        coerce("UntilTime", text, "datetime")
