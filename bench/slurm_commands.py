"""Slurm's commands, as whole processes, on a server with a long history and a few jobs under way."""

import subprocess
import sys
import tempfile
from functools import partial

import stores
from harness import expect, in_turns, scratch_server, seconds, timed
from table import Peer, Row, under

FINISHED_JOBS = 10_000
WAITING_JOBS = 100


def _run(server, folder, *words, environment=None):
    command = [server.folder.slurm_commands / words[0], *words[1:]]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    return subprocess.run(command, cwd=folder, env=environment, check=True, text=True, **streams).stdout


def _milliseconds(run, wanted, *words, **options):
    taken, printed = timed(partial(run, **options), *words)
    expect(f"Whether `{words[0]}` printed {wanted!r}", wanted in printed, True)
    return taken * 1000


def _bare_python():
    return seconds(subprocess.run, [sys.executable, "-c", "pass"], check=True) * 1000


def rows(options):
    with (
        scratch_server(store=stores.backlog(WAITING_JOBS, FINISHED_JOBS)) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        server.jsim("slurm", "env")
        run = partial(_run, server, folder)
        timer = partial(_milliseconds, run)
        server.client.create_queue("measured")
        running = run("sbatch", "--parsable", "-p", "measured", "--wrap", "sleep 600").strip()
        held = iter(
            [run("sbatch", "--parsable", "-p", "measured", "--hold", "--wrap", "true").strip() for _ in range(20)]
        )
        in_the_job = {"JSIM_JOB_ID": running, "PATH": "/usr/bin:/bin"}
        commands = {
            "python": _bare_python,
            "`sbatch`": partial(timer, "Submitted", "sbatch", "-p", "measured", "--hold", "--wrap", "true"),
            "`srun echo` in a job": partial(timer, "step", "srun", "echo", "step", environment=in_the_job),
            "`squeue`": partial(timer, running, "squeue"),
            "`squeue -t all`": partial(timer, running, "squeue", "-t", "all"),
            "`sacct -j`": partial(timer, f"{running}.0", "sacct", "-j", running),
            "`scancel`": lambda: timer("", "scancel", next(held)),
            "`scontrol show job`": partial(timer, "RUNNING", "scontrol", "show", "job", running),
            "`sinfo`": partial(timer, "measured", "sinfo"),
            "`srun echo` as a job": partial(timer, "job", "srun", "-p", "measured", "echo", "job"),
        }
        medians = in_turns(commands, 11)
    python = Peer("Python's own start", medians.pop("python"))
    for command, taken in medians.items():
        yield Row(command, taken, "ms", under(100), python)
