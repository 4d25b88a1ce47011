"""JSDL's RangeValue, with the tolerance of XtreemOS."""

import math

from jsim_provider.batch.requirements import Bound, Span
from jsim_provider.batch.values import PARSERS
from jsim_provider.languages.jsdl.section import Leaf, Section, attribute
from jsim_provider.languages.reading import Element, invalid, local_name, parsed, text_of

_WITHOUT_FREE_AMOUNT = ("count", "cputime")


def read_spans(section: Section, demand: int | None = None) -> tuple[Span, ...]:
    """The alternatives of a range, of which there is at least one. A bare number is an exact value.

    `demand` is the index that the spans will have among the spec's demands, if they go there.
    """
    spans: list[Span] = []

    def bound(leaf: Leaf) -> Bound:
        value = leaf.value
        if demand is not None:
            value = section.take(leaf, demand, len(spans))
        exclusive = bool(attribute(leaf.element, "exclusiveBound", "boolean"))
        return Bound(value, exclusive, _tolerance(section, leaf.element))

    for leaf in section.all("UpperBoundedRange"):
        spans.append(Span(upper=bound(leaf)))
    for leaf in section.all("LowerBoundedRange"):
        spans.append(Span(lower=bound(leaf)))
    for leaf in section.all("Exact"):
        spans.append(Span(lower=bound(leaf), epsilon=attribute(leaf.element, "epsilon", "amount") or 0.0))
    for both in section.sections("Range"):
        lower = next(map(bound, both.all("LowerBound")), None)
        upper = next(map(bound, both.all("UpperBound")), None)
        if lower is None and upper is None:
            raise invalid(both.element, "needs a LowerBound or an UpperBound")
        if lower and upper and lower.value > upper.value:
            raise invalid(both.element, "has its LowerBound above its UpperBound")
        spans.append(Span(lower, upper))
    if spans:
        return tuple(spans)
    if len(section.element) or not text_of(section.element):
        raise invalid(section.element, "needs Exact, LowerBoundedRange, UpperBoundedRange or Range")
    value = parsed(PARSERS["amount"], text_of(section.element), section.element)
    return (Span(Bound(value, tolerance=_tolerance(section, section.element)), epsilon=0.0),)


def least_whole(spans: tuple[Span, ...], floor: int) -> int | None:
    """The smallest whole number in the spans that is not below the floor."""
    candidates = ((max(floor, _bottom(span)), span) for span in spans)
    return min((number for number, span in candidates if number <= _top(span, whole=True)), default=None)


def greatest(spans: tuple[Span, ...], *, whole: bool) -> float:
    """The top of the highest span, which may be infinite. With `whole`, the greatest whole number within it."""
    return max(_top(span, whole=whole) for span in spans)


def _bottom(span: Span) -> int:
    if span.lower is None:
        return 0
    value = span.lower.value - (span.epsilon or 0)
    if span.lower.exclusive:
        return math.floor(value) + 1
    return math.ceil(value)


def _top(span: Span, *, whole: bool) -> float:
    if span.lower is not None and span.epsilon is not None:
        value = span.lower.value + span.epsilon
        exclusive = False
    elif span.upper is not None:
        value = span.upper.value
        exclusive = span.upper.exclusive
    else:
        return math.inf
    if not whole or math.isinf(value):
        return value
    if exclusive:
        return math.ceil(value) - 1
    return math.floor(value)


def _tolerance(section: Section, bound: Element) -> float | None:
    for element in (bound, section.element):
        for name in ("tolerance", "dynamic-epsilon"):
            tolerance: float | None = attribute(element, name, "fraction")
            if tolerance is not None:
                if local_name(section.element).lower().endswith(_WITHOUT_FREE_AMOUNT):
                    raise invalid(section.element, f"has no free amount for a {name} to apply to")
                return tolerance
    return None
