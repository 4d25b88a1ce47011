"""Finding the server that root runs for this host, and getting a login from it."""

import json
import os
import socket
from pathlib import Path

from jsim_provider.client.transport import UnreachableError
from jsim_provider.errors import DeniedError
from jsim_provider.host.socket_owner import peer_user
from jsim_provider.state_folder import Address, SavedAddress
from jsim_provider.wire.shared_server import LOCK, SOCKET, shared_folder

_ANSWER_SECONDS = 30


def shared_address() -> Address | None:
    """With a token for this process's Unix user. None if the host has no such server.

    Raises UnreachableError if it has one that is down, and DeniedError if that does not admit the user.
    """
    folder = shared_folder()
    if folder is None or not os.path.exists(folder / LOCK):
        return None
    try:
        answer = json.loads(_ask(folder / SOCKET))
    except (OSError, ValueError):
        raise UnreachableError(
            f"This host's shared server, at {folder}, does not answer. Ask its administrator to start it, "
            "or start a server of your own with `jsim serve --port 0`"
        ) from None
    if "refusal" in answer:
        raise DeniedError(answer["refusal"])
    address = SavedAddress(**answer)
    address.listeners = (0,)  # the token goes to that port only if root listens there too
    return address


def _ask(path: Path) -> bytes:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_ANSWER_SECONDS)
        connection.connect(str(path))
        if peer_user(connection) != 0:
            raise UnreachableError(f"What listens at {path} is not run by root, so it is not this host's shared server")
        with connection.makefile("rb") as answer:
            return answer.read()
