"""Starting the user's own server in the background."""

import subprocess
import sys
import time

import click

from jsim_provider.errors import RefusedError
from jsim_provider.state_folder import StateFolder


def start_server(folder: StateFolder) -> None:
    """On a free port: 5988 may be another user's."""
    folder.create()
    with folder.log.open("ab") as log:
        logged_before = log.tell()
        server = subprocess.Popen(
            [sys.executable, "-m", "jsim_provider", "serve", "--port", "0", "--state-dir", folder.path],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd="/",
            start_new_session=True,
        )
    assert server.stdout
    with server.stdout:
        if server.stdout.readline():
            click.echo("jsim: started a server, which `jsim stop` ends", err=True)
            return
    server.wait()
    while folder.is_locked():  # another command was quicker to start one
        if folder.address():
            return
        time.sleep(0.02)
    with folder.log.open("rb") as log:
        log.seek(logged_before)
        raise RefusedError(f"The server did not start: {log.read().decode(errors='replace').strip()}")
