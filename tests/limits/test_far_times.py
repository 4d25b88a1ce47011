"""A time that can't be written again is refused, and breaks no listing."""

from datetime import timedelta

import pytest
from fuzz.calls import LATER, creation

from support.console import Visitor
from support.wire import ask, class_name, intrinsic


@pytest.mark.parametrize("name", ["UntilTime", "FirstRunTime"])
def test_a_time_at_the_end_of_the_calendar(shared_server, name):
    raw = creation("JSIM_RecurringBatchJob", Executable="true", Interval=timedelta(days=400), **{name: LATER})
    for time in ("99991231235959.999999-999", "99991231235959.999999+000", "00010101000000.000000+999"):
        assert ask(shared_server, raw.edited("20900101000000.000000+000", time)).cim_status == 4
    listing = intrinsic("EnumerateInstances", ClassName=class_name("JSIM_RecurringBatchJob"))
    assert ask(shared_server, listing).cim_status == 0
    Visitor(shared_server).page("/console/recurring")
