"""How long `jsim export ldif` takes with 100,000 jobs."""

import subprocess
import tempfile

import psutil
from harness import JSIM, report, scratch_server, seconds, submit_varied

JOBS, SINGLE = 100_000, 3000


def main():
    with scratch_server() as server, tempfile.TemporaryFile() as output:
        submit_varied(server.client, SINGLE)
        server.client.submit(["true", "--input", "sample.dat"], array=f"1-{JOBS - SINGLE}", hold=True)
        command, process = (
            [JSIM, "export", "ldif", "--state-dir", server.folder.path],
            psutil.Process(server.process.pid),
        )
        before = sum(process.cpu_times()[:2])
        taken = seconds(lambda: subprocess.run(command, stdout=output, check=True))
        report(f"LDIF for {JOBS:,} jobs", f"{taken:.1f} s", "target: under 10 s")
        report("The server's CPU time for it", f"{sum(process.cpu_times()[:2]) - before:.1f} s")
        report("Its size", f"{output.tell() / 1e6:.0f} MB")
        output.seek(0)
        assert sum(line == b"objectClass: JSIM-BatchJob\n" for line in output) == JOBS


if __name__ == "__main__":
    main()
