"""Whether a host meets a job's requirements, and which of several hosts suits it best."""

import math
import operator
from collections.abc import Iterable, Iterator
from enum import IntEnum
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from msgspec import Struct

from jsim_provider.batch.classad import VARYING, Value, evaluate, truth
from jsim_provider.batch.expressions import Attribute, Call, Constant, Expression, in_words, parts_of
from jsim_provider.batch.requirements import Bound, Demand, Requirements, Span
from jsim_provider.batch.spec import JobSpec


class Amount(Struct, frozen=True):
    """How much of a resource a host has, and how much of that is unused at the moment."""

    total: float
    free: float


class HostFacts(Struct, frozen=True, kw_only=True):
    """A host at one moment. A job that asks about a fact that is None never runs there."""

    name: str
    aliases: tuple[str, ...] = ()
    operating_system: str | None = None  # as uname gives these three
    operating_system_version: str | None = None
    architecture: str | None = None
    cpus: int | None = None
    cpu_hertz: float | None = None
    physical_memory: Amount | None = None  # bytes
    virtual_memory: Amount | None = None
    disk: Amount | None = None  # where the sandboxes are
    bandwidth: Amount | None = None  # bits a second
    uptime_seconds: float | None = None
    idle_percentage: float | None = None
    load_average: float | None = None
    file_systems: tuple[tuple[str, Amount], ...] = ()
    volumes: tuple[str, ...] = ()
    scheduler: str | None = None
    attributes: tuple[tuple[str, bool | int | float | str], ...] = ()  # the site's own, for JDML


class Fit(IntEnum):
    """How well a host suits a job, worst first. NOT_NOW fails only on facts that change, so the job may wait."""

    NEVER = 0
    NOT_NOW = 1
    YES = 2


class Verdict(NamedTuple):
    """A fit, with the sentence that explains it to the job's owner."""

    fit: Fit
    reason: str


_MET = Verdict(Fit.YES, "the host meets the job's requirements")
# By the side of a span, and whether its bound is exclusive.
_RELATIONS = {
    ("lower", False): ("at least", operator.ge),
    ("lower", True): ("over", operator.gt),
    ("upper", False): ("at most", operator.le),
    ("upper", True): ("under", operator.lt),
}
_ARCHITECTURES = {
    "x86": ("i?86", "x86*", "amd64"),
    "x86_32": ("i?86",),
    "x86_64": ("amd64",),
    "arm": ("arm*", "aarch64"),
    "powerpc": ("ppc*",),
    "sparc": ("sparc*",),
    "mips": ("mips*",),
    "parisc": ("parisc*",),
}


def judge(spec: JobSpec, host: HostFacts, now: float) -> Verdict:
    """The worst that any requirement says of the host. CPUs and memory_bytes are the scheduler's to count."""
    if spec.requirements is None:
        return _MET
    return min(_verdicts(spec.requirements, host, now), key=lambda verdict: verdict.fit, default=_MET)


def rank_hosts(spec: JobSpec, hosts: Iterable[HostFacts], now: float) -> list[HostFacts]:
    """The hosts that can run the job now, best first: by Rank, then hinted volumes, then hinted scheduler."""
    fitting = [host for host in hosts if judge(spec, host, now).fit is Fit.YES]
    return sorted(fitting, key=lambda host: merit(spec, host, now), reverse=True)


def merit(spec: JobSpec, host: HostFacts, now: float) -> tuple[float, int, bool]:
    """How much the job prefers a host: the higher, the better."""
    wanted = spec.requirements or Requirements()
    files_nearby = sum(len(volume.files) or 1 for volume in wanted.volumes if volume.id in host.volumes)
    has_scheduler = wanted.scheduler is not None and wanted.scheduler.lower() == (host.scheduler or "").lower()
    return _rank(wanted, host, now), files_nearby, has_scheduler


