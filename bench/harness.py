"""What the benchmarks share: a scratch server, varied jobs, and the table they print."""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from jsim_provider.client import Client
from jsim_provider.state_folder import StateFolder

JSIM = Path(sys.executable).with_name("jsim")


class ScratchServer:
    """`jsim serve` with default settings: authentication on, every acknowledgement on disk."""

    def __init__(self, folder, slots):
        self.folder = StateFolder(folder)
        self.slots = slots

    def start(self):
        command = [JSIM, "serve", "--port", "0", "--slots", str(self.slots), "--state-dir", self.folder.path]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        with self.process.stdout:
            if not self.process.stdout.readline():
                raise RuntimeError("the server did not start")
        self.address = self.folder.address()
        self.client = Client(self.address)

    def stop(self):
        self.client.close()
        self.process.terminate()
        self.process.wait()

    def megabytes(self):
        """Of the server and its runners, with shared pages counted once."""
        server = psutil.Process(self.process.pid)
        return sum(each.memory_full_info().pss for each in [server, *server.children(recursive=True)]) / 1e6


@contextmanager
def scratch_server(slots=2, config=""):
    with tempfile.TemporaryDirectory(prefix="jsim-bench-") as scratch:
        server = ScratchServer(Path(scratch) / "state", slots)
        server.folder.create()
        server.folder.config.write_text(config)
        server.start()
        try:
            yield server
        finally:
            if server.client.service().started_jobs:
                server.client.kill_all()
            server.stop()


def submit_varied(client, count, seed=1):
    """Jobs that differ in name, arguments, priority and limits. A third stay held; the rest run to their end."""
    chance = random.Random(seed)
    ran = []
    for number in range(count):
        held = number % 3 == 0
        job = client.submit(
            [chance.choice(["true", "true", "false"]), f"--input=sample-{chance.getrandbits(40):x}.dat", str(number)],
            name=f"{chance.choice(['align', 'render', 'índice', 'R&D fit'])}-{number}",
            priority=chance.randint(1, 100),
            wall_time=chance.choice([None, 60, 3600]),
            working_directory="/tmp",
            hold=held,
        )
        if not held:
            ran.append(job.id)
    client.wait(*ran)


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def median_seconds(action, runs=5):
    return statistics.median(seconds(action) for _ in range(runs))


def report(what, figure, target=""):
    print(f"{what:<62}{figure:>16}   {target}", flush=True)
