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
_REGEXP_BYTES = 1 << 17  # for RE2's program, which also bounds the time to compile it
_REGEXP_STEPS = 200_000  # that program's size times the text's, for a match can't be interrupted


class Special(Enum):
    """The values of an expression that are neither data nor undefined, which is None."""

    ERROR = "error"
    VARYING = "varying"  # not ClassAd's: stands for whatever a changing attribute may become


ERROR = Special.ERROR
VARYING = Special.VARYING
Value = bool | int | float | str | None | Special
Type = Literal["boolean", "number", "string", "any"]


class Function(NamedTuple):
    """An operator or a built-in function: what it computes, and the types that it takes and gives."""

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
    """The value of an expression, given a host's attributes by lower-case name.

    A missing attribute is undefined (None). A misuse does not raise: its value is ERROR.
    """
    if isinstance(expression, Constant):
        return expression.value
    if isinstance(expression, Attribute):
        return attributes.get(expression.name.lower())
    function = FUNCTIONS.get(expression.function)
    if function is None:
        return ERROR
    types = function.types_for(len(expression.arguments))
    if types is None:
        return ERROR
    values = [evaluate(argument, attributes) for argument in expression.arguments]
    if function.strict:
        return _apply_strictly(function, types, values)
    return function.apply(*values)


def truth(value: Value) -> bool | Special | None:
    """A value as a condition: a number is true unless it is 0, a string is an error, and the rest stay as they are."""
    if isinstance(value, str):
        return ERROR
    if isinstance(value, int | float):
        return bool(value)
    return value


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
    if isinstance(result, str) and len(result) > LONGEST_STRING:
        return ERROR
    if isinstance(result, int) and abs(result) > LARGEST_INTEGER:
        return ERROR
    return result


def _connect(decisive: bool, *values: Value) -> Value:
    """|| when true decides, && when false does."""
    result: Value = not decisive
    for value in map(truth, values):
        if value is decisive:
            return decisive
        if value is ERROR and result is VARYING:
            return VARYING  # an earlier operand may yet come to decide
        if value is ERROR:
            return ERROR
        if value is VARYING or (value is None and result is not VARYING):
            result = value
    return result


def _choose(condition: Value, if_true: Value, if_false: Value) -> Value:
    decided = truth(condition)
    if decided is True:
        return if_true
    if decided is False:
        return if_false
    return decided


def _identical(wanted: bool, left: Value, right: Value) -> Value:
    """=?= if `wanted`, else =!=. Types and case count, and undefined and error compare like any value."""
    if VARYING in (left, right):
        return VARYING
    identical = type(left) is type(right) and left == right
    return identical is wanted


def _comparison(compare: Callable[[Any, Any], bool]) -> Function:
    def apply(left: Value, right: Value) -> Value:
        if isinstance(left, str) and isinstance(right, str):
            return compare(left.lower(), right.lower())
        if isinstance(left, str) or isinstance(right, str):
            return ERROR
        return compare(left, right)

    return Function(apply, "boolean", ("any", "any"))


def _divide(left: float, right: float) -> float:
    if isinstance(left, float) or isinstance(right, float):
        return left / right
    quotient = abs(left) // abs(right)  # toward zero, as in C
    if (left < 0) != (right < 0):
        return -quotient
    return quotient


def _remainder(left: float, right: float) -> float:
    if isinstance(left, float) or isinstance(right, float):
        return math.fmod(left, right)
    return left - right * _divide(left, right)


def _minus(left: float, right: float | None = None) -> float:
    if right is None:
        return -left
    return left - right


def _to_integer(value: str | float) -> int:
    if isinstance(value, str):
        return int(float(value))
    return int(value)


def _to_text(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def _concatenate(*values: Value) -> Value:
    texts = [_to_text(value) for value in values]
    if sum(map(len, texts)) > LONGEST_STRING:
        return ERROR
    return "".join(texts)


def _substring(text: str, offset: float, length: float | None = None) -> str:
    rest = text[int(offset) :]
    if length is None:
        return rest
    return rest[: int(length)]


def _order(left: str, right: str) -> int:
    if left < right:
        return -1
    if left > right:
        return 1
    return 0


def _is_listed(item: str, items: str) -> bool:
    return item in items.replace(",", " ").split()


def _moment(text: str) -> int:
    moment = datetime.fromisoformat(text)
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def _format_time(seconds: float, form: str = "%Y-%m-%dT%H:%M:%SZ") -> Value:
    has_width = re.search(r"%[-_+^#]*[0-9]{3}", form)  # with which a few characters ask for megabytes
    if has_width:
        return ERROR
    return datetime.fromtimestamp(seconds, UTC).strftime(form)


def _glob(pattern: str, text: str) -> Value:
    if len(pattern) > LONGEST_PATTERN:
        return ERROR
    return fnmatchcase(text, pattern)


def _regexp(pattern: str, text: str, letters: str = "") -> Value:
    import re2  # it is slow to import, and few jobs need it

    flags = set(letters.lower())
    if len(pattern) > LONGEST_PATTERN or not flags <= set("ims"):
        return ERROR
    options = re2.Options()
    options.log_errors = False
    options.max_mem = _REGEXP_BYTES
    try:
        compiled = re2.compile("".join(f"(?{flag})" for flag in flags) + pattern, options)
    except re2.error:
        return ERROR
    if compiled.programsize * len(text.encode()) > _REGEXP_STEPS:
        return ERROR
    return compiled.search(text) is not None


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
    "-": Function(_minus, "number", _NUMBERS, optional=1),
    "*": Function(operator.mul, "number", _NUMBERS),
    "/": Function(_divide, "number", _NUMBERS),
    "%": Function(_remainder, "number", _NUMBERS),
    "ifthenelse": Function(_choose, "any", ("boolean", "any", "any"), strict=False),
    "isundefined": _special_test(None),
    "iserror": _special_test(ERROR),
    "int": Function(_to_integer, "number", ("any",)),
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
    "regexp": Function(_regexp, "boolean", (*_STRINGS, "string"), optional=1),
    "abstime": Function(_moment, "number", ("string",)),
    "formattime": Function(_format_time, "string", ("number", "string"), optional=1),
    "getyear": _time_part(lambda moment: moment.year),
    "getmonth": _time_part(lambda moment: moment.month),
    "getdayofmonth": _time_part(lambda moment: moment.day),
    "getdayofweek": _time_part(lambda moment: moment.isoweekday() % 7),
    "gethours": _time_part(lambda moment: moment.hour),
    "getminutes": _time_part(lambda moment: moment.minute),
}
