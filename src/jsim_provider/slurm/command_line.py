"""Reading the command line of a command other than sbatch."""

import os
import pwd
import sys
import textwrap
from collections.abc import Callable, Iterable
from typing import Any

from jsim_provider.errors import InvalidError
from jsim_provider.languages.sbatch.syntax import Given, Option, Syntax, Takes
from jsim_provider.languages.sbatch.values import this_cluster

CLUSTERS = Option("clusters", "M", this_cluster)

Values = dict[str, Any]  # by the long names of the options that were given


def flag(name: str, letter: str | None = None) -> Option:
    """An option with no value."""
    return Option(name, letter, lambda text: True, Takes.NOTHING)


def listing(name: str, letter: str | None = None, read: Callable[[str], Any] = str) -> Option:
    """An option whose value is a list with commas."""
    return Option(name, letter, lambda text: [read(each) for each in text.split(",") if each])


def user_name(text: str) -> str:
    """Of a user who is given by name or number."""
    try:
        if text.isdecimal():
            return pwd.getpwuid(int(text)).pw_name
    except (KeyError, OverflowError):
        raise InvalidError(f"Invalid user: {text[:80]}") from None
    return text


class CommandLine:
    """A command's options, and the variables that stand for some of them. An option that is not here is refused."""

    def __init__(self, usage: str, options: Iterable[Option], variables: dict[str, str] | None = None) -> None:
        """`usage` begins with the command's name. `variables` gives the long name of each variable's option."""
        self._usage = usage
        self._options = {option.name: option for option in (*options, flag("help"), flag("usage"))}
        self._variables = variables or {}
        self._syntax = Syntax(usage.split()[0], self._options.values())

    def split(self, words: list[str], *, stops_at_operand: bool = False) -> tuple[list[Given], list[str]]:
        """The options, after those of the variables, and the other words. Exits after `--help`."""
        given = [
            Given(self._options[name], os.environ[variable])
            for variable, name in self._variables.items()
            if os.environ.get(variable)
        ]
        operands = []
        while words:
            more, words = self._syntax.split(words)
            given += more
            if stops_at_operand:
                operands = words
                break
            operands += words[:1]
            words = words[1:]
        if any(each.option.name in ("help", "usage") for each in given):
            print(self._help())
            sys.exit(0)
        return given, operands

    def read(self, words: list[str], *, adding_up: Iterable[str] = ()) -> tuple[Values, list[str]]:
        """The options' values, and the other words. A later option replaces an earlier one, unless its lists add up."""
        given, operands = self.split(words)
        values: Values = {}
        for each in given:
            name = each.option.name
            if name in adding_up:
                values.setdefault(name, []).extend(each.value())
            else:
                values[name] = each.value()
        return values, operands

    def _help(self) -> str:
        forms = sorted(_form(option) for option in self._options.values() if not option.refusal)
        listed = textwrap.fill(" ".join(forms), 100, break_on_hyphens=False)
        return f"Usage: {self._usage}\n\nThis is jsim's, with these of Slurm's options:\n\n{listed}"


def _form(option: Option) -> str:
    form = f"--{option.name}"
    if option.takes is Takes.VALUE:
        form += "="
    if option.letter:
        form += f"|-{option.letter}"
    return form
