"""Making sure who listens on a loopback port before it is sent a credential.

A state folder in a shared home is read on hosts where anyone may have taken that port. Over HTTPS the certificate
does this job.
"""

import os
import socket

from jsim_provider.client.transfers import Endpoints
from jsim_provider.host.socket_owner import local_user
from jsim_provider.state_folder import SavedAddress
from jsim_provider.wire.proof import proof_of


def new_challenge() -> bytes:
    """One that no listener can have seen an answer to."""
    return os.urandom(16).hex().encode()


def is_own_server(address: SavedAddress, challenge: bytes, answer: bytes | None, endpoints: Endpoints) -> bool:
    """Whether the open connection that gave this answer leads to the server that the address was saved for."""
    if address.gives_proof:
        return answer == proof_of(address.password, challenge, endpoints.remote)
    return address.host in (None, socket.gethostname()) and listener_at(endpoints) in address.listeners


def listener_at(endpoints: Endpoints) -> int | None:
    """The user ID of whoever has answered on an open connection; None if the port leads on to somewhere else."""
    return local_user(endpoints.remote, endpoints.local)
