"""LDIF."""

import tempfile

import stores
from harness import expect, scratch_server, seconds
from table import Row, under

JOBS = 100_000


def rows(options):
    with scratch_server(store=stores.mixed(JOBS)) as server, tempfile.TemporaryFile() as output:
        taken = seconds(server.jsim, "export", "ldif", output=output)
        output.seek(0)
        expect("Jobs exported", sum(line == b"objectClass: JSIM-BatchJob\n" for line in output), JOBS)
    yield Row(f"`jsim export ldif` of {JOBS:,} jobs", taken, "s", under(10))
