"""Forms as tables of fields, and finding the field that an error is about."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from jsim_provider.batch.admission import UINT32_MAX
from jsim_provider.errors import DeniedError, InvalidError, JsimError
from jsim_provider.units import format_duration, parse_duration


class FormError(InvalidError):
    def __init__(self, by_field: dict[str, str]) -> None:
        super().__init__("; ".join(by_field.values()))
        self.by_field = by_field


class Field(NamedTuple):
    name: str  # that of the setting
    label: str
    parse: Callable[[str], Any] = str
    show: Callable[[Any], str] = str
    hint: str = ""
    # A pattern for the engine's refusals that are about this field.
    refusals: str | None = None
    kind: Literal["text", "code", "lines", "checkbox", "select", "datetime-local"] = "text"
    choices: Sequence[str] = ()
    blank: Any = None  # the setting when nothing is typed
    required: bool = False

    def text(self, settings: object) -> str:
        value = getattr(settings, self.name, None)
        return "" if value is None else self.show(value)

    def read(self, text: str) -> Any:
        if text.strip():
            return self.parse(text if self.kind in ("select", "lines") else text.strip())
        if self.required:
            raise InvalidError("This can't be left empty")
        return self.blank


def whole_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", text):
        raise InvalidError(f"{text[:80]!r} is not a whole number")
    return _in_range(int(text))


def _in_range(number: int) -> int:
    if number > UINT32_MAX:
        raise InvalidError("This is too large")
    return number


def checkbox(name: str, label: str, hint: str = "") -> Field:
    return Field(name, label, bool, lambda is_on: "on" * is_on, hint, kind="checkbox", blank=False)


def time_limit(name: str, label: str, refusals: str | None = None, per_second: int = 1) -> Field:
    def parse(text: str) -> int:
        seconds = parse_duration(text)
        return _in_range(max(round(seconds * per_second), int(seconds > 0)))  # 0 would be no limit

    return Field(name, label, parse, lambda limit: format_duration(limit / per_second), "Such as 90s or 2h", refusals)


def moment(name: str, label: str, zone: ZoneInfo, refusals: str) -> Field:
    def parse(text: str) -> float:
        try:
            typed = datetime.fromisoformat(text)
            return typed.replace(tzinfo=typed.tzinfo or zone).timestamp()
        except (ValueError, OverflowError):
            raise InvalidError(f"{text[:80]!r} is not a time, such as 2030-01-31T18:00") from None

    def show(seconds: float) -> str:
        return f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%dT%H:%M}"

    return Field(name, label, parse, show, f"In {zone.key}", refusals, "datetime-local")


def listed(name: str, label: str, parse: Callable[[str], Any], show: Callable[[Any], str], **more: Any) -> Field:
    """One value a line in a field of several lines, or else values between commas and spaces."""
    has_lines = more.get("kind") == "lines"

    def parse_all(text: str) -> tuple[Any, ...]:
        return tuple(map(parse, filter(str.strip, re.split(r"\r?\n" if has_lines else r"[\s,]+", text))))

    return Field(
        name, label, parse_all, lambda values: (", ", "\n")[has_lines].join(map(show, values)), blank=(), **more
    )


def read_fields(fields: Iterable[Field], form: Mapping[str, str], is_new: bool = True) -> dict[str, Any]:
    """The settings that were typed. Of something that exists, a form holds only the fields that were changed."""
    settings, errors = {}, {}
    for field in fields:
        text = form.get(field.name)
        if (text or field.required or (field.kind == "checkbox" and text is not None)) if is_new else text is not None:
            try:
                settings[field.name] = field.read(text or "")
            except InvalidError as error:
                errors[field.name] = str(error)
    if errors:
        raise FormError(errors)
    return settings


@contextmanager
def blaming(fields: Iterable[Field], otherwise: str = "") -> Iterator[None]:
    """Put the engine's refusal beside the field that it names first."""
    try:
        yield
    except (FormError, DeniedError):
        raise
    except JsimError as error:
        words = re.sub(r"""(?<!\w)('.*?'|".*?")""", "''", str(error))  # what is quoted is the user's own text
        named = [
            (found.start(), field.name)
            for field in fields
            if field.refusals and (found := re.search(field.refusals, words, re.IGNORECASE))
        ]
        raise FormError({min(named)[1] if named else otherwise: str(error)}) from error
