"""Telling a script from other files, and reading the options of its `#SBATCH` lines, of `SBATCH_*` and of `sbatch`."""

import codecs
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, NamedTuple

from jsim_provider.errors import InvalidError
from jsim_provider.languages.sbatch.options import COMMAND_OPTIONS, OLDER_NAMES, OPTIONS, RIVALS, SBATCH, VARIABLES
from jsim_provider.languages.sbatch.syntax import Given, Takes
from jsim_provider.options.limits import check_script_size

MAX_DIRECTIVE_BYTES = 64 << 10
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_MARK = b"#SBATCH"
_DIRECTIVE = re.compile(rb"^#SBATCH(.*)", re.MULTILINE)
_FOREIGN_DIRECTIVE = re.compile(rb"^#(PBS|BSUB)\b", re.MULTILINE)
_HEADER = re.compile(rb"(?:\s++|#[^\n]*+)*+")  # all that comes before the first command
_SWITCHED_ON = re.compile(r"|yes|0*[1-9][0-9]*", re.IGNORECASE)  # the values with which a variable gives a flag
_NO_VARIABLES: Mapping[str, str] = MappingProxyType({})


class DirectiveError(InvalidError):
    """The script asks for something that jsim can't do, or can't be run as it is written."""


class Directives(NamedTuple):
    """The options in force, each by its long name."""

    values: dict[str, Any]
    texts: dict[str, str]  # as they were written
    places: dict[str, str]  # words that go before an option in a message, to say where it was given
    warnings: list[str]

    def error(self, name: str, cause: str) -> DirectiveError:
        """A refusal that names an option, and where it was given."""
        return DirectiveError(f"{self.places[name]}--{name}: {cause}")

    def warn(self, name: str, cause: str) -> None:
        """Note that an option is not applied. Only for one that can't change the job's result."""
        self.warnings.append(f"{self.places[name]}--{name} is not applied: {cause}")

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Turns an InvalidError into the refusal of this option."""
        try:
            yield
        except InvalidError as error:
            raise self.error(name, str(error)) from None


class _Placed(NamedTuple):
    given: Given
    place: str


def is_script(content: bytes) -> bool:
    """Whether a file that begins like this is a script, however it was saved. An XML document never is."""
    return _as_ascii(content[:4096]).lstrip().startswith(b"#")


def is_slurm_script(content: bytes) -> bool:
    """Whether it has an #SBATCH line before its first command."""
    text = _as_ascii(content)
    if b"\n" not in text.rstrip():  # its lines may end in CR alone, for which it is then refused
        text = text.replace(b"\r", b"\n")
    return b"\n" + _MARK in b"\n" + text[: _header_length(text)]


def _as_ascii(content: bytes) -> bytes:
    """Enough of a decoding to recognise a script that is to be refused for its encoding."""
    return content.lstrip(b"".join(_BYTE_ORDER_MARKS)).replace(b"\0", b"")


def _header_length(script: bytes) -> int:
    header = _HEADER.match(script)
    assert header
    return header.end()


def read_directives(
    script: bytes, environment: Mapping[str, str] = _NO_VARIABLES, words: Sequence[str] | None = None
) -> Directives:
    """The options of a script. Those in the environment win over them, and the `words` of a command line over both.

    Raises InvalidError for a script that would not run, and for an option that no queue could follow.
    """
    check_form(script)
    sources = [list(_of_script(script)), list(_of_environment(environment)), list(_of_words(words or (), place=""))]
    in_force: dict[str, _Placed] = {}
    for source in sources:
        _override(in_force, source)
    directives = Directives({}, {}, {}, late_directive_warnings(script))
    for name, (given, place) in in_force.items():
        _enter(directives, name, given, place)
    if words is None:
        _refuse_command_options(directives)
    elif "ignore-pbs" not in directives.values:
        directives.warnings.extend(_foreign_directive_warnings(script))
    return directives


def _override(in_force: dict[str, _Placed], source: list[_Placed]) -> None:
    """Of an option that is given twice, the later counts. Slurm takes only one way to ask for memory from a source."""
    own: set[str] = set()
    for placed in source:
        name = OLDER_NAMES.get(placed.given.option.name, placed.given.option.name)
        rivals = {rival for names in RIVALS if name in names for rival in names} - {name}
        if name.startswith("mem") and own & rivals:
            raise DirectiveError(f"{placed.place}--{name} can't be given with --{min(own & rivals)}")
        for rival in rivals:
            in_force.pop(rival, None)
        in_force[name] = placed
        own.add(name)


