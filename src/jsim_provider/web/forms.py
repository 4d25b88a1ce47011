"""Forms as tables of fields, and finding the field that an error is about."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from jsim_provider.errors import DeniedError, InvalidError, JsimError
from jsim_provider.formats.units import format_duration, format_size, parse_duration, parse_size
from jsim_provider.options.limits import UINT32_MAX


class FormError(InvalidError):
    """Mistakes in a form, by the name of the field that each is shown beside. The name "" is the whole form."""

    def __init__(self, by_field: dict[str, str]) -> None:
        super().__init__("; ".join(by_field.values()))
        self.by_field = by_field


class Field(NamedTuple):
    """One input of a form: how it is drawn, and how its text becomes a setting and back."""

    name: str  # that of the setting
    label: str
    parse: Callable[[str], Any] = str
    show: Callable[[Any], str] = str
    hint: str = ""
    stands_for: Sequence[str] = ()  # other settings whose refusals are shown beside it
    kind: Literal["text", "code", "lines", "checkbox", "select", "datetime-local"] = "text"
    choices: Sequence[str] = ()
    blank: Any = None  # the setting when nothing is typed
    required: bool = False

    def text(self, settings: object) -> str:
        """What the field shows for an object that has the setting as an attribute."""
        value = getattr(settings, self.name, None)
        if value is None:
            return ""
        return self.show(value)

    def read(self, text: str) -> Any:
        """The setting that the text stands for. Raises InvalidError."""
        if not text.strip():
            if self.required:
                raise InvalidError("This can't be left empty")
            return self.blank
        if self.kind in ("select", "lines"):
            return self.parse(text)
        return self.parse(text.strip())


# A form's fields, under the headings that they are drawn with.
Sections = dict[str, Sequence[Field]]


def fields_of(sections: Sections) -> list[Field]:
    """Every section's fields, in order."""
    return [field for section in sections.values() for field in section]


def whole_number(text: str) -> int:
    """A number that CIM's uint32 can hold."""
    if not re.fullmatch(r"[0-9]{1,10}", text):
        raise InvalidError(f"{text[:80]!r} is not a whole number")
    return _in_range(int(text))


def _in_range(number: int) -> int:
    if number > UINT32_MAX:
        raise InvalidError("This is too large")
    return number


def checkbox(name: str, label: str) -> Field:
    """A setting that is true or false."""

    def show(is_on: bool) -> str:
        if is_on:
            return "on"
        return ""

    return Field(name, label, parse=bool, show=show, kind="checkbox", blank=False)


def time_limit(name: str, label: str, *, per_second: int = 1) -> Field:
    """A duration, whose setting counts in seconds or in that many parts of one."""

    def parse(text: str) -> int:
        seconds = parse_duration(text)
        limit = round(seconds * per_second)
        if seconds > 0:
            limit = max(limit, 1)  # 0 would be no limit
        return _in_range(limit)

    def show(limit: int) -> str:
        return format_duration(limit / per_second)

    return Field(name, label, parse=parse, show=show, hint="Such as 90s or 2h")


def size(name: str, label: str) -> Field:
    """An amount of bytes."""
    return Field(name, label, parse=parse_size, show=format_size, hint="Such as 512M or 4G")


def moment(name: str, label: str, *, zone: ZoneInfo) -> Field:
    """A date and time in the zone, whose setting is in seconds since 1970."""

    def parse(text: str) -> float:
        try:
            typed = datetime.fromisoformat(text)
            return typed.replace(tzinfo=typed.tzinfo or zone).timestamp()
        except (ValueError, OverflowError):
            raise InvalidError(f"{text[:80]!r} is not a time, such as 2030-01-31T18:00") from None

    def show(seconds: float) -> str:
        return f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%dT%H:%M}"

    return Field(name, label, parse=parse, show=show, hint=f"In {zone.key}", kind="datetime-local")


def list_of(item: Field) -> Field:
    """A tuple of what `item` reads: one a line if its kind is "lines", and otherwise between commas or spaces."""
    if item.kind == "lines":
        separator, joiner = r"\r?\n", "\n"
    else:
        separator, joiner = r"[\s,]+", ", "

    def parse(text: str) -> tuple[Any, ...]:
        return tuple(item.parse(part) for part in re.split(separator, text) if part.strip())

    def show(values: Iterable[Any]) -> str:
        return joiner.join(item.show(value) for value in values)

    return item._replace(parse=parse, show=show, blank=())


def read_fields(fields: Iterable[Field], form: Mapping[str, str], *, is_new: bool = True) -> dict[str, Any]:
    """The settings that the form gives. Raises one FormError with all of its mistakes."""
    settings = {}
    errors = {}
    for field in fields:
        if not _is_given(field, form, is_new):
            continue
        try:
            settings[field.name] = field.read(form.get(field.name, ""))
        except InvalidError as error:
            errors[field.name] = str(error)
    if errors:
        raise FormError(errors)
    return settings


def _is_given(field: Field, form: Mapping[str, str], is_new: bool) -> bool:
    """For something new, an empty field asks for the default. For a change, it clears the setting."""
    if not is_new or field.kind == "checkbox":
        return field.name in form
    return field.required or bool(form.get(field.name))


@contextmanager
def blaming(fields: Iterable[Field], otherwise: str = "") -> Iterator[None]:
    """Put the engine's refusal beside the field that it concerns, or else beside the one called `otherwise`."""
    try:
        yield
    except (FormError, DeniedError):
        raise
    except JsimError as error:
        for field in fields:
            if error.field == field.name or error.field in field.stands_for:
                raise FormError({field.name: str(error)}) from error
        raise FormError({otherwise: str(error)}) from error
