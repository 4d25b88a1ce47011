"""What the benchmarks share: a scratch server, clocks, rounds taken in turns, and work in another process."""

import multiprocessing
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from raw_http import RawConnection

from jsim_provider.client import Client, UnreachableError
from jsim_provider.errors import RefusedError
from jsim_provider.state_folder import StateFolder

JSIM = Path(sys.executable).with_name("jsim")
FORK = multiprocessing.get_context("fork")


class WrongAnswerError(Exception):
    """What was timed did not do its work, so the figure is void."""


def expect(what, found, wanted):
    if found not in (wanted if isinstance(wanted, range) else [wanted]):
        raise WrongAnswerError(f"{what}: {found}, where {wanted} was expected")


def process_cpu_seconds(pid):
    """By the clock that clock_getcpuclockid(3) names, for /proc counts in steps of 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)


class ScratchServer:
    """`jsim serve` with default settings: authentication on, every acknowledgement on disk."""

    def __init__(self, folder, slots):
        self.folder = StateFolder(folder)
        self.slots = slots

    def start(self):
        command = [JSIM, "serve", "--port", "0", "--slots", str(self.slots), "--state-dir", self.folder.path]
        # Ctrl-C must not stop it before its jobs are ended.
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
        with self.process.stdout:
            if not self.process.stdout.readline():
                raise RuntimeError("the server did not start")
        self.address = self.folder.address()
        self.client = Client(self.address)

    def stop(self):
        self.client.close()
        self.process.terminate()
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def end_started_jobs(self):
        """They would outlive the server. Waiting ones, which may be very many, go with the folder."""
        if self.client.service().started_jobs:
            self.client.drain()
            started = [job.id for job in self.client.jobs(states=("running", "suspended"), fields=["id"])]
            for job in started:
                with suppress(RefusedError):  # it has just finished
                    self.client.cancel(job, kill=True)
            self.client.wait(*started)

    def connect(self):
        return RawConnection(*self.address[:3])

    def jsim(self, *arguments, output=subprocess.PIPE):
        """Runs a command as a whole process, and gives what it printed."""
        command = [JSIM, "--state-dir", self.folder.path, *map(str, arguments)]
        return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, check=True).stdout

    def family(self):
        """The server, its runners and their jobs."""
        server = psutil.Process(self.process.pid)
        return [server, *server.children(recursive=True)]

    def megabytes(self):
        """Of the family, with shared pages counted once."""
        total = 0
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                total += member.memory_full_info().pss
        return total / 1e6

    def cpu_seconds(self):
        """Of the family."""
        total = 0
        for member in self.family():
            with suppress(OSError):  # it has just ended
                total += process_cpu_seconds(member.pid)
        return total


@contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory(prefix="jsim-bench-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def scratch_server(slots=2, config="", store=None):
    """It starts from a copy of `store`, a state folder, if one is given."""
    with scratch_folder() as scratch:
        server = ScratchServer(scratch / "state", slots)
        if store:
            shutil.copytree(store, server.folder.path)
            with server.folder.database.open("rb") as copy:
                os.fsync(copy.fileno())  # or the server's first commit would wait for it
        server.folder.create()
        server.folder.config.write_text(config)
        server.start()
        try:
            if store:
                server.client.drain(False)  # a copy starts drained
            yield server
        finally:
            try:
                with suppress(UnreachableError):  # which would hide the error that brought us here
                    server.end_started_jobs()
            finally:
                server.stop()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, limit=60):
    give_up_at = time.monotonic() + limit
    while not condition():
        if time.monotonic() > give_up_at:
            raise TimeoutError(f"{condition.__qualname__} did not hold within {limit} s")
        time.sleep(0.005)


def timed(action, *arguments, **options):
    """The seconds that it took, and its result."""
    began = time.perf_counter()
    result = action(*arguments, **options)
    return time.perf_counter() - began, result


def seconds(action, *arguments, **options):
    return timed(action, *arguments, **options)[0]


def median_seconds(action, runs=5):
    return statistics.median(seconds(action) for _ in range(runs))


def in_turns(measures, rounds):
    """The median of each measure. They take turns, so that other work on the machine weighs on all alike."""
    orders = list(measures), list(reversed(measures))  # the one that goes first finds the caches cold
    taken = [{name: measures[name]() for name in orders[number % 2]} for number in range(rounds)]
    return {name: statistics.median(each[name] for each in taken) for name in measures}


@contextmanager
def meanwhile(steps):
    """Runs a generator in another process, from before its first step until the block ends.

    The list that is given holds, afterwards, what the later steps yielded.
    """
    ours, theirs = FORK.Pipe()

    def run():
        results = []
        for number, result in enumerate(steps):
            if number == 0:
                theirs.send(None)
                continue
            results.append(result)
            if theirs.poll():
                break
        theirs.send(results)

    process, results = FORK.Process(target=run), []
    process.start()
    theirs.close()
    try:
        ours.recv()
        yield results
        ours.send(None)
        results += ours.recv()
    finally:
        process.kill()
        process.join()
