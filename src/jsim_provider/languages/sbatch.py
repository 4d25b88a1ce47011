"""The `#SBATCH` lines of a Slurm script, as settings for any backend."""

import io
import os
import re
import shlex
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

from jsim_provider.batch.notation import parse_array
from jsim_provider.batch.spec import Array
from jsim_provider.errors import InvalidError

_DIRECTIVE = b"#SBATCH"
_SHORT_OPTIONS = {
    "J": "job-name",
    "t": "time",
    "c": "cpus-per-task",
    "n": "ntasks",
    "N": "nodes",
    "a": "array",
    "o": "output",
    "e": "error",
}
# `batch.output_names.with_output_names` fills these in, for each job's Order.
_PLACEHOLDERS = {"j": "JOB_ID", "A": "FIRST_JOB_ID", "a": "ARRAY_INDEX", "x": "JOB_NAME", "u": "OWNER"}
_MAX_PADDING = 10


class DirectiveError(InvalidError):
    """The script asks for something that jsim reads, in a way that it can't follow."""


def sbatch_settings(script: bytes) -> tuple[dict[str, Any], list[str]]:
    """Values for fields of a JobSpec, and a warning for each option that jsim does not read."""
    if script.startswith(BOM_UTF8):
        raise DirectiveError("line 1: a byte order mark hides the script's #! line; save it as UTF-8 without one")
    if re.match(rb"#![^\n]*\r\n", script):
        raise DirectiveError("line 1: the script has Windows line ends (CRLF), which no shell runs; save it with LF")
    options: dict[str, Any] = {}
    warnings: list[str] = []
    in_header = True
    for number, line in enumerate(io.BytesIO(script), 1):
        if not line.startswith(_DIRECTIVE):
            in_header = in_header and line.lstrip()[:1] in (b"", b"#")
        elif not in_header:
            warnings.append(f"line {number}: #SBATCH is not applied after the script's first command")
        else:
            try:
                unread = list(_read_line(os.fsdecode(line.removeprefix(_DIRECTIVE)), options))
            except InvalidError as error:
                raise DirectiveError(f"line {number}: #SBATCH {error}") from None
            warnings += (f"line {number}: #SBATCH {each!r} is not applied: jsim does not read it" for each in unread)
    return _settings(options), warnings


def _read_line(text: str, options: dict[str, Any]) -> Iterator[str]:
    """Yields the options that it passes over."""
    try:
        words = shlex.split(text, comments=True)
    except ValueError as error:
        raise InvalidError(f"has {str(error).lower()}") from None
    while words:
        word = words.pop(0)
        if word.startswith("--"):
            written, _, value = word.partition("=")
            name = written[2:]
        else:
            written, value = (word[:2], word[2:]) if word.startswith("-") else (word, "")
            name = _SHORT_OPTIONS.get(written.removeprefix("-"), "")
        if word == written and words and not words[0].startswith("-"):
            value = words.pop(0)
        if name not in _READERS:
            yield written[:80]
        elif not value:
            raise InvalidError(f"{written} has no value")
        else:
            try:
                options[name] = _READERS[name](value)
            except InvalidError as error:
                raise InvalidError(f"{written}: {error}") from None


def _settings(options: dict[str, Any]) -> dict[str, Any]:
    cpus = options.get("cpus-per-task", 1) * options.get("ntasks", options.get("ntasks-per-node", 1))
    settings = {
        "name": options.get("job-name"),
        "wall_seconds": options.get("time"),
        "cpus": cpus if options.keys() & {"cpus-per-task", "ntasks", "ntasks-per-node"} else None,
        "memory_bytes": options.get("mem", options.get("mem-per-cpu", 0) * cpus),
        "array": options.get("array"),
        "stdout": options.get("output"),
        "stderr": options.get("error", options.get("output")),
    }
    return {field: value for field, value in settings.items() if value}  # to Slurm, a limit of 0 is none


def slurm_seconds(text: str) -> int:
    """0 is no limit."""
    if text.upper() in ("INFINITE", "UNLIMITED", "-1"):
        return 0
    match = re.fullmatch(r"(?:([0-9]{1,6})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})", text)
    if not match:
        raise InvalidError(f"{text[:80]!r} is not a time, such as 30 (minutes), 1:30:00 or 2-12")
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return int(match[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not int(text):
        raise InvalidError(f"{text[:80]!r} is not a positive whole number")
    return int(text)


def _one_node(text: str) -> None:
    if text.partition("-")[0] != "1":
        raise InvalidError("a job runs on one host")


def _bytes(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,12})(?:([KMGT])B?)?", text.upper())
    if not match:
        raise InvalidError(f"{text[:80]!r} is not a size, such as 500 (megabytes) or 4G")
    return int(match[1]) << 10 * ("KMGT".index(match[2] or "M") + 1)


def _array(text: str) -> Array:
    listed = re.fullmatch(r"([0-9]{1,12}(?:,[0-9]{1,12})*)(%.*)?", text)
    if not listed:
        return parse_array(text)
    indexes = sorted({int(index) for index in listed[1].split(",")})
    steps = {second - first for first, second in pairwise(indexes)} or {1}
    if len(steps) > 1:
        raise InvalidError("the indexes of an array must be evenly spaced")
    return parse_array(f"{indexes[0]}-{indexes[-1]}:{steps.pop()}{listed[2] or ''}")


def _file_name(text: str) -> bytes:
    def placeholder(found: re.Match[str]) -> str:
        if found[2] == "%":
            return "%"
        if found[2] not in _PLACEHOLDERS:
            raise InvalidError(f"{found[0]!r} is none of {', '.join(f'%{letter}' for letter in _PLACEHOLDERS)}")
        width = f":{min(int(found[1]), _MAX_PADDING)}" if found[1] and found[2] in "jAa" else ""
        return f"${{JSIM_{_PLACEHOLDERS[found[2]]}{width}}}"

    return os.fsencode(re.sub(r"%([0-9]{0,4})(.)", placeholder, text))


_READERS: dict[str, Callable[[str], object]] = {
    "job-name": lambda text: os.fsencode(text).decode(errors="replace"),
    "time": slurm_seconds,
    "cpus-per-task": _count,
    "ntasks": _count,
    "ntasks-per-node": _count,
    "nodes": _one_node,
    "mem": _bytes,
    "mem-per-cpu": _bytes,
    "array": _array,
    "output": _file_name,
    "error": _file_name,
}
