"""What the server says after a run, held against what its clients were told and its jobs wrote down."""

import re
from collections import Counter, defaultdict

import psutil
import requests


def is_unknown(job):
    return "result is unknown" in job.status


def job_faults(tasks, jobs, ledger, killed, output_of):
    """`ledger` has a line for each execution: the task's token, the job's ID and its parent's process ID."""
    ran, parents = defaultdict(set), defaultdict(list)
    for token, job_id, parent in map(str.split, ledger.splitlines()):
        ran[token].add(job_id)
        parents[job_id].append(int(parent))
    # A job whose runner dies as it starts sees one of these as its parent.
    bereaved = {*killed, 1, *(process.pid for process in psutil.Process().parents())}
    submitted = defaultdict(set)
    for job in jobs.values():
        submitted[job.arguments[-1]].add(job.id)
    for task in tasks:
        own = submitted[task.script]
        if lost := {*task.job_ids, *ran[task.token]} - own:
            yield f"{task.token}: lost {sorted(lost)}"
        if len(own) not in (0, task.count):
            yield f"{task.token}: one request made the jobs {sorted(own)}"
        for job in map(jobs.get, own):
            if fault := _fault(task, job, parents[job.id], bereaved, output_of):
                yield f"{task.token}, job {job.id}: {fault} ({job.state}: {job.status})"


def _fault(task, job, parents, bereaved, output_of):
    if len(parents) > min(job.attempts, task.retries + 1):
        return f"started {len(parents)} times"
    if is_unknown(job):
        if job.exit_code is not None:
            return "has an exit code that nobody saw"
        lived = len(parents) == job.attempts and parents[-1] not in bereaved
        return "unknown, though its runner lived" if lived else None
    if job.state == "cancelled":
        return None if task.cancelled else "cancelled by nobody"
    if not parents:
        return "has a result, and never ran"
    if (job.exit_code, job.state) != (task.code, "failed" if task.code else "succeeded"):
        return f"exit code {job.exit_code}, not {task.code}"
    if task.code and not task.cancelled and job.attempts != task.retries + 1:
        return "was not retried"
    return None if task.is_silent or output_of(job.id) == f"{task.token}\n".encode() else "has the wrong output"


def gauge_faults(server, jobs):
    """For a server on which nothing runs."""
    with requests.Session() as session:
        session.trust_env = False
        text = session.get(f"{server.address.url}/metrics", auth=server.address[1:3]).text

    def gauge(name):
        return float(re.search(rf"^{name}\S* (\S+)$", text, re.MULTILINE)[1])

    states = Counter(job.state for job in jobs.values())
    shown = Counter({state: float(n) for state, n in re.findall(r'^jsim_jobs\{.*state="(\w+)"\} (\S+)', text, re.M)})
    (queue,) = server.client.queues()
    for name, found, true in [
        ("jsim_jobs", +shown, states),
        ("jsim_queue_depth", gauge("jsim_queue_depth"), states["held"]),
        ("jsim_slots_used", gauge("jsim_slots_used"), 0),
        ("the queue's counts", (queue.running, queue.waiting), (0, states["held"])),
    ]:
        if found != true:
            yield f"{name}: {found}, and the jobs say {true}"


def orphans(folder):
    """Every job works in this folder."""
    return [each for each in psutil.process_iter(["cwd", "cmdline"]) if each.info["cwd"] == str(folder)]
