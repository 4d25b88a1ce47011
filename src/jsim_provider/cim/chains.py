"""Columns that are read in steps, so that a function which writes a whole row takes each shared step once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Step = str | Callable[[Any], Any]  # the name of an attribute, or a function
Steps = tuple[Step, ...]


def chain(*steps: Step) -> Callable[[Any], Any]:
    """A column that takes each step from what the one before gave. It is NULL as soon as a step gives None."""
    source = _Source()
    source.read({"value": steps}, default=None)
    column = source.compiled("value")
    column.chained_steps = steps  # type: ignore[attr-defined]
    return column


def followed_by(column: Callable[[Any], Any], last: Step) -> Steps:
    """The steps of any column, chain or not, and then one more."""
    return (*getattr(column, "chained_steps", [column]), last)


def row_writer(parts: Iterable[str | Steps]) -> Callable[[Any], str]:
    """A function that joins fixed texts and those that steps make of a row. Steps that meet None make no text."""
    source = _Source()
    names = []
    wanted = {}
    for number, part in enumerate(parts):
        if isinstance(part, str):
            names.append(source.name_for(part))
        else:
            names.append(f"text{number}")
            wanted[f"text{number}"] = part
    source.read(wanted, default="")
    fields = "".join(f"{{{name}}}" for name in names)
    return source.compiled(f"f'{fields}'")


class _Source:
    """The text of a function of `row`. It holds only names, and a loop over the steps would take twice as long."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._given: dict[str, Any] = {}

    def name_for(self, value: object) -> str:
        name = f"given{len(self._given)}"
        self._given[name] = value
        return name

    def read(self, wanted: dict[str, Steps], default: str | None) -> None:
        """Set each of these variables to the end of its steps, or to the default if one before the last gives None."""
        self._lines += [f"    {variable} = {default!r}" for variable in wanted]
        self._lines += self._statements("row", wanted, depth=1)

    def _statements(self, subject: str, wanted: dict[str, Steps], depth: int) -> Iterator[str]:
        indent = "    " * depth
        by_first_step: defaultdict[Step, dict[str, Steps]] = defaultdict(dict)
        for variable, steps in wanted.items():
            if len(steps) == 1:
                yield f"{indent}{variable} = {self._expression(subject, steps[0])}"
            else:
                by_first_step[steps[0]][variable] = steps[1:]
        for step, remaining in by_first_step.items():
            found = f"found{depth}"
            yield f"{indent}{found} = {self._expression(subject, step)}"
            yield f"{indent}if {found} is not None:"
            yield from self._statements(found, remaining, depth + 1)

    def _expression(self, subject: str, step: Step) -> str:
        if not isinstance(step, str):
            return f"{self.name_for(step)}({subject})"
        if not step.isidentifier():
            raise ValueError(f"{step!r} is not the name of an attribute")
        return f"{subject}.{step}"

    def compiled(self, result: str) -> Callable[[Any], Any]:
        exec("\n".join(["def read(row):", *self._lines, f"    return {result}"]), self._given)
        function: Callable[[Any], Any] = self._given.pop("read")
        return function
