"""Short jobs on an SSH host, against a loop of `ssh`. Both use the same sshd, on loopback."""

import subprocess
import sys
import tempfile
from pathlib import Path

from harness import median_seconds, report, scratch_server

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.backends.ssh import System

JOBS, LOOP = 200, 10


def main():
    with tempfile.TemporaryDirectory(prefix="jsim-bench-") as scratch:
        sshd = System(Path(scratch))
        sshd.start()
        try:
            measure(sshd)
        finally:
            sshd.stop()


def measure(sshd):
    options = ["-F", "none", "-i", sshd.key, "-o", f"UserKnownHostsFile={sshd.known_hosts}", "-p", str(sshd.port)]

    def loop():
        for _ in range(LOOP):
            subprocess.run(["ssh", *options, "127.0.0.1", "/bin/true"], check=True, stdin=subprocess.DEVNULL)

    with scratch_server(config=sshd.host("far", slots=2)) as server:
        client = server.client
        client.create_queue("far", backend="ssh")

        def one_by_one():
            ids = [client.submit(["/bin/true"], queue="far").id for _ in range(JOBS)]
            assert client.wait(*ids) == (JOBS, 0, 0)

        client.wait(client.submit(["/bin/true"], queue="far").id)
        peer, ours = LOOP / median_seconds(loop, 3), JOBS / median_seconds(one_by_one, 3)
    report("A loop of ssh, jobs/s", f"{peer:.1f}")
    report("SSH backend, 2 slots, jobs/s", f"{ours:.1f}")
    report("SSH backend against the loop", f"{ours / peer:.1f}x", "at least 10x")


if __name__ == "__main__":
    main()
