"""Other ways to run short jobs on 2 slots. Each gives jobs a second, and the seconds that one alone takes."""

import importlib.util
import json
import os
import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from typing import NamedTuple

from harness import FORK, expect, scratch_folder, seconds, timed, wait_for

SLOTS = 2
COMMAND = "/bin/true"
_PUEUE_JOBS = 12  # it starts a few a second
_JOBS_A_COMMIT = 32


class Speed(NamedTuple):
    """Jobs a second when there are many, and the seconds that one alone takes."""

    rate: float
    latency: float


def seconds_when_idle(action):
    """With a pause before each run. Without one, HyperQueue's scheduler waits for more jobs."""
    taken = []
    for _ in range(15):
        time.sleep(0.06)
        taken.append(seconds(action))
    return statistics.median(taken)


def _runner(folder, **variables):
    environment = os.environ | {name: str(text) for name, text in variables.items()}

    def run(*command):
        done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, check=True)
        return done.stdout

    return run


def _shell_loop(submit, count, wait):
    return "sh", "-ec", f"for i in $(seq {count}); do {submit} {COMMAND} --input=sample-$i.dat; done; {wait}"


def task_spooler(count):
    """Fed from a shell loop, since it has no arrays."""
    with scratch_folder() as folder:
        run = _runner(folder, TS_SOCKET=folder / "socket", TMPDIR=folder, TS_SLOTS=SLOTS, TS_MAXFINISHED=count)
        run("tsp", "-S", str(SLOTS))
        try:
            latency = seconds_when_idle(lambda: run("tsp", "-w", run("tsp", COMMAND).strip()))
            run("tsp", "-C")
            taken = seconds(run, *_shell_loop("tsp", count, "tsp -w"))
            wait_for(lambda: len(re.findall(r"finished +\S+ +0 ", run("tsp", "-l"))) == count, 2)
        finally:
            run("tsp", "-K")
    return Speed(count / taken, latency)


def gnu_parallel(count):
    """It has no queue that outlives it, so this is one command from start to end."""
    with scratch_folder() as folder:
        run = _runner(folder, PARALLEL_HOME=folder, TMPDIR=folder)

        def run_jobs(jobs):
            arguments = [f"--input=sample-{number}.dat" for number in range(jobs)]
            run("parallel", "--jobs", str(SLOTS), "--joblog", "log", COMMAND, ":::", *arguments)

        latency = seconds_when_idle(lambda: run_jobs(1))
        taken = seconds(run_jobs, count)
        exit_codes = [line.split("\t")[6] for line in (folder / "log").read_text().splitlines()[1:]]
    expect("GNU parallel's successful jobs", exit_codes.count("0"), count)
    return Speed(count / taken, latency)


def _has_succeeded(client, job):
    """HyperQueue's own wait looks once a second. Failing in its progress callback makes one look of it."""

    def give_up(progress):
        if any(each["finished"] + each["failed"] < each["total"] for each in progress.values()):
            raise BlockingIOError

    try:
        failed = client.connection.wait_for_jobs([job.id], give_up)
    except BlockingIOError:
        return False
    expect("HyperQueue's failed jobs", len(failed), 0)
    return True


def _embedded_hyperqueue(count):
    from hyperqueue import Job, LocalCluster
    from hyperqueue.cluster import WorkerConfig

    with LocalCluster() as cluster:
        cluster.start_worker(WorkerConfig(cores=SLOTS))
        client = cluster.client()

        def run(tasks):
            job = Job()
            for number in range(tasks):
                job.program([COMMAND, f"--input=sample-{number}.dat"])
            submitted = client.submit(job)
            pause = 0.01
            if tasks == 1:
                pause = 0.0005
            while not _has_succeeded(client, submitted):
                time.sleep(pause)

        run(10)
        latency = seconds_when_idle(lambda: run(1))
        return Speed(count / seconds(run, count), latency)


def hyperqueue(count):
    """In a process of its own, which takes the embedded server and worker with it."""
    with scratch_folder() as folder:
        printed = _runner(folder, TMPDIR=folder)(sys.executable, os.path.abspath(__file__), str(count))
    return Speed(*json.loads(printed.splitlines()[-1]))


def pueue(count):
    """Fed from a shell loop, with only a few jobs."""
    count = min(count, _PUEUE_JOBS)
    with scratch_folder() as folder:
        config = folder / "pueue.yml"
        config.write_text(json.dumps({"shared": {"pueue_directory": str(folder), "runtime_directory": str(folder)}}))
        run = _runner(folder, PUEUE_CONFIG_PATH=config)
        with subprocess.Popen(["pueued", "--config", config], stdout=subprocess.DEVNULL) as daemon:
            try:
                wait_for(lambda: any(folder.glob("*.socket")), 10)
                run("pueue", "parallel", str(SLOTS))
                taken = seconds(_pueue_until_done, run, count, count)
                latency = seconds(_pueue_until_done, run, 1, count + 1)
            finally:
                daemon.terminate()
    return Speed(count / taken, latency)


def _pueue_until_done(run, count, total):
    """`pueue wait` looks only every two seconds."""
    run(*_shell_loop("pueue add --", count, ""))
    wait_for(lambda: run("pueue", "status", "--json").count('"Success"') == total)


def _spawn(number, actions=()):
    child = os.posix_spawn(COMMAND, [COMMAND, f"--input=sample-{number}.dat"], {}, file_actions=actions)
    expect("The exit status", os.waitpid(child, 0)[1], 0)


def _spawn_bare(folder, numbers):
    for number in numbers:
        _spawn(number)


def _spawn_and_save(folder, numbers):
    with closing(sqlite3.connect(folder / f"{numbers.start}.db")) as store:
        store.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE jobs (id, ended)")
        for done, number in enumerate(numbers, 1):
            flags = os.O_WRONLY | os.O_CREAT
            _spawn(number, [(os.POSIX_SPAWN_OPEN, fd, f"{folder}/{number}.{fd}", flags, 0o600) for fd in (1, 2)])
            store.execute("INSERT INTO jobs VALUES (?, ?)", (number, time.time()))
            if done % _JOBS_A_COMMIT == 0 or done == len(numbers):
                store.commit()


def _on_each_slot(work, count):
    with scratch_folder() as folder, ProcessPoolExecutor(SLOTS, FORK) as pool:
        shares = [range(slot, count, SLOTS) for slot in range(SLOTS)]
        pool.submit(int).result()  # starts the workers
        taken, _ = timed(lambda: list(pool.map(work, [folder] * SLOTS, shares)))
        latency = seconds_when_idle(lambda: _spawn(0))
    return Speed(count / taken, latency)


PEERS = {"task-spooler": task_spooler, "GNU parallel": gnu_parallel, "HyperQueue": hyperqueue, "pueue": pueue}
_PROGRAMS = {"task-spooler": "tsp", "GNU parallel": "parallel", "pueue": "pueued"}


def is_installed(peer):
    """Whether one of PEERS can be measured here."""
    if peer == "HyperQueue":
        return importlib.util.find_spec("hyperqueue") is not None
    return shutil.which(_PROGRAMS[peer]) is not None


LIMITS = {
    "spawning alone": lambda count: _on_each_slot(_spawn_bare, count),
    "spawning, files, fsync": lambda count: _on_each_slot(_spawn_and_save, count),
}

if __name__ == "__main__":
    print(f"\n{json.dumps(_embedded_hyperqueue(int(sys.argv[1])))}")
