"""Three servers, each in a network namespace: one forwards mixed work to two sites, through crashes and partitions.

Run it under `unshare --net`. That namespace is the forwarding server's and its clients'.
"""

import argparse
import json
import random
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from faults import audit
from faults.workload import CommandLine, Python, Pywbem, WebService

from support import eventually, program
from support.backends.forward import server_section
from support.servers import Server

_JOBS = '[jobs]\ngrace = "1s"\nlinger = "0.1s"\n'
# The hook and the rule, for a site's end of its link.
_CUTS = {
    "silence": ("input", "drop"),
    "resets": ("input", "meta l4proto tcp reject with tcp reset"),
    "lost answers": ("output", "meta l4proto tcp reject with tcp reset"),
}


def _ip(script, prefix=()):
    subprocess.run([*prefix, program("ip"), "-batch", "-"], input=script, text=True, check=True)


def _linked_namespace(stack, number):
    """Gives the words that run a command in it. Its link has two networks: 10.9 is cut at times, and 10.8 never."""
    command = [program("unshare"), "--net", "sh", "-c", "echo; exec cat"]
    holder = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    holder.stdout.readline()
    inside = [program("nsenter"), f"--net=/proc/{holder.pid}/ns/net"]
    _ip(f"link add to{number} type veth peer name uplink netns {holder.pid}")
    for prefix, device, end in (((), f"to{number}", 1), (inside, "uplink", 2)):
        addresses = "".join(f"address add 10.{net}.{number}.{end}/24 dev {device}\n" for net in (8, 9))
        _ip(f"{addresses}link set {device} up\nlink set lo up", prefix)
    return inside


class Site(Server):
    """The forwarding server reaches it over one network, and the harness over the other."""

    port = 5989

    def __init__(self, stack, folder, number):
        self.name = f"site{number}"
        self.forwarder = f"10.9.{number}.1"
        self.url = f"https://10.9.{number}.2:{self.port}"
        self.certificate = folder / f"{self.name}.pem"
        key = folder / f"{self.name}.key"
        names = f"subjectAltName=IP:10.8.{number}.2,IP:10.9.{number}.2"
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={self.name}", "-addext", names]
        files = ["-out", self.certificate, "-keyout", key]
        subprocess.run([program("openssl"), *request, *files], check=True, capture_output=True)
        config = (
            f'[server]\nhost = "0.0.0.0"\npublic_url = "https://10.8.{number}.2:{self.port}"\n'
            f'certificate = "{self.certificate}"\nca_file = "{self.certificate}"\nkey = "{key}"\n{_JOBS}'
        )
        super().__init__(folder / self.name, slots=3, config=config, prefix=_linked_namespace(stack, number))

    @property
    def section(self):
        return server_section(self.name, self.url, self.folder.credential) + f'ca_file = "{self.certificate}"\n'

    def _nft(self, script):
        subprocess.run([*self.prefix, program("nft"), "-f", "-"], input=script, text=True, check=True)

    def cut(self, kind):
        hook, rule = _CUTS[kind]
        peer = {"input": "saddr", "output": "daddr"}[hook]
        chain = f"type filter hook {hook} priority 0; ip {peer} {self.forwarder} {rule};"
        self._nft(f"flush ruleset\ntable ip cuts {{ chain cut {{ {chain} }}; }}")

    def mend(self):
        """Undo whatever was done to it."""
        self._nft("flush ruleset")
        self.client.drain(False)
        self.client.modify_queue("default", accepting=True)

    def void_requests(self):
        with closing(sqlite3.connect(f"{self.folder.database.as_uri()}?mode=ro", uri=True)) as database:
            return database.execute("SELECT count(*) FROM requests WHERE count = 0").fetchone()[0]


class Saboteur:
    def __init__(self, front, sites, seed):
        self.front = front
        self.sites = sites
        self.chance = random.Random(seed)
        self.deeds = Counter()
        self._deck = []

    def strike(self):
        """Each kind comes once before any comes again, so that a short run has them all."""
        if not self._deck:
            self._deck = [*_CUTS, "drain", "close", "kill a site", "kill the forwarder"]
            self.chance.shuffle(self._deck)
        deed = self._deck.pop()
        site = self.chance.choice(self.sites)
        self.deeds[deed] += 1
        if deed in _CUTS:
            site.cut(deed)
        elif deed == "drain":
            site.client.drain()
        elif deed == "close":
            site.client.modify_queue("default", accepting=False)
        elif deed == "kill a site":
            _crash(site)
        else:
            _crash(self.front)
        time.sleep(self.chance.uniform(0.2, 1.5))
        for each in self.sites:
            if self.chance.random() < 0.7:  # otherwise it lasts through the next
                each.mend()


