"""Evaluation of expressions by ClassAd's rules: undefined and error are values, and && and || absorb them."""

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from enum import Enum
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Literal, NamedTuple

from jsim_provider.batch.expressions import Attribute, Constant, Expression
from jsim_provider.batch.values import LARGEST_INTEGER

LONGEST_STRING = 1 << 16
LONGEST_PATTERN = 255  # fnmatch takes the square of its length to compile one


class Special(Enum):
    ERROR = "error"
    VARYING = "varying"  # not ClassAd's: stands for whatever a changing attribute may become


ERROR, VARYING = Special.ERROR, Special.VARYING
Value = bool | int | float | str | None | Special
Type = Literal["boolean", "number", "string", "any"]


class Function(NamedTuple):
    apply: Callable[..., Value]
    result: Type
    parameters: tuple[Type, ...]
    optional: int = 0  # how many of the last parameters may be left out
    repeats: bool = False  # whether the last may come any number of times
    strict: bool = True  # whether an undefined or error argument is also the result

    def types_for(self, count: int) -> tuple[Type, ...] | None:
        """The type of each of so many arguments, or None if it does not take that many."""
        extra = count - len(self.parameters)
        if extra < -self.optional or (extra > 0 and not self.repeats):
            return None
        return self.parameters[:count] + self.parameters[-1:] * extra


def evaluate(expression: Expression, attributes: Mapping[str, Value]) -> Value:
    """Attributes are keyed in lower case."""
    if isinstance(expression, Constant):
        return expression.value
    if isinstance(expression, Attribute):
        return attributes.get(expression.name.lower())
    function = FUNCTIONS.get(expression.function)
    types = function.types_for(len(expression.arguments)) if function else None
    if function is None or types is None:
        return ERROR
    values = [evaluate(argument, attributes) for argument in expression.arguments]
    return _apply_strictly(function, types, values) if function.strict else function.apply(*values)


def truth(value: Value) -> bool | Special | None:
    if isinstance(value, str):
        return ERROR
    return bool(value) if isinstance(value, int | float) else value


def _apply_strictly(function: Function, types: Sequence[Type], values: Sequence[Value]) -> Value:
    for contagious in (ERROR, None, VARYING):
        if contagious in values:
            return contagious
    for expected, value in zip(types, values, strict=True):
        if expected != "any" and isinstance(value, str) != (expected == "string"):
            return ERROR
    try:
        result = function.apply(*values)
    except (ArithmeticError, OSError, ValueError):  # OSError: a time that the C library cannot convert
        return ERROR
    if isinstance(result, str):
        return result if len(result) <= LONGEST_STRING else ERROR
    return ERROR if isinstance(result, int) and abs(result) > LARGEST_INTEGER else result


def _connect(decisive: bool, *values: Value) -> Value:
    """|| when true decides, && when false does."""
    result: Value = not decisive
    for value in map(truth, values):
        if value is decisive:
            return decisive
        if value is ERROR:
            return VARYING if result is VARYING else ERROR
        if value is VARYING or (value is None and result is not VARYING):
            result = value
    return result


def _choose(condition: Value, if_true: Value, if_false: Value) -> Value:
    decided = truth(condition)
    return if_true if decided is True else if_false if decided is False else decided


def _identical(wanted: bool, left: Value, right: Value) -> Value:
    return VARYING if VARYING in (left, right) else (type(left) is type(right) and left == right) is wanted


def _comparison(compare: Callable[[Any, Any], bool]) -> Function:
    def apply(left: Value, right: Value) -> Value:
        if isinstance(left, str) and isinstance(right, str):
            return compare(left.lower(), right.lower())
        return ERROR if isinstance(left, str) or isinstance(right, str) else compare(left, right)

    return Function(apply, "boolean", ("any", "any"))


def _divide(left: float, right: float) -> float:
    if isinstance(left, float) or isinstance(right, float):
        return left / right
    return abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)  # toward zero, as in C


def _remainder(left: float, right: float) -> float:
    if isinstance(left, float) or isinstance(right, float):
        return math.fmod(left, right)
    return left - right * _divide(left, right)


