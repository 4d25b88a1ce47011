"""Short jobs end to end on 2 slots, beside task-spooler and HyperQueue."""

import argparse
import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile

from harness import median_seconds, report, scratch_server, seconds

SLOTS = 2
COMMAND = "/bin/true"

# In a process of its own, which takes the embedded server and worker with it.
_HYPERQUEUE = """
import sys, time
from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig
with LocalCluster() as cluster:
    cluster.start_worker(WorkerConfig(cores=int(sys.argv[1])))
    client = cluster.client()
    def run(count):
        job, began = Job(), time.perf_counter()
        for _ in range(count):
            job.program([sys.argv[3]])
        assert client.wait_for_jobs([client.submit(job)])
        return time.perf_counter() - began
    run(10)
    print("seconds", run(int(sys.argv[2])))
"""


def jsim_seconds(count):
    with scratch_server(SLOTS) as server:
        client = server.client

        def finish(*ids):
            progress = client.wait(*ids)
            assert not progress.unsuccessful

        finish(client.submit([COMMAND], array="1-10").id)
        return (
            seconds(lambda: finish(client.submit([COMMAND], array=f"1-{count}").id)),
            seconds(lambda: finish(*[client.submit([COMMAND]).id for _ in range(count)])),
            median_seconds(lambda: finish(client.submit([COMMAND]).id), 100),
        )


def task_spooler_seconds(count):
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"TS_SOCKET": f"{scratch}/socket", "TMPDIR": scratch, "TS_SLOTS": str(SLOTS)}

        def shell(script):
            subprocess.run(["sh", "-c", script], env=environment, stdout=subprocess.DEVNULL, check=True)

        shell(f"tsp {COMMAND}")
        try:
            return seconds(lambda: shell(f"for i in $(seq {count}); do tsp {COMMAND}; done; tsp -w"))
        finally:
            shell("tsp -K")


def hyperqueue_seconds(count):
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", _HYPERQUEUE, str(SLOTS), str(count), COMMAND]
        printed = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=True).stdout
        return float(printed.rpartition("seconds")[2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2000)
    count = parser.parse_args().jobs
    as_array, one_by_one, latency = map(statistics.median, zip(*[jsim_seconds(count) for _ in range(3)], strict=True))
    report("jsim, as an array", f"{count / as_array:,.0f}/s")
    report("jsim, one by one over CIM-XML", f"{count / one_by_one:,.0f}/s")
    report("jsim, submit to finish when idle", f"{latency * 1000:.1f} ms")
    for name, is_installed, peer_seconds in (
        ("task-spooler", shutil.which("tsp"), task_spooler_seconds),
        ("HyperQueue", importlib.util.find_spec("hyperqueue"), hyperqueue_seconds),
    ):
        if not is_installed:
            report(name, "not installed")
            continue
        taken = statistics.median(peer_seconds(count) for _ in range(3))
        report(
            name,
            f"{count / taken:,.0f}/s",
            f"jsim: {taken / as_array:.2f}x as an array, {taken / one_by_one:.2f}x one by one",
        )


if __name__ == "__main__":
    main()
