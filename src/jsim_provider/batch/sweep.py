"""A parameter sweep in compact form. `expansion` turns it into jobs."""

from bisect import bisect_right
from decimal import Decimal

from msgspec import Struct

from jsim_provider.batch.transfers import TemplateFile

Path = tuple[str | int, ...]  # field names and indexes, from the JobSpec down


class Values(Struct, frozen=True, tag=True):
    values: tuple[str, ...]

    @property
    def count(self) -> int:
        return len(self.values)

    def at(self, position: int) -> str:
        return self.values[position]


class Loop(Struct, frozen=True, tag=True, omit_defaults=True):
    start: int | float
    step: int | float
    length: int  # before any are skipped
    skipped: tuple[int, ...] = ()  # numbers of steps from the start, ascending
    real: bool = False

    @property
    def count(self) -> int:
        return self.length - len(self.skipped)

    def at(self, position: int) -> str:
        skipped = self.skipped
        if skipped:
            position += bisect_right(range(len(skipped)), position, key=lambda n: skipped[n] - n)
        return self.after_steps(position)

    def after_steps(self, steps: int) -> str:
        if self.real:  # in decimal, so that three steps of 0.1 are 0.3
            return repr(float(Decimal(repr(self.start)) + steps * Decimal(repr(self.step))))
        return str(self.start + steps * self.step)


class Place(Struct, frozen=True):
    """A value of the spec that differs from job to job."""

    path: Path
    type: str  # a key of values.PARSERS
    text: str  # as the document has it, before any splice


class Splice(Struct, frozen=True):
    """The stretch of a place's text that a value replaces."""

    place: int
    start: int
    end: int


class Token(Struct, frozen=True, omit_defaults=True):
    """The text in a file that a value replaces."""

    file: TemplateFile
    text: str
    default: str | None = None  # for the jobs of other sweeps


class Assignment(Struct, frozen=True, omit_defaults=True):
    values: Values | Loop
    splices: tuple[Splice, ...] = ()
    tokens: tuple[Token, ...] = ()


class Level(Struct, frozen=True, omit_defaults=True):
    """Its assignments advance together, and for each step the nested levels run one after another."""

    assignments: tuple[Assignment, ...]
    nested: "tuple[Level, ...]" = ()

    @property
    def steps(self) -> int:
        return self.assignments[0].values.count

    @property
    def jobs_per_step(self) -> int:
        return job_count(self.nested) or 1


class Sweep(Struct, frozen=True):
    places: tuple[Place, ...]
    levels: tuple[Level, ...]


def job_count(levels: tuple[Level, ...]) -> int:
    return sum(level.steps * level.jobs_per_step for level in levels)
