"""Where the server that root runs for all of a host's users is to be found."""

import os
from pathlib import Path

SOCKET = "socket"  # answers each connection with a login for the Unix user who made it, as JSON
LOCK = "lock"  # the server holds it. It stays after a stop, and so says that this host has such a server.
CA_FILE = "ca.pem"


def shared_folder() -> Path | None:
    """None if JSIM_SHARED_DIR is empty, which turns sharing off for a server or a client."""
    path = os.environ.get("JSIM_SHARED_DIR", "/run/jsim")
    if not path:
        return None
    return Path(path).absolute()
