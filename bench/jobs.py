"""Short jobs end to end on 2 slots."""

import random
import statistics
from collections import Counter, defaultdict

import stores
from harness import expect, scratch_folder, scratch_server, seconds
from spoolers import COMMAND, LIMITS, PEERS, SLOTS, Speed, seconds_when_idle
from table import Peer, Row, Target, ratio_at_least, ratio_under

JOBS, ROUNDS = 1000, 3


def run_array(client, count, **options):
    """Jobs a second."""
    return count / seconds(lambda: _finish(client, count, [client.submit([COMMAND], array=f"1-{count}", **options).id]))


def run_one_by_one(client, count, **options):
    chance = random.Random(1)
    jobs = [(stores.varied_arguments(chance, number), stores.varied_name(chance, number)) for number in range(count)]
    ids = (client.submit([COMMAND, *arguments], name=name, **options).id for arguments, name in jobs)
    return count / seconds(_finish, client, count, ids)


def run_one(client, **options):
    _finish(client, 1, [client.submit([COMMAND], **options).id])


def _finish(client, count, ids):
    expect("Jobs in all, unfinished and unsuccessful", tuple(client.wait(*ids)), (count, 0, 0))


def _ours():
    with scratch_server(SLOTS) as server:
        client = server.client
        run_array(client, 10)
        latency = seconds_when_idle(lambda: run_one(client))
        return {
            "array": Speed(run_array(client, JOBS), latency),
            "single": Speed(run_one_by_one(client, JOBS), latency),
        }


def _faults_after_kill(count=100):
    """Each job notes that it ran, and ends with a code of its own. The server is killed while they run."""
    with scratch_folder() as folder, scratch_server(SLOTS) as server:
        script = f"echo $0 >> {folder}/ran; sleep 0.02; exit $0"
        codes = {server.client.submit(["sh", "-c", script, str(code)]).id: code for code in range(count)}
        server.process.kill()
        server.restart()
        found = {job.id: job for job in server.client.jobs()}
        server.client.wait(*found, timeout=30)
        ended = {job.id: job.exit_code for job in server.client.jobs()}
        runs = Counter(map(int, (folder / "ran").read_text().split()))
    return sum(ended.get(job) != code or runs[code] != 1 for job, code in codes.items())


def _best(choose, figures):
    name = choose(figures, key=figures.get, default=None)
    return Peer(f"fastest: {name}", figures[name]) if name else Peer("fastest", "none is installed")


def rows(options):
    taken = defaultdict(list)
    for _ in range(ROUNDS):
        others = {name: measure(JOBS) for name, measure in (PEERS | LIMITS).items() if measure}
        for name, speed in (others | _ours()).items():
            taken[name].append(speed)
    rates = {name: statistics.median(each.rate for each in speeds) for name, speeds in taken.items()}
    waits = {name: statistics.median(each.latency for each in speeds) * 1000 for name, speeds in taken.items()}
    installed = [name for name in PEERS if name in taken]
    fastest = _best(max, {name: rates[name] for name in installed})
    quickest = _best(min, {name: waits[name] for name in installed})
    as_array, when_idle = "Short jobs, as an array", "Submit to finish, when idle"
    yield Row(as_array, rates["array"], "jobs/s", ratio_at_least(2), fastest)
    yield Row("Short jobs, one by one over CIM-XML", rates["single"], "jobs/s", ratio_at_least(1), fastest)
    yield Row(when_idle, waits["array"], "ms", ratio_under(1), quickest)
    for name in PEERS | LIMITS:
        yield Row(as_array, rates["array"], "jobs/s", peer=Peer(name, rates.get(name, "not installed")))
    for name in (*PEERS, "spawning alone"):
        yield Row(when_idle, waits["array"], "ms", peer=Peer(name, waits.get(name, "not installed")))
    faults = _faults_after_kill()
    yield Row("After kill -9: lost, run twice or with a wrong code", faults, "jobs", Target("at most", 0))
    expect("Jobs harmed by the kill", faults, 0)