def _enter(directives: Directives, name: str, given: Given, place: str) -> None:
    try:
        value = given.value()
    except InvalidError as error:
        raise DirectiveError(f"{place}{error}") from None
    if given.option.takes is Takes.VALUE and not given.text:  # as in `--constraint=`, which takes an earlier one back
        return
    directives.values[name] = value
    directives.texts[name] = given.text
    directives.places[name] = place


def _of_script(script: bytes) -> Iterator[_Placed]:
    number = 1
    position = 0
    total = 0
    for found in _DIRECTIVE.finditer(script, 0, _header_length(script)):
        number += script.count(b"\n", position, found.start())
        position = found.start()
        total += len(found[0])
        if total > MAX_DIRECTIVE_BYTES:
            raise DirectiveError(f"line {number}: the #SBATCH lines take more than {MAX_DIRECTIVE_BYTES >> 10} KiB")
        place = f"line {number}: #SBATCH "
        try:
            words = shlex.split(os.fsdecode(found[1]), comments=True)
        except ValueError as error:
            raise DirectiveError(f"{place}has {str(error).lower()}") from None
        yield from _of_words(words, place)


def _of_environment(environment: Mapping[str, str]) -> Iterator[_Placed]:
    for variable, name in VARIABLES.items():
        if variable not in environment:
            continue
        option = OPTIONS[name]
        text = environment[variable]
        if option.takes is not Takes.NOTHING:
            yield _Placed(Given(option, text), f"{variable}: ")
        elif _SWITCHED_ON.fullmatch(text):
            yield _Placed(Given(option, ""), f"{variable}: ")


def _of_words(words: Sequence[str], place: str) -> Iterator[_Placed]:
    if sum(map(len, words)) > MAX_DIRECTIVE_BYTES:
        raise DirectiveError(f"The options take more than {MAX_DIRECTIVE_BYTES >> 10} KiB")
    try:
        options, rest = SBATCH.split(words)
        for given in options:
            if given.option.refusal:  # now, or its value would be taken for a stray word
                given.value()
    except InvalidError as error:
        raise DirectiveError(f"{place}{error}") from None
    if rest and rest[0].lower() in ("hetjob", "packjob", ":"):
        raise DirectiveError(f"{place}{rest[0]} can't be applied: jsim has no heterogeneous jobs")
    if rest:
        raise DirectiveError(f"{place}{rest[0][:80]!r} is not an option of sbatch")
    return (_Placed(given, place) for given in options)


def _refuse_command_options(directives: Directives) -> None:
    for option in COMMAND_OPTIONS:
        if option.name in directives.values:
            raise directives.error(option.name, "it is for the sbatch command, which `jsim slurm env` gives you")


def _foreign_directive_warnings(script: bytes) -> list[str]:
    """Slurm's own sbatch reads these lines too."""
    found = _FOREIGN_DIRECTIVE.search(script, 0, _header_length(script))
    if not found:
        return []
    number = script.count(b"\n", 0, found.start()) + 1
    return [f"line {number}: #{found[1].decode()} lines are not applied; write them as #SBATCH lines"]


def late_directive_warnings(script: bytes) -> list[str]:
    """Of the first #SBATCH line that follows a command. To sbatch, too, it is a comment."""
    position = script.find(b"\n" + _MARK, _header_length(script))
    if position < 0:
        return []
    number = script.count(b"\n", 0, position) + 2
    return [f"line {number}: #SBATCH is not applied after the script's first command"]


def check_form(script: bytes) -> None:
    """Refuse a script that is too large, or that was saved in a way in which no shell runs it."""
    check_script_size(script)
    if script.startswith(_BYTE_ORDER_MARKS):
        raise DirectiveError("line 1: a byte order mark hides the script's #! line; save it as UTF-8 without one")
    if b"\0" in script:
        raise DirectiveError("the script holds a NUL byte; save it as UTF-8 text")
    if re.match(rb"\s*+#[^\r\n]*+\r", script):
        raise DirectiveError("line 1: the script has CR or CRLF line ends, which no shell runs; save it with LF")
    if (position := script.find(b"\r\n")) >= 0:  # as Slurm refuses it
        number = script.count(b"\n", 0, position) + 1
        raise DirectiveError(f"line {number}: it ends in CRLF, which no shell takes for a line's end; save it with LF")
