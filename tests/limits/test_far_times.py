"""A time that can't be written again is refused, and breaks no listing."""

import pytest
from fuzz.calls import _creation

from support.console import Visitor
from support.wire import ask, class_name, intrinsic


@pytest.mark.parametrize(
    "time", ["99991231235959.999999-999", "99991231235959.999999+000", "00010101000000.000000+999"]
)
@pytest.mark.parametrize("name", ["UntilTime", "FirstRunTime"])
def test_a_time_at_the_end_of_the_calendar(shared_server, name, time):
    from datetime import UTC, datetime, timedelta

    raw = _creation(
        "JSIM_RecurringBatchJob",
        Executable="true",
        Interval=timedelta(days=400),
        **{name: datetime(2090, 1, 1, tzinfo=UTC)},
    )
    ask(shared_server, raw.edited("20900101000000.000000+000", time))
    assert (
        ask(shared_server, intrinsic("EnumerateInstances", ClassName=class_name("JSIM_RecurringBatchJob"))).cim_status
        == 0
    )
    Visitor(shared_server).page("/console/recurring")
