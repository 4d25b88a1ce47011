"""What the host has to give, and what is left of it."""

from collections.abc import Mapping, Sequence
from operator import add, le, sub
from typing import NamedTuple

from jsim_provider.batch.spec import JobSpec
from jsim_provider.formats.units import format_size

GPU = "gpu"

# CPUs, bytes of memory, then each named resource.
Amounts = tuple[int, ...]


def plus(left: Amounts, right: Amounts) -> Amounts:
    """The sum, resource by resource."""
    return tuple(map(add, left, right))


def minus(left: Amounts, right: Amounts) -> Amounts:
    """The difference, resource by resource."""
    return tuple(map(sub, left, right))


def fits(demand: Amounts, available: Amounts) -> bool:
    """Whether there is enough of every resource."""
    return all(map(le, demand, available))


class _Excess(NamedTuple):
    field: str
    asked: str
    present: str


class Resources:
    """`total` and `free` are Amounts. `free` is negative while jobs from a larger configuration still run."""

    def __init__(
        self, cpus: int, memory: int, countable: Mapping[str, int] | None = None, gpus: Sequence[str] = ()
    ) -> None:
        self.named = dict(countable or {})
        if gpus:
            self.named[GPU] = len(gpus)
        self.total: Amounts = (cpus, memory, *self.named.values())
        self.free = self.total
        self.gpus = tuple(gpus)
        self._busy_gpus: set[str] = set()
        self.nothing: Amounts = (0,) * len(self.total)

    def demand(self, spec: JobSpec) -> Amounts:
        """What the job holds while it runs. An exclusive job holds every CPU."""
        named = self.nothing[2:]
        if spec.resources:
            asked = dict(spec.resources)
            named = tuple(asked.get(name, 0) for name in self.named)
        cpus = spec.cpus
        if spec.exclusive:
            cpus = self.total[0]
        return (cpus, spec.memory_bytes or 0, *named)

    def never_fits(self, spec: JobSpec) -> str | None:
        """Why even the idle host could not run this."""
        excess = self._excess(spec)
        if excess is None:
            return None
        return f"it asks for {excess.asked} and the server has {excess.present}"

    def excessive_field(self, spec: JobSpec) -> str | None:
        """The field of the spec that `never_fits` speaks of."""
        excess = self._excess(spec)
        if excess is None:
            return None
        return excess.field

    def _excess(self, spec: JobSpec) -> _Excess | None:
        if spec.cpus > self.total[0]:
            return _Excess("cpus", f"{spec.cpus} CPUs", str(self.total[0]))
        if spec.memory_bytes and spec.memory_bytes > self.total[1]:
            return _Excess("memory_bytes", f"{format_size(spec.memory_bytes)} of memory", format_size(self.total[1]))
        for name, count in spec.resources:
            if count > self.named.get(name, 0):
                return _Excess("resources", f"{count} of {name!r}", str(self.named.get(name, 0)))
        return None

    def lacking(self, demand: Amounts) -> str | None:
        """The first part of the demand that is not free now, in words."""
        if demand[0] > self.free[0] and demand[0] == 1:
            return "a free slot"
        if demand[0] > self.free[0]:
            return f"{demand[0]} free slots"
        if demand[1] > self.free[1]:
            return f"{format_size(demand[1])} of memory"
        for name, asked, free in zip(self.named, demand[2:], self.free[2:], strict=True):
            if asked > free:
                return f"{asked} of {name!r}"
        return None

    def pick_gpus(self, spec: JobSpec) -> tuple[str, ...]:
        """The first free GPUs, as many as the job asks for."""
        if not spec.resources:
            return ()
        return tuple(gpu for gpu in self.gpus if gpu not in self._busy_gpus)[: dict(spec.resources).get(GPU, 0)]

    def take(self, amounts: Amounts, gpus: tuple[str, ...]) -> None:
        """As a job starts, or goes on."""
        self.free = minus(self.free, amounts)
        self._busy_gpus.update(gpus)

    def give_back(self, amounts: Amounts, gpus: tuple[str, ...]) -> None:
        """Undo a `take`."""
        self.free = plus(self.free, amounts)
        self._busy_gpus.difference_update(gpus)
