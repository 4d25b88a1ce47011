"""The functions of a sweep: Values, LoopInteger and LoopDouble."""

from decimal import Decimal

from jsim_provider.batch.admission import MAX_ARRAY_JOBS
from jsim_provider.batch.sweep import Loop, Values
from jsim_provider.batch.values import PARSERS
from jsim_provider.languages.jsdl.section import Section, attribute
from jsim_provider.languages.reading import invalid, parsed, text_of

TOO_MANY_JOBS = f"makes more than {MAX_ARRAY_JOBS:,} jobs"


def read_values(assignment: Section) -> Values | Loop:
    """The values that an Assignment steps through, of which there is at least one. A loop is not spelled out."""
    functions = assignment.sections("Values") + assignment.sections("LoopInteger") + assignment.sections("LoopDouble")
    if len(functions) != 1:
        raise invalid(assignment.element, "needs exactly one of Values, LoopInteger and LoopDouble")
    function = functions[0]
    values: Values | Loop
    if function.kind == "Values":
        values = Values(tuple([text_of(leaf.element) for leaf in function.all("Value")]))
    else:
        values = _loop(function, real=bool(assignment.all("LoopDouble")))
    if not values.count:
        raise invalid(function.element, "gives no values")
    return values


def _loop(loop: Section, *, real: bool) -> Loop:
    type = "integer"
    if real:
        type = "real"
    start = attribute(loop.element, "start", type, required=True)
    end = attribute(loop.element, "end", type, required=True)
    step = attribute(loop.element, "step", type, required=real)
    if step == 0:
        raise invalid(loop.element, "cannot have a step of 0")
    step = step or 1

    def steps_to(number: float) -> Decimal:
        return (Decimal(repr(number)) - Decimal(repr(start))) / Decimal(repr(step))

    if steps_to(end) < 0:
        raise invalid(loop.element, f"never gets from {start} to {end} in steps of {step}")
    length = int(steps_to(end)) + 1
    skipped = set()
    for leaf in loop.all("Exception"):
        steps = steps_to(parsed(PARSERS[type], leaf.value, leaf.element))
        if steps == int(steps) and 0 <= steps < length:
            skipped.add(int(steps))
        else:
            loop.reading.warn(leaf.element, f"the Exception {leaf.value} is not a value of the loop")
    if length - len(skipped) > MAX_ARRAY_JOBS:
        raise invalid(loop.element, TOO_MANY_JOBS)
    return Loop(start=start, step=step, length=length, skipped=tuple(sorted(skipped)), real=real)
