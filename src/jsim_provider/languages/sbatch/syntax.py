"""Command lines as Slurm's commands read them, which is by the rules of getopt_long(3)."""

from collections import deque
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Any, NamedTuple

from jsim_provider.errors import InvalidError


class Takes(Enum):
    """Whether an option has a value."""

    VALUE = auto()
    OPTIONAL_VALUE = auto()  # only joined to the option, as in --nice=5
    NOTHING = auto()


class Option(NamedTuple):
    """An option of a command. One that has a `refusal` is known, but can't be followed."""

    name: str
    letter: str | None = None
    read: Callable[[str], Any] = str  # raises InvalidError
    takes: Takes = Takes.VALUE
    refusal: str | None = None


class Given(NamedTuple):
    """One use of an option. The text is empty if it came with no value."""

    option: Option
    text: str

    def value(self) -> Any:
        """What the option's reader makes of the text. Raises InvalidError, which names the option."""
        if self.option.refusal:
            raise InvalidError(f"--{self.option.name} can't be applied: {self.option.refusal}")
        try:
            return self.option.read(self.text)
        except InvalidError as error:
            raise InvalidError(f"--{self.option.name}: {error}") from None


class Syntax:
    """The options of one command."""

    def __init__(self, command: str, options: Iterable[Option]) -> None:
        self._command = command
        self._by_name = {option.name: option for option in options}
        self._by_letter = {option.letter: option for option in self._by_name.values() if option.letter}

    def split(self, words: Iterable[str]) -> tuple[list[Given], list[str]]:
        """The options up to `--` or the first other word, and the words from there on. Raises InvalidError."""
        remaining = deque(words)
        given = []
        while remaining and remaining[0].startswith("-") and remaining[0] != "-":
            if remaining[0] == "--":
                remaining.popleft()
                break
            given.append(self._take(remaining))
        return given, list(remaining)

    def _take(self, remaining: deque[str]) -> Given:
        if remaining[0].startswith("--"):
            option, joined = self._long_option(remaining.popleft())
        else:
            option, joined = self._short_option(remaining)
        if option.takes is Takes.NOTHING and joined is not None:
            raise InvalidError(f"--{option.name} takes no value")
        if option.takes is not Takes.VALUE or joined is not None:
            return Given(option, joined or "")
        if not remaining:
            raise InvalidError(f"--{option.name} has no value")
        return Given(option, remaining.popleft())

    def _long_option(self, word: str) -> tuple[Option, str | None]:
        name, equals, joined = word[2:].partition("=")
        if not equals:
            return self._named(name), None
        return self._named(name), joined

    def _short_option(self, remaining: deque[str]) -> tuple[Option, str | None]:
        word = remaining.popleft()
        if word[1] not in self._by_letter:
            raise InvalidError(f"{word[:80]!r} is not an option of {self._command}")
        option = self._by_letter[word[1]]
        rest = word[2:]
        if rest and option.takes is Takes.NOTHING:  # more letters follow, as in -HQ
            remaining.appendleft(f"-{rest}")
            return option, None
        return option, rest or None

    def _named(self, name: str) -> Option:
        """A name may be cut short, as long as no other begins the same way."""
        if name in self._by_name:
            return self._by_name[name]
        candidates = [each for each in self._by_name if each.startswith(name)]
        if len(candidates) == 1:
            return self._by_name[candidates[0]]
        if name and candidates:
            raise InvalidError(f"--{name} could be any of {', '.join(f'--{each}' for each in candidates)}")
        from jsim_provider.languages.terms import suggestion  # slow to import

        hint = suggestion(name, self._by_name)
        raise InvalidError(f"{'--' + name[:80]!r} is not an option of {self._command}{hint}")
