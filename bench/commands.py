"""Commands, as whole processes."""

import json
import re
import subprocess
import sys
from functools import partial

import stores
from harness import expect, in_turns, scratch_server, seconds, timed
from table import Peer, Row, under

JOBS = 10_000


def _milliseconds(server, count, wanted, *arguments):
    taken, printed = timed(server.jsim, *arguments)
    expect(f"Jobs that `jsim {arguments[0]}` printed", count(printed), wanted)
    return taken * 1000


def _lines_with_an_id(printed):
    return len(re.findall(rb"^ *\d+\b", printed, re.MULTILINE))


def _bare_python():
    return seconds(subprocess.run, [sys.executable, "-c", "pass"], check=True) * 1000


def rows(options):
    """From the start of each process to its end, against a server that holds 10,000 jobs."""
    with scratch_server(store=stores.mixed(JOBS)) as server:
        run, name = partial(_milliseconds, server), server.client.job("4000").name.encode()
        listings = {
            "as a table": partial(run, _lines_with_an_id, JOBS, "jobs"),
            "as JSON": partial(run, lambda printed: len(json.loads(printed)), JOBS, "jobs", "--json"),
        }
        listed = in_turns(listings, 5)
        single = {
            "python": _bare_python,
            "submit": partial(run, _lines_with_an_id, 1, "submit", "--", "true", "--input=sample.dat"),
            "show": partial(run, lambda printed: name in printed, 1, "show", 4000),
        }
        medians = in_turns(single, 11)
    python = Peer("Python's own start", medians.pop("python"))
    for command, taken in medians.items():
        yield Row(f"`jsim {command}`", taken, "ms", under(100), python)
    for form, taken in listed.items():
        yield Row(f"`jsim jobs` of {JOBS:,}, {form}", taken, "ms", under(400))
