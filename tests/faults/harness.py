"""Kills a server and its runners at random moments under mixed work, then audits every job."""

import argparse
import json
import os
import random
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
from faults import audit
from faults.workload import WORKERS

from support import eventually
from support.servers import Server


def runners_of(server):
    """With their spawners. All write to this server's runner log, whichever process has inherited them."""
    found = {}
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.readlink(f"/proc/{process.pid}/fd/2") == str(server.folder.runners / "log"):
                found[process.pid] = process, process.ppid(), os.getsid(process.pid)
    # A runner's own child is a job on its way to exec.
    return [process for process, parent, session in found.values() if parent not in found or parent == session]


def has_cleared_jobs(server):
    """Read-only, so that the next server finds the log as the killed one left it."""
    with closing(sqlite3.connect(f"{server.folder.database.as_uri()}?mode=ro", uri=True)) as database:
        documents = database.execute("SELECT body FROM documents WHERE kind = 'cleared'").fetchall()
    return any(json.loads(body)["jobs"] for (body,) in documents)


class Killer:
    def __init__(self, server, seed):
        self.server, self.chance = server, random.Random(seed)
        self.kills, self.amid_clearance, self.runners_killed = Counter(), Counter(), set()

    def count(self, victim):
        self.kills[victim] += 1
        self.amid_clearance[victim] += has_cleared_jobs(self.server)

    def strike(self):
        time.sleep(self.chance.uniform(0, 0.4))
        if self.chance.random() < 0.75:
            return self.kill_runner()
        self.server.kill()
        self.count("server")
        if self.chance.random() < 0.3:
            self.kill_runner()
        self.server.client.close()
        self.server.start()
        return None

    def kill_runner(self):
        if runners := runners_of(self.server):
            victim = runners[int(self.chance.random() * len(runners))]
            with suppress(psutil.NoSuchProcess):
                victim.kill()
                self.runners_killed.add(victim.pid)
                self.count("runner")


# Many jobs leave a process behind. With the usual five seconds for each, the backlog would outgrow the run.
CONFIG = '[jobs]\ngrace = "1s"\nlinger = "0.1s"'


def run(folder, seed, kills, seconds):
    (work := folder / "work").mkdir()
    (work / "ledger").touch()
    with closing(Server(folder / "state", slots=6, config=CONFIG).start()) as server:
        kept = server.shell("true", hold=True)  # so that the gauges have a waiting job to count
        killer, done, until = Killer(server, seed), threading.Event(), time.monotonic() + seconds
        workers = [kind(server, work, seed) for kind in WORKERS]
        with ThreadPoolExecutor(len(workers)) as pool:
            working = [pool.submit(worker.work, done) for worker in workers]
            try:
                eventually(lambda: all(any(task.job_ids for task in each.tasks) for each in workers), 60)
                while killer.kills.total() < kills and time.monotonic() < until:
                    killer.strike()
            finally:
                done.set()
        faults = [f"a client met {each.exception()!r}" for each in working if each.exception()]
        for job in server.client.jobs(states=["held", "suspended"]):
            if job.id != kept:
                for verb in ("release", "resume"):
                    server.client.control(verb, job.id)
        server.client.wait(*set(server.client.unfinished_ids()) - {kept}, timeout=120)

        jobs = {job.id: job for job in server.client.jobs()}
        tasks = [task for worker in workers for task in worker.tasks]
        ledger = (work / "ledger").read_text()
        faults += audit.job_faults(tasks, jobs, ledger, killer.runners_killed, server.client.output)
        faults += audit.gauge_faults(server, jobs)
        with suppress(AssertionError):
            eventually(lambda: not audit.orphans(work), 5)
        for orphan in audit.orphans(work):
            faults.append(f"orphan {orphan.pid}: {orphan.info['cmdline']}")
            orphan.kill()
    eventually(lambda: not runners_of(server))
    return {
        "kills": killer.kills,
        "kills_that_found_cleared_jobs": killer.amid_clearance,
        "acknowledged": {each.name: sum(len(task.job_ids) for task in each.tasks) for each in workers},
        "executions": ledger.count("\n"),
        "jobs": Counter("unknown" if audit.is_unknown(job) else job.state for job in jobs.values()),
        "faults": faults,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop killing after this long")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="jsim-faults-")).resolve()
    print(f"The store, logs and ledger are in {folder}", file=sys.stderr)
    report = run(folder, options.seed, options.kills, options.seconds)
    print(json.dumps(report, indent=2))
    sys.exit(bool(report["faults"]))


if __name__ == "__main__":
    main()
