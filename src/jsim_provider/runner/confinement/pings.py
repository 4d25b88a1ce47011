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
_TUNSETIFF = 0x400454CA
_IFF_TUN_NO_PI = 0x1001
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
    4: _Version(socket.AF_INET, socket.IPPROTO_ICMP, request=8, reply=0),
    6: _Version(socket.AF_INET6, socket.IPPROTO_ICMPV6, request=128, reply=129),
}


class _Packet(NamedTuple):
    version: int
    protocol: int | None  # None for a fragment
    source: bytes
    destination: bytes
    payload: bytes


def open_device() -> int:
    """Make the device in this thread's network namespace, and give the descriptor that its packets pass."""
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", _DEVICE.encode(), _IFF_TUN_NO_PI))
    return device


def routes(version: int) -> str:
    """The commands for `ip -batch` that lead this IP version's ICMP to the device."""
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
    """Sends a job's echo requests from the host, and hands the job their replies and nothing else."""

    def __init__(self, versions: list[int]) -> None:
        """Takes root, in the host's namespace."""
        self._sockets = {
            each: socket.socket(_VERSIONS[each].family, socket.SOCK_RAW, _VERSIONS[each].protocol) for each in versions
        }
        self._disguise = int.from_bytes(os.urandom(2))  # every job numbers its pings alike
        self._askers: dict[tuple[bytes, int], bytes] = {}  # by the peer and the identifier that it sees

    def close(self) -> None:
        """Close this process's copies of the sockets. A child that is serving keeps its own."""
        for each in self._sockets.values():
            each.close()

    def serve(self, device: int, lifeline: int) -> NoReturn:
        """The rest of a forked process's life, which ends when the lifeline closes."""
        try:
            versions = {each.fileno(): version for version, each in self._sockets.items()}
            kept = {device, lifeline, *versions}
            for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - kept:
                os.closerange(descriptor, descriptor + 1)
            poller = select.poll()
            for descriptor in kept:
                poller.register(descriptor, select.POLLIN)
                os.set_blocking(descriptor, descriptor == lifeline)
            os.setuid(_NOBODY)
            while True:
                ready = dict(poller.poll())
                if lifeline in ready:
                    break
                for descriptor in ready:
                    with suppress(OSError, LookupError, struct.error):  # that packet is lost
                        if descriptor == device:
                            self._pass_out(_parse(os.read(device, _LARGEST_PACKET)))
                        else:
                            os.write(device, self._pass_in(versions[descriptor]))
        finally:
            os._exit(0)

    def _pass_out(self, packet: _Packet) -> None:
        version = _VERSIONS[packet.version]
        kind, _, _, identifier = _ICMP_HEADER.unpack_from(packet.payload)
        if packet.protocol != version.protocol or kind != version.request:
            return
        if len(self._askers) >= _MOST_REMEMBERED:
            oldest = next(iter(self._askers))
            del self._askers[oldest]
        disguised = identifier ^ self._disguise
        self._askers[packet.destination, disguised] = packet.source
        outgoing = _rewritten(packet.payload, disguised)  # the kernel fills in the checksum of ICMPv6
        peer = socket.inet_ntop(version.family, packet.destination)
        self._sockets[packet.version].sendto(outgoing, (peer, 0))

    def _pass_in(self, number: int) -> bytes:
        """Raises LookupError for all but an answer to the job."""
        version = _VERSIONS[number]
        message, sender = self._sockets[number].recvfrom(_LARGEST_PACKET)
        if number == 4:  # only these raw sockets give the IP header too
            message = _payload(message)
        peer = socket.inet_pton(version.family, sender[0])
        kind, _, _, disguised = _ICMP_HEADER.unpack_from(message)
        if kind != version.reply:
            raise LookupError
        addresses = peer + self._askers[peer, disguised]
        identifier = disguised ^ self._disguise
        if number == 6:
            return _ipv6_reply(addresses, message, identifier)
        return _ipv4_reply(addresses, message, identifier)


def _payload(ipv4_packet: bytes) -> bytes:
    header_words = ipv4_packet[0] & 0xF
    return ipv4_packet[header_words * 4 :]


def _parse(packet: bytes) -> _Packet:
    version = packet[0] >> 4
    if version != 4:
        return _Packet(version, protocol=packet[6], source=packet[8:24], destination=packet[24:40], payload=packet[40:])
    protocol: int | None = packet[9]
    if int.from_bytes(packet[6:8]) & 0x3FFF:  # the flag for more fragments, and the offset
        protocol = None
    return _Packet(version, protocol, source=packet[12:16], destination=packet[16:20], payload=_payload(packet))


def _ipv4_reply(addresses: bytes, message: bytes, identifier: int) -> bytes:
    start = struct.pack("!BxH4xBB", 0x45, 20 + len(message), _HOP_LIMIT, socket.IPPROTO_ICMP)
    header = start + _checksum(start + addresses).to_bytes(2) + addresses
    return header + _rewritten(message, identifier)


def _ipv6_reply(addresses: bytes, message: bytes, identifier: int) -> bytes:
    header = struct.pack("!IHBB", 6 << 28, len(message), socket.IPPROTO_ICMPV6, _HOP_LIMIT) + addresses
    pseudo_header = addresses + struct.pack("!II", len(message), socket.IPPROTO_ICMPV6)
    return header + _rewritten(message, identifier, pseudo_header)
