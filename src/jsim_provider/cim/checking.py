"""Holding what a provider gives to the types that its class declares."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from jsim_provider.cim.provider import Provider, Reference
from jsim_provider.cim.schema import CimClass, Member
from jsim_provider.wire.status import CimError, Status
from jsim_provider.wire.values import ObjectPath, integer_range

_MAX_INTERVAL = timedelta(days=10**8)
ELEMENTS_A_TURN = 2000  # of a long array
_REST_SECONDS = 0.001  # with none, the loop would keep the interpreter's lock from other threads


def _fits(value: Any, member: Member) -> bool:
    if member.type == "reference" or member.embedded:
        if isinstance(value, Reference):
            return value.provider.cim_class.isa(member.reference_class or value.provider.cim_class.name)
        return isinstance(value, ObjectPath) and not member.embedded
    match member.type, value:
        case cim_type, bool():
            return cim_type == "boolean"
        case "string", str():
            return True
        case "char16", str():
            return len(value) == 1
        case "datetime", timedelta():
            return timedelta() <= value < _MAX_INTERVAL
        case "datetime" | "real32" | "real64", int() | float():
            return True
        case cim_type, int():
            return "int" in cim_type and int(value) in integer_range(cim_type)
    return False


def checked(cim_class: CimClass, member: Member, value: Any) -> Any:
    """The value in its plain form. The error does not show it, for the caller may not be meant to see it."""
    if value is None:
        if member.qualifier("key"):
            raise _refusal(cim_class, member, value)
        return None
    if not member.is_array:
        return _checked_scalar(cim_class, member, value)
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise _refusal(cim_class, member, value)
    return [_checked_scalar(cim_class, member, each) for each in value]


def _checked_scalar(cim_class: CimClass, member: Member, value: Any) -> Any:
    plain = value
    if isinstance(value, datetime) and member.type == "datetime":
        plain = value.timestamp()
    if not _fits(plain, member):
        raise _refusal(cim_class, member, value)
    return plain


def _refusal(cim_class: CimClass, member: Member, found: Any) -> CimError:
    expected = member.reference_class or member.type
    if member.is_array:
        expected += "[]"
    return CimError(
        Status.FAILED,
        f"The provider of {cim_class.name} gave {member.name} a {type(found).__name__} that is no {expected}",
    )


def is_long_array(value: Any) -> bool:
    """Whether going through it in one step would keep other clients waiting."""
    return isinstance(value, list) and len(value) > ELEMENTS_A_TURN


async def checked_in_turns(cim_class: CimClass, member: Member, value: Any) -> Any:
    """As `checked`, but other requests are served while a long array is gone through."""
    if not (member.is_array and is_long_array(value)):
        return checked(cim_class, member, value)
    elements = list(value)  # the provider may change its own meanwhile
    for start in range(0, len(elements), ELEMENTS_A_TURN):
        share = slice(start, start + ELEMENTS_A_TURN)
        elements[share] = checked(cim_class, member, elements[share])
        await asyncio.sleep(_REST_SECONDS)
    return elements


def check_columns(provider: Provider[Any]) -> None:
    """From now on each value is checked as it is read, which takes about as long as writing it."""

    def checking(name: str, column: Any) -> Any:
        check = partial(checked, provider.cim_class, provider.cim_class.properties[name.lower()])
        if callable(column):
            return partial(_read_and_check, column, check)
        return check(column)

    provider.backed = {name: checking(name, column) for name, column in provider.backed.items()}


def _read_and_check(column: Callable[[Any], Any], check: Callable[[Any], Any], row: Any) -> Any:
    return check(column(row))
