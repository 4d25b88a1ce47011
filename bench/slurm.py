"""Submitting to Slurm through jsim, and listing its jobs, beside Slurm's own tools. Starts a cluster on loopback."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import pywbem
from harness import median_seconds, report, scratch_server, seconds
from raw_http import RawConnection
from reads import class_name

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import eventually
from support.backends.slurm import System


def sbatch_loop(slurm, count):
    script = slurm.folder / "true.sh"
    script.write_text("#!/bin/sh\ntrue\n")
    slurm.run("sh", "-ec", f"for i in $(seq {count}); do sbatch -p closed -J job-$i -o /dev/null {script}; done")


def through_jsim(server, count):
    """Until Slurm has accepted them all."""
    jobs = [server.client.submit(["true"], queue="slurm", name=f"job-{number}").id for number in range(count)]
    for job in jobs[-1], *jobs[-10:-1]:  # they go in order, a few at once
        while not server.client.jobs(job, fields=["backend_job_id"])[0].backend_job_id:
            time.sleep(0.01)


def submission(slurm, config, count):
    with scratch_server(config=config) as server:
        slurm.create_queue(server, "slurm", "partition=closed")
        pairs = [
            (seconds(lambda: sbatch_loop(slurm, count)), seconds(lambda: through_jsim(server, count))) for _ in range(5)
        ]
        assert len(slurm.run("squeue", "-h").splitlines()) == 10 * count
    for what, times in zip(("A loop of sbatch", "The same through jsim"), zip(*pairs, strict=True), strict=True):
        report(what, f"{statistics.median(times) / count * 1000:.2f} ms/job")
    report("Added by jsim", f"{statistics.median(ours / plain for plain, ours in pairs) - 1:.0%}", "under 20%")


def listing(slurm, config, count):
    slurm.run("scancel", "--me")
    eventually(lambda: not slurm.run("squeue", "-h", "-t", "all"), 120)
    sbatch_loop(slurm, count)
    plain = median_seconds(
        lambda: subprocess.run(["squeue"], stdout=subprocess.DEVNULL, env=slurm.daemons.environment, check=True), 9
    )
    with scratch_server(config=f"{config}watch = true") as server:
        url, user, password, _ = server.address
        connection, wbem = RawConnection(url, user, password), pywbem.WBEMConnection(url, (user, password))
        eventually(lambda: wbem.EnumerateInstances("JSIM_WatchedQueue"))
        request = connection.intrinsic("EnumerateInstances", ClassName=class_name("CIM_BatchJob"))
        first = seconds(lambda: connection.ask(request))
        assert connection.ask(request, keep_all=True).count(b"<INSTANCE ") == count
        times, ages = [], []
        for _ in range(60):
            times.append(seconds(lambda: connection.ask(request)))
            polled = wbem.EnumerateInstances("JSIM_WatchedQueue")[0]["TimeOfLastPoll"].datetime
            ages.append((datetime.now(UTC) - polled).total_seconds())
            time.sleep(0.2)
    ours = statistics.median(times)
    report(f"squeue, {count:,} jobs", f"{plain * 1000:.0f} ms")
    report("EnumerateInstances, first read", f"{first * 1000:.0f} ms")
    report("EnumerateInstances, when a console polls", f"{ours * 1000:.0f} ms")
    report("As a part of squeue's time", f"{ours / plain:.2f}", "at most 0.5")
    report("Greatest age of a listing", f"{max(ages):.1f} s", "watch_poll (5 s) and two polls")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--submit", type=int, default=200, help="jobs in each of five rounds")
    parser.add_argument("--list", type=int, default=10_000, help="jobs to list")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="jsim-bench-") as folder:
        Path(folder).chmod(0o755)
        slurm = System(Path(folder))
        config = f'[clusters.slurm]\nconfiguration = "{slurm.file}"\n'
        try:
            slurm.start()
            if options.submit:
                submission(slurm, config, options.submit)
            if options.list:
                listing(slurm, config, options.list)
        finally:
            slurm.stop()


if __name__ == "__main__":
    main()
