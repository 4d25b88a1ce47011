"""A job's rules as nftables has them. They live in the job's own network namespace, never in the host's."""

import shutil
from collections.abc import Iterator
from ipaddress import ip_address
from pathlib import Path

from jsim_provider.batch.network import Opening, Rules, openings
from jsim_provider.errors import UnsupportedError
from jsim_provider.runner.messages import Firewall

# The link between the job and slirp4netns. Its IPv6 prefix is fixed; its IPv4 one is from the range for benchmarks.
_LINK = {4: "198.19.255.0/24", 6: "fd00::/64"}
_GATEWAY = {4: "198.19.255.2", 6: "fd00::2"}  # which stands for the host's own address below
_LOCALHOST = {4: ip_address("127.0.0.1"), 6: ip_address("::1")}
_FAMILY = {4: "ip", 6: "ip6"}
_ICMP = {4: "icmp", 6: "ipv6-icmp"}
_TABLE = """
table inet jsim {{
    chain to_host {{
        type nat hook output priority -100
        {redirects}
    }}
    chain from_link {{
        type nat hook postrouting priority 100
        ct status dnat masquerade
    }}
    chain refuse {{
        meta l4proto tcp reject with tcp reset
        reject with icmpx type admin-prohibited
    }}
    chain output {{
        type filter hook output priority 0; policy drop
        oif lo accept
        ct status dnat accept
        icmpv6 type {{ nd-neighbor-solicit, nd-neighbor-advert }} accept
        {loopback}
        ip daddr {{ 127.0.0.0/8, 255.255.255.255, {link[4]} }} goto refuse
        ip6 daddr {link[6]} goto refuse
        {elsewhere}
        goto refuse
    }}
}}
"""


def system_program(name: str) -> str:
    """The path of a program in PATH or an sbin folder. Raises UnsupportedError if it is not installed."""
    found = shutil.which(name) or shutil.which(name, path="/usr/local/sbin:/usr/sbin:/sbin")
    if found is None:
        raise UnsupportedError(f"{name} is not installed")
    return found


def _matches(opening: Opening, destination: object) -> Iterator[str]:
    version = opening.network.version
    address = f"{_FAMILY[version]} daddr {destination}"
    if opening.protocol == "icmp":
        yield f"{address} meta l4proto {_ICMP[version]}"
        return
    for first, last in opening.ports:
        yield f"{address} {opening.protocol} dport {first}-{last}"


def _accepts(chosen: list[Opening]) -> str:
    lines = []
    for opening in chosen:
        for match in _matches(opening, opening.network):
            lines.append(f"{match} accept")
    return "\n".join(lines)


def _redirects(loopback: list[Opening]) -> str:
    """The rules that send what the job addresses to localhost on to the host's."""
    lines = []
    for opening in loopback:
        version = opening.network.version
        if _LOCALHOST[version] in opening.network:
            for match in _matches(opening, _LOCALHOST[version]):
                lines.append(f"{match} dnat {_FAMILY[version]} to {_GATEWAY[version]}")
    return "\n".join(lines)


def firewall_for(rules: Rules) -> Firewall:
    """All that a runner needs to let out what the rules open, and refuse the rest.

    Raises UnsupportedError if a program that it takes is not installed.
    """
    # A ping of 127.0.0.1 or ::1 is answered by the job's own loopback.
    loopback = [each for each in openings(rules) if each.network.is_loopback and each.protocol != "icmp"]
    elsewhere = [each for each in openings(rules) if not each.network.is_loopback]
    slirp = [system_program("slirp4netns"), "--configure", "--mtu=65520", f"--cidr={_LINK[4]}", "--disable-dns"]
    slirp += ["--enable-sandbox", "--enable-seccomp"]
    if not loopback:
        slirp.append("--disable-host-loopback")
    sysctls: dict[str, str] = {}
    routes: list[str] = []
    pinged = {each.network.version for each in elsewhere if each.protocol == "icmp"}
    if pinged:  # their answers come in by another device than the route back names
        sysctls |= {"ipv4/conf/all/rp_filter": "0", "ipv4/conf/default/rp_filter": "0"}
    if not Path("/proc/sys/net/ipv6").exists():
        pinged.discard(6)
    else:
        slirp.append("--enable-ipv6")
        sysctls |= {"ipv6/conf/default/accept_ra": "0", "ipv6/conf/default/accept_dad": "0"}
        routes += ["address add fd00::100/64 dev tap0 nodad", f"route add ::/0 via {_GATEWAY[6]}"]
    if loopback:
        sysctls["ipv4/conf/all/route_localnet"] = "1"
        routes.append("route delete local 127.0.0.0/8 table local")  # so that the rest of it leads to the host's
    if any(each.network.version == 6 for each in loopback):  # no answer finds its way back to the source ::1
        routes += ["route delete local ::1 table local", "route add local ::1 dev lo table local src fd00::100"]
    return Firewall(
        nft=system_program("nft"),
        ip=system_program("ip"),
        slirp=slirp,
        rules=_TABLE.format(
            redirects=_redirects(loopback), loopback=_accepts(loopback), elsewhere=_accepts(elsewhere), link=_LINK
        ),
        routes="".join(f"{route}\n" for route in routes),
        sysctls=sysctls,
        pings=sorted(pinged),
    )
