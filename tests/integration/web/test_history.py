"""The chart's samples, and its line."""

from types import SimpleNamespace

from jsim_provider.engine import trends
from jsim_provider.web.chart import plot


def test_a_load_lasts_until_the_next_change_and_a_short_peak_is_kept():
    run_queue = SimpleNamespace(running=[], unfinished=0)
    system = SimpleNamespace(job_table=SimpleNamespace(run_queues={"default": run_queue}))
    clock = SimpleNamespace()
    events = SimpleNamespace(on_saved=[])
    history = trends.Trends(SimpleNamespace(system=system, clock=clock, events=events))
    start = 3600 * 500_000
    for second, running, unfinished in ((0, 0, 0), (11, 2, 9), (12, 1, 1), (31, 0, 0)):
        clock.now = lambda second=second: start + second
        run_queue.running, run_queue.unfinished = range(running), unfinished
        history.sample()

    def latest(span, second, count):
        return [load for _, load in history.history(span, start + second)[-count:]]

    assert latest(600, 36, 9) == [None, (0, 0), (0, 0), (2, 7), (1, 0), (1, 0), (1, 0), (1, 0), (0, 0)]
    assert latest(3600, 61, 4) == [None, (2, 7), (1, 0), (0, 0)]
    assert set(latest(600, 5000, trends.STEPS)) == {(0, 0)}


def test_the_line_begins_where_counts_are_known():
    drawn = plot([None, 5, 5, 0], room_for=9)
    assert (drawn.top, drawn.line) == (10, "M25.00 50.0H75.00V100.0H100.00")