def _crash(server):
    server.kill()
    server.client.close()
    server.start()


def _forwarded(kind):
    """A site gives a job an ID of its own, so the ledger gets the job's place in its array."""

    def new_task(self):
        task = kind.new_task(self)
        task.script = task.script.replace("$JSIM_JOB_ID", "${JSIM_ARRAY_INDEX:-1}")
        return task

    return type(kind.__name__, (kind,), {"new_task": new_task})


def _with_job_ids(ledger, tasks, jobs):
    ids = defaultdict(list)
    for job in jobs.values():
        ids[job.arguments[-1]].append(job.id)
    scripts = {task.token: task.script for task in tasks}
    lines = []
    for token, place, parent in map(str.split, ledger.splitlines()):
        by_place = dict(enumerate(ids[scripts[token]], start=1))
        lines.append(f"{token} {by_place.get(int(place), 'unlisted')} {parent}")
    return "\n".join(lines)


def _work(workers, saboteur, seconds):
    """Gives what went wrong for the clients."""
    done = threading.Event()
    with ThreadPoolExecutor(len(workers)) as pool:
        working = [pool.submit(worker.work, done) for worker in workers]
        try:
            eventually(lambda: all(any(task.job_ids for task in each.tasks) for each in workers), 60)
            until = time.monotonic() + seconds
            while time.monotonic() < until:
                saboteur.strike()
        finally:
            done.set()
    return [f"a client met {each.exception()!r}" for each in working if each.exception()]


def _audit(front, sites, tasks, work):
    jobs = {job.id: job for job in front.client.jobs()}
    ledger = _with_job_ids((work / "ledger").read_text(), tasks, jobs)
    yield from audit.job_faults(tasks, jobs, ledger, set(), front.client.output)
    for job in jobs.values():
        if audit.is_unknown(job) or job.finished_at is None:
            yield f"job {job.id}: {job.status}"
    for site in sites:
        for job_id in site.client.unfinished_ids():
            yield f"{site.name} is left with job {job_id}"
    with suppress(AssertionError):
        eventually(lambda: not audit.orphans(work), 5)
    for orphan in audit.orphans(work):
        yield f"orphan {orphan.pid}: {orphan.info['cmdline']}"
        orphan.kill()


def run(folder, seed, seconds, protocol):
    """`protocol` is the second site's."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this under `unshare --net`"
    _ip("link set lo up")
    work = folder / "work"
    work.mkdir()
    (work / "ledger").touch()
    with ExitStack() as stack:
        sites = [stack.enter_context(closing(Site(stack, folder, number))).start() for number in (1, 2)]
        config = "".join(site.section for site in sites) + f'protocol = "{protocol}"\n{_JOBS}'
        front = stack.enter_context(closing(Server(folder / "front", config=config))).start()
        for site in sites:
            front.client.forward("default", site.name)
        saboteur = Saboteur(front, sites, seed)
        workers = [_forwarded(kind)(front, work, seed) for kind in (Python, CommandLine, Pywbem, WebService)]
        try:
            faults = _work(workers, saboteur, seconds)
        finally:
            for site in sites:
                site.mend()
        for job in front.client.jobs(states=["held", "suspended"]):
            for verb in ("release", "resume"):
                front.client.control(verb, job.id)
        front.client.wait(*front.client.unfinished_ids(), timeout=120 + seconds)

        tasks = [task for worker in workers for task in worker.tasks]
        faults += _audit(front, sites, tasks, work)
        return {
            "deeds": saboteur.deeds,
            "jobs": Counter(job.state for job in front.client.jobs()),
            "executions": (work / "ledger").read_text().count("\n"),
            "at_the_sites": {site.name: Counter(job.status_code for job in site.client.jobs()) for site in sites},
            "hand_overs_settled_as_void": sum(site.void_requests() for site in sites),
            "faults": faults,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--protocol", choices=["cim-xml", "ws-jdml"], default="cim-xml", help="of the second site")
    parser.add_argument("--folder", help="an empty one, for the stores, logs and ledger")
    options = parser.parse_args()
    folder = Path(options.folder or tempfile.mkdtemp(prefix="jsim-sites-")).resolve()
    print(f"The stores, logs and ledger are in {folder}", file=sys.stderr)
    report = run(folder, options.seed, options.seconds, options.protocol)
    print(json.dumps(report, indent=2))
    sys.exit(bool(report["faults"]))


if __name__ == "__main__":
    main()
