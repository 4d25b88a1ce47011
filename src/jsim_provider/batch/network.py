"""Network rules as text, and a queue's policy on them."""

import re
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Any, NamedTuple, get_args

from jsim_provider.batch.confinement import NetworkRule, Protocol
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.values import PARSERS
from jsim_provider.errors import InvalidError, RefusedError

Rules = tuple[NetworkRule, ...]

_NOTHING = "none"
_OPTIONS = ("network_default", "network_limit")
_EVERYWHERE = ("0.0.0.0/0", "::/0")
_EVERY_PORT = ((1, 65535),)


def parse_rules(texts: Iterable[str]) -> Rules:
    given = list(texts)
    rules = tuple(_parse_rule(text) for text in given if text.strip().lower() != _NOTHING)
    if rules and len(rules) < len(given):
        raise InvalidError(f"The network rule {_NOTHING!r} allows nothing, so it can't stand beside other rules")
    return rules


def _parse_rule(text: str) -> NetworkRule:
    netmasks, ports, protocols = list[str](), list[tuple[int, int]](), list[Any]()
    for word in text.lower().replace(",", " ").split() or [""]:
        if word in get_args(Protocol):
            protocols.append(word)
        elif span := re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", word):
            ports.append((int(span[1]), int(span[2] or span[1])))
        else:
            try:
                netmasks.append(PARSERS["netmask"](word))
            except ValueError:
                raise InvalidError(
                    f"{word[:80]!r} is no netmask, port or protocol; write a rule like '192.0.2.0/24 tcp 80,8000-8099'"
                ) from None
    check_rule(rule := NetworkRule(tuple(netmasks), tuple(ports), tuple(protocols)))
    return rule


def check_rule(rule: NetworkRule) -> None:
    for netmask in rule.netmasks:
        try:
            PARSERS["netmask"](netmask)
        except ValueError as error:
            raise InvalidError(f"The netmask {netmask[:80]!r} {error}") from None
    if not all(1 <= first <= last <= 65535 for first, last in rule.ports):
        raise InvalidError("Ports go from 1 to 65535, and a range from its lower end")
    if rule.ports and set(rule.protocols) == {"icmp"}:
        raise InvalidError("icmp has no ports; leave them out, or name tcp or udp")


def format_rules(rules: Rules) -> list[str]:
    def words(rule: NetworkRule) -> Iterator[str]:
        yield from rule.netmasks + rule.protocols
        yield from (str(first) if first == last else f"{first}-{last}" for first, last in rule.ports)

    return [" ".join(words(rule)) or " ".join(_EVERYWHERE) for rule in rules] or [_NOTHING]


class Opening(NamedTuple):
    """A part of a rule, with nothing left implied."""

    network: IPv4Network | IPv6Network
    protocol: Protocol
    ports: tuple[tuple[int, int], ...]

    def reaches(self, other: "Opening") -> bool:
        """The host's loopback is open only to a netmask that lies within it."""
        ours, theirs = self.network, other.network
        alike = (self.protocol, ours.version, ours.is_loopback) == (other.protocol, theirs.version, theirs.is_loopback)
        return alike and theirs.network_address in ours and theirs.prefixlen >= ours.prefixlen


def openings(rules: Rules) -> Iterator[Opening]:
    for rule in rules:
        for netmask in rule.netmasks or _EVERYWHERE:
            for protocol in rule.protocols or (("tcp", "udp") if rule.ports else get_args(Protocol)):
                yield Opening(ip_network(netmask, strict=False), protocol, rule.ports or _EVERY_PORT)


def covers(limit: Rules, wanted: Rules) -> bool:
    allowed = list(openings(limit))
    for opening in openings(wanted):
        spans = sorted(span for each in allowed if each.reaches(opening) for span in each.ports)
        for port, last in opening.ports:
            for low, high in spans:
                if low <= port <= high:
                    port = high + 1
            if port <= last and not (spans and opening.protocol == "icmp"):
                return False
    return True


def permits_tcp(rules: Rules, host: str, port: int) -> bool:
    address = ip_address(host.partition("%")[0])
    address = getattr(address, "ipv4_mapped", None) or address
    # Connecting to the unspecified address reaches loopback.
    return not address.is_unspecified and covers(rules, (NetworkRule((str(address),), ((port, port),), ("tcp",)),))


class Policy(NamedTuple):
    """None is no firewall."""

    default: Rules | None = None  # for a job that names none
    limit: Rules | None = None


def policy_of(queue: Queue) -> Policy:
    if not (queue.backend_options and queue.is_local):
        return Policy()
    given: dict[str, list[str]] = {}
    for option in queue.backend_options:
        name, _, value = option.partition("=")
        if name not in _OPTIONS:
            raise InvalidError(f"The backend 'local' takes no options but {' and '.join(_OPTIONS)}, not {name[:80]!r}")
        given.setdefault(name, []).append(value)
    default, limit = (parse_rules(given[name]) if name in given else None for name in _OPTIONS)
    if default and limit is not None and not covers(limit, default):
        raise InvalidError("network_default allows more than network_limit")
    return Policy(limit if default is None else default, limit)


def job_rules(asked: Rules | None, queue: Queue) -> Rules | None:
    default, limit = policy_of(queue)
    if asked and limit is not None and not covers(limit, asked):
        raise RefusedError(
            f"The job's Network is more than queue {queue.name!r} allows: {'; '.join(format_rules(limit))}"
        )
    return default if asked is None else asked


def check_delegation(spec: JobSpec, rules: Rules) -> None:
    """Of a job that has a network of its own."""
    if spec.delegation and not rules:
        raise InvalidError("A job with delegation needs a Network rule that lets it reach this server")


def default_rules(spec: JobSpec, queue: Queue) -> Rules | None:
    """Those that the job gets from its queue."""
    return policy_of(queue).default if spec.network is None else None


def staging_rules(asked: Rules | None, queue: Queue) -> Rules | None:
    """Only a queue's policy binds transfers."""
    default, limit = policy_of(queue)
    return limit if limit is not None or default is None else default + (asked or ())
