"""A Slurm cluster, on loopback."""

import os
import re
import statistics
import subprocess
import time
from datetime import UTC, datetime
from functools import partial

import pywbem
from harness import expect, in_turns, scratch_folder, scratch_server, seconds
from raw_http import class_name
from single_job import answer_seconds
from table import Peer, Row, ratio_under

from support import eventually
from support.backends.slurm import System

SUBMITTED, ROUNDS, LISTED = 100, 5, 10_000
ARRAY_ROUNDS = 15
SETTLING_SECONDS = 1  # so that both sides begin on an idle machine
UNHINDERED = ("PENDING None", "PENDING PartitionDown")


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


def _submission(slurm, config):
    with scratch_server(config=config) as server:
        slurm.create_queue(server, "slurm", "partition=closed")
        loops = {
            "sbatch": partial(seconds, sbatch_loop, slurm, SUBMITTED),
            "ours": partial(seconds, through_jsim, server, SUBMITTED),
        }
        each = {name: taken / SUBMITTED * 1000 for name, taken in in_turns(loops, ROUNDS).items()}
        expect("Jobs in Slurm", len(slurm.run("squeue", "-h").splitlines()), 2 * ROUNDS * SUBMITTED)
    return Row("A submission to Slurm", each["ours"], "ms", ratio_under(1.2), Peer("a loop of sbatch", each["sbatch"]))


def until_slurm_has_it(slurm, submit):
    """Milliseconds from the start of `submit` until the controller logs that it has accepted the whole array."""
    time.sleep(SETTLING_SECONDS)
    with slurm.controller_log.open() as log:
        log.seek(0, os.SEEK_END)
        began = time.time()
        submit()
        accepted = re.findall(r"^\[(\S+)\] _slurm_rpc_submit_batch_job: JobId=", log.read(), re.MULTILINE)
    expect("Calls of sbatch", len(accepted), 1)
    members = slurm.run("squeue", "-h", "--array", "-o", "%T %r").splitlines()
    expect("Members that lack only an open partition", sum(each in UNHINDERED for each in members), LISTED)
    return (datetime.fromisoformat(accepted[0]).timestamp() - began) * 1000


def _array(slurm, config):
    """The site is given room for it in one piece, which `sbatch --array` needs."""
    taken_by_ours, until_ids, until_cancelled, arrays = [], [], [], []

    def sbatch():
        command = ("sbatch", "-p", "closed", f"--array=1-{LISTED}", "-o", "/dev/null", "--wrap", "true")
        taken = until_slurm_has_it(slurm, partial(slurm.run, *command))
        slurm.run("scancel", "--me")
        return taken

    def hand_over():
        arrays.append(server.client.submit(["true"], queue="slurm", array=f"1-{LISTED}"))
        while not server.client.jobs(arrays[-1].job_ids[-1], fields=["backend_job_id"])[0].backend_job_id:
            time.sleep(0.02)

    def cancel():
        server.client.cancel(arrays[-1])
        expect("Jobs left unfinished", server.client.wait(arrays[-1], timeout=120).unfinished, 0)

    def ours():
        taken_by_ours.append(until_slurm_has_it(slurm, lambda: until_ids.append(seconds(hand_over))))
        until_cancelled.append(seconds(cancel))
        return taken_by_ours[-1]

    with scratch_server(config=config) as server:
        slurm.create_queue(server, "slurm", "partition=closed")
        medians = in_turns({"sbatch": sbatch, "ours": ours}, ARRAY_ROUNDS)
    eventually(lambda: not slurm.run("squeue", "-h", "-t", "all"), 120)  # later rows count the jobs there
    what, peer = f"An array of {LISTED:,} to Slurm", Peer("sbatch --array", medians["sbatch"])
    yield Row(f"{what}, until Slurm has it", medians["ours"], "ms", ratio_under(3), peer)
    yield Row(f"{what}, until Slurm has a server's first", taken_by_ours[0], "ms", peer=peer)
    yield Row(f"{what}, until each job has its ID here", statistics.median(until_ids), "s")
    yield Row(f"{what}, cancelled there and here", statistics.median(until_cancelled), "s")


def _listing(slurm, config):
    sbatch_loop(slurm, LISTED - len(slurm.run("squeue", "-h", "-t", "all").splitlines()))
    with scratch_server(config=f"{config}watch = true") as server:
        connection, wbem = server.connect(), pywbem.WBEMConnection(server.address.url, server.address[1:3])
        eventually(lambda: wbem.EnumerateInstances("JSIM_WatchedQueue"))
        request, ages = connection.intrinsic("EnumerateInstances", ClassName=class_name("CIM_BatchJob")), []

        def ours():
            taken = answer_seconds(connection, request, count=LISTED)
            polled = wbem.EnumerateInstances("JSIM_WatchedQueue")[0]["TimeOfLastPoll"].datetime
            ages.append((datetime.now(UTC) - polled).total_seconds())
            time.sleep(0.2)
            return taken * 1000

        def squeue():
            options = {"stdout": subprocess.DEVNULL, "env": slurm.daemons.environment, "check": True}
            return seconds(subprocess.run, ["squeue"], **options) * 1000

        first, medians = ours(), in_turns({"ours": ours, "squeue": squeue}, 15)
    what, peer = f"Listing {LISTED:,} Slurm jobs", Peer("squeue", medians["squeue"])
    yield Row(f"{what}, when a console polls", medians["ours"], "ms", ratio_under(0.5), peer)
    yield Row(f"{what}, first read", first, "ms", peer=peer)
    yield Row(f"{what}, greatest age of the listing", max(ages), "s")


def rows(options):
    with scratch_folder() as folder:
        folder.chmod(0o755)
        slurm = System(folder)
        config = f'[clusters.slurm]\nconfiguration = "{slurm.file}"\n'
        try:
            slurm.start()
            yield from _array(slurm, config)
            yield _submission(slurm, config)
            yield from _listing(slurm, config)
        finally:
            slurm.stop()
