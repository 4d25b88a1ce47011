"""One option's value as CIM has it, to and from the form in which a JobSpec holds it."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

from jsim_provider.batch import notation
from jsim_provider.batch.checkpoints import chosen_checkpointer, chosen_period
from jsim_provider.batch.lines import Lines
from jsim_provider.batch.network import format_rules, parse_rules
from jsim_provider.batch.option_values import default_of
from jsim_provider.batch.process_settings import format_soft_limits, parse_soft_limits
from jsim_provider.batch.spec import JobSpec
from jsim_provider.cim.chains import Steps, chain
from jsim_provider.errors import InvalidError, JsimError
from jsim_provider.options.declaration import Choices, Kind, Option
from jsim_provider.options.lookup import SPEC_OPTIONS
from jsim_provider.wire.values import readable, timestamp, to_bytes, to_text

Convert = Callable[[Any], Any]


def unchanged(value: Any) -> Any:
    """For a value that is the same in CIM and in a JobSpec."""
    return value


class Conversion(NamedTuple):
    """The two directions, for a value that is not NULL. `from_cim` raises InvalidError."""

    from_cim: Convert = unchanged
    to_cim: Convert = unchanged

    def of_each(self) -> "Conversion":
        """The same, for each item of an array."""
        return Conversion(
            from_cim=lambda items: tuple(map(self.from_cim, items)),
            to_cim=lambda items: tuple(map(self.to_cim, items)),
        )


def _absolute_path(path: str) -> bytes | None:
    if path and not path.startswith("/"):
        raise InvalidError("The working directory must be an absolute path")
    return to_bytes(path) or None


def _file_name(name: str) -> bytes | None:
    return to_bytes(name) or None


def _queue_name(name: str) -> str | None:
    return readable(name) or None


def _container_type(name: str) -> str:
    return readable(name).lower().replace("cgroups", "cgroup")


def _chosen_word(choices: Choices, word: str) -> str:
    if word.lower() not in choices.words:
        raise InvalidError(f"{choices.subject} must be one of {', '.join(choices.words)}, not {word[:80]!r}")
    return word.lower()


_OS_TEXT = Conversion(to_bytes, to_text)
_BY_KIND = {
    Kind.TEXT: Conversion(readable),
    Kind.TEXTS: Conversion(readable).of_each(),
    Kind.WORDS: Conversion(readable).of_each(),
    Kind.OS_TEXT: _OS_TEXT,
    Kind.OS_TEXTS: _OS_TEXT.of_each(),
    Kind.VARIABLES: _OS_TEXT.of_each(),
    Kind.SOFT_LIMITS: Conversion(parse_soft_limits, format_soft_limits),
    Kind.JOB_IDS: Conversion(notation.parse_dependency, notation.format_dependency).of_each(),
}
# Options that have a notation of their own, by field.
NOTATIONS = {
    "working_directory": Conversion(_absolute_path, to_text),
    "stdout": Conversion(_file_name, to_text),
    "stderr": Conversion(_file_name, to_text),
    "lines": Conversion(lambda lines: Lines.of(map(to_bytes, lines))),
    "queue": Conversion(_queue_name),
    "resources": Conversion(notation.parse_resource, notation.format_resource).of_each(),
    "windows": Conversion(notation.parse_window, notation.format_window).of_each(),
    "retry_seconds": Conversion(float, round),
    "array": Conversion(notation.parse_array, notation.format_array),
    "network": Conversion(parse_rules, format_rules),
    "fault_tolerance.container": Conversion(_container_type),
    "fault_tolerance.checkpointer": Conversion(chosen_checkpointer),
    "fault_tolerance.period_seconds": Conversion(chosen_period),
}


def _conversion_for(option: Option) -> Conversion:
    if option.field in NOTATIONS:
        return NOTATIONS[option.field]
    if option.choices:
        one_word = Conversion(partial(_chosen_word, option.choices))
        if option.kind is Kind.TEXT:
            return one_word
        return one_word.of_each()
    if option.kind is Kind.TIME:
        return Conversion(partial(timestamp, option.cim_name))
    return _BY_KIND.get(option.kind, Conversion())


class Term:
    """An option that a JobSpec keeps, as a CIM parameter or property."""

    def __init__(self, option: Option) -> None:
        assert option.field
        self.option = option
        self.field = option.field
        self.default = default_of(option)
        self.conversion = _conversion_for(option)

    def from_cim(self, value: Any) -> Any:
        """What the spec is to hold. NULL gives the default, and a refusal names the field."""
        if value is None:
            return self.default
        try:
            return self.conversion.from_cim(value)
        except JsimError as error:
            error.field = self.field
            raise

    @property
    def steps(self) -> Steps:
        """From a spec to its value, as CIM has it."""
        names = self.field.split(".")
        if self.conversion.to_cim is unchanged:
            return tuple(names)
        return (*names, self.conversion.to_cim)

    @cached_property
    def read(self) -> Callable[[JobSpec | None], Any]:
        """Gives a spec's value, as CIM has it, and None for no spec."""
        return chain(*self.steps)


TERMS = {option.cim_name: Term(option) for option in SPEC_OPTIONS}
# What a CIM client calls each field that a refusal may blame.
CIM_NAMES = {term.field: name for name, term in TERMS.items()} | {"transfers": "Inputs"}
