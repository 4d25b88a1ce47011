"""The chart's samples, and its line."""

from types import SimpleNamespace

import msgspec

from jsim_provider.engine import trends
from jsim_provider.web.chart import plot

START = 3600 * 500_000


class Host:
    """All that Trends sees of a server. Its documents outlast `restart`."""

    def __init__(self):
        self.second = 0
        self.stored = []
        self.run_queue = SimpleNamespace(running=[], unfinished=0)
        self.restart()

    def restart(self):
        self.events = SimpleNamespace(on_saved=[], on_change=[])
        self.trends = trends.Trends(
            SimpleNamespace(
                system=SimpleNamespace(job_table=SimpleNamespace(run_queues={"default": self.run_queue})),
                clock=SimpleNamespace(now=lambda: START + self.second, monotonic=lambda: self.second),
                events=self.events,
                store=self,
                journal=self,
            )
        )
        self.trends.sample()

    def put_document(self, kind, key, document):
        self.stored = [msgspec.json.encode(document)]

    def documents(self, kind, shape):
        return [msgspec.json.decode(each, type=shape) for each in self.stored]

    def change(self, second, running, unfinished):
        self.second = second
        self.run_queue.running, self.run_queue.unfinished = range(running), unfinished
        for observer in (*self.events.on_change, *self.events.on_saved):
            observer([])

    def latest(self, span, second, count):
        return [load for _, load in self.trends.history(span, START + second)[-count:]]


def test_a_load_lasts_until_the_next_change_and_a_short_peak_is_kept():
    host = Host()
    for change in ((11, 2, 9), (12, 1, 1), (31, 0, 0)):
        host.change(*change)
    assert host.latest(600, 36, 9) == [None, (0, 0), (0, 0), (2, 7), (1, 0), (1, 0), (1, 0), (1, 0), (0, 0)]
    assert host.latest(3600, 61, 4) == [None, (2, 7), (1, 0), (0, 0)]
    assert set(host.latest(600, 5000, trends.STEPS)) == {(0, 0)}


def test_a_crash_keeps_what_the_latest_minutes_save_had_and_leaves_a_gap():
    host = Host()
    for change in ((56, 2, 9), (61, 1, 1), (66, 8, 8), (67, 0, 0)):
        host.change(*change)
    host.second = 76
    host.restart()
    assert host.latest(600, 76, 6) == [(0, 0), (2, 7), (2, 7), None, None, (0, 0)]
    assert host.latest(86400, 76, 2) == [None, (2, 7)]


def test_history_from_the_future_is_dropped_when_the_clock_was_set_back():
    host = Host()
    host.change(100, 3, 3)
    host.second = 20
    host.restart()
    host.change(26, 0, 0)
    assert host.latest(600, 110, 3) == [(0, 0)] * 3


def test_the_line_begins_where_counts_are_known():
    drawn = plot([None, 5, 5, 0], room_for=9)
    assert (drawn.top, drawn.line) == (10, "M25.00 50.0H75.00V100.0H100.00")


def test_the_line_is_broken_where_no_server_ran():
    assert plot([2, None, None, 1]).line == "M0.00 0.0H25.00M75.00 50.0H100.00"
