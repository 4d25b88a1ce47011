"""Short jobs end to end on 2 slots."""

import os
import random
import statistics
import subprocess
from collections import Counter, defaultdict

import stores
from harness import JSIM, expect, process_cpu_seconds, scratch_folder, scratch_server, seconds, timed
from spoolers import COMMAND, LIMITS, PEERS, SLOTS, Speed, is_installed, seconds_when_idle
from table import Peer, Row, Target, ratio_at_least, ratio_under, under

JOBS = 3000
ROUNDS = 3
_YARDSTICK = "task-spooler"


def run_array(client, count, **options):
    """Jobs a second."""
    return count / seconds(lambda: _finish(client, count, [client.submit([COMMAND], array=f"1-{count}", **options).id]))


def run_one_by_one(client, count, **options):
    """Jobs a second. Each has its own name and arguments, and is acknowledged before the next is sent."""
    chance = random.Random(1)
    jobs = [(stores.varied_arguments(chance, number), stores.varied_name(chance, number)) for number in range(count)]
    ids = (client.submit([COMMAND, *arguments], name=name, **options).id for arguments, name in jobs)
    return count / seconds(_finish, client, count, ids)


def run_one(client, **options):
    """Submit a job, and wait until it has succeeded."""
    _finish(client, 1, [client.submit([COMMAND], **options).id])


def _finish(client, count, ids):
    expect("Jobs in all, unfinished and unsuccessful", tuple(client.wait(*ids)), (count, 0, 0))


def run_from_the_shell(server, count):
    """Jobs a second, from the start of `jsim submit` to the end of `jsim wait`."""
    return _shell_rate(server, f'"$0" submit --array 1-{count} -- {COMMAND} && "$0" wait', count)


def _shell_rate(server, script, count):
    environment = os.environ | {"JSIM_STATE_DIR": str(server.folder.path)}
    taken, done = timed(subprocess.run, ["sh", "-c", script, JSIM], env=environment, capture_output=True, check=True)
    _finish(server.client, count, done.stdout.decode().split())
    return count / taken


def run_each_line(server, count):
    """Jobs a second, likewise, where each has its own argument, as under GNU parallel."""
    script = f'seq {count} | "$0" submit --each-line - -- {COMMAND} {{}} && "$0" wait'
    return _shell_rate(server, script, count)


def _accepting_lines(count=100_000):
    """The seconds that the whole command takes."""
    lines = "".join(f"data/sample-{number}.fastq\n" for number in range(count))
    with scratch_server(SLOTS) as server:
        environment = os.environ | {"JSIM_STATE_DIR": str(server.folder.path)}
        command = [JSIM, "submit", "--hold", "--each-line", "-", "--", COMMAND, "{}"]
        taken, done = timed(subprocess.run, command, input=lines, env=environment, capture_output=True, text=True)
    expect("Jobs accepted", len(done.stdout.split()), count)
    return Row(f"`--each-line` of {count:,} lines accepted", taken, "s", under(2))


def _ours():
    with scratch_server(SLOTS) as server:
        client = server.client
        run_array(client, 10)
        latency = seconds_when_idle(lambda: run_one(client))
        server.jsim("wait")  # which reports the jobs so far
        return {
            "shell": Speed(run_from_the_shell(server, JOBS), latency),
            "lines": Speed(run_each_line(server, JOBS), latency),
            "single": Speed(run_one_by_one(client, JOBS), latency),
        }


def _server_cpu_for_a_one_second_job(slots=200, waves=4):
    """In seconds, of the server's process alone, which is what can't be spread over more cores."""
    with scratch_server(slots) as server:

        def run(count):
            _finish(server.client, count, [server.client.submit(["sleep", "1"], array=f"1-{count}").id])

        run(slots)  # which starts the runners
        before = process_cpu_seconds(server.process.pid)
        run(slots * waves)
        return (process_cpu_seconds(server.process.pid) - before) / (slots * waves)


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


def rows(options):
    """Ours and each peer take turns, and a figure is the median of the rounds."""
    taken = defaultdict(list)
    installed = {name: measure for name, measure in PEERS.items() if is_installed(name)}
    for _ in range(ROUNDS):
        others = {name: measure(JOBS) for name, measure in (installed | LIMITS).items()}
        for name, speed in (others | _ours()).items():
            taken[name].append(speed)
    rates = {name: statistics.median(each.rate for each in speeds) for name, speeds in taken.items()}
    waits = {name: statistics.median(each.latency for each in speeds) * 1000 for name, speeds in taken.items()}

    def peer(name, figures):
        return Peer(name, figures.get(name, "not installed"))

    from_shell = f"{JOBS:,} short jobs from the shell, `jsim submit --array` to `jsim wait`"
    one_by_one = f"{JOBS:,} short jobs, one by one over CIM-XML"
    when_idle = "Submit to finish, when idle"
    yield Row(from_shell, rates["shell"], "jobs/s", ratio_at_least(2), peer(_YARDSTICK, rates))
    yield Row(one_by_one, rates["single"], "jobs/s", ratio_at_least(1), peer(_YARDSTICK, rates))
    yield Row(when_idle, waits["shell"], "ms", ratio_under(1), peer(_YARDSTICK, waits))
    each_line = f"{JOBS:,} short jobs from the shell, with `--each-line`"
    yield Row(each_line, rates["lines"], "jobs/s", ratio_at_least(4), peer("GNU parallel", rates))
    yield _accepting_lines()
    others = [name for name in PEERS if name != _YARDSTICK]
    for name in (*others, *LIMITS):
        yield Row(from_shell, rates["shell"], "jobs/s", peer=peer(name, rates))
    for name in (*others, "spawning alone"):
        yield Row(when_idle, waits["shell"], "ms", peer=peer(name, waits))
    cpu_seconds = _server_cpu_for_a_one_second_job()
    yield Row("The server's CPU time for a one-second job, on 200 slots", cpu_seconds * 1000, "ms")
    yield Row("So the slots of such jobs that one core of the server feeds", 1 / cpu_seconds, "slots")
    faults = _faults_after_kill()
    yield Row("After kill -9: lost, run twice or with a wrong code", faults, "jobs", Target("at most", 0))
    expect("Jobs harmed by the kill", faults, 0)
