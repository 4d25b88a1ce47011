"""Which local account is at the other end of a connection."""

import ipaddress
import struct
from pathlib import Path

Endpoint = tuple[str, int]
_ESTABLISHED = "01"


def _plain(address: str | bytes) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    parsed = ipaddress.ip_address(address)
    return getattr(parsed, "ipv4_mapped", None) or parsed


def _is(listed: str, endpoint: Endpoint) -> bool:
    """The kernel lists an address as 32-bit words in the host's byte order."""
    words, _, port = listed.partition(":")
    if int(port, 16) != endpoint[1]:
        return False
    packed = b"".join(struct.pack("=I", int(words[start : start + 8], 16)) for start in range(0, len(words), 8))
    return _plain(packed) == _plain(endpoint[0])


def local_user(client: Endpoint, server: Endpoint) -> int | None:
    """The user ID that owns the client's socket; None if that is on another host. Reads /proc."""
    for table in Path("/proc/net").glob("tcp*"):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if fields[3] == _ESTABLISHED and _is(fields[1], client) and _is(fields[2], server):
                return int(fields[7])
    return None
