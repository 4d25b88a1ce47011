"""Making sure who listens on a loopback port before it is sent a credential.

A state folder in a shared home is read on hosts where anyone may have taken that port. Over HTTPS the certificate
does this job.
"""

import os
import socket

import httptools

from jsim_provider.host.socket_owner import local_user
from jsim_provider.state_folder import SavedAddress
from jsim_provider.wire import proof

_MAX_ANSWER_BYTES = 1 << 16
_BUSY = (429, 503)


class _Answer:
    """What httptools finds."""

    def __init__(self) -> None:
        self.status = 0
        self.proof = b""
        self.is_complete = False

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == proof.PROOF_HEADER:
            self.proof = value

    def on_message_complete(self) -> None:
        self.is_complete = True


def require_own_server(line: socket.socket, address: SavedAddress, authority: str) -> None:
    """Raises ConnectionError unless this new connection leads to the server that the address was saved for."""
    challenge = os.urandom(16).hex().encode()
    answer = _ask(line, authority, challenge)
    if address.gives_proof:
        is_known = answer.proof == proof.proof_of(address.password, challenge, line.getpeername()[:2])
    else:
        is_known = address.host in (None, socket.gethostname()) and _listener(line) in address.listeners
    if is_known:
        return
    if answer.status in _BUSY:
        raise ConnectionError(f"it takes no more connections just now (HTTP {answer.status})")
    raise ConnectionError("what listens there is not known to be that server, so it was sent no password")


def listener_of(line: socket.socket, authority: str) -> int | None:
    """The user ID of whoever answers on this new connection; None if the port leads on to somewhere else."""
    _ask(line, authority, b"")  # a socket has no owner until it has been accepted
    return _listener(line)


def _listener(line: socket.socket) -> int | None:
    return local_user(line.getpeername()[:2], line.getsockname()[:2])


def _ask(line: socket.socket, authority: str, challenge: bytes) -> _Answer:
    head = f"GET {proof.PATH} HTTP/1.1\r\nHost: {authority}\r\n".encode()
    line.sendall(b"%b%b: %b\r\n\r\n" % (head, proof.CHALLENGE_HEADER, challenge))
    answer = _Answer()
    parser = httptools.HttpResponseParser(answer)
    size = 0
    while not answer.is_complete:
        data = line.recv(_MAX_ANSWER_BYTES)
        size += len(data)
        if not data:
            raise ConnectionError("the connection was closed")
        if size > _MAX_ANSWER_BYTES:
            raise ConnectionError("its answer does not end")
        parser.feed_data(data)
    answer.status = parser.get_status_code()
    return answer
