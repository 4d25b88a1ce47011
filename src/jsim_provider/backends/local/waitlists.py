"""The server's end of the runners' waitlists. `runner.waitlist` explains the tickets.

A runner that goes on to a waitlisted job says nothing. The missing ticket tells that the job has started, and by then
the record of the job before it is complete.
"""

import fcntl
import os
import secrets
import sys
import termios
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from jsim_provider.backends.local.pool import Pool
from jsim_provider.backends.local.runner_connection import RunnerConnection
from jsim_provider.backends.protocol import Order
from jsim_provider.batch.job import Job
from jsim_provider.runner.messages import Launch

# Of a runner with a waitlist: for the jobs on it, and for those whose results are yet to be committed.
_RECORDS = 96
_SUFFIX = ".tickets"


class _Entry(NamedTuple):
    job: Job
    slot: int


class _Waitlist:
    """One runner's, in order."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / f"{secrets.token_hex(8)}{_SUFFIX}"
        os.mkfifo(self.path, 0o600)
        try:
            self._tickets = os.open(self.path, os.O_RDWR | os.O_NONBLOCK)
        except OSError:
            self.path.unlink()
            raise
        self.entries: deque[_Entry] = deque()

    def add_tickets(self, count: int) -> None:
        os.write(self._tickets, bytes(count))

    def tickets_left(self) -> int:
        return int.from_bytes(fcntl.ioctl(self._tickets, termios.FIONREAD, bytes(4)), sys.byteorder)

    def close(self) -> int:
        """Gives the number of tickets that it has taken back."""
        returned = 0
        with suppress(BlockingIOError):
            returned = len(os.read(self._tickets, _RECORDS))
        os.close(self._tickets)
        with suppress(OSError):
            self.path.unlink()
        return returned


class Waitlists:
    """Jobs that are to start the moment that a runner's job ends. Each must be on disk as cleared to start."""

    on_start: Callable[[Job, float], None]  # given by the engine; called with the time, after the end of the job before

    def __init__(
        self, pool: Pool, folder: Path, describe: Callable[[Order], Launch | None], settle: Callable[[Job], float]
    ) -> None:
        """`describe` gives None for a job that can't wait here. `settle` reports a job's end, and gives its time."""
        self._pool = pool
        self._folder = folder
        self._describe = describe
        self._settle = settle
        self._by_runner: dict[RunnerConnection, _Waitlist] = {}
        self.jobs: dict[int, Job] = {}  # in the order in which they were added
        for leftover in folder.glob(f"*{_SUFFIX}"):
            leftover.unlink()

    def extend(self, behind: Iterable[Job], orders: Iterable[Order]) -> None:
        """Share the orders out among the runners of these jobs. It stops at the first that none can take."""
        runners = [runner for runner in map(self._pool.runner_of, behind) if runner and not runner.is_adopted]
        launches: defaultdict[RunnerConnection, list[Launch]] = defaultdict(list)
        try:
            for order in orders:
                runner = self._runner_for(order.job, runners)
                launch = runner and self._describe(order)
                if not (runner and launch):
                    break
                launch["slot"] = runner.free_slots.pop()
                self._by_runner[runner].entries.append(_Entry(order.job, launch["slot"]))
                self.jobs[order.job.id] = order.job
                launches[runner].append(launch)
        finally:  # an entry without a ticket would count as started
            for runner, its_launches in launches.items():
                waitlist = self._by_runner[runner]
                waitlist.add_tickets(len(its_launches))
                runner.send("waitlist", f"{self._folder.name}/{waitlist.path.name}", its_launches)

    def _runner_for(self, job: Job, runners: list[RunnerConnection]) -> RunnerConnection | None:
        """No job waits behind a later one, which might itself be waiting for that job's result."""
        suitable = [runner for runner in runners if self._last_job_of(runner).id < job.id]
        if not suitable:
            return None
        runner = min(suitable, key=self._length_of)
        if runner not in self._by_runner:
            try:
                runner.add_records(_RECORDS)
                self._by_runner[runner] = _Waitlist(self._folder)
            except OSError:  # the job is then launched as any other
                return None
        if not runner.free_slots:
            return None
        return runner

    def _length_of(self, runner: RunnerConnection) -> int:
        if runner not in self._by_runner:
            return 0
        return len(self._by_runner[runner].entries)

    def _last_job_of(self, runner: RunnerConnection) -> Job:
        if self._length_of(runner):
            return self._by_runner[runner].entries[-1].job
        assert runner.job
        return runner.job

    def collect(self) -> None:
        """Report the jobs that have started, and the ends of those before them."""
        for runner, waitlist in self._by_runner.items():
            self._report_starts(runner, waitlist, waitlist.tickets_left())

    def intercept(self, runner: RunnerConnection, verb: str, *arguments: Any) -> bool:
        """Whether the message needs no more attention. If it does, it is about the runner's present job."""
        waitlist = self._by_runner.get(runner)
        if waitlist is None:
            return False
        if verb == "ended":
            _, may_go_on = arguments
            if may_go_on and waitlist.tickets_left():  # they came just too late for it
                runner.send("go_on")
                return True
        self.recall_from(runner)
        return False

    def recall(self) -> None:
        """As `collect`, and no further job starts from any waitlist."""
        for runner in list(self._by_runner):
            self.recall_from(runner)

    def recall_from(self, runner: RunnerConnection) -> None:
        """From now on the runner stays with the job that it is known to have."""
        waitlist = self._by_runner.pop(runner, None)
        if waitlist is None:
            return
        self._report_starts(runner, waitlist, waitlist.close())
        for job, slot in waitlist.entries:
            del self.jobs[job.id]
            runner.free_slots.append(slot)

    def _report_starts(self, runner: RunnerConnection, waitlist: _Waitlist, tickets_left: int) -> None:
        while len(waitlist.entries) > tickets_left:
            job, slot = waitlist.entries.popleft()
            del self.jobs[job.id]
            assert runner.job
            ended_at = self._settle(runner.job)
            self._pool.assign(job, runner, slot)
            self.on_start(job, ended_at)
