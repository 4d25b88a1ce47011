"""The console's input for a job option, made from its entry in the table of options."""

import re
from collections.abc import Callable, Mapping
from typing import Any
from zoneinfo import ZoneInfo

from jsim_provider.batch.option_values import default_of, value_of
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import InvalidError
from jsim_provider.formats.units import parse_signal
from jsim_provider.options.declaration import Kind, Option
from jsim_provider.providers.terms import TERMS
from jsim_provider.web import lines
from jsim_provider.web.forms import Field, checkbox, list_of, moment, size, time_limit, whole_number
from jsim_provider.wire.values import readable, to_bytes, to_text


def option_field(option: Option, zone: ZoneInfo) -> Field:
    """An input that reads and shows the value as a JobSpec holds it. Times are typed in this zone."""
    term = TERMS[option.cim_name]
    of_kind = _cim_field(option, term.field, zone)
    field = of_kind._replace(
        parse=lambda text: term.from_cim(of_kind.parse(text)),
        show=lambda value: of_kind.show(term.conversion.to_cim(value)),
        blank=term.default,
    )
    if option.form:
        field = field._replace(label=option.form.label, hint=option.form.hint or field.hint)
    return field


def _cim_field(option: Option, name: str, zone: ZoneInfo) -> Field:
    """An input for the value as CIM has it."""
    text = Field(name, "", show=readable)
    match option.kind:
        case Kind.SWITCH:
            return checkbox(name, "")
        case Kind.NUMBER:
            return Field(name, "", parse=_number_parser(option))
        case Kind.SIGNAL:
            return Field(name, "", parse=parse_signal, hint="Such as USR1")
        case Kind.SECONDS:
            return time_limit(name, "")
        case Kind.MILLISECONDS:
            return time_limit(name, "", per_second=1000)
        case Kind.BYTES:
            return size(name, "")
        case Kind.TIME:
            return moment(name, "", zone=zone)
        case Kind.TEXT if option.choices:
            return text._replace(kind="select", choices=("", *option.choices.words))
        case Kind.TEXT | Kind.OS_TEXT | Kind.SOFT_LIMITS:
            return text
        case Kind.TEXTS if option.field == "windows":  # a window has spaces and commas in it
            return list_of(text._replace(kind="lines"))
        case Kind.TEXTS | Kind.WORDS | Kind.JOB_IDS:
            return list_of(text)
        case Kind.OS_TEXTS:
            return _lines(name, hint="One a line")
        case Kind.VARIABLES:
            return _lines(name, hint=r"NAME=value, one a line. For a value of several lines: NAME=$'one\ntwo'")


def _lines(name: str, *, hint: str) -> Field:
    line = Field(
        name,
        "",
        parse=lambda typed: to_text(lines.from_line(typed)),
        show=lambda entry: lines.to_line(to_bytes(entry)),
        hint=hint,
        kind="lines",
    )
    return list_of(line)


def _number_parser(option: Option) -> Callable[[str], Any]:
    if option.range and option.range.lowest < 0:
        return _signed_number
    return whole_number


def _signed_number(text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        raise InvalidError(f"{text[:80]!r} is not a whole number")
    return int(text)


def details_of(spec: JobSpec, options: Mapping[str, Option], zone: ZoneInfo) -> dict[str, str]:
    """The text of each of these options that the job gives, by its label on the job's page."""
    details = {}
    for option in options.values():
        value = value_of(spec, option)
        if value not in (None, default_of(option)):
            details[str(option.detail)] = option_field(option, zone).show(value)
    return details
