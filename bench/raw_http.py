"""A CIM-XML client that parses nothing, so that the server is what is measured."""

import base64
import socket
from urllib.parse import quote, urlsplit

import httptools

from jsim_provider.cimxml.writing import MESSAGE_END, message_start, namespace_xml


class RawConnection:
    def __init__(self, url, user=None, password=None, namespace="root/cimv2"):
        parts = urlsplit(url)
        self.host, self.namespace = parts.netloc, namespace
        self.socket = socket.create_connection((parts.hostname, parts.port or 5988))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        login = base64.b64encode(f"{user}:{password}".encode()).decode()
        self._authorization = f"Authorization: Basic {login}\r\n" if user else ""
        self._parser = httptools.HttpResponseParser(self)
        self._buffer = memoryview(bytearray(1 << 20))
        self._pieces, self._complete = [], False

    def intrinsic(self, name, **parameters):
        """The bytes of a request. Each parameter is given as XML."""
        given = "".join(f'<IPARAMVALUE NAME="{key}">{xml}</IPARAMVALUE>' for key, xml in parameters.items())
        call = f'<IMETHODCALL NAME="{name}">{namespace_xml(self.namespace)}{given}</IMETHODCALL>'
        body = f"{message_start('1')}<SIMPLEREQ>{call}</SIMPLEREQ>{MESSAGE_END}".encode()
        # Without TE, OpenPegasus buffers the whole response.
        return (
            f"POST /cimom HTTP/1.1\r\nHost: {self.host}\r\n{self._authorization}TE: chunked, trailers\r\n"
            f"Content-Type: application/xml; charset=utf-8\r\nContent-Length: {len(body)}\r\n"
            f"CIMOperation: MethodCall\r\nCIMMethod: {name}\r\nCIMObject: {quote(self.namespace, safe='')}\r\n\r\n"
        ).encode() + body

    def on_body(self, piece):
        if self._keep_all or len(self._pieces) < 3:
            self._pieces.append(piece)
        else:
            self._pieces[1:] = self._pieces[-1], piece

    def on_message_complete(self):
        self._complete = True

    def send(self, request, keep_all=False):
        self._pieces, self._complete, self._keep_all = [], False, keep_all
        self.socket.sendall(request)

    def receive(self):
        """The body, or only its beginning and end unless `keep_all` was asked for."""
        while not self._complete:
            count = self.socket.recv_into(self._buffer)
            if not count:
                raise ConnectionError("the server closed the connection")
            self._parser.feed_data(self._buffer[:count])
        body = b"".join(self._pieces)
        if self._parser.get_status_code() != 200 or b"<ERROR" in body[:500]:
            raise RuntimeError(f"HTTP {self._parser.get_status_code()}: {body[:600]!r}")
        return body

    def ask(self, request, keep_all=False):
        self.send(request, keep_all)
        return self.receive()
