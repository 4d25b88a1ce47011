"""Carrying a job's pings between its network namespace and the host's.

slirp4netns carries none by IPv6, and by IPv4 sends UDP in their place unless the host has opened ping sockets to root.
So what ICMP the job's rules let out is routed to a device of ours instead.
"""

import fcntl
import os
import select
import socket
import struct
from contextlib import suppress
from typing import NamedTuple, NoReturn

_DEVICE = "ping0"
_ROUTING_TABLE = 7
_TUNSETIFF, _IFF_TUN_NO_PI = 0x400454CA, 0x1001
_LARGEST_PACKET = 1 << 16
_MOST_REMEMBERED = 4096
_HOP_LIMIT = 64
_ICMP_HEADER = struct.Struct("!BBHH")  # type, code, checksum and identifier
_NOBODY = 65534


class _Version(NamedTuple):
    family: socket.AddressFamily
    protocol: int
    request: int
    reply: int


_VERSIONS = {
    4: _Version(socket.AF_INET, socket.IPPROTO_ICMP, 8, 0),
    6: _Version(socket.AF_INET6, socket.IPPROTO_ICMPV6, 128, 129),
}


def open_device() -> int:
    """In this thread's network namespace."""
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", _DEVICE.encode(), _IFF_TUN_NO_PI))
    return device


def routes(version: int) -> str:
    """For ip."""
    return (
        f"link set {_DEVICE} mtu {_LARGEST_PACKET - 1} up\n"
        f"route add default dev {_DEVICE} table {_ROUTING_TABLE}\n"
        f"rule add ipproto {_VERSIONS[version].protocol:d} table {_ROUTING_TABLE}\n"
    )


def _checksum(data: bytes) -> int:
    """RFC 1071. Adding 16-bit words with the carry wrapped round is taking the remainder by 0xFFFF."""
    return -int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF


def _rewritten(message: bytes, identifier: int, pseudo_header: bytes = b"") -> bytes:
    def summing_to(checksum: int) -> bytes:
        return _ICMP_HEADER.pack(message[0], 0, checksum, identifier) + message[_ICMP_HEADER.size :]

    return summing_to(_checksum(pseudo_header + summing_to(0)))


class Relay:
    def __init__(self, versions: list[int]) -> None:
        """Takes root, in the host's namespace."""
        self._sockets = {
            each: socket.socket(_VERSIONS[each].family, socket.SOCK_RAW, _VERSIONS[each].protocol) for each in versions
        }
        self._disguise = int.from_bytes(os.urandom(2))  # every job numbers its pings alike
        self._askers: dict[tuple[bytes, int], bytes] = {}  # by the peer and the identifier that it sees

    def close(self) -> None:
        for each in self._sockets.values():
            each.close()

    def serve(self, device: int, lifeline: int) -> NoReturn:
        """The rest of a forked process's life, which ends when the lifeline closes."""
        try:
            versions = {each.fileno(): version for version, each in self._sockets.items()}
            poller, kept = select.poll(), {device, lifeline, *versions}
            for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - kept:
                os.closerange(descriptor, descriptor + 1)
            for descriptor in kept:
                poller.register(descriptor, select.POLLIN)
                os.set_blocking(descriptor, descriptor == lifeline)
            os.setuid(_NOBODY)
            while lifeline not in (ready := dict(poller.poll())):
                for descriptor in ready:
                    with suppress(OSError, LookupError, struct.error):  # that packet is lost
                        if descriptor == device:
                            self._pass_out(os.read(device, _LARGEST_PACKET))
                        else:
                            os.write(device, self._pass_in(versions[descriptor]))
        finally:
            os._exit(0)

    def _pass_out(self, packet: bytes) -> None:
        version = _VERSIONS[number := packet[0] >> 4]
        if number == 4:
            is_whole = not int.from_bytes(packet[6:8]) & 0x3FFF
            protocol, asker, peer, message = packet[9] * is_whole, packet[12:16], packet[16:20], _payload(packet)
        else:
            protocol, asker, peer, message = packet[6], packet[8:24], packet[24:40], packet[40:]
        kind, _, _, identifier = _ICMP_HEADER.unpack_from(message)
        if (protocol, kind) == (version.protocol, version.request):
            if len(self._askers) >= _MOST_REMEMBERED:
                del self._askers[next(iter(self._askers))]
            self._askers[peer, identifier ^ self._disguise] = asker
            # The kernel fills in the checksum of ICMPv6.
            outgoing = _rewritten(message, identifier ^ self._disguise)
            self._sockets[number].sendto(outgoing, (socket.inet_ntop(version.family, peer), 0))

    def _pass_in(self, number: int) -> bytes:
        """Raises LookupError for all but an answer to the job."""
        version, (received, (host, *_)) = _VERSIONS[number], self._sockets[number].recvfrom(_LARGEST_PACKET)
        message, peer = _payload(received) if number == 4 else received, socket.inet_pton(version.family, host)
        kind, _, _, identifier = _ICMP_HEADER.unpack_from(message)
        if kind != version.reply:
            raise LookupError
        addresses, identifier = peer + self._askers[peer, identifier], identifier ^ self._disguise
        if number == 6:
            header = struct.pack("!IHBB", 6 << 28, len(message), version.protocol, _HOP_LIMIT) + addresses
            return header + _rewritten(message, identifier, addresses + struct.pack("!II", len(message), header[6]))
        start = struct.pack("!BxH4xBB", 0x45, 20 + len(message), _HOP_LIMIT, version.protocol)
        return start + _checksum(start + addresses).to_bytes(2) + addresses + _rewritten(message, identifier)


def _payload(ipv4_packet: bytes) -> bytes:
    return ipv4_packet[(ipv4_packet[0] & 0xF) * 4 :]
