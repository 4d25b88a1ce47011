"""Small requests at a rate that a Python client could not reach, with every reply checked."""

import re
import subprocess
from pathlib import Path

from harness import expect, scratch_folder

_SCRIPT = Path(__file__).with_name("wrk.lua")


def requests_a_second(url, requests, connections, wanted):
    """For one second, going round the requests. Each reply must hold the text that is `wanted`."""
    with scratch_folder() as folder:
        (folder / "requests").write_bytes(b"".join(request + b"\0" for request in requests))
        command = ["wrk", "-t1", f"-c{connections}", "-d1s", "-s", _SCRIPT, url, "--", folder / "requests", wanted]
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    right, wrong, microseconds = map(int, re.search(r"tally (\d+) (\d+) (\d+)", printed).groups())
    expect(f"Wrong or lost replies from {url}", wrong, 0)
    return right / microseconds * 1e6
