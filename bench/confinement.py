"""Confinement and checkpoints, which need root."""

import statistics
import sys
import time
from functools import partial

from harness import in_turns, median_seconds, scratch_server, seconds, wait_for
from jobs import run_one
from table import Row, under

from jsim_provider.errors import UnsupportedError

CRIU = "/opt/jsim-criu/usr/sbin/criu"  # where .ci/setup.d/criu.sh puts it
MEGABYTES = 100
HOLDER = f"import os, time; data = os.urandom({MEGABYTES} << 20); print('up', flush=True); time.sleep(600)"
STARTS = {
    "four namespaces": ({"namespaces": ["network", "pid", "ipc", "uts"]}, under(20)),
    "a cgroup": ({"container_type": "cgroup"}, None),
    "no network": ({"network": "none"}, under(20)),
    "a firewall with rules": ({"network": "192.0.2.0/24 tcp 443"}, None),
}


def restore_seconds(server, job):
    """From the kill until the job's status says that it is back."""
    server.client.checkpoint(job)
    leader = max(server.family()[1:], key=lambda each: each.memory_info().rss)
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
    wait_for(lambda: client.output(job))
    client.checkpoint(job)
    taking = median_seconds(lambda: client.checkpoint(job), 3)
    yield Row(f"Checkpoint of {MEGABYTES} MB, {mode}, until it is on disk", taking * 1000, "ms")
    restoring = statistics.median(restore_seconds(server, job) for _ in range(3))
    yield Row(f"Restore of {MEGABYTES} MB, {mode}", restoring * 1000, "ms")
    client.cancel(job, kill=True)
    client.wait(job)


def rows(options):
    with scratch_server(config=f'[confinement]\ncriu = "{CRIU}"') as server:
        kinds = {"plain": {}} | {name: settings for name, (settings, _) in STARTS.items()}
        runs = {name: partial(seconds, run_one, server.client, **settings) for name, settings in kinds.items()}
        medians = in_turns(runs, 25)
        for name, (_, target) in STARTS.items():
            yield Row(f"Added to a job by {name}", (medians[name] - medians["plain"]) * 1000, "ms", target)
        for mode in ("full", "incremental"):
            try:
                yield from checkpoints(server, mode)
            except UnsupportedError:
                yield Row(f"Checkpoint of {MEGABYTES} MB, {mode}", "not on this host")
