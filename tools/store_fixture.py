"""Prints a populated store of the present format, for `tests/migration/format-N.sql`.

It runs a server of its own on a scratch folder. `test_stored_formats.py` checks the jobs that are made here.
"""

import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from jsim_provider.client import Client

SWEEP = Path(__file__).parent.parent / "examples/jsdl/sweep.xml"
PLAIN = {"working_directory": "/"}


def populate(client):
    client.create_queue("night", max_running=2, max_wall_time=3600, enabled=False)
    done = client.submit(["true", b"\xff \n"], name="done", environment={"A": "1"}, request_id="r1", **PLAIN)
    retried = client.submit(["sh", "-c", "exit 3"], retries=1, retry_delay=0, **PLAIN)
    client.wait([done, retried])
    array = client.submit(["true"], queue="night", priority=7, memory=2**20, array="1-3%1", **PLAIN)
    client.submit(["true"], after=f"{array.id}:any", **PLAIN)
    client.submit(["true"], start_at=datetime(2200, 1, 1, tzinfo=UTC), **PLAIN)
    client.control("cancel", client.submit(["true"], hold=True, **PLAIN))
    client.submit_document(SWEEP.read_bytes(), hold=True, **PLAIN)
    client.create_recurring("yearly", ["true"], cron="@yearly", time_zone="Europe/Paris")
    client.add_account("wallboard")


def print_dump(path):
    with closing(sqlite3.connect(path)) as database:
        (application,) = database.execute("PRAGMA application_id").fetchone()
        (version,) = database.execute("PRAGMA user_version").fetchone()
        print(f"-- A store as format {version} wrote it. Once that is released, never edit this file.")
        print(f"PRAGMA application_id = {application};")
        print(f"PRAGMA user_version = {version};")
        print("\n".join(database.iterdump()))


def main():
    with tempfile.TemporaryDirectory() as scratch:
        state = Path(scratch, "state")
        command = [sys.executable, "-m", "jsim_provider", "--state-dir", state, "serve", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                server.stdout.readline()
                with Client(state_dir=state) as client:
                    populate(client)
            finally:
                server.terminate()
        print_dump(state / "jsim.db")


if __name__ == "__main__":
    main()
