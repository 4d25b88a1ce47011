"""What namespaces, cgroups and a firewall add to a job's start, and how long checkpoints take. Run it as root."""

import statistics
import sys
import time

import psutil
from harness import median_seconds, report, scratch_server, seconds

CRIU = "/opt/jsim-criu/usr/sbin/criu"  # where .ci/setup.d/criu.sh puts it
MEGABYTES = 100
HOLDER = f"import os, time; data = os.urandom({MEGABYTES} << 20); print('up', flush=True); time.sleep(600)"
STARTS = {
    "four namespaces": ({"namespaces": ["network", "pid", "ipc", "uts"]}, "under 20 ms"),
    "a cgroup": ({"container_type": "cgroup"}, ""),
    "no network": ({"network": "none"}, "under 20 ms"),
    "a firewall with rules": ({"network": "192.0.2.0/24 tcp 443"}, ""),
}


def round_trips(client):
    """Each kind in turn, so that a change in the machine's load falls on all alike."""
    kinds = {"plain": {}} | {name: options for name, (options, _) in STARTS.items()}
    taken = {name: [] for name in kinds}
    for _ in range(25):
        for name, options in kinds.items():
            taken[name].append(seconds(lambda options=options: client.wait(client.submit(["true"], **options).id)))
    return {name: statistics.median(each) * 1000 for name, each in taken.items()}


def restore_seconds(server, job):
    """From the kill until the job's status says that it is back."""
    server.client.checkpoint(job)
    family = psutil.Process(server.process.pid).children(recursive=True)
    leader = max(family, key=lambda each: each.memory_info().rss)
    began = time.perf_counter()
    leader.kill()
    while "Restarted" not in (found := server.client.job(job)).status:
        if found.is_finished:
            raise RuntimeError(found.status)
        time.sleep(0.005)
    return time.perf_counter() - began


def checkpoints(server, mode):
    client = server.client
    job = client.submit([sys.executable, "-S", "-c", HOLDER], checkpointer="criu", checkpoint_modes=mode).id
    while not client.output(job):
        time.sleep(0.05)
    client.checkpoint(job)
    taking = median_seconds(lambda: client.checkpoint(job), 3)
    report(f"Checkpoint of {MEGABYTES} MB, {mode}, until it is on disk", f"{taking * 1000:.0f} ms")
    restoring = statistics.median(restore_seconds(server, job) for _ in range(3))
    report(f"Restore of {MEGABYTES} MB, {mode}", f"{restoring * 1000:.0f} ms")
    client.cancel(job, kill=True)
    client.wait(job)


def main():
    with scratch_server(config=f'[confinement]\ncriu = "{CRIU}"') as server:
        medians = round_trips(server.client)
        report("A plain job, from submission to its end", f"{medians['plain']:.1f} ms")
        for name, (_, target) in STARTS.items():
            report(f"Added by {name}", f"{medians[name] - medians['plain']:.1f} ms", target)
        for mode in ("full", "incremental"):
            checkpoints(server, mode)


if __name__ == "__main__":
    main()
