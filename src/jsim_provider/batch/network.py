"""Network rules as text, and a queue's policy on them."""

import re
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from itertools import chain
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
    """Read rules such as `192.0.2.0/24 tcp 80,8000-8099`. `none` gives no rules, which allows nothing."""
    given = list(texts)
    rules = tuple(_parse_rule(text) for text in given if text.strip().lower() != _NOTHING)
    if rules and len(rules) < len(given):
        raise InvalidError(f"The network rule {_NOTHING!r} allows nothing, so it can't stand beside other rules")
    return rules


def _parse_rule(text: str) -> NetworkRule:
    netmasks: list[str] = []
    ports: list[tuple[int, int]] = []
    protocols: list[Any] = []
    for word in text.lower().replace(",", " ").split() or [""]:
        span = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", word)
        if word in get_args(Protocol):
            protocols.append(word)
        elif span:
            ports.append((int(span[1]), int(span[2] or span[1])))
        else:
            try:
                netmasks.append(PARSERS["netmask"](word))
            except ValueError:
                raise InvalidError(
                    f"{word[:80]!r} is no netmask, port or protocol; write a rule like '192.0.2.0/24 tcp 80,8000-8099'"
                ) from None
    rule = NetworkRule(tuple(netmasks), tuple(ports), tuple(protocols))
    check_rule(rule)
    return rule


def check_rule(rule: NetworkRule) -> None:
    """Raise InvalidError for a rule that no firewall could apply, however it was made."""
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
    """Texts that `parse_rules` reads back as rules with the same effect."""
    if not rules:
        return [_NOTHING]
    texts = []
    for rule in rules:
        ports = [format_ports(first, last) for first, last in rule.ports]
        words = [*rule.netmasks, *rule.protocols, *ports]
        texts.append(" ".join(words or _EVERYWHERE))
    return texts


def format_ports(first: int, last: int) -> str:
    """A range as `8000-8099`, or as one number if it is one port."""
    if first == last:
        return str(first)
    return f"{first}-{last}"


class Opening(NamedTuple):
    """A part of a rule, with nothing left implied."""

    network: IPv4Network | IPv6Network
    protocol: Protocol
    ports: tuple[tuple[int, int], ...]

    def reaches(self, other: "Opening") -> bool:
        """Whether this takes in the other's protocol and addresses, whatever the ports.

        The host's loopback is open only to a netmask that lies within it.
        """
        ours = self.network
        theirs = other.network
        alike = (self.protocol, ours.version, ours.is_loopback) == (other.protocol, theirs.version, theirs.is_loopback)
        return alike and theirs.network_address in ours and theirs.prefixlen >= ours.prefixlen


def openings(rules: Rules) -> Iterator[Opening]:
    """The rules spelled out: one opening for each of a rule's networks and protocols."""
    for rule in rules:
        for netmask in rule.netmasks or _EVERYWHERE:
            for protocol in _protocols(rule):
                yield Opening(ip_network(netmask, strict=False), protocol, rule.ports or _EVERY_PORT)


def _protocols(rule: NetworkRule) -> tuple[Protocol, ...]:
    if rule.protocols:
        return rule.protocols
    if rule.ports:
        return ("tcp", "udp")
    return get_args(Protocol)


def covers(limit: Rules, wanted: Rules) -> bool:
    """Whether `limit` allows all that `wanted` does. Its rules add up for ports, but not for addresses."""
    allowed = list(openings(limit))
    for opening in openings(wanted):
        spans = sorted(chain.from_iterable(each.ports for each in allowed if each.reaches(opening)))
        if spans and opening.protocol == "icmp":  # which has no ports
            continue
        if any(_first_closed_port(first, spans) <= last for first, last in opening.ports):
            return False
    return True


def _first_closed_port(port: int, sorted_spans: list[tuple[int, int]]) -> int:
    """The lowest port from this one up that lies in none of the spans."""
    for low, high in sorted_spans:
        if low <= port <= high:
            port = high + 1
    return port


def permits_tcp(rules: Rules, host: str, port: int) -> bool:
    """Whether the rules allow a TCP connection to this port. `host` is an address, not a name."""
    address = ip_address(host.partition("%")[0])
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_unspecified:  # connecting to it reaches loopback
        return False
    connection = NetworkRule(netmasks=(str(address),), ports=((port, port),), protocols=("tcp",))
    return covers(rules, (connection,))


class Policy(NamedTuple):
    """The firewall that a queue gives its jobs, and the most that one may ask for. None is no firewall."""

    default: Rules | None = None  # for a job that names none
    limit: Rules | None = None


def policy_of(queue: Queue) -> Policy:
    """The policy in a local queue's backend options; other queues have none. Raises InvalidError for bad options."""
    if not (queue.backend_options and queue.is_local):
        return Policy()
    given: dict[str, list[str]] = {}
    for option in queue.backend_options:
        name, _, value = option.partition("=")
        if name not in _OPTIONS:
            raise InvalidError(f"The backend 'local' takes no options but {' and '.join(_OPTIONS)}, not {name[:80]!r}")
        given.setdefault(name, []).append(value)
    rules = {name: parse_rules(given[name]) for name in _OPTIONS if name in given}
    default = rules.get("network_default")
    limit = rules.get("network_limit")
    if default and limit is not None and not covers(limit, default):
        raise InvalidError("network_default allows more than network_limit")
    if default is None:
        return Policy(default=limit, limit=limit)
    return Policy(default, limit)


def job_rules(asked: Rules | None, queue: Queue) -> Rules | None:
    """The firewall that a job runs behind, or None for none. Raises RefusedError past the queue's limit."""
    default, limit = policy_of(queue)
    if asked and limit is not None and not covers(limit, asked):
        raise RefusedError(
            f"The job's Network is more than queue {queue.name!r} allows: {'; '.join(format_rules(limit))}"
        )
    if asked is None:
        return default
    return asked


def check_delegation(spec: JobSpec, rules: Rules) -> None:
    """Refuse a job with a network of its own that asks to call this server, but may connect to nothing."""
    if spec.delegation and not rules:
        raise InvalidError("A job with delegation needs a Network rule that lets it reach this server")


def default_rules(spec: JobSpec, queue: Queue) -> Rules | None:
    """The rules that the job gets from its queue; None if it has its own, or the queue has none."""
    if spec.network is not None:
        return None
    return policy_of(queue).default


def staging_rules(asked: Rules | None, queue: Queue) -> Rules | None:
    """Where the job's transfers may connect, or None for anywhere. Only a queue's policy binds transfers."""
    default, limit = policy_of(queue)
    if limit is not None:
        return limit
    if default is None:
        return None
    return default + (asked or ())
