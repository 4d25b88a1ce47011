"""Which account is at the other end of a connection within this host."""

import ipaddress
import socket
import struct

Endpoint = tuple[str, int]
IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address

# See sock_diag(7).
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_ESTABLISHED = 1
_QUESTION = struct.Struct("=IHH8x BB2xI 2s2s16s16s4xq")
_ANSWER = struct.Struct("=4xH10x xB62xI")
_ANY_COOKIE = -1
_CREDENTIALS = struct.Struct("=iII")


def plain_address(text: str) -> IpAddress:
    """The address without its zone, and as IPv4 if a socket for both versions has mapped it."""
    address = ipaddress.ip_address(text.strip().partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


def peer_user(connection: socket.socket) -> int:
    """The user ID that the process at the other end of a Unix socket had when it connected or listened."""
    _pid, uid, _gid = _CREDENTIALS.unpack(
        connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    )
    return int(uid)


def local_user(peer: Endpoint, own: Endpoint) -> int | None:
    """The user ID that owns the peer's socket; None if that is on another host, or is closing."""
    source = plain_address(peer[0])
    target = plain_address(own[0])
    if source.version != target.version:
        return None
    family = socket.AF_INET6
    if source.version == 4:
        family = socket.AF_INET
    header = (_QUESTION.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST)
    wanted = (family, socket.IPPROTO_TCP, 1 << _ESTABLISHED)
    socket_id = (peer[1].to_bytes(2), own[1].to_bytes(2), source.packed, target.packed, _ANY_COOKIE)
    question = _QUESTION.pack(*header, *wanted, *socket_id)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(question)
        kind, state, uid = _ANSWER.unpack_from(kernel.recv(4096).ljust(_ANSWER.size))
    if (kind, state) == (_SOCK_DIAG_BY_FAMILY, _ESTABLISHED):
        return int(uid)
    return None
