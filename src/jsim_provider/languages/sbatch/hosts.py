"""The options that choose a job's host, as requirements.

A feature, a type of GPU, a reservation and a cluster are each an attribute that is true of the hosts that stand for it.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from jsim_provider.batch.expressions import Attribute, Call, Expression
from jsim_provider.batch.requirements import Bound, Demand, Requirements, Span
from jsim_provider.errors import InvalidError
from jsim_provider.languages.sbatch.directives import Directives
from jsim_provider.languages.sbatch.options import HOST_OPTIONS, RESOURCE_OPTIONS

MAX_CONSTRAINT_WORDS = 100
_OPERATORS = {"&": "&&", ",": "&&", "|": "||"}
_BRACKETS = {"(": ")", "[": "]"}
_FEATURE = re.compile(r"([\w.:=+-]+)(?:\*1)?")  # a count above 1 is of nodes


def chooses_hosts(directives: Directives) -> bool:
    """Whether the options could rule out a host."""
    return any(option.name in directives.values for option in HOST_OPTIONS) or any(_types(directives))


def requirements_by_option(directives: Directives) -> Iterator[tuple[str, Requirements]]:
    """What each option asks of the host, with the option's name. Raises DirectiveError."""
    values = directives.values
    if "constraint" in values:
        with directives.reading("constraint"):
            condition = _constraint(values["constraint"])
        yield "constraint", Requirements(condition=condition)
    if values.get("reservation"):
        yield "reservation", _any_of(values["reservation"].split(",", MAX_CONSTRAINT_WORDS))
    if values.get("clusters"):
        yield "clusters", _any_of(values["clusters"])
    if "nodelist" in values:
        yield "nodelist", Requirements(candidate_hosts=_in_any_domain(values["nodelist"]))
    if "exclude" in values:
        yield "exclude", Requirements(excluded_hosts=tuple(values["exclude"]))
    if values.get("tmp"):
        at_least = Span(lower=Bound(values["tmp"]))
        yield "tmp", Requirements(demands=(Demand("IndividualDiskSpace", (at_least,)),))
    for name, kind in _types(directives):
        yield name, Requirements(condition=Attribute(kind))


def _any_of(attributes: list[str]) -> Requirements:
    condition: Expression = Attribute(attributes[0])
    for name in attributes[1:]:
        condition = Call("||", (condition, Attribute(name)))
    return Requirements(condition=condition)


def _types(directives: Directives) -> Iterator[tuple[str, str]]:
    """The types of the resources that are asked for, each after its option's name."""
    for option in RESOURCE_OPTIONS:
        for resource in directives.values.get(option.name, ()):
            if resource.type and resource.amount:
                yield option.name, resource.type


def together(parts: Iterable[Requirements]) -> Requirements:
    """What a host must meet to meet all of them. Only one may name candidate hosts."""
    whole = Requirements()
    for part in parts:
        condition = whole.condition or part.condition
        if whole.condition and part.condition:
            condition = Call("&&", (whole.condition, part.condition))
        whole = replace(
            whole,
            candidate_hosts=whole.candidate_hosts + part.candidate_hosts,
            excluded_hosts=whole.excluded_hosts + part.excluded_hosts,
            demands=whole.demands + part.demands,
            condition=condition,
        )
    return whole


def _in_any_domain(names: list[str]) -> tuple[str, ...]:
    return (*names, *(f"{name}.*" for name in names))


def _constraint(text: str) -> Expression:
    words = deque(re.findall(r"[&,|()\[\]]|[^&,|()\[\]\s]+", text))
    if len(words) > MAX_CONSTRAINT_WORDS:
        raise InvalidError(f"it may have at most {MAX_CONSTRAINT_WORDS} features, operators and brackets")
    expression = _chain(words)
    if expression is None or words:
        raise InvalidError(f"{text[:80]!r} is not a list of one host's features, such as intel&(a100|h100)")
    return expression


def _chain(words: deque[str]) -> Expression | None:
    """Slurm reads from left to right, with no precedence. None if the words make no sense."""
    left = _operand(words)
    while left and words and words[0] in _OPERATORS:
        operator = _OPERATORS[words.popleft()]
        right = _operand(words)
        if right is None:
            return None
        left = Call(operator, (left, right))
    return left


def _operand(words: deque[str]) -> Expression | None:
    if not words:
        return None
    word = words.popleft()
    if word in _BRACKETS:
        inner = _chain(words)
        if not words or words.popleft() != _BRACKETS[word]:
            return None
        return inner
    feature = _FEATURE.fullmatch(word)
    if feature is None:
        return None
    return Attribute(feature[1])
