"""MIME packages as senders write them, however the network cuts them up."""

import asyncio

import pytest

from jsim_provider.errors import InvalidError
from jsim_provider.soap.messages import receive
from jsim_provider.soap.mime import MAX_HEAD_BYTES, MAX_HEAD_LINES, Package
from jsim_provider.soap.writing import envelope

CONTENT = b"one\r\n two\r\n\tthree\r\n--cu\r\n"
PLAIN = b"--cut\r\nContent-ID: <a>\r\n\r\n%b\r\n--cut\r\nContent-ID: <b>\r\n\r\n\r\n--cut--\r\n" % CONTENT
FOLDED = b'Content-Type: application/xop+xml;\r\n charset=UTF-8;\r\n\ttype="text/xml"\r\nContent-ID:\r\n '


async def in_pieces(data, size):
    for start in range(0, len(data), size):
        yield data[start : start + size]


def parts_of(data, size):
    async def read():
        package = Package(in_pieces(data, size), b"cut")
        parts = {}
        while (name := await package.next_part()) is not None:
            parts[name] = b"".join([piece async for piece in package.content()])
        return parts

    return asyncio.run(read())


@pytest.mark.parametrize("size", [1, 2, 7, 100_000])
@pytest.mark.parametrize(
    "data",
    [
        PLAIN,
        b"This is a message in MIME format.\r\n" + PLAIN + b"An epilogue",
        PLAIN.replace(b"--cut\r\n", b"--cut \t\r\n"),
        PLAIN.replace(b"Content-ID: ", FOLDED),
        PLAIN.replace(b"Content-ID: ", b"Content-Transfer-Encoding:\tBinary \r\ncontent-id:"),
    ],
    ids=["plain", "preamble", "padded", "folded", "spelt otherwise"],
)
def test_the_parts_arrive_unchanged(data, size):
    assert parts_of(data, size) == {"a": CONTENT, "b": b""}


@pytest.mark.parametrize("size", [1000, 100_000])
@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"x" * MAX_HEAD_BYTES + b"\r\n" + PLAIN, "preamble"),
        (PLAIN.replace(b"<b>", b"<b>" + b"\r\nX: %b" % (b"x" * 1000) * 17), "16384 bytes"),
        (PLAIN.replace(b"<b>", b"<b>" + b"\r\nX: x" * MAX_HEAD_LINES), "64 lines"),
        (PLAIN.replace(b"<b>", b"<b>" + b"\r\n x" * 5000), "64 lines"),
        (PLAIN.replace(b"Content-ID", b" Content-ID"), "malformed"),
        (PLAIN.replace(b"<b>", b"<b>\r\nno header"), "malformed"),
    ],
    ids=["long preamble", "long headers", "many headers", "many folds", "a fold of nothing", "no colon"],
)
def test_a_bad_head_is_refused(data, words, size):
    with pytest.raises(InvalidError, match=words):
        parts_of(data, size)


def received(content_type, boundary):
    data = b"--%b\r\nContent-ID: <a;boundary=x>\r\n\r\n%b\r\n--%b--" % (boundary, envelope(""), boundary)
    return asyncio.run(receive(content_type, in_pieces(data, 1000)))


@pytest.mark.parametrize(
    ("content_type", "boundary"),
    [
        (b'Multipart/Related ; start="<a;boundary=x>" ; Boundary = "=_\\"c"', b'=_"c'),
        (b"multipart/related;boundary=cut;type=text/xml", b"cut"),
    ],
)
def test_the_boundary_is_found(content_type, boundary):
    assert received(content_type, boundary).package


@pytest.mark.parametrize("parameters", [b"boundary*0*=a; boundary*=b", b'boundary="' + b";" * 60_000], ids=len)
def test_a_boundary_that_cannot_be_read(parameters):
    with pytest.raises(InvalidError, match="boundary"):
        received(b"multipart/related; " + parameters, b"a")
