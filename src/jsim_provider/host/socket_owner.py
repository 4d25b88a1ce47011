"""Which account is at the other end of a TCP connection within this host."""

import ipaddress
import socket
import struct

Endpoint = tuple[str, int]
IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address

# See sock_diag(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, _ESTABLISHED = 4, 20, 1, 1
_QUESTION = struct.Struct("=IHH8x BB2xI 2s2s16s16s4xq")
_ANSWER = struct.Struct("=4xH10x xB62xI")
_ANY_COOKIE = -1


def plain_address(text: str) -> IpAddress:
    address = ipaddress.ip_address(text.strip().partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


def local_user(peer: Endpoint, own: Endpoint) -> int | None:
    """The user ID that owns the peer's socket; None if that is on another host, or is closing."""
    source, target = plain_address(peer[0]), plain_address(own[0])
    if source.version != target.version:
        return None
    question = _QUESTION.pack(
        *(_QUESTION.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST),
        *(socket.AF_INET if source.version == 4 else socket.AF_INET6, socket.IPPROTO_TCP, 1 << _ESTABLISHED),
        *(peer[1].to_bytes(2), own[1].to_bytes(2), source.packed, target.packed, _ANY_COOKIE),
    )
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(question)
        kind, state, uid = _ANSWER.unpack_from(kernel.recv(4096).ljust(_ANSWER.size))
    return int(uid) if (kind, state) == (_SOCK_DIAG_BY_FAMILY, _ESTABLISHED) else None
