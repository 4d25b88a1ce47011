"""A parameter sweep in compact form. `expansion` turns it into jobs."""

from bisect import bisect_right
from decimal import Decimal

from msgspec import Struct

from jsim_provider.batch.transfers import TemplateFile

Path = tuple[str | int, ...]  # field names and indexes, from the JobSpec down


class Values(Struct, frozen=True, tag=True):
    """A list of values, as a Values element gives it."""

    values: tuple[str, ...]

    @property
    def count(self) -> int:
        """How many steps the list lasts for."""
        return len(self.values)

    def at(self, position: int) -> str:
        """The value for a step, counted from 0."""
        return self.values[position]


class Loop(Struct, frozen=True, tag=True, omit_defaults=True):
    """Evenly spaced numbers with some left out, as LoopInteger and LoopDouble give them. It is never spelled out."""

    start: int | float
    step: int | float
    length: int  # before any are skipped
    skipped: tuple[int, ...] = ()  # numbers of steps from the start, ascending
    real: bool = False

    @property
    def count(self) -> int:
        """How many steps the loop lasts for, without the numbers that are skipped."""
        return self.length - len(self.skipped)

    def at(self, position: int) -> str:
        """The value for a step, counted from 0 and passing over the numbers that are skipped."""
        skipped = self.skipped
        if skipped:
            # `skipped[n] - n` values come before the nth gap, so this counts the gaps before the wanted one.
            position += bisect_right(range(len(skipped)), position, key=lambda n: skipped[n] - n)
        return self.after_steps(position)

    def after_steps(self, steps: int) -> str:
        """The number that lies so many times `step` from the start, whether or not it is skipped."""
        if self.real:  # in decimal, so that three steps of 0.1 are 0.3
            return repr(float(Decimal(repr(self.start)) + steps * Decimal(repr(self.step))))
        return str(self.start + steps * self.step)


class SweptValue(Struct, frozen=True):
    """A value of the spec that differs from job to job."""

    path: Path
    type: str  # a key of values.PARSERS
    text: str  # as the document has it, before any splice


class Splice(Struct, frozen=True):
    """The stretch of a swept value's text that is replaced. `place` is an index of `Sweep.places`."""

    place: int
    start: int
    end: int


class Token(Struct, frozen=True, omit_defaults=True):
    """The text in a file that a value replaces."""

    file: TemplateFile
    text: str
    default: str | None = None  # for the jobs of other sweeps


class Assignment(Struct, frozen=True, omit_defaults=True):
    """A series of values, and all that each of them replaces: in the spec, and in template files."""

    values: Values | Loop
    splices: tuple[Splice, ...] = ()
    tokens: tuple[Token, ...] = ()


class Level(Struct, frozen=True, omit_defaults=True):
    """One Sweep element. Its assignments advance together, and for each step the nested levels run in turn."""

    assignments: tuple[Assignment, ...]
    nested: "tuple[Level, ...]" = ()

    @property
    def steps(self) -> int:
        """How many values each of its assignments has."""
        return self.assignments[0].values.count

    @property
    def jobs_per_step(self) -> int:
        """The jobs of all the nested levels, or one if there are none."""
        return job_count(self.nested) or 1


class Sweep(Struct, frozen=True):
    """How the jobs of an array differ from its spec. The jobs of each level follow those of the one before."""

    places: tuple[SweptValue, ...]
    levels: tuple[Level, ...]


def job_count(levels: tuple[Level, ...]) -> int:
    """How many jobs these levels make, worked out without making them."""
    return sum(level.steps * level.jobs_per_step for level in levels)
