"""Cron expressions as people write them, in the narrower form that cronsim reads."""

import re

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_WEEKDAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
# For each field from the seconds on: the values that it goes round, and their names.
_FIELDS = (
    (range(60), ()),
    (range(60), ()),
    (range(24), ()),
    (range(1, 32), ()),
    (range(1, 13), _MONTHS),
    (range(7), _WEEKDAYS),
)
_SECOND_SUNDAY = 7
_RANGE = re.compile(r"([0-9]{1,2})-([0-9]{1,2})(?:/([1-9][0-9]?))?")


def normalized(expression: str) -> str:
    """The same schedule without aliases, names, `?` or ranges that wrap round. What is wrong with it stays wrong."""
    expression = re.sub(r", +", ",", expression.strip().lower())
    words = _ALIASES.get(expression, expression).split()
    if len(words) not in (5, 6):
        return expression
    fields = []
    for word, (cycle, names) in zip(words, _FIELDS[-len(words) :], strict=True):
        terms = _numbered(word, cycle, names).split(",")
        fields.append(",".join(_unwrapped(term, cycle) for term in terms))
    return " ".join(fields)


def _numbered(field: str, cycle: range, names: tuple[str, ...]) -> str:
    """A name may be cut short anywhere after its third letter."""

    def number(word: re.Match[str]) -> str:
        for value, name in zip(cycle, names, strict=False):
            if name.startswith(word[0]):
                return str(value)
        return word[0]

    if field == "?":
        return "*"
    return re.sub(r"[a-z]{3,}", number, field)


def _unwrapped(term: str, cycle: range) -> str:
    """A range that passes the end of its field, such as the hours 22-2, as a list."""
    found = _RANGE.fullmatch(term)
    if found is None:
        return term
    first, last, step = map(int, found.groups("1"))
    if first <= last:
        return term
    if first == _SECOND_SUNDAY == len(cycle):
        first = 0
    if first not in cycle or last not in cycle:
        return term
    count = (last - first) % len(cycle) + 1
    start = cycle.index(first)
    return ",".join(str(cycle[(start + offset) % len(cycle)]) for offset in range(0, count, step))
