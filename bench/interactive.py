"""Keystroke echo in an interactive job, from the user's terminal and back, and what its daemon costs."""

import os
import statistics
import subprocess
import time

from harness import JSIM, median_seconds, report, scratch_server, seconds

KEYS = 300
ECHO = ["sh", "-c", "stty raw -echo; printf +; exec cat"]  # the program echoes, not the job's terminal


def echo_milliseconds(server, *arguments):
    master, slave = os.openpty()
    command = ["setsid", "--ctty", JSIM, "--state-dir", server.folder.path, *arguments]
    with subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave) as client:
        while os.read(master, 1) != b"+":
            pass

        def press():
            os.write(master, b"k")
            assert os.read(master, 1) == b"k"

        times = []
        for _ in range(KEYS):
            time.sleep(0.01)
            times.append(seconds(press) * 1000)
        client.terminate()
    os.close(master)
    os.close(slave)
    return statistics.median(times), statistics.quantiles(times, n=20)[-1]


def main():
    with scratch_server() as server:
        client = server.client
        for name, options in (("plain", {}), ("with a daemon", {"open_session": True})):
            took = median_seconds(lambda options=options: client.wait(client.submit(["true"], **options).id), 21)
            report(f"Submit `true` and wait, {name}", f"{took * 1000:.1f} ms")
        job = client.submit(["sleep", "1000"], open_session=True).id
        for name, arguments in (("run --tty", ["run", "--tty"]), ("exec", ["exec", job])):
            median, slow = echo_milliseconds(server, *arguments, "--", *ECHO)
            report(f"Keystroke echo in `jsim {name}`, median", f"{median:.1f} ms", "under 10 ms")
            report(f"Keystroke echo in `jsim {name}`, 95th percentile", f"{slow:.1f} ms")


if __name__ == "__main__":
    main()
