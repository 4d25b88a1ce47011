"""A proxy on loopback that loses or delays the messages of chosen operations."""

import re
import socket
import threading
from contextlib import suppress


def _names_any(data, operations, pattern):
    return any(re.search(pattern % operation, data) for operation in operations)


class FaultyProxy:
    """Passes everything on, but for the CIM methods or SOAP operations that are named in its two lists."""

    def __init__(self, port):
        self.lost_answers = []  # the connection is dropped in place of the answer
        self.delayed_requests = []  # the connection is dropped, and the request waits for `deliver`
        self.blocks_cim = False
        self.lost = 0
        self.delayed = []
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(self._target)
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with source, suppress(OSError):
            for data in iter(lambda: source.recv(1 << 16), b""):
                if self.blocks_cim and re.match(rb"[A-Z]+ /(?!ws-jdml )\S* HTTP/", data):
                    break
                if _names_any(data, self.lost_answers, rb'(<METHODRESPONSE NAME="|<)%b("|Response)'):
                    self.lost += 1
                    break
                if _names_any(data, self.delayed_requests, rb"(?m)^(CIMMethod|SOAPAction): .*%b"):
                    self.delayed.append(_whole_request(data, source))
                    source.shutdown(socket.SHUT_RDWR)
                    break
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def deliver(self):
        """Send the oldest delayed request, and give the answer."""
        with socket.create_connection(self._target) as far:
            far.sendall(self.delayed.pop(0).replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
            return b"".join(iter(lambda: far.recv(1 << 16), b""))

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def _whole_request(start, source):
    head, _, body = start.partition(b"\r\n\r\n")
    length = int(re.search(rb"(?i)content-length: (\d+)", head)[1])
    while len(body) < length:
        body += source.recv(1 << 16)
    return head + b"\r\n\r\n" + body
