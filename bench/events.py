"""Requests and events that concern a whole array at once, and how long each keeps another client waiting."""

import itertools
import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from harness import expect, meanwhile, process_cpu_seconds, scratch_server, seconds

from jsim_provider.client import Client

_PAUSE_SECONDS = 0.02
_QUEUE = "crowded"
_SWEEP_OF_NAMES = """\
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
               xmlns:sweep="http://schemas.ogf.org/jsdl/2009/03/sweep"
               xmlns:func="http://schemas.ogf.org/jsdl/2009/03/sweep/functions">
  <JobDescription>
    <JobIdentification><JobName>name</JobName></JobIdentification>
    <Application><posix:POSIXApplication><posix:Executable>true</posix:Executable></posix:POSIXApplication></Application>
  </JobDescription>
  <sweep:Sweep>
    <sweep:Assignment>
      <sweep:DocumentNode>
        <sweep:NamespaceBinding ns="http://schemas.ggf.org/jsdl/2005/11/jsdl" prefix="jsdl"/>
        <sweep:Match>//jsdl:JobName</sweep:Match>
      </sweep:DocumentNode>
      <func:LoopInteger start="1" end="{size}"/>
    </sweep:Assignment>
  </sweep:Sweep>
</JobDefinition>"""


class Stall(NamedTuple):
    """What one event took, and the longest that another client waited meanwhile."""

    seconds: float
    server_cpu: float
    longest_read: float
    longest_write: float
    most_cpu_in_a_wait: float  # the server's; other work on the machine does not add to it


def _wait(server, request, *arguments):
    """The seconds that a request took, and the CPU time that the server spent meanwhile."""
    cpu_before = process_cpu_seconds(server.process.pid)
    taken = seconds(request, *arguments)
    return taken, process_cpu_seconds(server.process.pid) - cpu_before


def _bystander(server, job):
    """Steps for `meanwhile`: the wait to read a job, and the wait to have a change of it on disk."""
    with Client(server.address) as client:
        for priority in itertools.cycle((40, 60)):
            read, read_cpu = _wait(server, client.job, job)
            write, write_cpu = _wait(server, client.reprioritize, job, priority)
            yield read, write, max(read_cpu, write_cpu)
            time.sleep(_PAUSE_SECONDS)


class Crowd:
    """Its methods are the events. Each returns once the last job of the array has felt it."""

    def __init__(self, server, size):
        self._server = server
        self._client = server.client
        self._size = size
        self._client.create_queue(_QUEUE, enabled=False)  # so that no job runs
        self._array = self._target = None
        self._arrival_seconds = 0

    def _submit(self, **options):
        self._array = self._client.submit(["true"], array=f"1-{self._size}", queue=_QUEUE, **options).id

    def _until_last_is(self, state):
        last = int(self._array.removeprefix("A")) + self._size - 1
        while self._client.job(last).state != state:
            time.sleep(0.1)

    def _soon(self):
        """A time by which another array will have been submitted."""
        return datetime.now(UTC) + timedelta(seconds=1.5 * self._arrival_seconds + 2)

    def submit_follower(self):
        self._target = self._client.submit(["true"], hold=True).id
        self._arrival_seconds = seconds(self._submit, after=[self._target])

    def submit_sweep(self):
        self._array = self._client.submit_document(_SWEEP_OF_NAMES.format(size=self._size), queue=_QUEUE).id

    def end_target(self):
        self._client.release(self._target)
        self._until_last_is("pending")

    def cancel_target(self):
        self._client.cancel(self._target)
        self.wait()

    def wait(self):
        expect("unsuccessful jobs", self._client.wait(self._array).unsuccessful, self._size)

    def wait_for_all(self):
        progress = self._client.start_wait(None).progress(timeout=0)
        expect("unsuccessful jobs", progress.unsuccessful, self._size)

    def share_start_time(self):
        self._submit(start_at=self._soon())
        self._until_last_is("pending")

    def share_deadline(self):
        self._submit(deadline=self._soon())
        self.wait()

    def share_window(self):
        opens = self._soon() + timedelta(minutes=1)
        self._submit(windows=[f"{opens:%H:%M}-{opens + timedelta(hours=6):%H:%M}"], time_zone="UTC")
        self._until_last_is("pending")

    def reverse_priorities(self):
        self._client.modify_queue(_QUEUE, priority_high=100, priority_low=1)

    def hold(self):
        self._client.hold(self._array)

    def move(self):
        self._client.move(self._array, "default")

    def cancel(self):
        self._client.cancel(self._array)

    def delete(self):
        self._client.delete(self._array)


# Each story starts on a new server.
_STORIES = (
    {
        "Submit an array": Crowd.submit_follower,
        "The job that it follows ends": Crowd.end_target,
        "Its queue's priorities are reversed": Crowd.reverse_priorities,
        "Hold it": Crowd.hold,
        "Move it": Crowd.move,
        "Cancel it": Crowd.cancel,
        "Wait for it": Crowd.wait,
        "Wait for all of its owner's jobs": Crowd.wait_for_all,
        "Delete it": Crowd.delete,
    },
    {
        "Submit an array": Crowd.submit_follower,
        "The job that it follows fails": Crowd.cancel_target,
        "An array's deadline passes": Crowd.share_deadline,
        "An array's start time comes": Crowd.share_start_time,
        "An array's window opens": Crowd.share_window,
    },
    {"Submit a sweep of names": Crowd.submit_sweep, "Delete the sweep": Crowd.delete},
)


def stalls(size):
    """Yields the name of each event, and what it cost with an array of this size."""
    for story in _STORIES:
        # The second story ends with two arrays, which is just over one user's default bound.
        with scratch_server(config=f"[limits]\nmax_waiting_jobs = {3 * size}") as server:
            crowd = Crowd(server, size)
            own_job = server.client.submit(["true"], hold=True).id
            for name, event in story.items():
                cpu_before = process_cpu_seconds(server.process.pid)
                with meanwhile(_bystander(server, own_job)) as waits:
                    taken = seconds(event, crowd)
                server_cpu = process_cpu_seconds(server.process.pid) - cpu_before
                reads, writes, cpu_times = zip(*waits, strict=True)
                yield name, Stall(taken, server_cpu, max(reads), max(writes), max(cpu_times))
