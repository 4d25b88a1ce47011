"""A line to the daemon of an interactive job that runs at another site, as a socket on this host."""

import json
import socket
import threading
from contextlib import closing, suppress
from typing import NamedTuple

from jsim_provider.client.transport import HttpSession, Response
from jsim_provider.errors import JsimError, NotFoundError
from jsim_provider.state_folder import Address
from jsim_provider.wire.frames import PIECE_BYTES, Greeting, Kind

_SILENCE_SECONDS = 20


class FarLine(NamedTuple):
    """The daemon has had its greeting. Closing the socket hangs up on the site."""

    end: socket.socket
    output_sizes: list[int]


def open_line(address: Address, job_id: str, kind: Kind, greeting: Greeting) -> FarLine:
    """It blocks until the site has connected to the daemon. Two threads then pass the frames on, unread."""
    down = HttpSession(address)
    down.silence_seconds = _SILENCE_SECONDS
    try:
        path = f"/terminal/jobs/{job_id}/{kind.name.lower()}"
        response = down.request("POST", path, json.dumps(greeting).encode()).accepted()
        name, *_, output_sizes = json.loads(response.headers[b"jsim-line"])
        up = HttpSession(address)
    except BaseException:
        down.close()
        raise
    response.silence_seconds = None  # a terminal may be idle for days
    ours, theirs = socket.socketpair()
    threading.Thread(target=_receive, args=(down, response, ours.dup()), daemon=True).start()
    threading.Thread(target=_send, args=(up, name, response, ours), daemon=True).start()
    return FarLine(theirs, output_sizes)


def _receive(session: HttpSession, response: Response, end: socket.socket) -> None:
    with closing(session), closing(response), end:
        with suppress(JsimError, OSError):
            for piece in response.pieces():
                end.sendall(piece)
        with suppress(OSError):
            end.shutdown(socket.SHUT_WR)


def _send(session: HttpSession, name: str, response: Response, end: socket.socket) -> None:
    with closing(session), end, suppress(JsimError, OSError):
        try:
            for data in iter(lambda: end.recv(PIECE_BYTES), b""):
                # Once the daemon has gone, what it said last is still to be received.
                with suppress(NotFoundError):
                    session.request("POST", f"/terminal/lines/{name}", data).accepted().read()
        finally:
            response.hang_up()
