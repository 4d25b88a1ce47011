"""Counts since the server started, and the load over time. Both are noted as changes are saved, never while idle."""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from typing import NamedTuple

from jsim_provider.batch.job import FINISHED, Job, State
from jsim_provider.batch.job_table import Change
from jsim_provider.engine.core import Core

DURATION_BOUNDS = (0.01, 0.1, 1, 10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 7 * 86400)
SPANS = (600, 3600, 6 * 3600, 86400, 7 * 86400)  # seconds of history, each kept in STEPS steps
STEPS = 120
_KIND = "load history"
_SAVE_SECONDS = 60


class Histogram:
    """Durations, counted between DURATION_BOUNDS."""

    def __init__(self) -> None:
        self.counts = [0] * (len(DURATION_BOUNDS) + 1)  # up to each bound from the one before; last, the rest
        self.total = 0.0

    def add(self, seconds: float) -> None:
        """Count one duration."""
        self.counts[bisect_left(DURATION_BOUNDS, seconds)] += 1
        self.total += max(seconds, 0)


class Load(NamedTuple):
    """How many jobs run, and how many other unfinished ones there are."""

    running: int
    waiting: int

    def peak(self, other: "Load") -> "Load":
        """The higher of each number."""
        return Load(max(self.running, other.running), max(self.waiting, other.waiting))


class _Interval(NamedTuple):
    number: int
    peak: Load
    last: Load | None  # which lasts until the next step that is noted; None once the server has stopped


class Trends:
    """Counts for the metrics, and the load over time for the console, which outlasts a restart."""

    def __init__(self, core: Core) -> None:
        self._clock = core.clock
        self._run_queues = core.system.job_table.run_queues
        self.outcomes: Counter[tuple[str, State]] = Counter()  # these three are by queue
        self.waits: defaultdict[str, Histogram] = defaultdict(Histogram)
        self.runs: defaultdict[str, Histogram] = defaultdict(Histogram)
        self._steps: dict[int, deque[_Interval]] = {span: deque(maxlen=STEPS + 1) for span in SPANS}
        self._pending: _Interval | None = None  # of the shortest span; every other span's steps are made of whole ones
        self._journal = core.journal
        self._saved_at = core.clock.monotonic()
        for stored in core.store.documents(_KIND, dict[int, list[_Interval]]):
            self._restore(stored)
        core.events.on_saved.append(self._note)
        core.events.on_change.append(self._save_if_due)

    def _restore(self, stored: dict[int, list[_Interval]]) -> None:
        for span, steps in self._steps.items():
            newest = int(self._clock.now() * STEPS / span)  # the clock may have been set back
            steps.extend(step for step in stored.get(span, ()) if step.number <= newest)

    def _save_if_due(self, changes: list[Change]) -> None:
        if self._clock.monotonic() >= self._saved_at + _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        """Put the load's history into the open transaction, as if the server stopped now."""
        if self._pending is None:  # the engine never started
            return
        self._saved_at = self._clock.monotonic()
        self.sample()
        self._spread()
        stored = {span: list(steps) for span, steps in self._steps.items()}
        for steps in stored.values():
            steps[-1] = steps[-1]._replace(last=None)
        self._journal.put_document(_KIND, "", stored)

    def _note(self, changes: list[Change]) -> None:
        for before, after in changes:
            if before and after and before.state not in FINISHED:
                self._note_job(before, after)
        self.sample()

    def _note_job(self, before: Job, after: Job) -> None:
        began = after.running_since
        if len(after.outcomes) > len(before.outcomes):
            self.runs[after.queue].add(after.outcomes[-1].wall_seconds)
            # On another system a short job may end before it is ever seen to run.
            began = after.outcomes[-1].started_at
        if began is not None and before.running_since is None and not before.outcomes:
            self.waits[after.queue].add(began - after.submission.submitted_at)
        if after.state in FINISHED:
            self.outcomes[after.queue, after.state] += 1

    def sample(self) -> None:
        """Note the present load."""
        running = sum([len(run_queue.running) for run_queue in self._run_queues.values()])
        load = Load(running, sum([run_queue.unfinished for run_queue in self._run_queues.values()]) - running)
        number, pending = int(self._clock.now() * STEPS / SPANS[0]), self._pending
        if pending and pending.number >= number:  # also after the clock was set back
            if load != pending.last:
                self._pending = _Interval(pending.number, pending.peak.peak(load), load)
        else:
            self._spread()
            peak = load
            if pending and pending.last:
                peak = pending.last.peak(load)
            self._pending = _Interval(number, peak, load)

    def _spread(self) -> None:
        if self._pending is None:
            return
        for span, steps in self._steps.items():
            step = self._pending._replace(number=self._pending.number * SPANS[0] // span)
            if steps and steps[-1].number == step.number:
                step = step._replace(peak=step.peak.peak(steps.pop().peak))
            steps.append(step)

    def history(self, span: int, now: float) -> list[tuple[float, Load | None]]:
        """When each step began, and its highest load; None for one in which no server ran."""
        self._spread()
        steps, newest = deque(self._steps[span]), int(now * STEPS / span)
        points, lasting = [], None
        for number in range(newest - STEPS + 1, newest + 1):
            load = lasting
            while steps and steps[0].number <= number:
                step = steps.popleft()
                lasting = step.last
                load = step.last
                if step.number == number:
                    load = step.peak
            points.append((number * span / STEPS, load))
        return points