def _rank(wanted: Requirements, host: HostFacts, now: float) -> float:
    """A Rank that is absent, or is not a number, counts as 0."""
    if wanted.rank is None:
        return 0
    rank = evaluate(wanted.rank, _attributes(host, now))
    if isinstance(rank, int | float) and not math.isnan(rank):
        return rank
    return 0


def _verdicts(wanted: Requirements, host: HostFacts, now: float) -> Iterator[Verdict]:
    if wanted.candidate_hosts and not _any_match(wanted.candidate_hosts, host.name, *host.aliases):
        yield Verdict(Fit.NEVER, f"{host.name} is not among CandidateHosts {', '.join(wanted.candidate_hosts)}")
    if wanted.excluded_hosts and not _names_of(host).isdisjoint(map(str.lower, wanted.excluded_hosts)):
        yield Verdict(Fit.NEVER, f"{host.name} is among the hosts that the job excludes")
    version = wanted.operating_system_version
    architecture = wanted.architecture
    for term, asked, patterns, actual in (
        ("OperatingSystemName", wanted.operating_system, (wanted.operating_system or "",), host.operating_system),
        ("OperatingSystemVersion", version, version_patterns(version or ""), host.operating_system_version),
        ("CPUArchitectureName", architecture, architecture_patterns(architecture or ""), host.architecture),
    ):
        if asked is not None and (actual is None or not _any_match(patterns, actual)):
            yield Verdict(Fit.NEVER, f"{term} must be {asked}, and {host.name} has {actual or 'none known'}")
    for demand in wanted.demands:
        yield _judge_demand(demand, host, wanted.host_count)
    if wanted.condition is not None:
        yield from _judge_condition(wanted.condition, host, now)


def version_patterns(version: str) -> tuple[str, ...]:
    """Of the kernel releases that count as this version: 6.1 is also 6.1.12, but not 6.10."""
    return version, f"{version}[!0-9]*"


def architecture_patterns(architecture: str) -> tuple[str, ...]:
    """Of the machines, as uname calls them, that one of JSDL's names stands for."""
    return architecture, *_ARCHITECTURES.get(architecture, ())


def _names_of(host: HostFacts) -> set[str]:
    names = {name.lower() for name in (host.name, *host.aliases)}
    return names | {name.partition(".")[0] for name in names}


def _any_match(patterns: Iterable[str], *names: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns for name in names)


def _judge_demand(demand: Demand, host: HostFacts, host_count: int) -> Verdict:
    term: str = demand.quantity
    if demand.file_system:
        term += f" of {demand.file_system}"
    amount = _amount(demand, host)
    if amount is None:
        return Verdict(Fit.NEVER, f"the {term} of {host.name} is not known")
    if isinstance(amount, Amount) and demand.quantity.startswith("Total"):
        amount = Amount(amount.total * host_count, amount.free * host_count)
    verdicts = (_judge_span(span, amount, term=term, host=host.name) for span in demand.spans)
    return max(verdicts, key=lambda verdict: verdict.fit, default=_MET)


def _amount(demand: Demand, host: HostFacts) -> Amount | float | None:
    """What the host has of the demand's quantity. A bare number is a quantity that changes and has no total."""
    speed = None
    if host.cpu_hertz is not None:
        speed = Amount(total=host.cpu_hertz, free=host.cpu_hertz)
    disk = host.disk
    if demand.file_system:
        disk = dict(host.file_systems).get(demand.file_system)
    amounts: dict[str, Amount | float | None] = {
        "CPUSpeed": speed,
        "NetworkBandwidth": host.bandwidth,
        "PhysicalMemory": host.physical_memory,
        "VirtualMemory": host.virtual_memory,
        "DiskSpace": disk,
        "Uptime": host.uptime_seconds,
        "IdlePercentage": host.idle_percentage,
    }
    return amounts[demand.quantity.removeprefix("Individual").removeprefix("Total")]


class _Check(NamedTuple):
    """One figure of a host that a bound applies to."""

    subject: str
    actual: float
    share: float  # of the bound
    fit_if_unmet: Fit


