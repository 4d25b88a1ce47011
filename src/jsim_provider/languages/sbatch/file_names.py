"""Slurm's patterns for the names of files, such as `run-%j.out`."""

import os
import re
from collections.abc import Callable, Mapping

NO_ARRAY_INDEX = 4294967294  # what %a is outside an array
_MAX_WIDTH = 10
_FIELD = re.compile(r"%([0-9]{0,4})(.)", re.DOTALL)
# `batch.output_names` fills these in for each job. Slurm pads only numbers.
_NUMBERS = {
    "j": "JOB_ID",
    "J": "JOB_ID",
    "A": "FIRST_JOB_ID",
    "a": "ARRAY_INDEX",
    "b": "ARRAY_INDEX_DIGIT",
    "r": "EARLIER_ATTEMPTS",
}
_WORDS = {"x": "JOB_NAME", "u": "OWNER", "N": "HOST"}
_OF_THE_SCRIPT: dict[str, int | str] = {"s": "batch", "t": 0, "n": 0}
_OUTSIDE_AN_ARRAY = {"a": NO_ARRAY_INDEX, "b": NO_ARRAY_INDEX % 10}


def filled(pattern: str, values: Mapping[str, int | str]) -> str:
    """The name, given a value for each letter. A width pads a number with zeros, and other letters stay as written."""
    return _expanded(pattern, lambda letter, width: _padded(values.get(letter), width))


def with_placeholders(pattern: str, *, is_array: bool) -> bytes:
    """The name of a script's own file, with jsim's placeholders for what differs from job to job."""
    if pattern.lower() == "none":
        return os.fsencode(os.devnull)
    known = dict(_OF_THE_SCRIPT)
    if not is_array:
        known.update(_OUTSIDE_AN_ARRAY)

    def field(letter: str, width: int) -> str | None:
        if letter in known:
            return _padded(known[letter], width)
        if letter in _NUMBERS and width:
            return f"${{JSIM_{_NUMBERS[letter]}:{width}}}"
        name = _NUMBERS.get(letter) or _WORDS.get(letter)
        return name and f"${{JSIM_{name}}}"

    return os.fsencode(_expanded(pattern, field))


def _padded(value: int | str | None, width: int) -> str | None:
    if isinstance(value, int):
        return str(value).zfill(width)
    return value


def _expanded(pattern: str, field: Callable[[str, int], str | None]) -> str:
    if "\\" in pattern:  # anywhere in the name, it turns every field off
        return pattern.replace("\\", "")

    def replacement(found: re.Match[str]) -> str:
        digits, letter = found.groups()
        if found[0] == "%%":
            return "%"
        text = field(letter, min(int(digits or 0), _MAX_WIDTH))
        if text is None:
            return found[0]
        return text

    return _FIELD.sub(replacement, pattern)
