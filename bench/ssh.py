"""Short jobs on an SSH host, on loopback."""

import subprocess
from functools import partial

from harness import in_turns, scratch_folder, scratch_server, seconds
from jobs import run_one, run_one_by_one
from table import Peer, Row, ratio_at_least

from support.backends.ssh import System

JOBS, LOOP = 200, 5


def _loop_of_ssh(sshd):
    options = ["-F", "none", "-i", sshd.key, "-o", f"UserKnownHostsFile={sshd.known_hosts}", "-p", str(sshd.port)]
    command = ["ssh", *options, "127.0.0.1", "/bin/true"]
    return LOOP / sum(seconds(subprocess.run, command, check=True, stdin=subprocess.DEVNULL) for _ in range(LOOP))


def _rates(sshd):
    with scratch_server(config=sshd.host("far", slots=2)) as server:
        server.client.create_queue("far", backend="ssh")
        run_one(server.client, queue="far")
        ours = partial(run_one_by_one, server.client, JOBS, queue="far")
        return in_turns({"ours": ours, "loop": partial(_loop_of_ssh, sshd)}, 3)


def rows(options):
    with scratch_folder() as folder:
        sshd = System(folder)
        sshd.start()
        try:
            rates = _rates(sshd)
        finally:
            sshd.stop()
    yield Row("Short jobs over SSH", rates["ours"], "jobs/s", ratio_at_least(10), Peer("a loop of ssh", rates["loop"]))
