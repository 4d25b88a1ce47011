"""Telling a script from other files, and reading its `#SBATCH` lines."""

import codecs
import os
import re
import shlex
from typing import Any, NamedTuple

from jsim_provider.batch.scripts import check_script_size
from jsim_provider.errors import InvalidError
from jsim_provider.languages.sbatch.options import read_options

MAX_DIRECTIVE_BYTES = 64 << 10
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_MARK = b"#SBATCH"
_DIRECTIVE = re.compile(rb"^#SBATCH(.*)", re.MULTILINE)
_HEADER = re.compile(rb"(?:\s++|#[^\n]*+)*+")  # all that comes before the first command


class DirectiveError(InvalidError):
    """The script asks for something that jsim can't do, or can't be run as it is written."""


class Directives(NamedTuple):
    """What a script asks for. Of an option that is given twice, the later counts."""

    values: dict[str, Any]  # by the option's long name
    lines: dict[str, int]
    warnings: list[str]

    def error(self, name: str, cause: str) -> DirectiveError:
        """A refusal that points at an option's line."""
        return DirectiveError(f"line {self.lines[name]}: #SBATCH --{name}: {cause}")


def is_script(content: bytes) -> bool:
    """Whether a file that begins like this is a script, however it was saved. An XML document never is."""
    return _as_ascii(content[:4096]).lstrip().startswith(b"#")


def is_slurm_script(content: bytes) -> bool:
    """Whether it has an #SBATCH line before its first command."""
    text = _as_ascii(content)
    return b"\n" + _MARK in b"\n" + text[: _header_length(text)]


def _as_ascii(content: bytes) -> bytes:
    """Enough of a decoding to recognise a script that is to be refused for its encoding."""
    return content.lstrip(b"".join(_BYTE_ORDER_MARKS)).replace(b"\0", b"")


def _header_length(script: bytes) -> int:
    header = _HEADER.match(script)
    assert header
    return header.end()


def read_directives(script: bytes) -> Directives:
    """Raises InvalidError for a script that would not run, and for each option that is neither applied nor harmless."""
    _check_form(script)
    directives = Directives({}, {}, [])
    header_length = _header_length(script)
    number, position, total = 1, 0, 0
    for found in _DIRECTIVE.finditer(script, 0, header_length):
        number += script.count(b"\n", position, found.start())
        position = found.start()
        total += len(found[0])
        if total > MAX_DIRECTIVE_BYTES:
            raise DirectiveError(f"line {number}: the #SBATCH lines take more than {MAX_DIRECTIVE_BYTES >> 10} KiB")
        try:
            _read_line(os.fsdecode(found[1]), number, directives)
        except InvalidError as error:
            raise DirectiveError(f"line {number}: #SBATCH {error}") from None
    directives.warnings.extend(late_directive_warnings(script))
    return directives


def late_directive_warnings(script: bytes) -> list[str]:
    """Of the first #SBATCH line that follows a command. To sbatch, too, it is a comment."""
    position = script.find(b"\n" + _MARK, _header_length(script))
    if position < 0:
        return []
    number = script.count(b"\n", 0, position) + 2
    return [f"line {number}: #SBATCH is not applied after the script's first command"]


def _check_form(script: bytes) -> None:
    check_script_size(script)
    if script.startswith(_BYTE_ORDER_MARKS):
        raise DirectiveError("line 1: a byte order mark hides the script's #! line; save it as UTF-8 without one")
    if b"\0" in script:
        raise DirectiveError("the script holds a NUL byte; save it as UTF-8 text")
    if re.match(rb"\s*+#[^\r\n]*+\r", script):
        raise DirectiveError("line 1: the script has CR or CRLF line ends, which no shell runs; save it with LF")


def _read_line(text: str, number: int, directives: Directives) -> None:
    try:
        words = shlex.split(text, comments=True)
    except ValueError as error:
        raise InvalidError(f"has {str(error).lower()}") from None
    for option, value in read_options(words):
        if option.warning and option.name not in directives.values:
            directives.warnings.append(f"line {number}: #SBATCH '--{option.name}' is not applied: {option.warning}")
        directives.values[option.name] = value
        directives.lines[option.name] = number
