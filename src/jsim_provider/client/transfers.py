"""libcurl, driven by its caller: nothing is received until it is asked for, and a signal ends any wait at once."""

import select
import time
from typing import NamedTuple

import pycurl

from jsim_provider.wire.curl import failure_in_words, handle_for

_CONNECT_SECONDS = 10
_RECEIVE_BYTES = 1 << 16  # libcurl fills it up to ten times before it returns
_SEND_BYTES = 1 << 19
_LONGEST_POLL_MILLISECONDS = 1000  # after which `is_abandoned` is looked at
_EVENTS = {
    pycurl.POLL_IN: select.POLLIN,
    pycurl.POLL_OUT: select.POLLOUT,
    pycurl.POLL_INOUT: select.POLLIN | select.POLLOUT,
}


class Failure(NamedTuple):
    """Why a transfer ended before its response was whole."""

    code: int  # one of pycurl's E_ constants
    words: str


class Endpoints(NamedTuple):
    """The host and port at each end of a TCP connection."""

    remote: tuple[str, int]
    local: tuple[str, int]


class _Sockets:
    """Those that libcurl waits on. Its own `select` can't take a descriptor above 1023, which a server has."""

    def __init__(self) -> None:
        self.poller = select.poll()
        self._watched: set[int] = set()

    def watch(self, what: int, descriptor: int, *_: object) -> None:
        if what in _EVENTS:
            self._watched.add(descriptor)
            self.poller.register(descriptor, _EVENTS[what])
        elif descriptor in self._watched:
            self._watched.remove(descriptor)
            self.poller.unregister(descriptor)


class Gate:
    """Has the last word before each request is written to a connection.

    Left to itself, libcurl connects anew when it sees fit, and repeats a request if a kept connection breaks.
    """

    def __init__(self) -> None:
        self.endpoints: Endpoints | None = None  # of the latest request
        self.is_verified = False  # the present connection is known to lead to our server
        self.needs_verified = False
        self.has_sent = False

    def on_new_socket(self, descriptor: int, purpose: int) -> int:
        """Nothing is known of who will answer on it."""
        self.is_verified = False
        return 0

    def on_request(self, remote_host: str, local_host: str, remote_port: int, local_port: int) -> int:
        """Let a request go once, and only over a verified connection if it needs one."""
        if self.has_sent or (self.needs_verified and not self.is_verified):
            return pycurl.PREREQFUNC_ABORT
        self.has_sent = True
        self.endpoints = Endpoints((remote_host, remote_port), (local_host, local_port))
        return pycurl.PREREQFUNC_OK


class Transfers:
    """One transfer after another, over one kept connection. Set `handle`'s options, `start`, then `advance`."""

    def __init__(self, url: str, ca_file: str | None) -> None:
        self.gate = Gate()
        self.head: list[bytes] = []  # the lines that have come, of notices and of a proxy's answer too
        self.body: list[bytes] = []  # for the caller to take pieces from
        self.is_running = False
        self.failure: Failure | None = None
        self.is_abandoned = False  # any thread may set this
        self._silent_seconds = 0.0
        self._sockets = _Sockets()
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._sockets.watch)
        self._multi.setopt(pycurl.M_MAXCONNECTS, 1)
        self.handle = handle_for(url, ca_file)
        self.handle.setopt(pycurl.CONNECTTIMEOUT, _CONNECT_SECONDS)
        self.handle.setopt(pycurl.BUFFERSIZE, _RECEIVE_BYTES)
        self.handle.setopt(pycurl.UPLOAD_BUFFERSIZE, _SEND_BYTES)
        self.handle.setopt(pycurl.SOCKOPTFUNCTION, self.gate.on_new_socket)
        self.handle.setopt(pycurl.PREREQFUNCTION, self.gate.on_request)
        self.handle.setopt(pycurl.HEADERFUNCTION, self.head.append)
        self.handle.setopt(pycurl.WRITEFUNCTION, self.body.append)

    def start(self, *, needs_verified: bool) -> None:
        """Begin the transfer that the handle describes."""
        self.gate.needs_verified = needs_verified
        self.gate.has_sent = False
        self.head.clear()
        self.body.clear()
        self._silent_seconds = 0
        self.failure = None
        self.is_running = True
        self._multi.add_handle(self.handle)
        self._act(pycurl.SOCKET_TIMEOUT)

    def advance(self, silence_seconds: float | None) -> None:
        """Send or receive a little more, waiting up to a second for it. So much silence ends the transfer."""
        if self.is_abandoned:
            self._end(Failure(pycurl.E_ABORTED_BY_CALLBACK, "the connection was given up"))
            return
        timeout = self._multi.timeout()
        if not 0 <= timeout < _LONGEST_POLL_MILLISECONDS:
            timeout = _LONGEST_POLL_MILLISECONDS
        began = time.monotonic()
        ready = self._sockets.poller.poll(timeout)
        if ready:
            self._silent_seconds = 0
            descriptor, _ = ready[0]
            self._act(descriptor)
            return
        self._silent_seconds += time.monotonic() - began
        if silence_seconds is not None and self._silent_seconds > silence_seconds:
            self._end(Failure(pycurl.E_OPERATION_TIMEDOUT, "timed out"))
        else:
            self._act(pycurl.SOCKET_TIMEOUT)

    def _act(self, descriptor: int) -> None:
        _, running = self._multi.socket_action(descriptor, 0)
        if running:
            return
        _, _, failed = self._multi.info_read()
        failure = None
        for _, code, message in failed:
            if code == pycurl.E_ABORTED_BY_CALLBACK:
                message = "the connection was closed"
            failure = Failure(code, failure_in_words(self.handle, code, message))
        self._end(failure)

    def _end(self, failure: Failure | None) -> None:
        self.failure = failure
        self.is_running = False
        self._multi.remove_handle(self.handle)

    def close(self) -> None:
        """Hang up, also in the middle of a transfer."""
        self.handle.close()
        self._multi.close()