def _concatenate(*values: Value) -> Value:
    texts = [str(value).lower() if isinstance(value, bool) else str(value) for value in values]
    return "".join(texts) if sum(map(len, texts)) <= LONGEST_STRING else ERROR


def _substring(text: str, offset: float, length: float | None = None) -> str:
    return text[int(offset) :][: None if length is None else int(length)]


def _order(left: str, right: str) -> int:
    return (left > right) - (left < right)


def _is_listed(item: str, items: str) -> bool:
    return item in items.replace(",", " ").split()


def _moment(text: str) -> int:
    moment = datetime.fromisoformat(text)
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def _format_time(seconds: float, form: str = "%Y-%m-%dT%H:%M:%SZ") -> Value:
    has_width = re.search(r"%[-_+^#]*[0-9]{3}", form)  # with which a few characters ask for megabytes
    return ERROR if has_width else datetime.fromtimestamp(seconds, UTC).strftime(form)


def _glob(pattern: str, text: str) -> Value:
    return fnmatchcase(text, pattern) if len(pattern) <= LONGEST_PATTERN else ERROR


def _time_part(part: Callable[[datetime], int]) -> Function:
    return Function(lambda seconds: part(datetime.fromtimestamp(seconds, UTC)), "number", ("number",))


def _special_test(special: Value) -> Function:
    return Function(partial(_identical, True, special), "boolean", ("any",), strict=False)


_NUMBERS: tuple[Type, ...] = ("number", "number")
_STRINGS: tuple[Type, ...] = ("string", "string")

FUNCTIONS: dict[str, Function] = {
    "&&": Function(partial(_connect, False), "boolean", ("boolean", "boolean"), repeats=True, strict=False),
    "||": Function(partial(_connect, True), "boolean", ("boolean", "boolean"), repeats=True, strict=False),
    "!": Function(operator.not_, "boolean", ("boolean",)),
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "=?=": Function(partial(_identical, True), "boolean", ("any", "any"), strict=False),
    "=!=": Function(partial(_identical, False), "boolean", ("any", "any"), strict=False),
    "+": Function(operator.add, "number", _NUMBERS),
    "-": Function(lambda a, b=None: -a if b is None else a - b, "number", _NUMBERS, optional=1),
    "*": Function(operator.mul, "number", _NUMBERS),
    "/": Function(_divide, "number", _NUMBERS),
    "%": Function(_remainder, "number", _NUMBERS),
    "ifthenelse": Function(_choose, "any", ("boolean", "any", "any"), strict=False),
    "isundefined": _special_test(None),
    "iserror": _special_test(ERROR),
    "int": Function(lambda value: int(float(value) if isinstance(value, str) else value), "number", ("any",)),
    "real": Function(float, "number", ("any",)),
    "string": Function(_concatenate, "string", ("any",)),
    "floor": Function(math.floor, "number", ("number",)),
    "ceiling": Function(math.ceil, "number", ("number",)),
    "round": Function(round, "number", ("number",)),
    "strcat": Function(_concatenate, "string", ("any",), repeats=True),
    "substr": Function(_substring, "string", ("string", *_NUMBERS), optional=1),
    "size": Function(len, "number", ("string",)),
    "toupper": Function(str.upper, "string", ("string",)),
    "tolower": Function(str.lower, "string", ("string",)),
    "strcmp": Function(_order, "number", _STRINGS),
    "stricmp": Function(lambda left, right: _order(left.lower(), right.lower()), "number", _STRINGS),
    "stringlistmember": Function(_is_listed, "boolean", _STRINGS),
    "glob": Function(_glob, "boolean", _STRINGS),
    "abstime": Function(_moment, "number", ("string",)),
    "formattime": Function(_format_time, "string", ("number", "string"), optional=1),
    "getyear": _time_part(lambda moment: moment.year),
    "getmonth": _time_part(lambda moment: moment.month),
    "getdayofmonth": _time_part(lambda moment: moment.day),
    "getdayofweek": _time_part(lambda moment: moment.isoweekday() % 7),
    "gethours": _time_part(lambda moment: moment.hour),
    "getminutes": _time_part(lambda moment: moment.minute),
}
