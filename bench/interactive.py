"""Interactive jobs."""

import os
import statistics
import subprocess
import time
from functools import partial

from harness import JSIM, expect, in_turns, scratch_server, seconds
from jobs import run_one
from table import Peer, Row, under

KEYS = 150
ECHO = ["sh", "-c", "stty raw -echo; printf +; exec cat"]  # the program echoes, not the job's terminal


def echo_milliseconds(server, *arguments):
    master, slave = os.openpty()
    command = ["setsid", "--ctty", JSIM, "--state-dir", server.folder.path, *arguments]
    with subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave) as client:
        while os.read(master, 1) != b"+":
            pass

        def press():
            os.write(master, b"k")
            expect("The echo", os.read(master, 1), b"k")

        times = []
        for _ in range(KEYS):
            time.sleep(0.01)
            times.append(seconds(press) * 1000)
        client.terminate()
    os.close(master)
    os.close(slave)
    return statistics.median(times), statistics.quantiles(times, n=20)[-1]


def rows(options):
    with scratch_server() as server:
        run = partial(seconds, run_one, server.client)
        medians = in_turns({"plain": run, "daemon": partial(run, open_session=True)}, 21)
        plain = Peer("without", medians["plain"] * 1000)
        yield Row("Submit to finish, with a session daemon", medians["daemon"] * 1000, "ms", peer=plain)
        job = server.client.submit(["sleep", "1000"], open_session=True).id
        for name, arguments in (("run --tty", ["run", "--tty"]), ("exec", ["exec", job])):
            median, slow = echo_milliseconds(server, *arguments, "--", *ECHO)
            yield Row(f"Keystroke echo in `jsim {name}`", median, "ms", under(10))
            yield Row(f"Keystroke echo in `jsim {name}`, 95th percentile", slow, "ms")
