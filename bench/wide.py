"""Times every operation through every interface in stores of three sizes, and lists the worst.

An operation that handles more jobs in a larger store is a listing, and is judged by its cost for each job. Any other
should cost the same in every store. All the while, a second client asks for one job.

With --events it times instead what happens to a whole array at once, such as the end of the job that it follows.
"""

import argparse
import re
import signal
import statistics
import sys
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from typing import NamedTuple

import events
import stores
from harness import meanwhile, process_cpu_seconds, scratch_server, timed
from operations import Desk, operations
from single_job import get_waits
from table import TIMES, figure, markdown

from jsim_provider.errors import NotFoundError

_WARMING_RUNS, _RUNS, _ENOUGH_SECONDS = 2, 7, 0.5
_LONGEST_WAIT_SECONDS = 0.2


class Run(NamedTuple):
    began: float
    seconds: float
    server_cpu: float
    jobs: int


class Result(NamedTuple):
    first: float
    repeated: float
    server_cpu: float
    jobs: int
    longest_wait: float


def run_once(desk, operation):
    """On a new job, whose arrival also keeps a cached answer from standing in for the work."""
    subject = desk.new_subject()
    began, cpu_before = time.monotonic(), process_cpu_seconds(desk.server.process.pid)
    taken, counter = timed(operation, subject)
    server_cpu = process_cpu_seconds(desk.server.process.pid) - cpu_before
    jobs = counter() if callable(counter) else 1
    with suppress(NotFoundError):
        if desk.client.job(subject.id).state != "held":
            desk.client.wait(subject.id)
        desk.client.delete(subject.id)
    return Run(began, taken, server_cpu, jobs)


def _runs(desk, operation):
    runs = [run_once(desk, operation)]
    while len(runs) <= _WARMING_RUNS or (len(runs) < _RUNS and sum(each.seconds for each in runs) < _ENOUGH_SECONDS):
        runs.append(run_once(desk, operation))
    return runs


def _result(runs, waits):
    spans = [(run.began, run.began + run.seconds) for run in runs]
    met = (wait for sent, wait in waits if any(sent < end and sent + wait > start for start, end in spans))
    repeated = statistics.median(run.seconds for run in runs[_WARMING_RUNS:])
    server_cpu = statistics.median(run.server_cpu for run in runs[_WARMING_RUNS:])
    return Result(runs[0].seconds, repeated, server_cpu, runs[-1].jobs, max(met, default=0))


@contextmanager
def open_desk(size):
    with scratch_server(store=stores.mixed(size)) as server, Desk(server, size) as desk:
        yield desk


def _measure(size, is_wanted, failures):
    runs = {}
    with open_desk(size) as desk, meanwhile(get_waits(desk.server, range(1, 51), pause=0.005)) as waits:
        for name, operation in operations(desk).items():
            if not is_wanted(name):
                continue
            try:
                runs[name] = _runs(desk, operation)
            except Exception as error:
                failures.append(f"{name}, {size:,} jobs: {error!r:.300}")
    return {name: _result(each, waits) for name, each in runs.items()}


def _is_listing(by_size):
    return by_size[max(by_size)].jobs > 5 * max(by_size[min(by_size)].jobs, 1)


def _milliseconds(seconds):
    return figure(seconds * 1000, "ms")


def _report(results, sizes, count):
    def section(title, heading, scores, unit):
        def cells(name):
            found, largest = results[name], results[name][max(results[name])]
            times = [_milliseconds(found[size].repeated) if size in found else "not run" for size in sizes]
            last = (
                *map(_milliseconds, (largest.first, largest.server_cpu)),
                f"{largest.jobs:,}",
                _milliseconds(largest.longest_wait),
            )
            return name, figure(scores[name], unit), *times, *last

        headings = (
            "Operation",
            heading,
            *(f"{size:,} jobs" for size in sizes),
            "First run",
            "Server CPU",
            "Items",
            "Others wait",
        )
        worst = sorted(scores, key=scores.get, reverse=True)[:count]
        print(f"## {title}\n\n{markdown(headings, map(cells, worst))}\n")

    largest = {name: by_size[max(by_size)] for name, by_size in results.items()}
    costs = {name: each.repeated / each.jobs for name, each in largest.items() if _is_listing(results[name])}
    growth = {
        name: each.repeated / results[name][min(results[name])].repeated
        for name, each in largest.items()
        if name not in costs
    }
    print("Times are of a repeated run. The last four columns are from the largest store that an operation ran in.\n")
    section("Operations that should not grow with the store", "Growth", growth, TIMES)
    if best := min(costs, key=costs.get, default=None):
        title = f"Listings, against the best: {best}, at {figure(costs[best] * 1e6, 'µs')} a job"
        section(title, "Cost for each job", {name: cost / costs[best] for name, cost in costs.items()}, TIMES)
    waits = {name: each.longest_wait * 1000 for name, each in largest.items()}
    section("The longest that another client's GetInstance waits", "Wait", waits, "ms")


def _report_events(size):
    """Gives the events that kept another client waiting too long."""
    rows, too_slow = {}, []
    for name, stall in events.stalls(size):
        waits = map(_milliseconds, (stall.longest_read, stall.longest_write, stall.most_cpu_in_a_wait))
        rows[name] = name, figure(stall.seconds, "s"), figure(stall.server_cpu, "s"), *waits
        print(*rows[name], sep=", ", file=sys.stderr)
        if max(stall.longest_read, stall.longest_write) > _LONGEST_WAIT_SECONDS:
            too_slow.append(f"{name}: another client waited over {_milliseconds(_LONGEST_WAIT_SECONDS)}")
    headings = "Event", "Takes", "Server CPU", "Another's read waits", "Another's change waits", "CPU in a wait"
    print(f"## Events of an array of {size:,} jobs\n\n{markdown(headings, rows.values())}\n")
    return too_slow


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the operations whose names match")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 10_000, 100_000])
    parser.add_argument("--worst", type=int, default=20, help="rows in each list")
    parser.add_argument("--longest", type=float, default=20, help="leave out a run that would take more seconds")
    parser.add_argument("--events", type=int, nargs="?", const=1_000_000, metavar="JOBS", help="the size of the array")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped
    if options.events:
        sys.exit("\n".join(_report_events(options.events)) or 0)
    results, failures, sizes = defaultdict(dict), [], sorted(options.sizes)

    def is_wanted(name):
        if len(known := results.get(name, {})) > 1 and _is_listing(known):
            return known[max(known)].repeated * size / max(known) < options.longest
        return re.search(options.only, name)

    for size in sizes:
        taken, found = timed(_measure, size, is_wanted, failures)
        print(f"{len(found)} operations with {size:,} jobs: {taken:.0f} s", file=sys.stderr)
        for name, result in found.items():
            results[name][size] = result
    if not (results or failures):
        parser.error(f"no operation's name matches {options.only!r}")
    _report(results, sizes, options.worst)
    sys.exit("\n".join(["Failed:", *failures]) if failures else 0)


if __name__ == "__main__":
    main()
