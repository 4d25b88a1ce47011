"""Making an array of a command and its lines, and checking it. `expansion` gives each job its own line."""

from msgspec.structs import replace

from jsim_provider.batch.lines import PLACEHOLDER
from jsim_provider.batch.names import base_name
from jsim_provider.batch.spec import Array, JobSpec
from jsim_provider.errors import InvalidError, concerning
from jsim_provider.options.limits import MAX_LINES

# Each job's command is made anew whenever it is needed.
MAX_ARGUMENTS = 1000
MAX_PLACEHOLDERS = 100


def for_each_line(spec: JobSpec) -> JobSpec:
    """The array that a spec with `lines` stands for.

    With no command, each line is one for the shell. A command with no placeholder gets the line as a last argument.
    """
    assert spec.lines
    if not (spec.executable or spec.arguments or spec.application):
        spec = replace(spec, executable=b"/bin/sh", arguments=(b"-c", b"--", b"{}"))
    elif PLACEHOLDER.search(spec.executable):  # its jobs must have one name, which tells others nothing of the lines
        spec = replace(spec, name=base_name(spec))
    elif not any(map(PLACEHOLDER.search, spec.arguments)):
        spec = replace(spec, arguments=(*spec.arguments, b"{}"))
    assert spec.lines
    return replace(spec, array=spec.array or Array(1, len(spec.lines.numbers)))


@concerning("lines")
def check_lines(spec: JobSpec) -> None:
    """Refuse lines that don't fit the rest of the spec, whose array is known to be sound."""
    assert spec.lines
    if spec.sweep or spec.array is None:
        raise InvalidError("A job for each line needs an array, and can't go with a sweep")
    if spec.lines.text.count(b"\0") >= MAX_LINES:
        raise InvalidError(f"There may be at most {MAX_LINES:,} lines")
    numbers = spec.lines.numbers
    for index in (spec.array.indexes[0], spec.array.indexes[-1]):
        if index not in numbers:
            raise InvalidError(f"The array has the index {index}, but the lines are {numbers[0]} to {numbers[-1]}")
    if len(spec.arguments) > MAX_ARGUMENTS:
        raise InvalidError(f"A command for each line may have at most {MAX_ARGUMENTS:,} arguments")
    templates = filter(None, (spec.executable, *spec.arguments, spec.stdin, spec.stdout, spec.stderr))
    if sum(len(PLACEHOLDER.findall(template)) for template in templates) > MAX_PLACEHOLDERS:
        raise InvalidError(f"A command for each line may have at most {MAX_PLACEHOLDERS} placeholders")