def _checks(bound: Bound, amount: Amount | float, term: str) -> Iterator[_Check]:
    """A total never changes, so a job does not wait for it. It does wait for what is free, and for a bare number."""
    if isinstance(amount, Amount):
        yield _Check(term, amount.total, share=1, fit_if_unmet=Fit.NEVER)
        if bound.tolerance is not None:
            yield _Check(f"free {term}", amount.free, share=bound.tolerance, fit_if_unmet=Fit.NOT_NOW)
    elif bound.tolerance is None:
        yield _Check(term, amount, share=1, fit_if_unmet=Fit.NOT_NOW)
    else:
        yield _Check(term, amount, share=bound.tolerance, fit_if_unmet=Fit.NOT_NOW)


def _judge_span(span: Span, amount: Amount | float, *, term: str, host: str) -> Verdict:
    verdicts = [_MET]
    for side, bound in (("lower", span.lower), ("upper", span.upper)):
        if bound is None:
            continue
        relation, holds = _RELATIONS[side, bound.exclusive]
        for check in _checks(bound, amount, term):
            limit = (bound.value - (span.epsilon or 0)) * check.share
            if math.isclose(check.actual, limit, rel_tol=1e-15):
                is_met = not bound.exclusive
            else:
                is_met = holds(check.actual, limit)
            if not is_met:
                reason = f"{check.subject} must be {relation} {limit:,.15g}, and {host} has {check.actual:,.15g}"
                verdicts.append(Verdict(check.fit_if_unmet, reason))
    return min(verdicts, key=lambda verdict: verdict.fit)


def _judge_condition(condition: Expression, host: HostFacts, now: float) -> Iterator[Verdict]:
    attributes = _attributes(host, now)
    lasting = attributes | {name: VARYING for name in _changing(host, now) if attributes[name] is not None}
    for clause in _clauses(condition):
        if truth(evaluate(clause, attributes)) is not True:
            fit = Fit.NEVER
            if evaluate(clause, lasting) is VARYING:
                fit = Fit.NOT_NOW
            named = dict.fromkeys(part for part in parts_of(clause) if isinstance(part, Attribute))
            facts = "".join(f"; {each.name} is {_shown(evaluate(each, attributes))}" for each in named)
            yield Verdict(fit, f"Requirements {in_words(clause)} is not true on {host.name}{facts}")


def _shown(value: Value) -> str:
    if isinstance(value, int | float | str):
        return in_words(Constant(value))
    return in_words(Constant(None))


def _clauses(condition: Expression) -> Iterator[Expression]:
    if isinstance(condition, Call) and condition.function == "&&":
        for argument in condition.arguments:
            yield from _clauses(argument)
    else:
        yield condition


def _mebibytes(amount: Amount | None, part: Literal["total", "free"]) -> int | None:
    if amount is None:
        return None
    return int(getattr(amount, part)) >> 20


def _changing(host: HostFacts, now: float) -> dict[str, Value]:
    return {
        "currenttime": int(now),
        "freememory": _mebibytes(host.physical_memory, "free"),
        "freevirtualmemory": _mebibytes(host.virtual_memory, "free"),
        "freedisk": _mebibytes(host.disk, "free"),
        "uptime": host.uptime_seconds,
        "idlepercentage": host.idle_percentage,
        "loadavg": host.load_average,
    }


def _attributes(host: HostFacts, now: float) -> dict[str, Value]:
    return {
        **{name.lower(): value for name, value in host.attributes},
        "machine": host.name,
        "opsys": host.operating_system,
        "opsysversion": host.operating_system_version,
        "arch": host.architecture,
        "cpus": host.cpus,
        "memory": _mebibytes(host.physical_memory, "total"),
        "virtualmemory": _mebibytes(host.virtual_memory, "total"),
        "disk": _mebibytes(host.disk, "total"),
        **_changing(host, now),
    }
