"""A CIM-XML client that parses nothing while the clock runs, so that the server is what is measured."""

import base64
import itertools
import mmap
import re
import socket
from types import SimpleNamespace
from typing import NamedTuple
from urllib.parse import quote, urlsplit
from xml.sax.saxutils import escape

import httptools

from jsim_provider.wire.xml_writing import MESSAGE_END, message_start, namespace_xml

INSTANCE, NAME = b"<INSTANCE ", b"<INSTANCENAME "
_LONGEST_REPLY = 2**31  # only the pages that are written take memory
_SKIMMED_AT_ONCE = 40 << 20  # about what 10,000 jobs take
_TAIL = 8000
_CHUNK_FRAME = re.compile(rb"\r\n[0-9a-fA-F]+\r\n")
_ERROR_TRAILER = re.compile(rb"\r\nCIMStatusCode: *[1-9]", re.IGNORECASE)
_CONTEXT = re.compile(rb'"EnumerationContext"[^>]*>\s*(<VALUE>[^<]*</VALUE>)')
_AT_END = re.compile(rb'"EndOfSequence"[^>]*>\s*<VALUE>TRUE', re.IGNORECASE)


def class_name(name):
    return f'<CLASSNAME NAME="{name}"/>'


def value(text):
    return f"<VALUE>{escape(str(text))}</VALUE>"


def values(*texts):
    return f"<VALUE.ARRAY>{''.join(map(value, texts))}</VALUE.ARRAY>"


class Reply(NamedTuple):
    """As it came over the wire. It lasts until the connection's next reply takes its place."""

    wire: memoryview
    end: int

    def body(self):
        pieces = []
        parser = httptools.HttpResponseParser(SimpleNamespace(on_body=pieces.append))
        parser.feed_data(self.wire)
        body = b"".join(pieces)
        if parser.get_status_code() != 200 or b"<ERROR" in body[:500] or _ERROR_TRAILER.search(self.wire[-2000:]):
            raise RuntimeError(f"HTTP {parser.get_status_code()}: {bytes(self.wire[-700:])!r}")
        return body

    def tail(self):
        return _CHUNK_FRAME.sub(b"", self.wire[-2000:])


class RawConnection:
    def __init__(self, url, user=None, password=None, namespace="root/cimv2"):
        self.namespace = namespace
        self._connect(url)
        login = base64.b64encode(f"{user}:{password}".encode()).decode()
        self.authorization = f"Authorization: Basic {login}\r\n" if user else ""
        self._parser = httptools.HttpResponseParser(self)
        self._buffer = memoryview(mmap.mmap(-1, _LONGEST_REPLY))
        self._message_ids = itertools.count(1)
        self._complete = False

    def _connect(self, url):
        parts = urlsplit(url)
        self.url, self.host = url, parts.netloc
        self.socket = socket.create_connection((parts.hostname, parts.port or 5988))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def reconnect(self, url=None):
        """The server may have restarted, or hung up in a pause. The buffer, whose pages are slow to get, is kept."""
        self.socket.close()
        self._connect(url or self.url)

    def intrinsic(self, name, chunked=True, **parameters):
        """The bytes of a request. Each parameter is given as XML."""
        given = "".join(f'<IPARAMVALUE NAME="{key}">{xml}</IPARAMVALUE>' for key, xml in parameters.items())
        call = f'<IMETHODCALL NAME="{name}">{namespace_xml(self.namespace)}{given}</IMETHODCALL>'
        return self._request(name, self.namespace, call, chunked)

    def query(self, text):
        return self.intrinsic("ExecQuery", QueryLanguage=value("WQL"), Query=value(text))

    def method(self, owner, name, **parameters):
        """The same for a static method of a class."""
        path = f"<LOCALCLASSPATH>{namespace_xml(self.namespace)}{class_name(owner)}</LOCALCLASSPATH>"
        given = "".join(f'<PARAMVALUE NAME="{key}">{xml}</PARAMVALUE>' for key, xml in parameters.items())
        return self._request(name, f"{self.namespace}:{owner}", f'<METHODCALL NAME="{name}">{path}{given}</METHODCALL>')

    def _request(self, name, target, call, chunked=True):
        body = f"{message_start(str(next(self._message_ids)))}<SIMPLEREQ>{call}</SIMPLEREQ>{MESSAGE_END}".encode()
        codings = "TE: chunked, trailers\r\n" if chunked else ""  # without it, OpenPegasus buffers the whole reply
        return (
            f"POST /cimom HTTP/1.1\r\nHost: {self.host}\r\n{self.authorization}{codings}"
            f"Content-Type: application/xml; charset=utf-8\r\nContent-Length: {len(body)}\r\n"
            f"CIMOperation: MethodCall\r\nCIMMethod: {name}\r\nCIMObject: {quote(target, safe='')}\r\n\r\n"
        ).encode() + body

    def on_message_complete(self):
        self._complete = True

    def receive(self, after=None):
        """With `after`, that reply and those before it are kept."""
        self._complete = False
        start = end = after.end if after else 0
        while not self._complete:
            end += self._receive_at(end)
        return Reply(self._buffer[start:end], end)

    def _receive_at(self, offset):
        count = self.socket.recv_into(self._buffer[offset:])
        if not count:
            raise ConnectionError("the server closed the connection")
        self._parser.feed_data(self._buffer[offset : offset + count])
        return count

    def exchange(self, request, after=None):
        self.socket.sendall(request)
        return self.receive(after)

    def skim(self, request):
        """The size of a reply that is too long to keep, and its last few kilobytes."""
        self.socket.sendall(request)
        self._complete = False
        size = end = 0
        while not self._complete:
            if end > _SKIMMED_AT_ONCE:
                self._buffer[:_TAIL] = self._buffer[end - _TAIL : end]
                end = _TAIL
            count = self._receive_at(end)
            size += count
            end += count
        return size, _CHUNK_FRAME.sub(b"", self._buffer[max(end - _TAIL, 0) : end])

    def ask(self, request):
        return self.exchange(request).body()

    def pull(self, opening, pulling="PullInstancesWithPath", page=1000, **parameters):
        """The replies of a whole enumeration."""
        replies = [self.exchange(self.intrinsic(opening, MaxObjectCount=value(page), **parameters))]
        while not _AT_END.search(tail := replies[-1].tail()) and (context := _CONTEXT.search(tail)):
            request = self.intrinsic(pulling, EnumerationContext=context[1].decode(), MaxObjectCount=value(page))
            replies.append(self.exchange(request, replies[-1]))
        return replies

    def instance_names(self, name):
        listing = self.ask(self.intrinsic("EnumerateInstanceNames", ClassName=class_name(name)))
        return re.findall(r"<INSTANCENAME.*?</INSTANCENAME>", listing.decode(), re.DOTALL)
