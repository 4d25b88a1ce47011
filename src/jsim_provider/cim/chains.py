"""Functions that are made of steps, so that one which writes a whole row takes each shared step once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple


class Between(NamedTuple):
    """A step that writes a text or a number between two texts, which is quicker than calling a function to do so."""

    before: str
    after: str


Step = str | Between | Callable[[Any], Any]  # a string names an attribute
Steps = tuple[Step, ...]


def chain(*steps: Step, null: str | None = None) -> Callable[[Any], Any]:
    """A function that takes each step from what the one before gave. It gives `null` rather than step from None."""
    source = _Source()
    source.lines += [f"result = {source.name_for(null)}", "if row is not None:"]
    source.lines += source.statements("row", {"result": steps}, depth=1)
    function = source.compiled("result")
    function.chained_steps = steps  # type: ignore[attr-defined]
    return function


def steps_of(*functions: Callable[[Any], Any]) -> Steps:
    """Those of one function after another. A function that is no chain is one step."""
    return tuple(step for function in functions for step in getattr(function, "chained_steps", [function]))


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
    source.lines += [f"{variable} = ''" for variable in wanted]
    source.lines += source.statements("row", wanted, depth=0)
    return source.compiled(_joining(names))


def _joining(names: Iterable[str]) -> str:
    """The expression that joins the values of these variables as text."""
    fields = "".join(f"{{{name}}}" for name in names)
    return f"f'{fields}'"


class _Source:
    """The text of a function of `row`, since a loop over the steps would be far slower. It holds only names."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._given: dict[str, Any] = {}

    def name_for(self, value: object) -> str:
        name = f"given{len(self._given)}"
        self._given[name] = value
        return name

    def statements(self, subject: str, wanted: dict[str, Steps], depth: int) -> Iterator[str]:
        """They set each of these variables to the end of its steps, unless one before the last gives None."""
        indent = " " * depth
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
            yield from self.statements(found, remaining, depth + 1)

    def _expression(self, subject: str, step: Step) -> str:
        if isinstance(step, Between):
            return _joining([self.name_for(step.before), subject, self.name_for(step.after)])
        if not isinstance(step, str):
            return f"{self.name_for(step)}({subject})"
        if not step.isidentifier():
            raise ValueError(f"{step!r} is not the name of an attribute")
        return f"{subject}.{step}"

    def compiled(self, result: str) -> Callable[[Any], Any]:
        exec("\n ".join(["def read(row):", *self.lines, f"return {result}"]), self._given)
        function: Callable[[Any], Any] = self._given.pop("read")
        return function
