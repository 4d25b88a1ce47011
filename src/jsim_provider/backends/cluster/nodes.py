"""A cluster's nodes, and which of them suit a job. It does no I/O."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from jsim_provider.batch.matching import Amount, Fit, HostFacts, judge, rank_hosts
from jsim_provider.batch.spec import JobSpec

DEFAULT_QUEUE = ""  # in `Node.queues`, for the one that takes jobs which name none
_MOST_REASONS = 3
_MULTIPLES = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


class Node(NamedTuple):
    """A host that runs a cluster's jobs, as the cluster last described it."""

    cluster: str  # the backend's name
    facts: HostFacts
    facts_at: float
    idle_cpus: int
    queues: frozenset[str] = frozenset()  # the cluster's own
    groups: frozenset[str] = frozenset()  # of hosts
    problem: str | None = None  # the cluster's word for why it takes no jobs
    is_private: bool = False  # the cluster shows it only to its administrators

    @property
    def name(self) -> str:
        """As the cluster knows it."""
        return self.facts.name


class NodeChoice(NamedTuple):
    """Where a job may run, by the nodes' names."""

    suitable: list[str]  # best first
    preferred: list[str]  # the best that have room just now; none if the job has no preference
    everywhere: list[str]  # all of the cluster's

    def other_than(self, names: Sequence[str]) -> list[str]:
        """The rest of the cluster."""
        chosen = set(names)
        return [name for name in self.everywhere if name not in chosen]


def number_in(text: str | None) -> float | None:
    """A figure such as 0.25 or 7.5G. None for what a cluster prints when it does not know."""
    match = re.fullmatch(r"\*?(\d+(?:\.\d*)?)([KMGT]?)\*?", text or "")
    if match is None:
        return None
    return float(match[1]) * _MULTIPLES[match[2]]


def amount(total: float | None, free: float | None, *, unit: int = 1) -> Amount | None:
    """From a cluster's figures. If it does not say what is free, nothing is."""
    if total is None:
        return None
    return Amount(total * unit, min(free or 0, total) * unit)


def has_say_in_nodes(spec: JobSpec) -> bool:
    """Whether the job rules out some hosts, or prefers some."""
    wanted = spec.requirements
    return wanted is not None and (wanted.rules_out_hosts or wanted.rank is not None)


def choose(spec: JobSpec, jobs: int, offered: Sequence[Node], everywhere: Sequence[Node], now: float) -> NodeChoice:
    """For so many jobs of one description, among the nodes that their queue offers."""
    by_name = {node.name: node for node in offered}
    suitable = [by_name[facts.name] for facts in rank_hosts(spec, [node.facts for node in offered], now)]
    preferred: list[str] = []
    if spec.requirements and spec.requirements.rank is not None:
        preferred = _first_with_room(suitable, cpus=spec.cpus // spec.host_count, places=jobs * spec.host_count)
    if len(preferred) < spec.host_count:
        preferred = []
    return NodeChoice([node.name for node in suitable], preferred, [node.name for node in everywhere])


def _first_with_room(nodes: Sequence[Node], *, cpus: int, places: int) -> list[str]:
    """As many as it takes to have so many places of so many CPUs. None if all of them fall short."""
    names = []
    for node in nodes:
        room = node.idle_cpus // max(cpus, 1)
        if room and not node.problem:
            names.append(node.name)
            places -= room
        if places <= 0:
            return names
    return []


def shortage(spec: JobSpec, offered: Sequence[Node], now: float, *, at_least: Fit) -> str | None:
    """Why too few of the nodes suit the job so well. None if enough do."""
    missing = spec.host_count
    reasons = []
    for node in offered:
        verdict = judge(spec, node.facts, now)
        # A node that is down may not have said what it is.
        may_come_to_fit = node.problem is not None and at_least is Fit.NOT_NOW
        if verdict.fit >= at_least or may_come_to_fit:
            missing -= 1
        elif not node.is_private:
            reasons.append(verdict.reason)
        if not missing:
            return None
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS:] = [f"and {len(reasons) - _MOST_REASONS} more nodes fall short"]
    return "; ".join(reasons) or "too few of the queue's nodes suit it"
